"""Random play from the archive's cells, in a game without sticky actions."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from speedrun.core.seeding import EpisodeSeeds, stream
from speedrun.core.settings import Auto, Settings, setting
from speedrun.core.state import Stateful
from speedrun.core.types import FACTS, Array, Step
from speedrun.envs.batch import Schedule
from speedrun.envs.pool import Pool
from speedrun.explore.archive import Archive, Find
from speedrun.explore.cells import Cells, lost_life
from speedrun.explore.leads import LONGEST_LEAD, Leads
from speedrun.explore.route import pause

_SURVIVAL = 6  # steps that a find must outlive, or the archive would fill with doomed states
_LOOKS = 32  # cells that are asked for a lead
_Side = Annotated[int, Field(ge=1, le=32)]


class SearchSettings(Settings):
    cells: Literal["auto", "ram", "frames"] = setting(
        "auto", "What tells states apart; auto is the RAM of a described game, else frames."
    )
    frame: tuple[_Side, _Side] = setting((11, 8), "Height and width of a frame that is a cell.")
    levels: Auto | Annotated[int, Field(ge=2, le=256)] = setting(
        "auto", "Shades of grey in it; auto is fitted to some steps of random play."
    )
    first: float = setting(0.1, "Share of the run for the first search.", gt=0, lt=1)
    later: float = setting(0.07, "Share for each later one.", ge=0, lt=1)
    mastery: float = setting(
        0.1, "Chance of finishing the route on one life at which the search goes on.", ge=0, le=1
    )
    until: float = setting(0.5, "Share of the run after which no search starts.", ge=0, le=1)
    patience: int = setting(100, "Random steps without a find before a new cell is picked.", ge=1)
    repeat: float = setting(0.95, "Chance that random play keeps its last action.", ge=0, lt=1)
    leads: float = setting(
        0.0, "Share of walks that begin with actions that once led on from their place.", ge=0, le=1
    )
    capacity: int = setting(30_000, "Most entries in the archive.", ge=2, le=10**6)
    longest: int = setting(10_000, "Most steps in a route.", ge=1, le=10**5)


@dataclass
class _Walk:
    score: float = 0.0
    path: bytes = b""
    idle: int = 0
    script: bytes = b""
    seen: set[int] = field(default_factory=set)
    trail: list[list[int]] = field(default_factory=list)
    """Each new place, and the length of the path there."""
    finds: list[Find] = field(default_factory=list)
    """That wait to see whether the player survives."""


class Search(Stateful):
    saved = ("archive", "leads", "root", "rng", "walks")

    def __init__(
        self, settings: SearchSettings, envs: Pool, cells: Cells, choices: int, seed: int
    ) -> None:
        self._settings, self._envs, self._cells, self._choices = settings, envs, cells, choices
        self.archive, self.rng = Archive(settings.capacity), stream(seed, "search")
        self.leads = Leads(settings.capacity // 4 + 1)
        step = envs.start(Schedule(EpisodeSeeds("train", seed)))
        self.root = envs.snapshots([0])[0]
        """The start of the game, from which all paths lead."""
        cell, place = cells.coarse(step)
        self.archive.add(Find(int(cell[0]), int(place[0]), 0.0, b"", self.root))
        self._facts = step.facts.copy()
        self._actions = np.zeros((envs.size, 1), np.int64)
        self._walks: list[_Walk | None] = [None] * envs.size

    @property
    def walks(self) -> list[Any]:
        walks = [w and vars(w) | {"seen": sorted(w.seen)} for w in self._walks]
        return [walks, self._facts.tobytes(), self._actions, self._envs.get_state()]

    @walks.setter
    def walks(self, state: list[Any]) -> None:
        walks, facts, self._actions, envs = state
        self._walks = [fields and _Walk(**fields) for fields in walks]
        for walk in filter(None, self._walks):
            walk.seen, walk.finds = set(walk.seen), [Find(*find) for find in walk.finds]
        self._facts = np.frombuffer(facts, FACTS).copy()
        self._envs.set_state(envs)

    def tick(self) -> Step:
        """One step of every walk."""
        s, size = self._settings, self._envs.size
        free = [row for row, walk in enumerate(self._walks) if walk is None]
        restores = {}
        for row in free:
            find, script = self._choose_start()
            trail = [[find.place, len(find.path)]]
            self._walks[row] = _Walk(
                find.score, find.path, script=script, seen={find.cell}, trail=trail
            )
            restores[row] = find.snapshot
        change = self.rng.random(size) >= s.repeat
        change[free] = True
        self._actions[change, 0] = self.rng.integers(self._choices, size=change.sum())
        for row, walk in enumerate(self._walks):
            if walk and walk.script:
                self._actions[row], walk.script, walk.idle = walk.script[0], walk.script[1:], 0
        self._envs.send(self._actions, restores)
        step = self._envs.receive()
        self._facts["lives"][free] = 0
        over = lost_life(self._facts, step.facts) | step.terminated | step.truncated
        self._facts = step.facts.copy()
        self._note(step, over.tolist())
        return step

    def _choose_start(self) -> tuple[Find, bytes]:
        """A cell, and the first actions from it."""
        archive, rng = self.archive, self.rng
        if rng.random() < self._settings.leads:
            for slot in archive.sample(_LOOKS, rng):
                if ways := self.leads.onward(archive, slot):
                    wait = pause(rng, 0.5)
                    return archive.take(slot), wait + ways[rng.integers(len(ways))]
        return archive.pick(rng), b""

    def _keep(self, find: Find, walk: _Walk) -> None:
        if self.archive.gain(find.cell, find.score, len(find.path)) == 2:
            for place, at in walk.trail:
                if 0 < len(find.path) - at <= LONGEST_LEAD:
                    self.leads.add(place, find.place, walk.path[at:])
        self.archive.add(find)

    def _note(self, step: Step, over: list[bool]) -> None:
        s, archive = self._settings, self.archive
        cells, places = (column.tolist() for column in self._cells.coarse(step))
        found = []
        for row, walk in enumerate(self._walks):
            assert walk is not None
            if over[row]:
                self._walks[row] = None
                continue
            reward, cell = step.reward.item(row), cells[row]
            walk.score += reward
            walk.path += bytes([self._actions.item(row)])
            walk.idle += 1
            while walk.finds and len(walk.finds[0].path) <= len(walk.path) - _SURVIVAL:
                self._keep(walk.finds.pop(0), walk)
            if (cell not in walk.seen or reward > 0) and len(walk.path) <= s.longest:
                walk.seen.add(cell)
                walk.trail = [*walk.trail[-LONGEST_LEAD:], [places[row], len(walk.path)]]
                archive.visit(cell, walk.score)
                if gain := archive.gain(cell, walk.score, len(walk.path)):
                    found.append((row, walk))
                    walk.idle *= gain < 2
            if walk.idle >= s.patience and not walk.finds and not (found and found[-1][0] == row):
                self._walks[row] = None
        snapshots = self._envs.snapshots([row for row, _ in found])
        for row, walk in found:
            walk.finds.append(Find(cells[row], places[row], walk.score, walk.path, snapshots[row]))


def random_frames(envs: Pool, choices: int, seed: int) -> Array:
    """What a few seconds of random play see, from the start of the game."""
    rng, frames = stream(seed, "cells"), []
    envs.start(Schedule(EpisodeSeeds("train", seed)))
    for _ in range(16):
        actions = rng.integers(choices, size=(envs.size, 1))
        for _ in range(8):
            envs.send(actions)
            frames.append(envs.receive().observation.copy())
    return np.concatenate(frames)
