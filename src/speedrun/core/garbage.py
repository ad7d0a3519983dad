"""Keeping the garbage collector out of large imports."""

import contextlib
import gc
from collections.abc import Iterator

owns_process = False
"""Set where the process is speedrun's own, and not that of a user's program."""


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """For large imports, whose lasting objects the collector would go over again and again. In
    a process of our own it never sees them, not even at exit."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if owns_process:
            gc.freeze()
        if collecting:
            gc.enable()
