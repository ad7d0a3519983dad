"""Deep reinforcement learning in minutes on an ordinary CPU."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speedrun.api import evaluate, export, load, recipes, resume, train, watch
    from speedrun.core.errors import RunError, SpeedrunError, UserError
    from speedrun.core.types import Run, Score
    from speedrun.run.agent import Agent

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "Run",
    "RunError",
    "Score",
    "SpeedrunError",
    "UserError",
    "evaluate",
    "export",
    "load",
    "recipes",
    "resume",
    "train",
    "watch",
]

_HOMES = {
    "Agent": "run.agent",
    "Run": "core.types",
    "Score": "core.types",
    "RunError": "core.errors",
    "SpeedrunError": "core.errors",
    "UserError": "core.errors",
}


def __getattr__(name: str) -> Any:
    # Imported on first use: `speedrun --help` and environment workers must not pay for torch.
    if name not in __all__:
        raise AttributeError(f"module 'speedrun' has no attribute {name!r}")
    return getattr(importlib.import_module(f"speedrun.{_HOMES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
