"""Figures of scores and of a run's health, and the facts shown above them."""

import itertools
from collections.abc import Sequence

import numpy as np

from speedrun.run.reading import RunReader, number
from speedrun.run.tables import value_at
from speedrun.show.charts import Figure, Figures, figure, trace
from speedrun.show.series import (
    BAD,
    COLORS,
    FAINT,
    GOOD,
    Axis,
    along,
    column,
    published,
    scores,
    short,
)
from speedrun.show.terminal import clock

_NOT_FIGURES = {"steps", "episodes", "seconds", "score", "updates"}
_MOST_FIGURES = 30
_SMALL_POINTS = 800  # more than a small figure has pixels
_TITLES = {
    "entropy": "Entropy of the policy",
    "kl": "Policy change in an update (KL)",
    "explained_variance": "Variance that the critic explains",
    "dead_units": "Share of dead units",
    "loss": "Loss",
    "value_loss": "Critic's loss",
    "q_value": "Mean Q-value",
    "value": "Mean value",
    "epsilon": "Chance of a random action",
    "mastery": "Chance of finishing the route on one life",
    "route_score": "Score of the route",
    "route_steps": "Steps in the route",
    "search_score": "Best score in the search",
    "cells": "Entries in the archive",
    "imitation_loss": "Imitation loss",
}


def facts(run: RunReader) -> dict[str, str]:
    return {
        "Environment": str(value_at(run.config, "env.id") or "-"),
        "Learner": str(run.config.get("algo", "-")),
        "Score": short(run.score),
        "Steps": short(run.steps),
        "Steps/s": short(run.speed and round(run.speed)),
        "Time": clock(run.seconds),
    }


def score_figure(runs: Sequence[RunReader], axis: Axis) -> Figure:
    """Evaluations are bold, and training scores faint."""
    data = []
    for run, color in zip(runs, itertools.cycle(COLORS)):
        curves = scores(run, axis)
        for kind, (x, y) in curves.items():
            faint = kind == "training" and len(curves) > 1
            data.append(
                trace(
                    x,
                    y,
                    kind if len(runs) == 1 else run.name,
                    color,
                    "lines" if kind == "training" or len(x) > 200 else "lines+markers",
                    opacity=0.35 if faint else 1,
                    legendgroup=kind if len(runs) == 1 else str(id(run)),
                    showlegend=len(runs) == 1 or not faint,
                )
            )
    shapes = _collapses(runs[0], axis, legend=True) if len(runs) == 1 else []
    for score in sorted({score for score in map(published, runs) if score is not None}):
        line = {"type": "line", "xref": "paper", "x0": 0, "x1": 1, "y0": score, "y1": score}
        line |= {"line": {"color": FAINT, "dash": "dash", "width": 1.5}}
        shapes.append(line | {"name": f"published: {score:g}", "showlegend": True})
    return figure(data, axis, "score", shapes=shapes, height=360, meta="wide", showlegend=True)


def run_figures(run: RunReader, axis: Axis) -> Figures:
    """The score, and then every other number of the training lines."""
    lines, figures = run.metrics.training.lines(), {"Score": score_figure([run], axis)}
    names = dict.fromkeys(name for line in lines for name in line if name not in _NOT_FIGURES)
    ours, shapes = [name for name in _TITLES if name in names], _collapses(run, axis, legend=False)
    for name in [*dict.fromkeys([*ours, *names])][:_MOST_FIGURES]:
        steps, values = column(lines, name)
        kept = np.arange(len(steps))[:: -1 - len(steps) // _SMALL_POINTS][::-1]
        steps, values = steps[kept], values[kept]
        if len(steps):
            curve = trace(along(run, axis, steps), values, name, COLORS[0])
            figures[_TITLES.get(name, name)] = figure([curve], axis, shapes=shapes, height=200)
    return figures


def _collapses(run: RunReader, axis: Axis, legend: bool) -> list[Figure]:
    """A band from where each began, and a line where the run recovered."""
    lines, shapes = run.metrics.collapses.lines(), []
    spans = {at: line["steps"] for line in lines if (at := number(line.get("fell_at"))) is not None}
    returns = [(line["steps"],) * 2 for line in lines if "recoveries" in line]
    band = {"type": "rect", "fillcolor": BAD, "opacity": 0.1, "line": {"width": 0}}
    mark = {"type": "line", "line": {"color": GOOD, "dash": "dot", "width": 2}}
    for name, style, found in (("collapse", band, [*spans.items()]), ("recovery", mark, returns)):
        for count, span in enumerate(found):
            start, end = along(run, axis, np.array(span)).tolist()
            place = {"x0": start, "x1": end, "yref": "paper", "y0": 0, "y1": 1}
            shapes.append(style | place | {"name": name, "showlegend": legend and not count})
    return shapes
