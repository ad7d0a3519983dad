"""A frame of video with the game beside what the agent sees, what it weighs and what it expects."""

import numpy as np
from gymnasium import spaces

from speedrun.core.types import Array
from speedrun.run.agent import Agent
from speedrun.show.drawing import Box, Canvas
from speedrun.show.series import COLORS, FAINT, GRID, INK, short
from speedrun.show.trace import Trace

_GAME, _SEEN = (12, 40, 492, 468), (516, 40, 708, 290)
_ACTIONS, _VALUE = (728, 40, 948, 290), (516, 340, 948, 468)
_MOST_BARS, _RECENT = 18, 200


def draw_panel(picture: Array | None, agent: Agent, trace: Trace) -> Array:
    canvas, decision, seen = Canvas(960, 480), trace.decisions[-1], agent.seen
    canvas.text(12, 20, f"Step {len(trace.decisions):,}", 18, INK)
    canvas.text(492, 20, f"Score {short(decision['score'])}", 18, INK, "rm")
    if picture is None:
        canvas.text(252, 254, "This environment draws no picture.", 18, FAINT, "mm")
    else:
        canvas.fit(picture, _GAME)
    canvas.text(_SEEN[0], 20, "It sees", 18, INK)
    if seen.ndim == 3:
        canvas.fit(seen.transpose(1, 2, 0) if len(seen) == 3 else seen[-1], _SEEN)
    else:  # of a long vector, the numbers that are not 0
        shown = np.arange(len(seen)) if len(seen) <= _MOST_BARS else seen.nonzero()[0]
        _bars(
            canvas, _SEEN, [str(i) for i in shown], seen[shown], np.tanh(seen[shown]) / 2 + 0.5, 0.5
        )
    _actions(canvas, agent, trace)
    if "value" in decision:
        values = np.array([x["value"] for x in trace.decisions[-_RECENT:]])
        left, top, right, bottom = _VALUE
        canvas.text(left, top - 20, f"Value {short(values[-1])}", 18, INK)
        canvas.draw.rectangle(_VALUE, outline=GRID)
        y = np.interp(values, (values.min(), values.max() + 1e-9), (bottom - 6, top + 6))
        canvas.line(np.linspace(left, right, _RECENT)[: len(y)], y, COLORS[0], 2)
    return np.asarray(canvas.image)


def _actions(canvas: Canvas, agent: Agent, trace: Trace) -> None:
    decision, actions = trace.decisions[-1], agent.card.interface.actions
    if isinstance(space := actions.space, spaces.Box):
        title, values = "Action", np.ravel(decision["action"]).astype(float)
        shares = values / np.maximum(-space.low, space.high).ravel().clip(1e-9) / 2 + 0.5
        shares, origin = np.where(actions.bounded, shares, np.tanh(values) / 2 + 0.5), 0.5
    elif "q_values" in decision:
        title, values = "Q-values", np.array(decision["q_values"], float)
        shares, origin = (
            np.interp(values, (np.nanmin(values), np.nanmax(values) + 1e-9), (0.1, 1)),
            0,
        )
    else:
        title, values = "Probabilities", np.ravel(decision.get("probabilities", []))
        shares, origin = values, 0
    names = trace.names if len(trace.names) == len(values) else [*map(str, range(len(values)))]
    shown = np.sort(np.argsort(-np.abs(values), kind="stable")[:_MOST_BARS])
    canvas.text(_ACTIONS[0], 20, title, 18, INK)
    _bars(canvas, _ACTIONS, [names[i] for i in shown], values[shown], shares[shown], origin)


def _bars(
    canvas: Canvas, box: Box, names: list[str], values: Array, shares: Array, origin: float
) -> None:
    """A bar reaches from `origin` to its share of the box's width."""
    left, top, right, bottom = box
    height = min(32, (bottom - top) / max(min(len(names), _MOST_BARS), 1))
    size = int(min(height - 2, 16))
    for row, name, value, share in zip(range(_MOST_BARS), names, values, shares, strict=False):
        y, masked = top + row * height, np.isnan(value)
        canvas.draw.rectangle((left, y, right, y + height - 3), "#f1f5f9")
        if not masked:
            start, end = sorted(left + (right - left) * x for x in (origin, share))
            canvas.draw.rectangle((start, y, end, y + height - 3), "#93c5fd")
        canvas.text(left + 4, y + height / 2 - 1, name, size, INK)
        canvas.text(
            right - 4, y + height / 2 - 1, "" if masked else f"{value:.2f}", size, INK, "rm"
        )
