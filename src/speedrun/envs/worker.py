"""A process that steps a Shard. Data passes through shared memory, and commands through pipes.

It is a fresh interpreter, not a multiprocessing child, so the user's script is never run again and
needs no `__main__` guard. It ends when its pipe closes, so it cannot outlive the run.
"""

import contextlib
import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np

from speedrun.core.errors import RunError, SpeedrunError, one_line
from speedrun.envs.batch import table_type
from speedrun.envs.interface import Interface
from speedrun.envs.shard import Shard
from speedrun.envs.source import Source

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Replies get a private copy of stdout before anything is imported, so environments may print.
_PROGRAM = """
import os, pickle, sys
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from speedrun.envs.worker import serve
serve(replies)
"""


class CannotTravel(RunError):
    """The environment cannot be rebuilt in another process."""


class Worker:
    """The parent's end."""

    def __init__(self, env_id: str) -> None:
        self._env_id = env_id
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | _ONE_THREAD,
            start_new_session=True,  # Ctrl-C is for the parent, which first saves the run
        )
        assert self._process.stdin is not None and self._process.stdout is not None
        self._commands, self._replies = self._process.stdin, self._process.stdout
        pickle.dump(sys.path, self._commands)

    def open(
        self, source: Source, interface: Interface, file: Path, size: int, rows: range
    ) -> None:
        try:
            packed = cloudpickle.dumps(source)
        except Exception as error:
            raise _cannot_travel(error) from error
        self.ask(packed, interface.model_dump(), file, size, rows)

    def ask(self, *command: Any) -> None:
        with contextlib.suppress(BrokenPipeError):  # `wait` reports the death
            pickle.dump(command, self._commands)
            self._commands.flush()

    def wait(self) -> None:
        try:
            error = pickle.load(self._replies)
        except EOFError:
            status = self._process.wait()
            raise RunError(
                f"The worker process of {self._env_id} died (status {status})."
            ) from None
        if error is not None:
            raise error

    def close(self) -> None:
        with contextlib.suppress(BrokenPipeError):
            self._commands.close()
        try:
            self._process.wait(timeout=3)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._replies.close()


def serve(replies: Any) -> None:
    """The child's end: answer each command with None, or with the error that it raised."""
    commands = sys.stdin.buffer
    shard = None
    with contextlib.suppress(EOFError, BrokenPipeError):
        while True:
            command, reply = pickle.load(commands), None
            try:
                if shard is None:
                    shard = _open(*command)
                else:
                    getattr(shard, command[0])(*command[1:])
            except SpeedrunError as error:
                reply = error
            except Exception:
                reply = RunError(f"A worker process failed.\n{traceback.format_exc()}")
            pickle.dump(reply, replies)
            replies.flush()
    if shard is not None:
        shard.close()


def _open(packed: bytes, described: dict[str, Any], file: Path, size: int, rows: range) -> Shard:
    try:
        source = pickle.loads(packed)
    except Exception as error:
        raise _cannot_travel(error) from error
    interface = Interface.model_validate(described)
    table = np.memmap(file, table_type(interface, size), "r+", shape=())
    return Shard(source, interface, table, rows)


def _cannot_travel(error: Exception) -> CannotTravel:
    return CannotTravel(
        f"The environment cannot be sent to workers ({one_line(error)}): set env.workers=0."
    )
