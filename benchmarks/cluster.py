"""A real Ray cluster on one Linux computer, for the tests and the benchmark.

Ray's head asks cloud metadata addresses about itself, so the cluster starts only in a network
namespace that has no route out. Each worker node has its own processes, and cannot see the folder
that the runs are started from.
"""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HEAD = "10.0.0.1"
ADDRESS = f"{HEAD}:6379"
_OWN_PROCESSES = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"]
ISOLATED = [*_OWN_PROCESSES, "--user", "--map-root-user", "--net"]
"""The start of a command that may use `Cluster`. When it ends, so does all that it started."""
_START = [sys.executable, "-m", "ray.scripts.scripts", "start", "--block"]
_START += ["--disable-usage-stats", "--object-store-memory=200000000"]


def obstacle() -> str:
    """Why no such namespace can be made here, if so."""
    if missing := [name for name in ("unshare", "ip") if not shutil.which(name)]:
        return f"there is no `{missing[0]}` command"
    trial = subprocess.run([*ISOLATED, "ip", "link", "set", "lo", "up"], capture_output=True)
    return trial.stderr.decode().strip() if trial.returncode else ""


class Cluster:
    """The head has no CPUs, so all work goes to the other nodes."""

    def __init__(self) -> None:
        routes = Path("/proc/net/route").read_text().splitlines()[1:]
        if os.getpid() != 1 or routes or len(socket.if_nameindex()) > 1:
            sys.exit("A cluster starts only in a namespace of its own, with no route out.")
        subprocess.run(
            "ip link set lo up && ip address add 10.0.0.1/24 dev lo", shell=True, check=True
        )
        self.scratch, self._nodes = (
            tempfile.TemporaryDirectory(dir="/tmp"),
            0,
        )  # sockets need short paths
        os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex(32)  # for all that start from here
        # So that a dead node is noticed within seconds.
        quick = {"health_check_initial_delay_ms": 0, "health_check_period_ms": 1000}
        head = ["--head", "--num-cpus=0", "--include-dashboard=false", f"--node-ip-address={HEAD}"]
        self._run(
            [
                *_START,
                *head,
                f"--temp-dir={self.scratch.name}",
                f"--system-config={json.dumps(quick)}",
            ]
        )

    def add_node(self, cpus: int = 2) -> subprocess.Popen[bytes]:
        """Killing the process kills the whole node."""
        self._nodes += 1
        hide = ["sh", "-c", 'mount -t tmpfs none "$0" && cd / && exec "$@"', os.getcwd()]
        node = [
            f"--address={ADDRESS}",
            f"--num-cpus={cpus}",
            f"--node-ip-address=10.0.0.{self._nodes + 1}",
        ]
        node += [
            f"--min-worker-port={20000 + 1000 * self._nodes}",
            f"--max-worker-port={20999 + 1000 * self._nodes}",
        ]
        node += [f"--dashboard-agent-listen-port={19000 + self._nodes}"]
        return self._run([*_OWN_PROCESSES, *hide, *_START, *node])

    def _run(self, command: list[str]) -> subprocess.Popen[bytes]:
        with tempfile.NamedTemporaryFile(dir=self.scratch.name) as log:
            quiet = os.environ | {"PYTHONUNBUFFERED": "1"}
            process = subprocess.Popen(command, stdout=log, stderr=log, env=quiet)
            while b"runtime started" not in (text := Path(log.name).read_bytes()):
                if process.poll() is not None:
                    sys.exit(text.decode())
                time.sleep(0.1)
        return process
