"""Looking at runs: the page and the report."""

import json
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from speedrun.api.common import Encoder, PathLike, path_of
from speedrun.core.errors import SpeedrunError, UserError, needing_extra
from speedrun.core.files import check_output, write_text
from speedrun.core.types import Run
from speedrun.run.interrupts import deferred_interrupts

if TYPE_CHECKING:
    from speedrun.envs.source import Target


def report(
    run: PathLike | Run,
    *,
    out: PathLike,
    play: bool = True,
    env: "Target | None" = None,
    encoder: Encoder = None,
) -> Path:
    """Write a run's figures into one HTML file. With `play`, its best agent plays in it."""
    from speedrun.api.agents import watch
    from speedrun.run.folder import RunFolder
    from speedrun.run.reading import RunReader
    from speedrun.show.places import WATCHED_STEPS
    from speedrun.show.report import report_html

    file, path = check_output(path_of(out), ".html", ".htm"), RunFolder.find(path_of(run)).path
    reader, note, played = RunReader(path, path.resolve().name).update(), "", None
    if reader.problem:
        raise UserError(reader.problem)
    if play:
        with tempfile.TemporaryDirectory() as folder:
            video, trace = Path(folder, "play.mp4"), Path(folder, "play.json")
            try:
                score = watch(
                    path,
                    video=video,
                    inspect=True,
                    trace=trace,
                    steps=WATCHED_STEPS,
                    env=env,
                    encoder=encoder,
                )
                played = video.read_bytes(), json.loads(trace.read_bytes())
                steps = len(played[1]["decisions"])
                note = f"The best agent scores {score:.5g} in these {steps:,} steps."
            except SpeedrunError as error:
                if env or encoder:
                    raise
                note = f"No episode is shown. {error}"
                print(note, file=sys.stderr)
    write_text(file, report_html(reader, note, played))
    return file


def ui(folder: PathLike = "runs", *, port: int = 0) -> None:
    """Print the address of a page about the runs in `folder`, and serve it until Ctrl-C."""
    with needing_extra("ui"):
        from speedrun.show.page.server import open_page

    root = path_of(folder)
    if not root.is_dir() and (root.exists() or root != Path("runs")):
        raise UserError(f"There is no folder {root}.")
    with open_page(root, port) as (server, address), deferred_interrupts() as closed:
        print(f"Open {address}\nCtrl-C closes the page. Runs that it started go on.", flush=True)
        server.timeout = 0.25
        while not closed.is_set():
            server.handle_request()
