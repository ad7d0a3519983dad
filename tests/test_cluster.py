import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import speedrun

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"


def test_work_on_a_real_cluster_outlasts_its_node(tmp_path):
    cluster = runpy.run_path(str(BENCHMARKS / "cluster.py"))
    if obstacle := cluster["obstacle"]():
        pytest.skip(f"A Ray cluster needs a network namespace of its own, and here: {obstacle}")
    done = subprocess.run(
        [*cluster["ISOLATED"], sys.executable, Path(__file__).with_name("on_cluster.py")],
        env=os.environ | {"PYTHONPATH": str(BENCHMARKS)},
        stdout=subprocess.PIPE,
        text=True,
        timeout=900,
    )
    assert done.stdout.split() == ["seeds", "environments", "tuning"]


def test_a_wrong_address_is_refused_and_starts_nothing(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        for address, message in (
            (f"127.0.0.1:{closed.getsockname()[1]}", "Cannot join"),
            ("local", "HOST:PORT"),
        ):
            for seeds in (None, 2):
                with pytest.raises(speedrun.UserError, match=message):
                    speedrun.train("cartpole", seeds=seeds, ray=address)
    assert not list(tmp_path.iterdir())
