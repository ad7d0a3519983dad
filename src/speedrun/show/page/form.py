"""From the form for a new run to the words of a command. It can name no code and no file."""

import re
from collections.abc import Mapping
from functools import cache

import gymnasium

from speedrun.core.errors import UserError
from speedrun.envs.source import names_code, register_atari
from speedrun.run.cookbook import recipe_files
from speedrun.run.own import FLAGS
from speedrun.run.settings import ALGOS

FIELDS = {
    "network.hidden": ("Layer sizes", "64, 64"),
    "gamma": ("Discount", "0.99"),
    "learning_rate": ("Learning rate", "1e-3"),
    "steps": ("Steps", "100000"),
    "minutes": ("Minutes", "3"),
    "until": ("Stop at score", "475"),
    "seed": ("Seed", "0"),
}
"""Each setting's label, and an example."""
_REACHING_OUT = (*FLAGS, "start_from", "env.kwargs", "eval.kwargs")


@cache
def targets() -> list[str]:
    register_atari()
    ids = (name for name in gymnasium.registry if not names_code(name))
    return [*recipe_files(), *sorted(ids, key=lambda name: ("/" in name, name))]


def train_words(
    target: str, algo: str | None, fields: Mapping[str, str | None], more: str
) -> list[str]:
    """The command checks the settings themselves. `more` has a KEY=VALUE on each line."""
    if target not in targets() or algo not in (None, *ALGOS):
        raise UserError("Choose a recipe or an environment, and a learner, from the lists.")
    settings = {key: text for key in FIELDS if (text := str(fields.get(key) or "").strip())}
    if sizes := settings.get("network.hidden"):
        settings["network.hidden"] = f"[{','.join(re.findall(r'[^][ ,]+', sizes))}]"
    for line in filter(str.strip, more.splitlines()):
        key, equals, text = (part.strip() for part in line.partition("="))
        if not (equals and re.fullmatch(r"\w+(\.\w+)*", key)):
            raise UserError(f"Write each setting as KEY=VALUE, as in num_envs=8, not {line!r}.")
        if any(f"{key}.".startswith(f"{x}.") or x.startswith(f"{key}.") for x in _REACHING_OUT):
            raise UserError(f"{key} could name code or a file, so only the command can set it.")
        settings[key] = text
    flags = [f"--set={key}={text}" for key, text in settings.items()]
    return ["train", target, *flags, *([f"--algo={algo}"] if algo else [])]
