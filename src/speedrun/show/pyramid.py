"""Montezuma's Revenge: Iizuka's nine plots, the pyramid of rooms, and what the counts have seen."""

import contextlib
import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
import safetensors
import safetensors.numpy

from speedrun.core.types import Array
from speedrun.run.reading import Line, RunReader
from speedrun.show.charts import Figure, Figures, figure, trace
from speedrun.show.drawing import data_uri
from speedrun.show.series import COLORS, INK

_FLOORS = (range(3), range(3, 8), range(8, 15), range(15, 24))
_STRETCHES, _MOST_POINTS = 100, 3000

Points = dict[float, list[tuple[float, float]]]
"""Steps and values, for each room or score."""


def room_figures(run: RunReader) -> Figures:
    """Those that the run has records for. Most games have none."""
    run.events.update()
    games, rooms, highs = (run.events.by_kind.get(x, []) for x in ("game", "rooms", "highscore"))
    figures: Figures = {}
    with contextlib.suppress(LookupError, TypeError, ValueError, OverflowError):  # damaged records
        if rooms:
            figures["The pyramid: steps and deaths in each room"] = _pyramid(rooms)
        if games:
            figures["Score of each game"] = _games(games)
        end = max((kind[-1]["steps"] for kind in (rooms, highs) if kind), default=1)
        edges = np.linspace(0, end, min(_STRETCHES, len(rooms) // 4 + 1) + 1)
        records = np.histogram([event["steps"] for event in rooms], edges)[0].clip(1)
        plots = {
            "Visits in 10,000 steps, by room": (_by_room(rooms, "visits"), records),
            "High scores learned in 10,000 steps, by room": (_by(highs, "room"), records),
            "Deaths in 10,000 steps, by room": (_by_room(rooms, "deaths"), records),
            "Lives at a high score, by score": (_by(highs, "score", "lives"), None),
            "History learned, by score": (_by(highs, "score", "history"), None),
            "Steps to a high score, by score": (_by(highs, "score", "elapsed"), None),
            "Bonus, by room": (_by_room(rooms, "bonus"), None),
            "Value, by room": (_by_room(rooms, "value"), None),
        }
        for title, (points, divisors) in plots.items():
            if points:
                figures[title] = _stretches(points, edges, divisors)
        figures |= _count_images(run)
    return figures


def _by_room(events: Sequence[Line], name: str) -> Points:
    points = defaultdict(list)
    for event in events:
        for room, value in zip(event["rooms"], event.get(name, ()), strict=False):
            points[room].append((event["steps"], value))
    return points


def _by(events: Sequence[Line], key: str, name: str = "") -> Points:
    points = defaultdict(list)
    for event in events:
        points[event[key]].append((event["steps"], event.get(name, 1)))
    return points


def _stretches(points: Points, edges: Array, divisors: Array | None) -> Figure:
    """The sum in each stretch of the run, over its divisor or else over its number of points."""
    data = []
    for key, color in zip(sorted(points), itertools.cycle(COLORS)):
        steps, values = np.array(points[key], float).T
        sums, sizes = (np.histogram(steps, edges, weights=x)[0] for x in (values, None))
        sizes, mode = (sizes, "lines+markers") if divisors is None else (divisors, "lines")
        shown = sizes > 0
        data.append(trace(edges[1:][shown], sums[shown] / sizes[shown], f"{key:g}", color, mode))
    return figure(
        data,
        "steps",
        xaxis={"range": [0, 1.03 * edges[-1]]},
        yaxis={"rangemode": "tozero"},
        showlegend=True,
        legend={"font": {"size": 10}, "tracegroupgap": 0},
        height=280,
    )


def _games(games: Sequence[Line]) -> Figure:
    steps, scores = np.array([(game["steps"], game["score"]) for game in games], float).T
    sums, ends = np.append(0, scores.cumsum()), np.arange(1, len(scores) + 1)
    mean = (sums[ends] - sums[(ends - 100).clip(0)]) / ends.clip(max=100)
    # Of each stretch of games the best is shown, so that the first successes are not lost.
    pieces = np.array_split(ends - 1, min(len(ends), _MOST_POINTS))
    best, last = np.array([(x[scores[x].argmax()], x[-1]) for x in pieces]).T
    data = [
        trace(steps[best], scores[best], "games", COLORS[0], "markers", opacity=0.3),
        trace(steps[last], mean[last], "mean of 100", COLORS[1]),
    ]
    return figure(data, "steps", height=280)


def _pyramid(events: Sequence[Line]) -> Figure:
    visits, deaths = (
        Counter(
            {room: sum(x for _, x in points) for room, points in _by_room(events, name).items()}
        )
        for name in ("visits", "deaths")
    )
    heat, text = np.full((4, 9), None), np.full((4, 9), "", object)
    for floor, rooms in enumerate(_FLOORS):
        for place, room in enumerate(rooms, 3 - floor):
            heat[floor, place] = float(np.log10(visits[room] + 1))
            counts = f"<br>{_count(visits[room])}<br>†{_count(deaths[room])}" * (room in visits)
            text[floor, place] = f"<b>{room}</b>{counts}"
    data = {"type": "heatmap", "z": heat.tolist(), "text": text.tolist(), "texttemplate": "%{text}"}
    data |= {
        "colorscale": [[0, "#f1f5f9"], [1, "#60a5fa"]],
        "showscale": False,
        "hoverinfo": "skip",
    }
    hidden = {"visible": False}
    return figure(
        [data | {"xgap": 3, "ygap": 3, "textfont": {"size": 11, "color": INK}}],
        xaxis=hidden,
        yaxis=hidden | {"autorange": "reversed"},
        height=300,
        meta="wide",
    )


def _count(value: float) -> str:
    return (
        f"{value / 1e6:.1f}M"
        if value >= 1e6
        else f"{value / 1e3:.0f}k"
        if value >= 1e3
        else f"{value}"
    )


def _count_images(run: RunReader) -> Figures:
    try:
        tables: Array = safetensors.numpy.load_file(run.folder.pictures)["counts"]
    except OSError, KeyError, safetensors.SafetensorError:
        return {}
    figures, hidden = {}, {"visible": False}
    for room, ranks in enumerate(tables):
        if ranks.any():
            strip = np.hstack([np.pad(x.mean(0), 1, constant_values=255) for x in ranks])
            image = {"type": "image", "source": data_uri(strip), "hoverinfo": "skip"}
            title = f"Room {room}: each" if len(tables) > 1 else "Each"
            title += " pixel's three most counted shades"
            figures[title] = figure([image], xaxis=hidden, yaxis=hidden, height=200)
    return figures
