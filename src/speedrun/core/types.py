"""Plain data that passes between layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Event = dict[str, Any]
"""Something that happened in a run, as a line of events.jsonl."""

FACT_NAMES = ("lives", "level", "room", "x", "y", "inventory", "dying")
FACTS = np.dtype([(name, np.int16) for name in FACT_NAMES])
"""What training may know of a game beyond its pictures. Whatever is unknown is zero."""


class Step(NamedTuple):
    """What one tick of a batch of environments gives, a row for each environment.

    A row whose episode ends shows its true final observation. It spends the next tick on its
    reset, where it ignores its action and has `first` set and `acted` clear. So `acted` alone
    marks the real transitions: traces stop where it is clear, and nothing else is counted.
    """

    observation: Array
    reward: Array
    terminated: Array
    truncated: Array
    first: Array
    acted: Array
    bonus: Array
    """Added to the reward for learning, and never to a score."""
    facts: Array
    """Of type FACTS."""
    extra: Array | None = None
    """Where an observation has pictures and numbers, the numbers."""
    allowed: Array | None = None
    """The action mask, as `Actions.allowed` gives it."""
    finals: Sequence[dict[str, float]] = ()
    """The numbers in the last `info` of each episode that ended."""


class Record(NamedTuple):
    """What one turn of the training loop did."""

    steps: int
    scores: list[float]
    """Raw scores of the episodes that ended."""
    figures: dict[str, float]
    """The learner's own figures, if it learned."""
    seconds: dict[str, float]
    """Time by phase."""
    events: Sequence[Event] = ()
    finals: Sequence[dict[str, float]] = ()
    """As in a Step."""


@dataclass(frozen=True)
class Score:
    """Raw whole-episode scores. `capped` counts the episodes that `eval.max_steps` cut short, and
    in the evaluations that pick the best agent also those that `eval.patience` did."""

    mean: float
    std: float
    episodes: int
    min: float
    max: float
    capped: int
    steps: int
    figures: dict[str, float] = field(default_factory=dict)
    """Whatever else was measured, such as the laps finished."""

    @classmethod
    def of(cls, scores: Array, capped: int, steps: int, figures: dict[str, float]) -> Self:
        mean, std, low, high = (float(f(scores)) for f in (np.mean, np.std, np.min, np.max))
        return cls(mean, std, len(scores), low, high, capped, steps, figures)

    @property
    def standard_error(self) -> float:
        return float(self.std / np.sqrt(max(self.episodes - 1, 1)))

    def __str__(self) -> str:
        capped = f", {self.capped} cut short by eval.max_steps" if self.capped else ""
        more = "".join(f", {name} {x:.4g}" for name, x in self.figures.items())
        return f"{self.mean:.5g} (std {self.std:.3g}, {self.episodes} episodes{capped}{more})"


@dataclass(frozen=True)
class Run:
    """A finished run. `stopped` names what ended it: steps, episodes, minutes or until."""

    path: Path
    steps: int
    episodes: int
    seconds: float
    score: Score
    stopped: str

    def _repr_png_(self) -> bytes | None:
        """A notebook shows the learning curve."""
        curve = self.path / "curve.png"
        return curve.read_bytes() if curve.exists() else None


@dataclass(frozen=True)
class Candidate:
    """Settings that tuning has checked, with their closing scores on fresh seeds."""

    name: str
    settings: dict[str, Any]
    scores: list[float]
    mean: float


@dataclass(frozen=True)
class Tuning:
    """A finished study. The first of the `candidates` has won, and `config` is its file."""

    path: Path
    config: Path
    candidates: list[Candidate]


@dataclass(frozen=True)
class Status:
    """A run in progress, as a display shows it."""

    steps: int
    seconds: float
    done: float
    """The share of the run that is over, 0 to 1."""
    seconds_left: float | None
    steps_per_second: float
    training_score: float | None
    best_score: float | None
    phases: dict[str, float] = field(default_factory=dict)


Standing = tuple[float, float, float | None, float | None]
"""One run of a group: the share of it that is over, its steps, its speed and its score."""


class Display(Protocol):
    """Where a run reports to."""

    def update(self, status: Status) -> None: ...

    def board(self, runs: dict[str, Standing]) -> None: ...

    def say(self, text: str) -> None: ...


def is_plain(value: object) -> bool:
    """Whether it can be saved as plain data, and comes back the same but for tuples."""
    if isinstance(value, dict):
        return all(isinstance(key, str) and is_plain(x) for key, x in value.items())
    if isinstance(value, list | tuple):
        return all(map(is_plain, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufU"
    return value is None or isinstance(value, int | float | str | bytes)
