"""Figures from the trace of an episode: the line on a track, and values and ways in each room."""

from typing import Any

import numpy as np

from speedrun.show.charts import Figure, Figures, figure, trace
from speedrun.show.series import COLORS, INK

WATCHED_STEPS = 2000
"""Of an episode in the page or in a report."""
_HIDDEN = {"visible": False}
_CELL = 8  # pixels
_ROAD = 40 / 6  # half of its width


def play_figures(played: dict[str, Any]) -> Figures:
    decisions, figures = played["decisions"], {}
    if played["track"]:
        figures["The driven line, by speed"] = _driven_line(played)
    if "value" in decisions[0]:
        values = np.array([decision["value"] for decision in decisions])
        curve = trace(np.arange(len(values)), values, "value", COLORS[0])
        figures["Value through the episode"] = figure([curve], "steps", meta="wide", height=200)
    for room in played["rooms"]:
        if found := [x for x in decisions if x["room"] == int(room) and not x["dying"]]:
            title = f"Room {room}: value and preferred direction"
            figures[title] = _room(found, played["actions"], played["rooms"][room])
    return figures


def _driven_line(played: dict[str, Any]) -> Figure:
    middle = np.array(played["track"])
    ahead = np.roll(middle, -1, 0) - np.roll(middle, 1, 0)
    aside = _ROAD * ahead[:, ::-1] * (1, -1) / np.hypot(*ahead.T)[:, None]
    left, right = (np.vstack([edge, edge[:1]]) for edge in (middle + aside, middle - aside))
    x, y = np.vstack([left, right[::-1]]).T
    road = trace(x, y, "road", "#cbd5e1", "none", hoverinfo="skip")
    road |= {"fill": "toself", "fillcolor": "#dbe2ea"}
    x, y, speed = np.array([[d[k] for k in ("x", "y", "speed")] for d in played["decisions"]]).T
    line = trace(x, y, "", INK, "markers", hovertemplate="speed %{marker.color:.0f}")
    bar = {"title": {"text": "speed"}, "thickness": 12}
    line["marker"] = {"color": speed.tolist(), "colorscale": "Portland", "size": 6, "colorbar": bar}
    square = _HIDDEN | {"scaleanchor": "x"}
    return figure(
        [road, line], xaxis=_HIDDEN, yaxis=square, height=480, meta="wide", showlegend=False
    )


def _room(decisions: list[dict[str, Any]], actions: list[str], picture: str) -> Figure:
    """An arrow for each cell that the player was in. Its direction is the policy's mean one."""
    ways = np.array(
        [[("right" in x) - ("left" in x), ("up" in x) - ("down" in x)] for x in actions], float
    )
    if "probabilities" in decisions[0]:
        moves = np.array([decision["probabilities"] for decision in decisions]) @ ways
    else:
        moves = ways[[np.argmax(decision["q_values"]) for decision in decisions]]
    # The RAM holds the player's left side, and a height that counts upwards.
    places = np.array([(decision["x"] + 3, 318 - decision["y"]) for decision in decisions])
    cells, cell = np.unique(places // _CELL, axis=0, return_inverse=True)
    values = [decision.get("value", 0) for decision in decisions]
    value, across, up = (np.bincount(cell, x) / np.bincount(cell) for x in (values, *moves.T))
    x, y = ((cells + 0.5) * _CELL).T
    arrows = trace(x, y, "", INK, "markers")
    arrows["hovertemplate"] = "value %{marker.color:.3g}"
    arrows["marker"] = {
        "symbol": np.where(np.hypot(across, up) > 0.05, "arrow", "circle").tolist(),
        "angle": np.degrees(np.arctan2(across, up)).tolist(),
        "size": 11,
        "color": value.tolist(),
        "colorscale": "Viridis",
        "colorbar": {"thickness": 10},
        "line": {"color": "white", "width": 0.7},
    }
    image = {
        "source": picture,
        "xref": "x",
        "yref": "y",
        "x": 0,
        "y": 0,
        "sizex": 160,
        "sizey": 210,
    }
    return figure(
        [arrows],
        xaxis=_HIDDEN | {"range": [0, 160]},
        yaxis=_HIDDEN | {"range": [205, 45]},
        images=[image | {"sizing": "stretch", "layer": "below", "opacity": 0.6}],
        plot_bgcolor="black",
    )
