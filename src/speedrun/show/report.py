"""A run's figures in one HTML file."""

import base64
import html
from typing import Any

from speedrun.run.reading import RunReader
from speedrun.show.charts import document, html_of
from speedrun.show.curves import facts, run_figures
from speedrun.show.places import play_figures
from speedrun.show.pyramid import room_figures


def report_html(run: RunReader, note: str, played: tuple[bytes, dict[str, Any]] | None) -> str:
    """`played` is the video and the trace of an episode. `note` says what it was, or why not."""
    cells = (
        f"<div><dt>{name}</dt><dd>{html.escape(text)}</dd></div>"
        for name, text in ({"State": run.state} | facts(run)).items()
    )
    body = f'<dl class="facts">{"".join(cells)}</dl><h2>Learning</h2>'
    body += html_of(run_figures(run, "steps"))
    if rooms := room_figures(run):
        body += f"<h2>Exploration</h2>{html_of(rooms)}"
    body += f'<h2>Play</h2><p class="note">{html.escape(note)}</p>' * bool(note)
    if played:
        source = "data:video/mp4;base64," + base64.b64encode(played[0]).decode()
        body += f'<video controls autoplay loop muted src="{source}"></video>'
        body += html_of(play_figures(played[1]))
    settings = html.escape(run.folder.config.read_text("utf-8-sig"))
    return document(
        run.name, f"{body}<details><summary>Settings</summary><pre>{settings}</pre></details>"
    )
