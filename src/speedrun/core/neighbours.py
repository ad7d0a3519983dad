"""Runs on one computer know of each other, so that together they take no more than its cores."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from speedrun.core.machine import usable_cores

_dealt: list[int] = []


def _folder() -> Path:
    return Path(
        tempfile.gettempdir(), f"speedrun-runs-{os.getuid() if hasattr(os, 'getuid') else 0}"
    )


@contextlib.contextmanager
def announced() -> Iterator[None]:
    """Hold a lock, which the system lets go of however the process ends."""
    path = _folder() / uuid.uuid4().hex
    with filelock.FileLock(path):
        yield
    path.unlink(missing_ok=True)


def is_held(lock: Path) -> bool:
    try:
        with filelock.FileLock(lock, blocking=False):
            return False
    except OSError as error:
        return isinstance(error, filelock.Timeout)


def fair_cores() -> int:
    """An equal share for each run that is announced now, unless a group has dealt one out."""
    if _dealt:
        return _dealt[0]
    runs = 0
    for path in _folder().glob("*"):
        if is_held(path):
            runs += 1
        else:
            path.unlink(missing_ok=True)  # its run was killed
    return max(1, usable_cores() // max(runs, 1))


def deal_cores(count: int) -> None:
    """Fix the share of this process, so that it does not depend on when the others start."""
    _dealt[:] = [count]
