"""An object in another process. Arrays pass through shared memory, and commands through pipes.

The process is a fresh interpreter, not a multiprocessing child, so the user's script is never run
again and needs no `__main__` guard. It ends when its pipe closes, so it cannot outlive the run.
"""

import contextlib
import math
import os
import pickle
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import cloudpickle

from speedrun.core.errors import RunError, SpeedrunError, one_line
from speedrun.core.watchdog import Hung, watchdog

_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
# Replies get a private copy of stdout before anything is imported, so environments may print.
_PROGRAM = """
import gc, os, pickle, sys
replies = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
sys.path[:] = pickle.load(sys.stdin.buffer)
from speedrun.core.processes import serve, watchdog
for module in sys.argv[1:]:
    __import__(module)
gc.freeze()
with watchdog.running():
    serve(replies)
"""
_spares: list[subprocess.Popen[bytes]] = []


class CannotTravel(RunError):
    """The environment cannot be rebuilt in another process."""


@contextlib.contextmanager
def shared_file() -> Iterator[Path]:
    """A place for a mapped file, which is shared memory on every system, with no helper process.

    Leave the block once all have mapped it: mappings outlive the name, so a kill leaves nothing.
    """
    with tempfile.TemporaryDirectory(prefix="speedrun-", ignore_cleanup_errors=True) as folder:
        yield Path(folder, "table")


@contextlib.contextmanager
def spare_worker(module: str) -> Iterator[None]:
    """A process that imports `module` now, on an idle core, and becomes the block's next Worker."""
    _spares.append(process := _launch(module))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # a Worker has taken it
            _spares.remove(process)
            with process:
                process.kill()


def _take_spare() -> subprocess.Popen[bytes] | None:
    with contextlib.suppress(IndexError):  # in one step, since threads make Workers
        return _spares.pop(0)
    return None


def _launch(*modules: str) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _PROGRAM, *modules],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | _ONE_THREAD,
        start_new_session=True,  # Ctrl-C is for the parent, which first saves the run
    )
    assert process.stdin is not None
    pickle.dump(sys.path, process.stdin)
    process.stdin.flush()
    return process


class Worker:
    """The parent's end. Each `open` and each `ask` has one `wait`."""

    def __init__(self, name: str) -> None:
        self._name, self._process = name, _take_spare() or _launch()
        assert self._process.stdin is not None and self._process.stdout is not None
        self._commands, self._replies = self._process.stdin, self._process.stdout

    def open(self, build: Callable[..., Any], *arguments: Any) -> None:
        """Make the object, which must have a `close` method."""
        try:
            packed = cloudpickle.dumps((build, arguments))
        except Exception as error:
            raise _cannot_travel(error) from error
        # The user's code may have changed these since a spare process started.
        self.ask(packed, sys.path, os.getcwd(), os.environ | _ONE_THREAD)

    def ask(self, *command: Any) -> None:
        """Start a call: a method's name, and its arguments."""
        with contextlib.suppress(BrokenPipeError):  # `wait` reports the death
            pickle.dump(command, self._commands)
            self._commands.flush()

    def wait(self, timeout: float = math.inf) -> Any:
        try:
            watchdog.begin(timeout)
            reply = pickle.load(self._replies)
        except Hung:
            raise RunError(
                f"{self._name} has not answered in {timeout:g} s."
                " If that is normal, raise env.timeout."
            ) from None
        except EOFError, pickle.UnpicklingError:
            raise RunError(f"{self._name} died (status {self._process.wait()}).") from None
        finally:
            watchdog.end()
        if isinstance(reply, SpeedrunError):
            raise reply
        return reply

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
    """The child's end: answer each command with its result, or with the error that it raised."""
    commands = sys.stdin.buffer
    served = None
    with contextlib.suppress(EOFError, BrokenPipeError), replies:  # closing flushes again
        while True:
            command, reply = pickle.load(commands), None
            try:
                if served is None:
                    served = _open(*command)
                else:
                    reply = getattr(served, command[0])(*command[1:])
            except SpeedrunError as error:
                reply = error
            except Exception:
                reply = RunError(f"A worker process failed.\n{traceback.format_exc()}")
            pickle.dump(reply, replies)
            replies.flush()
    if served is not None:
        served.close()


def _open(packed: bytes, path: list[str], folder: str, variables: dict[str, str]) -> Any:
    sys.path[:] = path
    os.chdir(folder)
    os.environ.update(variables)
    try:
        build, arguments = pickle.loads(packed)
    except Exception as error:
        raise _cannot_travel(error) from error
    return build(*arguments)


def _cannot_travel(error: Exception) -> CannotTravel:
    return CannotTravel(
        f"The environment cannot be sent to workers ({one_line(error)}): set env.workers=0."
    )
