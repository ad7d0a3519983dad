"""The commands that train."""

import dataclasses
from pathlib import Path
from typing import Annotated, Any

import typer

import speedrun
from speedrun.cli.options import (
    Algo,
    Encoder,
    Env,
    EvalEnv,
    Json,
    Minutes,
    RunPath,
    Set,
    count_option,
    parse_settings,
    reporting,
)


def train(
    target: Annotated[
        str, typer.Argument(metavar="TARGET", help="A recipe, a Gymnasium id, or file.py:Factory.")
    ],
    algo: Algo = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="Decides every random choice.")
    ] = None,
    steps: Annotated[int | None, count_option("Length of the run and its schedules.")] = None,
    episodes: Annotated[int | None, count_option("Length in training episodes.")] = None,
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
    with reporting(as_json) as report:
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
            settings=parse_settings(settings),
            device=device,
            encoder=encoder,
            eval_env=eval_env,
        )
        report |= _run_report(run)


def resume(
    run: RunPath,
    steps: Annotated[int | None, count_option("The run's new total.")] = None,
    minutes: Minutes = None,
    settings: Set = None,
    env: Env = None,
    algo: Algo = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    as_json: Json = False,
) -> None:
    """Continue or extend a run from its checkpoint."""
    with reporting(as_json) as report:
        report |= _run_report(
            speedrun.resume(
                run,
                steps=steps,
                minutes=minutes,
                settings=parse_settings(settings),
                env=env,
                algo=algo,
                encoder=encoder,
                eval_env=eval_env,
            )
        )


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


def _run_report(run: "speedrun.Run") -> dict[str, Any]:
    report = dataclasses.asdict(run)
    return {"run": str(report.pop("path")), **report}
