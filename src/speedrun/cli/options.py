"""The options that commands share, and how their values are read."""

import ast
import contextlib
import json
import os
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from speedrun.core.errors import UserError


def _count(text: str) -> int:
    """A whole number as people type it: 50000, 50_000 or 5e4."""
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise typer.BadParameter(f"{text!r} is not a whole number.")


def count_option(description: str) -> Any:
    return typer.Option(parser=_count, metavar="N", help=description)


Target = Annotated[
    str, typer.Argument(metavar="TARGET", help="A recipe, a Gymnasium id, or file.py:Factory.")
]
Seed = Annotated[int | None, typer.Option(metavar="N", help="Decides every random choice.")]
Steps = Annotated[int | None, count_option("Length of a run and its schedules.")]
Episodes = Annotated[int | None, count_option("Length in training episodes.")]
Out = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder; by default one in runs/.")
]
Config = Annotated[Path | None, typer.Option(metavar="FILE.toml", help="A file of settings.")]
Device = Annotated[str | None, typer.Option(metavar="NAME", help="auto, cpu, cuda or mps.")]
Ray = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="A cluster, for many runs or for one run's environments."),
]
Jobs = Annotated[int | None, count_option("Most runs at once; by default one for each core.")]
RunPath = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder.")]
Minutes = Annotated[float | None, typer.Option(metavar="M", help="Train for this many minutes.")]
Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")
]
Env = Annotated[
    str | None,
    typer.Option(metavar="TARGET", help="The environment; needed if it is your own code."),
]
EvalEnv = Annotated[
    str | None, typer.Option(metavar="TARGET", help="Another environment, for evaluations.")
]
Algo = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="A learner, such as ppo, dqn or sac, or file.py:Learner."),
]
Encoder = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your own torch module as the encoder.")
]
RunOrAgent = Annotated[
    Path,
    typer.Argument(
        metavar="RUN", help="A run folder, an agent file, or a ready-trained agent's name."
    ),
]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and all else on stderr.")
]


def keywords(arguments: dict[str, Any], first: str) -> dict[str, Any]:
    """A command's options, as the keywords of the call of the same name."""
    given = {name: x for name, x in arguments.items() if name not in (first, "as_json")}
    return given | {"settings": parse_settings(given["settings"])}


def parse_settings(pairs: list[str] | None) -> dict[str, Any]:
    settings = {}
    for pair in pairs or ():
        key, equals, text = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise UserError(f"--set takes KEY=VALUE, as in --set gamma=0.98, not {pair!r}.")
        settings[key] = _value(text)
    return settings


def _value(text: str) -> Any:
    """A TOML value, or a Python one (so that `False` is not a true string), or else plain text."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    with contextlib.suppress(ValueError, SyntaxError, TypeError):
        return ast.literal_eval(text)
    return text


@contextlib.contextmanager
def reporting(as_json: bool) -> Iterator[dict[str, Any]]:
    """With --json, stdout gets the report alone, whatever an environment or a C library prints."""
    report: dict[str, Any] = {}
    if not as_json:
        yield report
        return
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        yield report
        print(json.dumps(report, default=str), file=stdout)
