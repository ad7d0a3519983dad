"""The commands that use a trained agent."""

import dataclasses
import time
from pathlib import Path
from typing import Annotated

import typer

import speedrun
from speedrun.cli.options import (
    Encoder,
    Env,
    Json,
    RunOrAgent,
    count_option,
    reporting,
)


def evaluate(
    run: RunOrAgent,
    episodes: Annotated[int | None, count_option("By default 100, or 10 for pixel games.")] = None,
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
    with reporting(as_json) as report:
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


def watch(
    run: RunOrAgent,
    video: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write an .mp4 or a .gif; needs no display.")
    ] = None,
    inspect: Annotated[
        bool, typer.Option("--inspect", help="Add to the video what the agent sees and expects.")
    ] = False,
    trace: Annotated[
        Path | None, typer.Option(metavar="FILE.json", help="Write the figures of each decision.")
    ] = None,
    steps: Annotated[int | None, count_option("Stop after this many steps.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", help="Picks the episode.")] = 0,
    env: Env = None,
    encoder: Encoder = None,
) -> None:
    """See a run's best agent play an episode."""
    score = speedrun.watch(
        run,
        video=video,
        inspect=inspect,
        trace=trace,
        steps=steps,
        seed=seed,
        env=env,
        encoder=encoder,
    )
    if not run.exists():
        print(speedrun.load(run).card.origin)
    print(f"Score {score:.5g}" + (f", saved in {video}" if video else ""))


def export(
    run: RunOrAgent,
    onnx: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")],
    encoder: Encoder = None,
) -> None:
    """Write a run's best agent as an ONNX graph, which plays without torch."""
    path = speedrun.export(run, onnx=onnx, encoder=encoder)
    print(f"Wrote {path}. In onnxruntime it takes the agent's best actions.")
