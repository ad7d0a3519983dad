"""The commands that train."""

import dataclasses
import statistics
from pathlib import Path
from typing import Annotated, Any

import typer

import speedrun
from speedrun.cli.options import (
    Algo,
    Config,
    Device,
    Encoder,
    Env,
    Episodes,
    EvalEnv,
    Jobs,
    Json,
    Minutes,
    Out,
    Ray,
    RunPath,
    Seed,
    Set,
    Steps,
    Target,
    count_option,
    keywords,
    reporting,
)


def train(
    target: Target,
    algo: Algo = None,
    seed: Seed = None,
    seeds: Annotated[int | None, count_option("Train this many seeds, from --seed up.")] = None,
    jobs: Jobs = None,
    steps: Steps = None,
    episodes: Episodes = None,
    minutes: Minutes = None,
    until: Annotated[
        float | None, typer.Option(metavar="SCORE", help="Stop once this mean is confirmed.")
    ] = None,
    out: Out = None,
    config: Config = None,
    settings: Set = None,
    device: Device = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Train an agent."""
    options = keywords(locals(), "target")
    with reporting(as_json) as report:
        trained: speedrun.Run | list[speedrun.Run] = speedrun.train(target, **options)
        report |= _group_report(trained) if isinstance(trained, list) else _run_report(trained)


def resume(
    run: RunPath,
    steps: Annotated[int | None, count_option("The run's new total.")] = None,
    minutes: Minutes = None,
    settings: Set = None,
    env: Env = None,
    algo: Algo = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Continue or extend a run from its checkpoint."""
    options = keywords(locals(), "run")
    with reporting(as_json) as report:
        report |= _run_report(speedrun.resume(run, **options))


def tune(
    target: Target,
    trials: Annotated[int, count_option("Settings to try, in all.")],
    jobs: Jobs = None,
    space: Annotated[
        Path | None,
        typer.Option(metavar="FILE.toml", help="What to search; each learner has a default."),
    ] = None,
    algo: Algo = None,
    seed: Seed = None,
    steps: Steps = None,
    episodes: Episodes = None,
    minutes: Minutes = None,
    out: Out = None,
    config: Config = None,
    settings: Set = None,
    device: Device = None,
    encoder: Encoder = None,
    eval_env: EvalEnv = None,
    ray: Ray = None,
    as_json: Json = False,
) -> None:
    """Search for better settings, and write them as a file for --config."""
    options = keywords(locals(), "target")
    with reporting(as_json) as report:
        report |= dataclasses.asdict(speedrun.tune(target, **options))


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


def _run_report(run: speedrun.Run) -> dict[str, Any]:
    report = dataclasses.asdict(run)
    return {"run": str(report.pop("path")), **report}


def _group_report(runs: list[speedrun.Run]) -> dict[str, Any]:
    """Steps and seconds are sums. The score's mean and deviation are those of the runs' means."""
    means = [run.score.mean for run in runs]
    score = {"mean": statistics.mean(means), "std": statistics.pstdev(means)}
    return {
        "run": runs[0].path.parent,
        "steps": sum(run.steps for run in runs),
        "seconds": sum(run.seconds for run in runs),
        "score": score | {"episodes": sum(run.score.episodes for run in runs)},
        "runs": [_run_report(run) for run in runs],
    }
