"""A game turned into lessons on one route: short episodes that start along it and pay for progress.

Starts near the end of a route are from Salimans and Chen (2018), and rewards for following one from
Guo et al. (2020).
"""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from speedrun.core.seeding import stream
from speedrun.core.settings import Settings, setting
from speedrun.core.types import FACTS, Array, Step
from speedrun.envs.batch import Schedule
from speedrun.envs.pool import Pool
from speedrun.explore.cells import Cells, lost_life
from speedrun.explore.route import STRIDE, Route, pause
from speedrun.explore.syllabus import Rescue, Start, Syllabus
from speedrun.ops.schedules import linear

_SURVIVAL = 12  # steps of the route that a state must lead on by, to be worth starting from
_SNAPSHOT_EVERY, _FRESH, _WAITING = 7, 8, 16  # steps; most idle steps; most snapshots on trial
_RESCUE_STEPS, _MOST_GAIN = 36, 24
_ARRAYS = ("index", "idle", "score", "_later")


class FollowSettings(Settings):
    progress: float = setting(0.04, "Training reward for each step of the route gained.", ge=0)
    failure: tuple[float, float] = setting(
        (-0.5, -4.0),
        "Training reward for a lost life or a lost way, as the run starts and as it ends.",
    )
    patience: int = setting(60, "Steps without progress that mean the way is lost.", ge=1)
    length: int = setting(128, "Most steps in one episode.", ge=1)
    rescues: float = setting(
        0.4, "Share of episodes at the hardest places that replay the route's actions.", ge=0, lt=1
    )
    respawns: float = setting(0.4, "Share of lost lives after which play goes on.", ge=0, le=1)
    games: float = setting(
        0.125, "Share of the environments that play from the start, on all lives.", ge=0, le=1
    )


@dataclass
class _Episode:
    script: bytes = b""
    """Actions still to be taken for the policy."""
    played: bytes = b""
    waiting: list[tuple[int, Start]] = field(default_factory=list)
    """States, with their steps, that become starts if the player gets on from them."""
    frames: list[Array] | None = None
    """Kept in a rescue."""
    origin: int = 0
    lives: int | None = None
    """While the next life is awaited, how many there were."""
    alive: int = 0


class Course:
    """A batch. Its scripted ticks have `acted` clear, so they stay out of the policy gradient."""

    route: Route

    def __init__(
        self, settings: FollowSettings, envs: Pool, cells: Cells, stack: int, seed: int
    ) -> None:
        self._settings, self._envs, self._cells, self._stack = settings, envs, cells, stack
        self.size, self.close, self.rng = envs.size, envs.close, stream(seed, "course")
        self.done = 0.0
        """The share of the run so far."""
        self.syllabus = Syllabus()
        self.index, self.idle = np.zeros((2, self.size), np.int64)
        self.score = np.zeros(self.size)
        self._whole = np.arange(self.size) < int(settings.games * self.size)

    def adopt(self, route: Route) -> None:
        shared = 0
        if self.syllabus.starts:
            same = [a == b for a, b in zip(self.route.actions, route.actions, strict=False)]
            shared = [*same, False].index(False) // STRIDE
        self.route, self._later = route, route.shortcuts()
        self.syllabus.renew(len(route.snapshots), shared)

    def start(self, schedule: Schedule) -> Step:
        self._facts = self._envs.start(schedule).facts.copy()
        self._episodes: list[_Episode | None] = [None] * self.size
        self.send(np.zeros((self.size, 1), np.int64))
        return self.receive()

    def get_state(self) -> dict[str, Any]:
        return {
            "arrays": {name: getattr(self, name) for name in _ARRAYS},
            "route": self.route,
            "syllabus": self.syllabus.get_state(),
            "episodes": [episode and vars(episode) for episode in self._episodes],
            "facts": self._facts.tobytes(),
            "rng": self.rng.bit_generator.state,
            "envs": self._envs.get_state(),
        }

    def set_state(self, state: dict[str, Any]) -> int:
        vars(self).update({name: state["arrays"][name] for name in _ARRAYS})
        self.route = Route(*state["route"])
        self.syllabus.set_state(state["syllabus"])
        self._episodes = [fields and _Episode(**fields) for fields in state["episodes"]]
        for episode in filter(None, self._episodes):
            episode.waiting = [(at, Start(*start)) for at, start in episode.waiting]
        self._facts = np.frombuffer(state["facts"], FACTS).copy()
        self.rng.bit_generator.state = state["rng"]
        return self._envs.set_state(state["envs"])

    def send(self, actions: Array) -> None:
        self._first = np.array([episode is None for episode in self._episodes])
        restores = self._restart(self._first.nonzero()[0].tolist())
        actions, self._acted = actions.copy(), np.ones(self.size, bool)
        for row, episode in enumerate(self._episodes):
            assert episode is not None
            if episode.script or episode.lives is not None:
                actions[row], episode.script = (episode.script or b"\0")[0], episode.script[1:]
                self._acted[row] = False
            episode.played += bytes([actions.item(row)])
        self._envs.send(actions, restores)

    def receive(self) -> Step:
        s, step, before = self._settings, self._envs.receive(), self.index
        self._facts["lives"][self._first] = 0
        over, died = step.terminated | step.truncated, lost_life(self._facts, step.facts)
        lives, self._facts = self._facts["lives"], step.facts.copy()
        self.score += step.reward.clip(0)
        numbers, point = self._cells.fine(step, self._envs)
        marks = (numbers[:, self.route.column], point, self.score)
        self.index = self._later[np.where(died, before, self.route.follow(before, *marks))]
        self.idle = np.where((self.index > before) | ~self._acted, 0, self.idle + 1)
        on_route = self.index < len(self.route.actions)
        stuck = self.idle >= s.patience
        failed = self._acted & on_route & (died | stuck | step.terminated)
        terminated = failed | (self._acted & (died | step.terminated))
        long = [e is not None and len(e.played) >= s.length for e in self._episodes]
        truncated = self._acted & ~terminated & (stuck | step.truncated | (long & ~self._whole))
        old, new = self.route.section(before), self.route.section(self.index)
        for row in (self._acted & ((new > old) | failed)).nonzero()[0].tolist():
            self.syllabus.note(old[row], new[row], failed[row])
        for row in range(self.size):
            episode = self._episodes[row]
            assert episode is not None
            if episode.lives is not None and not over[row]:
                self._await_life(row, episode, step, [mark[row : row + 1] for mark in marks])
            elif died[row] or over[row] or terminated[row] or truncated[row]:
                goes_on = failed[row] and died[row] and not over[row]
                goes_on = goes_on and (self._whole[row] or self.rng.random() < s.respawns)
                self._episodes[row] = _Episode(lives=int(lives[row])) if goes_on else None
            elif episode.frames is not None:
                self._film(row, episode, step.observation[row])
        self._gather_starts()
        gain = np.minimum(self.index - before, _MOST_GAIN)
        return step._replace(
            reward=step.reward * self._acted,
            bonus=(s.progress * gain + linear(*s.failure, self.done) * failed) * self._acted,
            terminated=terminated,
            truncated=truncated,
            finals=(),
            first=self._first,
            acted=self._acted,
        )

    def examples(self, count: int) -> tuple[Array, Array, float] | None:
        return self.syllabus.examples(count, self._stack, self.rng)

    def _restart(self, rows: list[int]) -> dict[int, bytes]:
        if not rows:
            return {}
        route, rng, trouble, restores = self.route, self.rng, self.syllabus.trouble(), {}
        weights = trouble + 0.5 * trouble.mean() + 1e-6
        sections = rng.choice(len(weights), len(rows), p=weights / weights.sum())
        sections[self._whole[rows]] = 0
        for row, section in zip(rows, sections.tolist(), strict=True):
            own, place = self.syllabus.starts[section], section * STRIDE
            rescue = rng.random() < self._settings.rescues * min(trouble[section], 1)
            rescue &= not self._whole[row]
            if section and own and rng.random() < (0.3 if rescue else 0.85):
                start = own[rng.integers(len(own))]
            else:
                actions = route.actions[place : place + (self._stack if section else 1)]
                start = Start(route.snapshots[section], actions, place, route.score.item(place))
            episode = self._episodes[row] = _Episode(start.actions, origin=start.place)
            if rescue:
                wait = pause(rng, 0.6)
                onward = start.place + len(start.actions)
                episode.script += wait + route.actions[onward : onward + _RESCUE_STEPS]
                episode.frames = []
            restores[row] = start.snapshot
            self.index[row], self.score[row] = start.place, start.score
        return restores

    def _await_life(self, row: int, episode: _Episode, step: Step, marks: list[Array]) -> None:
        facts = step.facts[row]
        episode.alive += bool(facts["lives"] < episode.lives and not facts["dying"])
        if episode.alive > 1:  # for one step, the player may still be where it died
            place = self.route.locate(*marks)
            self._episodes[row] = None if place is None else _Episode()
            self.index[row] = place or 0
        elif len(episode.played) > self._settings.patience:
            self._episodes[row] = None

    def _film(self, row: int, episode: _Episode, frame: Array) -> None:
        assert episode.frames is not None
        episode.frames.append(frame.copy())
        if episode.script:
            return
        goal = min(episode.origin + _RESCUE_STEPS - STRIDE, len(self.route.actions))
        # The last few steps may be the start of a fatal fall.
        actions = episode.played[self._stack : -STRIDE]
        if self.index[row] >= goal and actions:
            rescue = Rescue(episode.origin // STRIDE, np.stack(episode.frames), actions)
            self.syllabus.add_rescue(rescue)
        episode.frames = None

    def _gather_starts(self) -> None:
        due, last = [], len(self.route.actions)
        for row, episode in enumerate(self._episodes):
            if episode is None or episode.lives is not None:
                continue
            steps, index = len(episode.played), self.index.item(row)
            while episode.waiting:
                at, start = episode.waiting[0]
                if index < min(start.place + _SURVIVAL, last) or steps < at + self._stack:
                    break
                start = start._replace(actions=episode.played[at : at + self._stack])
                self.syllabus.add_start(start.place // STRIDE, start)
                del episode.waiting[0]
            del episode.waiting[:-_WAITING]
            if steps % _SNAPSHOT_EVERY == 2 and index < last and self.idle[row] < _FRESH:
                due.append((row, episode))
        snapshots = self._envs.snapshots([row for row, _ in due])
        for row, episode in due:
            start = Start(snapshots[row], b"", self.index.item(row), self.score.item(row))
            episode.waiting.append((len(episode.played), start))
