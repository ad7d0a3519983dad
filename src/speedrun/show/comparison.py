"""A comparison as text, as a spreadsheet and as a page of figures."""

import csv
import html
import io
import itertools

import numpy as np

from speedrun.launch.comparison import Comparison, Group
from speedrun.ops.statistics import estimate_mean
from speedrun.run.reading import RunReader
from speedrun.show.charts import Figure, document, figure, html_of, label, trace
from speedrun.show.series import COLORS, Axis, scores, short

_WIDTH, _POINTS = 24, 50


def as_text(comparison: Comparison) -> str:
    rows = _rows(comparison)
    ends = [x for group in comparison.groups for x in (*_interval(group), group.iqm)]
    for row, group in zip(rows, [None, *comparison.groups], strict=True):
        row.append(_bar(group, min(ends), max(ends)) if group else "")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows]
    return "\n".join([*lines, "", *_sentences(comparison)])


def as_csv(comparison: Comparison) -> str:
    """A row for each group. Its last columns are the probabilities that it beats each other one."""
    names, file = [group.name for group in comparison.groups], io.StringIO()
    beats = {(pair.first, pair.second): pair.probability for pair in comparison.pairs}
    beats |= {(second, first): 1 - chance for (first, second), chance in beats.items()}
    head = ["group", "env", "seeds", "iqm", "low", "high", "target", "reached", "steps", "seconds"]
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow([*head, *(f"beats {name}" for name in names)])
    for g in comparison.groups:
        figures = (
            len(g.scores),
            g.iqm,
            g.low,
            g.high,
            comparison.target,
            g.reached,
            g.steps,
            g.seconds,
        )
        chances = (beats.get((g.name, name)) for name in names)
        writer.writerow([_inert(g.name), _inert(g.env), *figures, *chances])
    return "\ufeff" + file.getvalue()  # the mark makes spreadsheets read UTF-8


def as_html(comparison: Comparison, runs: dict[str, list[RunReader]]) -> str:
    head, *rows = ([html.escape(cell) for cell in row] for row in _rows(comparison))
    table = f"<tr><th>{'</th><th>'.join(head)}</th></tr>"
    table += "".join(f"<tr><td>{'</td><td>'.join(row)}</td></tr>" for row in rows)
    text = "".join(f"<p>{html.escape(sentence)}</p>" for sentence in _sentences(comparison))
    figures = {
        "Closing scores: each seed, and the interquartile mean with its interval": _dots(
            comparison
        ),
        "Evaluations by steps": _curves(runs, "steps"),
        "Evaluations by time": _curves(runs, "seconds"),
    }
    body = f'<section class="card"><table>{table}</table></section>{text}{html_of(figures)}'
    return document("Comparison", body)


def _rows(comparison: Comparison) -> list[list[str]]:
    rows = [["Group", "Seeds", "IQM", "95% interval", f"Reached {short(comparison.target)}"]]
    rows[0] += ["Steps to it", "Seconds to it"]
    for g in comparison.groups:
        interval = "-" if g.low is None else f"{short(g.low)} to {short(g.high)}"
        costs = str(g.reached), short(g.steps), short(g.seconds and round(g.seconds, 1))
        rows.append([g.name, str(len(g.scores)), short(g.iqm), interval, *costs])
    return rows


def _sentences(comparison: Comparison) -> list[str]:
    return [
        f"{x.first} beats {x.second} with probability {x.probability:.2f}"
        f" ({x.low:.2f} to {x.high:.2f}): {x.verdict}."
        for x in comparison.pairs
    ] + comparison.notes


def _interval(group: Group) -> tuple[float, float]:
    return (group.iqm,) * 2 if group.low is None or group.high is None else (group.low, group.high)


def _bar(group: Group, least: float, most: float) -> str:
    places = np.interp([*_interval(group), group.iqm], (least, most), (0, _WIDTH - 1))
    low, high, middle = places.round()
    return "".join("o" if x == middle else "-" if low <= x <= high else " " for x in range(_WIDTH))


def _dots(comparison: Comparison) -> Figure:
    data, groups = [], comparison.groups
    for place, (group, color) in enumerate(zip(groups, itertools.cycle(COLORS))):
        seeds = np.array(group.scores)
        data.append(
            trace(seeds, np.full(len(seeds), place), group.name, color, "markers", opacity=0.5)
        )
        (low, high), mean = (
            _interval(group),
            trace(np.array([group.iqm]), np.array([place]), "IQM", color),
        )
        sides = {"array": [high - group.iqm], "arrayminus": [group.iqm - low]}
        mean["marker"] |= {"size": 13, "symbol": "diamond"}
        data.append(mean | {"error_x": sides | {"type": "data", "color": color, "width": 8}})
    names = {"tickvals": [*range(len(groups))], "ticktext": [label(x.name) for x in groups]}
    names["range"] = [len(groups) - 0.5, -0.5]
    height = 90 + 50 * len(groups)
    return figure(data, "score", yaxis=names, showlegend=False, height=height, meta="wide")


def _curves(runs: dict[str, list[RunReader]], axis: Axis) -> Figure:
    """A run that ended sooner than the others keeps its last score."""
    data, rng = [], np.random.default_rng(0)
    for (name, own), color in zip(runs.items(), itertools.cycle(COLORS)):
        if curves := [curve for run in own if (curve := scores(run, axis).get("evaluation"))]:
            x = np.linspace(max(x[0] for x, _ in curves), max(x[-1] for x, _ in curves), _POINTS)
            columns = np.array([np.interp(x, *curve) for curve in curves]).T
            mean, low, high = np.array([estimate_mean(column, rng) for column in columns]).T
            band = trace(np.append(x, x[::-1]), np.append(low, high[::-1]), name, color, "none")
            band |= {"fill": "toself", "fillcolor": color, "opacity": 0.15, "showlegend": False}
            data += [band | {"hoverinfo": "skip"}, trace(x, mean, name, color)]
    return figure(data, axis, "score", height=340, showlegend=True, meta="wide")


def _inert(text: str) -> str:
    """A spreadsheet takes a cell that starts with one of these for a formula."""
    return "'" * text.lstrip().startswith(("=", "+", "-", "@")) + text
