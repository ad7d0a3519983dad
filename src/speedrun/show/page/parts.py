"""What the page's views are made of. Dash shows every string as text."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from dash import dcc, html, no_update

from speedrun.run.reading import RunReader
from speedrun.show.charts import OPTIONS, Figures, is_wide


def link_to(name: str) -> str:
    return f"/run?name={quote(name, safe='')}"


def badge(run: RunReader) -> Any:
    progress = f" {run.done:.0%}" * (run.state in ("running", "stopped"))
    return html.Span(run.state + progress, className=f"badge {run.state}")


def axis_choice(name: str) -> Any:
    options = {"steps": "steps", "episodes": "episodes", "seconds": "time"}
    return dcc.RadioItems(options, "steps", id=name, inline=True, className="choices")


def cards(figures: Figures, group: str) -> list[Any]:
    return [
        html.Section(
            [
                html.H3(title),
                dcc.Graph(
                    {"figure": group, "number": number},
                    figure=figure,
                    config=OPTIONS,  # type: ignore[arg-type]
                    style={"height": figure["layout"]["height"]},
                ),
            ],
            className="card" + " wide" * is_wide(figure),
        )
        for number, (title, figure) in enumerate(figures.items())
    ]


def redraw(
    version: list[Any], drawn: list[Any] | None, count: int, make: Callable[[], Figures], group: str
) -> tuple[Any, Any, Any]:
    """New cards, new figures for the `count` that are there, and a record for the next call.
    Cards are kept where they can be, so that they do not flicker."""
    unchanged = [no_update] * count
    if drawn and drawn[0] == version:
        return no_update, unchanged, no_update
    figures = make()
    record = [version, list(figures)]
    if drawn and drawn[1] == record[1] and count == len(figures):
        return no_update, list(figures.values()), record
    return cards(figures, group), unchanged, record
