"""How far a run has come: its counts, its clock and its limits."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from speedrun.core.errors import UserError
from speedrun.core.state import Stateful
from speedrun.core.types import Record, Status
from speedrun.run.settings import RunSettings

_RECENT_EPISODES = 20
_MOST_NAMES = 100


class Means(Stateful):
    """Of the numbers in episodes' last `info`, by name."""

    saved = ("totals",)

    def __init__(self) -> None:
        self.totals: dict[str, list[float]] = {}

    def add(self, finals: Sequence[dict[str, float]]) -> None:
        for final in finals:
            for name, number in final.items():
                if name in self.totals or len(self.totals) < _MOST_NAMES:
                    total, count = self.totals.get(name, (0, 0))
                    self.totals[name] = [total + number, count + 1]

    def take(self) -> dict[str, float]:
        totals, self.totals = self.totals, {}
        return {name: total / count for name, (total, count) in totals.items()}


class Progress(Stateful):
    saved = ("steps", "episodes", "seconds", "recent", "scores", "figures", "finals", "logged_at")

    def __init__(self, settings: RunSettings, started: float) -> None:
        """`started` is the `time.monotonic()` from which this process's share of the run counts."""
        self.settings = settings
        self.steps = self.episodes = self.logged_at = 0
        self.recent: list[float] = []
        self.scores: list[float] = []
        """Since the last line of metrics."""
        self.figures: dict[str, float] = {}
        self.finals = Means()
        self.phases: dict[str, float] = defaultdict(float)
        self._started, self._earlier = started, 0.0
        self._first: tuple[float, int, float] | None = None

    @property
    def seconds(self) -> float:
        """Wall-clock time, over all the processes that have worked on the run."""
        return self._earlier + time.monotonic() - self._started

    @seconds.setter
    def seconds(self, seconds: float) -> None:
        self._earlier = seconds

    @property
    def training_score(self) -> float | None:
        return float(np.mean(self.recent)) if self.recent else None

    @property
    def steps_left(self) -> float:
        return (self.settings.steps or math.inf) - self.steps

    def renew_limits(self, changed: Collection[str]) -> RunSettings:
        """The limits of a resumed run, where `changed` names the settings that the user gave.

        New minutes count from now. A limit that is used up gives way to one that is not, unless
        the run's steps or episodes are done and nothing new is asked: then it stays finished.
        """
        s, counts = self.settings, {"steps": self.steps, "episodes": self.episodes}
        for name in counts.keys() & changed:
            if (getattr(s, name) or math.inf) < counts[name]:
                raise UserError(f"{name} is the run's total, and it has {counts[name]:,} already.")
        spent = [name for name, share in self._shares().items() if share >= 1 and name in counts]
        if "minutes" in changed and s.minutes:
            return s.but(minutes=self._earlier / 60 + s.minutes, **dict.fromkeys(spent))
        if self.out_of_time() and (s.steps or s.episodes):
            return s.but(minutes=None)
        return s

    def add(self, record: Record) -> None:
        self.steps += record.steps
        for phase, seconds in record.seconds.items():
            self.phases[phase] += seconds
        self.figures |= record.figures
        if record.scores:
            self.episodes += len(record.scores)
            self.scores += record.scores
            self.finals.add(record.finals)
            self.recent = (self.recent + record.scores)[-_RECENT_EPISODES:]
        if self._first is None:  # speeds leave start-up out
            self._first = (self.seconds, self.steps, self._share_of_limits())

    def done(self) -> float:
        """The share of the run that is over, for schedules. The clock counts only where it is the
        sole limit, so that other runs are repeatable."""
        shares = self._shares()
        if len(shares) > 1:
            shares.pop("minutes", None)
        return min(1.0, max(shares.values()))

    def limit_reached(self) -> str | None:
        return next((name for name, share in self._shares().items() if share >= 1), None)

    def out_of_time(self) -> bool:
        return self._shares().get("minutes", 0) >= 1

    def line(self) -> dict[str, Any]:
        """A line of metrics about the steps since the last one."""
        line = {"steps": self.steps, "episodes": self.episodes, "seconds": round(self.seconds, 3)}
        if self.scores:
            line["score"] = float(np.mean(self.scores))
        line |= self.figures | self.finals.take()
        self.scores, self.figures, self.logged_at = [], {}, self.steps
        return line

    def status(self, best_score: float | None) -> Status:
        seconds, share = self.seconds, self._share_of_limits()
        since, steps_then, share_then = self._first or (seconds, self.steps, share)
        elapsed = max(seconds - since, 1e-9)
        left = elapsed * (1 - share) / (share - share_then) if share > share_then else None
        speed = (self.steps - steps_then) / elapsed
        return Status(
            self.steps,
            seconds,
            share,
            left,
            speed,
            self.training_score,
            best_score,
            dict(self.phases),
        )

    def _share_of_limits(self) -> float:
        return min(1.0, max(self._shares().values()))

    def _shares(self) -> dict[str, float]:
        s = self.settings
        pairs = (
            ("steps", self.steps, s.steps),
            ("episodes", self.episodes, s.episodes),
            ("minutes", self.seconds / 60, s.minutes),
        )
        return {name: used / limit for name, used, limit in pairs if limit is not None}
