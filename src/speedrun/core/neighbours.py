"""Runs on one computer know of each other, so that together they take no more than its cores."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import filelock

from speedrun.core.machine import usable_cores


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


def fair_cores() -> int:
    """An equal share for each run that is announced now."""
    runs = 0
    for path in _folder().glob("*"):
        try:
            with filelock.FileLock(path, blocking=False):
                pass
            path.unlink(missing_ok=True)  # its run was killed
        except filelock.Timeout:
            runs += 1
    return max(1, usable_cores() // max(runs, 1))
