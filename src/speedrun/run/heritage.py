"""Starting a run from a saved agent: the setting `start_from`."""

from pathlib import Path

from speedrun.algos import LEARNERS
from speedrun.core.errors import UserError
from speedrun.nets.models import Model
from speedrun.nets.normalize import Moments
from speedrun.run.agent import read_agent
from speedrun.run.folder import agent_file
from speedrun.run.tables import Table

_OLD_ROWS = 10_000  # what the old statistics count as, so that a new environment can move them
_SEEING = {"stack", "padding", "repeat", "burst", "paired_actions", "image"}


def settings_of(path: object) -> Table:
    """Those that give the new run the same network, seeing in the same way."""
    if not (path and isinstance(path, str)):
        return {}
    card, _ = read_agent(agent_file(Path(path).expanduser(), "best"))
    table = card.blueprint.model_dump(exclude={"kind", "critic"})
    table["env"] = card.interface.env.model_dump(
        include=_SEEING | ({"atari"} if card.interface.atari else set())
    )
    if card.blueprint.kind == "q":
        return table | {"algo": "dqn", "explore": {"epsilon": 0.1}}
    return table | {"algo": card.algo if card.algo in LEARNERS else "ppo"}


def inherit(model: Model, path: str) -> str:
    """Copy every layer whose shape is the same, and say what was done."""
    _, old = read_agent(agent_file(Path(path).expanduser(), "best"))
    new = model.state_dict()
    unlike = {
        _layer(name) for name, x in new.items() if name not in old or old[name].shape != x.shape
    }
    if "input.moments" in unlike:
        unlike.add("input")
    if all(_layer(name) in unlike for name, _ in model.named_parameters()):
        raise UserError(f"start_from: no layer of {path} fits this environment's network.")
    model.load_state_dict(
        {k: x for k, x in old.items() if k in new and _layer(k) not in unlike}, strict=False
    )
    for part in model.modules():
        if isinstance(part, Moments):
            part.count.clamp_(max=_OLD_ROWS)
    fresh = f" These layers have another shape, and are new: {', '.join(sorted(unlike))}."
    return f"Starting from {path}.{fresh * bool(unlike)}"


def _layer(name: str) -> str:
    return name.rpartition(".")[0]
