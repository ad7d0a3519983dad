"""What the public calls share."""

import contextlib
import gc
import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from speedrun.core.errors import needing_extra
from speedrun.core.types import Display, Run
from speedrun.core.watchdog import watchdog
from speedrun.show.terminal import terminal

PathLike = str | os.PathLike[str]
Encoder = Any
"""A torch.nn.Module, what makes one from the shape of its input, or "file.py:Name" for that."""
owns_process = False
"""Set by the command."""


@contextlib.contextmanager
def working(quiet: bool) -> Iterator[tuple[ExitStack, Display]]:
    """Entered before the slow imports, so that runs which start together see each other."""
    from speedrun.core.neighbours import announced

    with announced(), watchdog.running(), terminal(quiet) as display, ExitStack() as stack:
        if owns_process and "speedrun.run.agent" not in sys.modules:
            # The collector would spend 0.4 s on torch's objects, most of it at exit. None of the
            # user's exist yet, so theirs are still collected and closed.
            importlib.import_module("speedrun.run.agent")
            gc.freeze()
        yield stack, display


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
