"""Writes settings.md from the settings classes: python docs/settings.py"""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, get_args, get_origin

import tomli_w

from speedrun.algos import LEARNERS
from speedrun.algos.learner import LearnerSettings
from speedrun.algos.off_policy import OffPolicySettings
from speedrun.algos.on_policy import OnPolicySettings
from speedrun.core.settings import Settings
from speedrun.run.settings import RunSettings

PAGE = Path(__file__).with_suffix(".md")
INTRODUCTION = """# Settings

Give these with `--set KEY=VALUE`, in a `--config` file, or as `settings={...}` in Python.
[defaults.toml](../src/speedrun/run/defaults.toml) replaces some of the defaults below by kind of
task, and a recipe replaces more. A run's `config.toml` has the values that it really used.

This page is written by `python docs/settings.py`.
"""


def choices_of(annotation: object) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [word for part in get_args(annotation) for word in choices_of(part)]


def rows(group: type[Settings], prefix: str = "") -> Iterator[str]:
    for name, field in group.model_fields.items():
        if isinstance(field.default, Settings):
            yield from rows(type(field.default), f"{prefix}{name}.")
            continue
        default = "" if field.default in (None, {}) else tomli_w.dumps({"x": field.default})[4:]
        default = "".join(default.split()).replace(",]", "]")
        words = [word for word in choices_of(field.annotation) if word != "auto"]
        choices = f" Names: {', '.join(words)}." if words else ""
        yield f"| `{prefix}{name}` | {default and f'`{default}`'} | {field.description}{choices} |"


def page() -> str:
    sections: list[tuple[str, type[Settings], type[Settings]]] = [
        ("The run", RunSettings, Settings),
        ("Every learner", LearnerSettings, Settings),
        ("dqn and sac", OffPolicySettings, LearnerSettings),
        ("a2c, ppo, reinforce and route", OnPolicySettings, LearnerSettings),
    ]
    for name, learner in LEARNERS.items():
        sections.append((name, learner.settings_type, learner.settings_type.__mro__[1]))
    text = INTRODUCTION
    for title, group, parent in sections:
        own = [row for row in rows(group) if row not in set(rows(parent))]
        if own and not (title == "a2c" and group is OnPolicySettings):
            text += (
                f"\n## {title}\n\n| Key | Default | Meaning |\n|---|---|---|\n"
                + "\n".join(own)
                + "\n"
            )
    return text


if __name__ == "__main__":
    PAGE.write_text(page())
