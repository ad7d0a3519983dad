"""What this computer offers."""

import math
import os
from pathlib import Path

import numpy as np
import psutil

from speedrun.core.errors import UserError

_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")
_MEMORY_LIMIT = Path("/sys/fs/cgroup/memory.max")
_runs = [1]


def usable_cores() -> int:
    """Physical cores, less what the affinity mask or a container's quota withholds."""
    cores = psutil.cpu_count(logical=False) or os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = min(cores, len(os.sched_getaffinity(0)))
    if _CPU_QUOTA.exists():
        quota, period = _CPU_QUOTA.read_text().split()
        if quota != "max":
            cores = min(cores, math.ceil(int(quota) / int(period)))
    return cores


def keep_freed_memory() -> None:
    """Make glibc reuse large blocks, and not return them and take page faults on each update.

    Freeing a mapped block of up to 32 MB raises its thresholds to that size: see mallopt(3).
    """
    np.empty(31 * 2**20, np.uint8)


def usable_memory() -> int:
    """Bytes, within a container's limit."""
    limit = _MEMORY_LIMIT.read_text().strip() if _MEMORY_LIMIT.exists() else "max"
    total = int(psutil.virtual_memory().total)
    return total if limit == "max" else min(total, int(limit))


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse, before any work, something of `size` bytes that cannot fit."""
    if size > 1e8 and size * _runs[0] > (total := usable_memory()):
        if size <= total:
            what, remedy = (
                f"Each of {_runs[0]} runs",
                f"use --jobs {int(total // size)}, or {remedy}",
            )
        raise UserError(
            f"{what} needs {size / 1e9:,.1f} GB and this computer has {total / 1e9:.1f}: {remedy}."
        )


def share_memory(runs: int) -> None:
    """From now on, `require_memory` counts on that many runs like this process's."""
    _runs[0] = runs
