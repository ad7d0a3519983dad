"""Deep reinforcement learning in minutes on an ordinary CPU."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from speedrun.api.agents import evaluate, export, load, watch
    from speedrun.api.groups import compare, tune
    from speedrun.api.training import recipes, resume, train
    from speedrun.api.views import report, ui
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
    "compare",
    "evaluate",
    "export",
    "load",
    "recipes",
    "report",
    "resume",
    "train",
    "tune",
    "ui",
    "watch",
]

_HOMES = {
    "api.agents": ("evaluate", "export", "load", "watch"),
    "api.groups": ("compare", "tune"),
    "api.training": ("recipes", "resume", "train"),
    "api.views": ("report", "ui"),
    "core.errors": ("RunError", "SpeedrunError", "UserError"),
    "core.types": ("Run", "Score"),
    "run.agent": ("Agent",),
}


def __getattr__(name: str) -> Any:
    # Imported on first use: `speedrun --help` and environment workers must not pay for torch.
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"speedrun.{home}"), name)
    raise AttributeError(f"module 'speedrun' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
