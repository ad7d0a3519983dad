"""The commands that show runs."""

from pathlib import Path
from typing import Annotated

import typer

import speedrun
from speedrun.cli.options import (
    Encoder,
    Env,
    RunPath,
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
