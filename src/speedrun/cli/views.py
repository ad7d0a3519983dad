"""The commands that show runs."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

import speedrun
from speedrun.cli.options import (
    Encoder,
    Env,
    Json,
    RunPath,
    reporting,
)


def report(
    run: RunPath,
    out: Annotated[Path, typer.Option(metavar="FILE.html", help="The file to write.")],
    play: Annotated[bool, typer.Option(help="Add an episode of the best agent.")] = True,
    env: Env = None,
    encoder: Encoder = None,
) -> None:
    """Write a run's figures into one HTML file."""
    print(f"Wrote {speedrun.report(run, out=out, play=play, env=env, encoder=encoder)}.")


def ui(
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where the runs are.")] = Path(
        "runs"
    ),
    port: Annotated[int, typer.Option(metavar="N", help="0 is any free one.")] = 0,
) -> None:
    """Serve a local web page that shows, starts and stops runs."""
    speedrun.ui(folder, port=port)


def compare(
    folders: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="A folder of runs for each group.")
    ],
    score: Annotated[
        float | None, typer.Option("--score", metavar="SCORE", help="Time the runs to this score.")
    ] = None,
    csv: Annotated[Path | None, typer.Option(metavar="FILE.csv", help="Write the table.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE.html", help="Write the figures.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Compare groups of runs, with intervals."""
    from speedrun.show.comparison import as_text

    with reporting(as_json) as result:
        comparison = speedrun.compare(*folders, score=score, csv=csv, plot=plot)
        print(as_text(comparison))
        result |= dataclasses.asdict(comparison)
