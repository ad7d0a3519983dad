"""What the public calls share."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from speedrun.core.errors import needing_extra
from speedrun.core.garbage import uncollected
from speedrun.core.types import Display, Run
from speedrun.core.watchdog import watchdog
from speedrun.show.terminal import terminal

PathLike = str | os.PathLike[str]
Encoder = Any
"""A torch.nn.Module, what makes one from the shape of its input, or "file.py:Name" for that."""


@contextlib.contextmanager
def working(quiet: bool) -> Iterator[tuple[ExitStack, Display]]:
    """Entered before the slow imports, so that runs which start together see each other."""
    from speedrun.core.neighbours import announced, fair_cores
    from speedrun.envs.spare import spare_teammate

    with announced(), watchdog.running(), terminal(quiet) as display, ExitStack() as stack:
        if "torch" not in sys.modules and fair_cores() > 1:
            stack.enter_context(spare_teammate())  # it is ready before torch is
        import_torch()
        yield stack, display


def import_torch() -> None:
    """Before the user's code is loaded, so that its objects are still collected and closed."""
    if "speedrun.run.agent" not in sys.modules:
        with uncollected():
            importlib.import_module("speedrun.run.agent")


def joined(address: str, stack: ExitStack, display: Display) -> ModuleType:
    """`launch.cluster`, connected until the stack closes."""
    with needing_extra("ray"):
        from speedrun.launch import cluster

    stack.enter_context(cluster.connected(address, display))
    return cluster


def flags_of(settings: Mapping[str, Any] | None, **named: Any) -> dict[str, Any]:
    from speedrun.run.own import FLAGS
    from speedrun.run.tables import nest

    keys = {argument: key for key, argument in FLAGS.items()}
    given = {keys.get(name, name): value for name, value in named.items() if value is not None}
    return nest({**(settings or {}), **given})


def path_of(place: PathLike | Run) -> Path:
    return place.path if isinstance(place, Run) else Path(place).expanduser()
