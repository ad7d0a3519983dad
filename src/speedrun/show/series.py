"""What the page, the report and the picture draw of a run's metrics."""

from typing import Literal

import numpy as np

from speedrun.core.types import Array
from speedrun.run.reading import Line, RunReader, number

Axis = Literal["steps", "episodes", "seconds"]
COLORS = ("#2563eb", "#ea580c", "#059669", "#9333ea", "#db2777", "#0891b2", "#a16207", "#475569")
INK, FAINT, GRID, BAD, GOOD = "#1e293b", "#64748b", "#e2e8f0", "#dc2626", "#059669"


def column(lines: list[Line], name: str) -> tuple[Array, Array]:
    """The steps and the values of the lines that have this number."""
    pairs = [(line["steps"], x) for line in lines if (x := number(line.get(name))) is not None]
    steps, values = np.array(pairs, float).reshape(-1, 2).T
    return steps, values


def along(run: RunReader, axis: Axis, steps: Array) -> Array:
    """Steps as places on another axis."""
    known_steps, known = column(run.metrics.training.lines(), axis)
    return np.asarray(
        np.interp(steps, known_steps, known) if len(known) and axis != "steps" else steps
    )


def scores(run: RunReader, axis: Axis = "steps") -> dict[str, tuple[Array, Array]]:
    """The curves that the run has, of training and of evaluation."""
    curves = {
        "training": column(run.metrics.training.lines(), "score"),
        "evaluation": column(run.metrics.evaluations.lines(), "eval_score"),
    }
    return {name: (along(run, axis, x), y) for name, (x, y) in curves.items() if len(x)}


def published(run: RunReader) -> float | None:
    return number(run.config.get("published_score"))


def short(value: float | None) -> str:
    """A number for a table or an axis."""
    if value is None:
        return "-"
    if abs(value) >= 1e6:
        return f"{value / 1e6:.3g}M" if abs(value) < 9.99e8 else f"{value:.3g}"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"
