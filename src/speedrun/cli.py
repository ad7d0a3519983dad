"""The `speedrun` command. It only parses and prints; heavy imports wait until a command runs."""

import ast
import contextlib
import dataclasses
import json
import os
import sys
import time
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

import speedrun
from speedrun.core.errors import SpeedrunError, UserError

app = typer.Typer(
    help="Train reinforcement-learning agents in minutes on an ordinary CPU.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _count(text: str) -> int:
    """A whole number as people type it: 50000, 50_000 or 5e4."""
    with contextlib.suppress(ValueError):
        if float(text).is_integer():
            return int(float(text))
    raise typer.BadParameter(f"{text!r} is not a whole number.")


def _count_option(description: str) -> Any:
    return typer.Option(parser=_count, metavar="N", help=description)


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
    typer.Option(metavar="NAME", help="ppo, dqn, a2c, a3c, reinforce, route, or file.py:Learner."),
]
Encoder = Annotated[
    str | None, typer.Option(metavar="FILE.py:NAME", help="Your own torch module as the encoder.")
]
RunOrAgent = Annotated[Path, typer.Argument(metavar="RUN", help="A run folder or an agent file.")]
Json = Annotated[
    bool, typer.Option("--json", help="Print one JSON object, and all else on stderr.")
]


@app.command()
def train(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A recipe, a Gymnasium id, or file.py:Factory.")
    ],
    algo: Algo = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Decides every random choice.")
    ] = None,
    steps: Annotated[int | None, _count_option("Length of the run and its schedules.")] = None,
    episodes: Annotated[int | None, _count_option("Length in training episodes.")] = None,
    minutes: Minutes = None,
    until: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Stop once this mean is confirmed.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The run folder; by default a new one in runs/."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE.toml", help="A file of settings.")
    ] = None,
    settings: Set = None,
    device: Annotated[
        str | None, typer.Option(metavar="NAME", help="auto, cpu, cuda or mps.")
    ] = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    as_json: Json = False,
) -> None:
    """Train an agent."""
    with _reporting(as_json) as report:
        run = speedrun.train(
            target,
            algo=algo,
            seed=seed,
            steps=steps,
            episodes=episodes,
            minutes=minutes,
            until=until,
            out=out,
            config=config,
            settings=_parse(settings),
            device=device,
            encoder=encoder,
            eval_env=eval_env,
        )
        report |= _run_report(run)


@app.command()
def resume(
    run: RunPath,
    steps: Annotated[int | None, _count_option("The run's new total.")] = None,
    minutes: Minutes = None,
    settings: Set = None,
    env: Env = None,
    algo: Algo = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    as_json: Json = False,
) -> None:
    """Continue or extend a run from its checkpoint."""
    with _reporting(as_json) as report:
        report |= _run_report(
            speedrun.resume(
                run,
                steps=steps,
                minutes=minutes,
                settings=_parse(settings),
                env=env,
                algo=algo,
                encoder=encoder,
                eval_env=eval_env,
            )
        )


@app.command("eval")
def evaluate(
    run: RunOrAgent,
    episodes: Annotated[int | None, _count_option("By default 100, or 10 for pixel games.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the set of episodes.")] = 0,
    greedy: Annotated[
        bool | None, typer.Option("--greedy/--stochastic", help="By default, as saved.")
    ] = None,
    env: Env = None,
    encoder: Encoder = None,
    as_json: Json = False,
) -> None:
    """Score a run's best agent on unseen episodes."""
    started = time.monotonic()
    with _reporting(as_json) as report:
        score = speedrun.evaluate(
            run, episodes=episodes, seed=seed, greedy=greedy, env=env, encoder=encoder
        )
        print(f"Score {score}, from {score.min:g} to {score.max:g}")
        seconds = time.monotonic() - started
        report |= {
            "run": str(run),
            "steps": score.steps,
            "seconds": seconds,
            "score": dataclasses.asdict(score),
        }


@app.command()
def watch(
    run: RunOrAgent,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an .mp4 or a .gif; needs no display.")
    ] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episode.")] = 0,
    env: Env = None,
    encoder: Encoder = None,
) -> None:
    """See a run's best agent play an episode."""
    score = speedrun.watch(run, video=video, seed=seed, env=env, encoder=encoder)
    print(f"Score {score:.5g}" + (f", saved in {video}" if video else ""))


@app.command()
def export(
    run: RunOrAgent,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    encoder: Encoder = None,
) -> None:
    """Write a run's best agent as an ONNX graph, which plays without torch."""
    path = speedrun.export(run, onnx=onnx, encoder=encoder)
    print(f"Wrote {path}. In onnxruntime it takes the agent's best actions.")


@app.command()
def recipes(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A recipe to print.")] = None,
) -> None:
    """List the recipes, or print one as TOML."""
    if name is not None:
        print(speedrun.recipes(name), end="")
        return
    summaries = speedrun.recipes()
    for recipe, summary in summaries.items():
        print(f"{recipe:{max(map(len, summaries))}}  {summary}")


def main() -> None:
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], prog_name="speedrun", standalone_mode=False))
    except SpeedrunError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except typer.TyperException as error:
        print(f"error: {error.format_message()}", file=sys.stderr)
        sys.exit(UserError.exit_status)
    except (KeyboardInterrupt, typer.Abort):
        sys.exit(130)


def _parse(pairs: list[str] | None) -> dict[str, Any]:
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
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return text


def _run_report(run: "speedrun.Run") -> dict[str, Any]:
    report = dataclasses.asdict(run)
    return {"run": str(report.pop("path")), **report}


@contextlib.contextmanager
def _reporting(as_json: bool) -> Iterator[dict[str, Any]]:
    """With --json, stdout gets the report alone, whatever an environment or a C library prints."""
    report: dict[str, Any] = {}
    if not as_json:
        yield report
        return
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        yield report
        print(json.dumps(report), file=stdout)
