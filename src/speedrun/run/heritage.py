"""Starting a run from a saved agent: the setting `start_from`."""

from pathlib import Path

from speedrun.algos import LEARNERS
from speedrun.core.errors import UserError
from speedrun.nets.models import Model, SoftActorCritic
from speedrun.nets.normalize import Moments
from speedrun.run.agent import read_agent
from speedrun.run.folder import agent_file
from speedrun.run.tables import Table

_OLD_ROWS = 10_000  # what the old statistics count as, so that a new environment can move them
_OF_VALUES = ("unit", "has_unit", "critic")
_SEEING = {"stack", "padding", "repeat", "burst", "paired_actions", "image", "atari"}
_OF_ONE_GAME = {"image": {"blank"}, "atari": {"actions", "noop_max"}}


def settings_of(path: object, target: str) -> Table:
    """Those that give the new run the same network, seeing in the same way. `target` is its id."""
    if not (path and isinstance(path, str)):
        return {}
    card, _ = read_agent(agent_file(Path(path).expanduser(), "best"))
    algo = {"q": "dqn", "soft": "sac"}.get(card.blueprint.kind, card.algo)
    plan = card.blueprint
    table = plan.model_dump(exclude={"kind", "critic", *["support"] * (plan.atoms == 1)})
    game = card.interface.game.replace("_", "")
    left_out = {} if game and game in target.lower() else _OF_ONE_GAME
    table["env"] = card.interface.env.model_dump(include=_SEEING, exclude=left_out)
    if algo == "dqn":
        table["explore"] = {"epsilon": 0.1}
    return table | {"algo": algo if algo in LEARNERS else "ppo"}


def inherit(model: Model, path: str, algo: str) -> str:
    """Copy every layer whose shape is the same, and say what was done."""
    card, old = read_agent(agent_file(Path(path).expanduser(), "best"))
    new = model.state_dict()
    unlike = {
        _layer(name) for name, x in new.items() if name not in old or old[name].shape != x.shape
    }
    if (card.blueprint.kind == "soft") != isinstance(model, SoftActorCritic):
        unlike.add("head")  # its outputs mean something else
    unlike |= {name.removesuffix(".moments") for name in unlike}
    if card.algo != algo:  # each kind of learner scales its values in its own way
        old = {name: x for name, x in old.items() if _layer(name).split(".")[0] not in _OF_VALUES}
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
    return name.rpartition(".")[0] or name
