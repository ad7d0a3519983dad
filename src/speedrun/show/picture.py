"""The learning curve as a PNG file."""

import numpy as np

from speedrun.core.files import replacing
from speedrun.run.reading import RunReader
from speedrun.run.tables import value_at
from speedrun.show.drawing import Canvas, ticks
from speedrun.show.series import COLORS, FAINT, GRID, INK, published, scores, short

_LEFT, _TOP, _RIGHT, _BOTTOM = 150, 110, 1380, 700  # it is drawn at twice its size
_STYLES = {"published": FAINT, "training": "#93c5fd", "evaluation": COLORS[0]}


def write_curve(run: RunReader) -> None:
    curves, canvas = scores(run), Canvas(1440, 800)
    if (score := published(run)) is not None:
        curves = {"published": (np.array([0, run.steps]), np.array([score, score]))} | curves
    values = np.concatenate([y for _, y in curves.values()] or [np.zeros(1)])
    across, up = ticks(0, run.steps), ticks(values.min(), values.max())
    xs, ys = (across[[0, -1]], (_LEFT, _RIGHT)), (up[[0, -1]], (_BOTTOM, _TOP))
    for tick, y in zip(up, np.interp(up, *ys), strict=True):
        canvas.draw.line((_LEFT, y, _RIGHT, y), GRID, 2)
        canvas.text(_LEFT - 16, y, short(tick), 26, FAINT, "rm")
    for tick, x in zip(across, np.interp(across, *xs), strict=True):
        canvas.text(x, _BOTTOM + 30, short(tick), 26, FAINT, "mm")
    canvas.text((_LEFT + _RIGHT) / 2, _BOTTOM + 72, "steps", 26, FAINT, "mm")
    canvas.text(30, 50, f"Score in {value_at(run.config, 'env.id')}"[:44], 32, INK)
    for place, (name, (steps, means)) in enumerate(curves.items()):
        x, y, color = np.interp(steps, *xs), np.interp(means, *ys), _STYLES[name]
        canvas.line(x, y, color, 4)
        if name != "published" and len(x) < 100:
            for point in zip(x, y, strict=True):
                canvas.draw.circle(point, 6, color)
        left = _RIGHT - 180 * (len(curves) - place)
        canvas.draw.line((left, 52, left + 28, 52), color, 6)
        canvas.text(left + 38, 50, name, 26, INK)
    with replacing(run.folder.curve) as draft:
        canvas.image.reduce(2).save(draft, "PNG", compress_level=1)
