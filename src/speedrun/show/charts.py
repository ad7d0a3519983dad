"""Plotly figures as plain dicts, which are much faster to build than its checked objects."""

import html
from collections.abc import Mapping, Sequence
from importlib import resources
from typing import Any

from speedrun.core.types import Array
from speedrun.show.series import FAINT, GRID, INK

Figure = dict[str, Any]
Figures = dict[str, Figure]
"""By title. A title is plain text, which is shown outside the figure."""

OPTIONS = {"displaylogo": False, "responsive": True, "displayModeBar": False}
_AXIS = {"gridcolor": GRID, "zeroline": False, "automargin": True, "color": FAINT}


def label(text: object) -> str:
    """Plotly reads tags in names and templates in hover texts, so others' words are escaped."""
    return html.escape(str(text), quote=False).replace("%", "&#37;")


def trace(x: Array, y: Array, name: object, color: str, mode: str = "lines", **more: Any) -> Figure:
    if len(x) == 1:
        mode = "markers"
    line, marker = {"color": color, "width": 2}, {"color": color, "size": 5}
    base = {"type": "scatter", "x": x.tolist(), "y": y.tolist(), "name": label(name), "mode": mode}
    return base | {"line": line, "marker": marker} | more


def figure(
    data: Sequence[Figure],
    x: str = "",
    y: str = "",
    xaxis: Mapping[str, Any] | None = None,
    yaxis: Mapping[str, Any] | None = None,
    **layout: Any,
) -> Figure:
    """`x` and `y` name the axes."""
    base = {
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": INK},
        "margin": {"l": 8, "r": 12, "t": 8, "b": 8},
        "height": 260,
        "paper_bgcolor": "white",
        "plot_bgcolor": "white",
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": _AXIS | {"title": {"text": x, "standoff": 6}} | dict(xaxis or {}),
        "yaxis": _AXIS | {"title": {"text": y, "standoff": 6}} | dict(yaxis or {}),
        "uirevision": x,  # a zoom outlasts an update
    }
    return {"data": list(data), "layout": base | layout}


def is_wide(figure: Figure) -> bool:
    return bool(figure["layout"].get("meta") == "wide")


def style_sheet() -> str:
    return resources.files("speedrun.show").joinpath("page/assets/style.css").read_text("utf-8")


def html_of(figures: Figures) -> str:
    """Cards as the page has them, for a document that holds plotly.js."""
    import plotly.io

    cards = (
        f'<section class="card{" wide" * is_wide(chart)}"><h3>{html.escape(title)}</h3>'
        + plotly.io.to_html(chart, OPTIONS, include_plotlyjs=False, full_html=False, validate=False)
        + "</section>"
        for title, chart in figures.items()
    )
    return f'<div class="grid">{"".join(cards)}</div>'


def document(title: str, body: str) -> str:
    """A whole HTML file that needs nothing else, and may fetch nothing."""
    from plotly.offline import get_plotlyjs

    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        '<meta http-equiv="Content-Security-Policy"'
        " content=\"default-src 'unsafe-inline' data: blob:\">"
        f"<title>{html.escape(title)}</title><style>{style_sheet()}</style>"
        f"<script>{get_plotlyjs()}</script></head>"
        f"<body><main><h1>{html.escape(title)}</h1>{body}</main></body></html>"
    )
