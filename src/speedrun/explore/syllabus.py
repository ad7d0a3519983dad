"""For each section of a route: how often it fails, where to start, and what got through."""

from typing import Any, NamedTuple

import numpy as np

from speedrun.core.types import Array

_STARTS_KEPT = 6  # for each section
_RESCUES_KEPT = 128
_LEAD = 8  # sections before a failure from which episodes start
_MEMORY = 0.97  # the weight that a section's record keeps at each new try


class Start(NamedTuple):
    snapshot: bytes
    actions: bytes
    """The next few, which fill the frame stack before the policy takes over."""
    place: int
    score: float


class Rescue(NamedTuple):
    """Scripted play that got through. Action i was taken after frame i + stack - 1."""

    section: int
    frames: Array
    actions: bytes


class Syllabus:
    def __init__(self) -> None:
        self.starts: list[list[Start]] = []
        """States that the policy reached by itself, and got on from."""
        self.rescues: list[Rescue] = []
        self.tries = self.failures = np.zeros(0)

    @property
    def mastery(self) -> float:
        """The chance of getting through every section, by recent tries."""
        return float(np.prod(1 - self.failures / self.tries))

    def trouble(self) -> Array:
        """For each section, the failures to be expected in the next few."""
        return np.convolve(self.failures / self.tries, np.ones(_LEAD + 1))[_LEAD:]

    def renew(self, sections: int, shared: int) -> None:
        """For a new route, whose first `shared` sections are those of the old one."""
        kept = max(0, shared - _LEAD)
        self.starts = self.starts[:kept] + [[] for _ in range(sections - kept)]
        self.rescues = [rescue for rescue in self.rescues if rescue.section < kept]
        self.tries = np.append(self.tries[:kept], np.full(sections - kept, 1.0))
        self.failures = np.append(self.failures[:kept], np.full(sections - kept, 0.1))

    def note(self, first: int, reached: int, failed: bool) -> None:
        """A player got from one section into another, and perhaps failed there."""
        tried = slice(first, reached + failed)
        self.tries[tried] = _MEMORY * self.tries[tried] + 1
        self.failures[tried] *= _MEMORY
        if failed:
            self.failures[reached] += 1

    def add_start(self, section: int, start: Start) -> None:
        self.starts[section] = [*self.starts[section][1 - _STARTS_KEPT :], start]

    def add_rescue(self, rescue: Rescue) -> None:
        self.rescues = [*self.rescues[1 - _RESCUES_KEPT :], rescue]

    def examples(
        self, count: int, stack: int, rng: np.random.Generator
    ) -> tuple[Array, Array, float] | None:
        """Stacks of frames from rescues, the actions taken there, and how much they are needed."""
        if not self.rescues:
            return None
        need = self.trouble()[[rescue.section for rescue in self.rescues]].clip(1e-6, 1)
        stacks, actions = [], []
        for chosen in rng.choice(len(need), count, p=need / need.sum()):
            rescue = self.rescues[chosen]
            at = rng.integers(len(rescue.actions))
            stacks.append(rescue.frames[at : at + stack])
            actions.append([rescue.actions[at]])
        return np.stack(stacks), np.array(actions), float(need @ need / need.sum())

    def get_state(self) -> list[Any]:
        return [self.starts, self.rescues, self.tries, self.failures]

    def set_state(self, state: list[Any]) -> None:
        starts, rescues, self.tries, self.failures = state
        self.starts = [[Start(*start) for start in section] for section in starts]
        self.rescues = [Rescue(*rescue) for rescue in rescues]
