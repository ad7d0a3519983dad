"""The one training loop: act, step, remember, learn, and give a record."""

import time
from collections import defaultdict
from typing import Any

import numpy as np
import torch

from speedrun.algos.learner import Learner
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Record, Step
from speedrun.envs.batch import Batch, Schedule
from speedrun.envs.interface import Interface
from speedrun.memory.history import History
from speedrun.run.resources import using_threads
from speedrun.run.rooms import RoomLog


class Tally(Stateful):
    """The raw score and the length of each row's episode."""

    saved = ("score", "length")

    def __init__(self, size: int) -> None:
        self.score, self.length = np.zeros(size), np.zeros(size, np.int64)

    def add(self, step: Step) -> list[float]:
        """Count a tick, and return the scores of the episodes that it ended."""
        self.score = (self.score + step.reward) * step.acted
        self.length = (self.length + 1) * step.acted
        return list(self.score[step.terminated | step.truncated].tolist())


class Collector(Stateful):
    """What a run is made of: something that gives one record after another."""

    learns = True
    """Whether the weights are changing, so that another evaluation is worth its time."""
    lost = 0
    """Episodes that were under way at a checkpoint, and could not be brought back."""

    def advance(self, done: float, steps_left: float) -> Record:
        """Afterwards nothing is half done, so the caller may evaluate, save or stop. `done` is the
        share of the run so far."""
        raise NotImplementedError

    def interrupt(self) -> None:
        """Someone else is about to use the environments."""
        raise NotImplementedError

    def pictures(self) -> dict[str, Array]:
        """Images for displays, by name."""
        return {}


class Loop(Collector):
    """A record for each tick.

    An off-policy learner learns while the environments step. It does so wherever they run, so the
    number of workers never changes the result.
    """

    saved: tuple[str, ...] = ("rooms", "tally", "episodes")

    def __init__(
        self, learner: Learner, envs: Batch, interface: Interface, seeds: EpisodeSeeds, threads: int
    ) -> None:
        self._learner, self._envs, self._seeds, self._threads = learner, envs, seeds, threads
        self.history, self.tally = History(learner.model, interface), Tally(envs.size)
        self.rooms = RoomLog(interface, learner.rows)
        self._actions = interface.actions.zeros(envs.size)
        self._started = False
        self._kind = [type(envs).__name__, interface.make_kwargs]
        """Episodes cannot be carried over to other options, or to another kind of batch."""

    @property
    def episodes(self) -> list[Any] | None:
        """Those under way."""
        if not self._started:
            return None
        return [self.history.get_state(), self._envs.get_state(), self._kind]

    @episodes.setter
    def episodes(self, state: list[Any] | None) -> None:
        self._started = state is not None and state[2] == self._kind
        self.lost = self._envs.size * (state is not None)
        if state is not None and self._started:
            self.history.set_state(state[0])
            self.lost = self._envs.set_state(state[1])

    def advance(self, done: float, steps_left: float) -> Record:
        learner, envs = self._learner, self._envs
        self._seconds: dict[str, float] = defaultdict(float)
        self._clock = time.perf_counter()
        if not self._started:
            self.start()
            self._lap("env")
        assert self.history.view is not None
        with torch.inference_mode():
            self._actions = learner.act(self.history.view, done)
        envs.send(self._actions)
        self._lap("act")
        figures = self._learn(done) if learner.off_policy and learner.ready() else {}
        step = envs.receive()
        self._lap("env")
        scores, steps = self._remember(step), int(np.count_nonzero(step.acted))
        events = learner.events + self.rooms.add(step, scores, learner)
        learner.events = []
        self._lap("act")
        if not learner.off_policy and learner.ready():
            figures = self._learn(done)
            if learner.whole_episodes is not None:
                self.start()
        return Record(steps, scores, figures, self._seconds, events, step.finals)

    def start(self) -> None:
        """Begin a new episode in every row."""
        learner, size = self._learner, self._envs.size
        limits = () if learner.whole_episodes is None else (size, learner.whole_episodes)
        # A row starts at most one episode in a tick, so this is past every seed used so far.
        seeds = self._seeds._replace(skip=self._seeds.skip + learner.timeline.ticks * size)
        self._remember(self._envs.start(Schedule(seeds, *limits)))
        self._started = True

    def interrupt(self) -> None:
        self._started = False

    def pictures(self) -> dict[str, Array]:
        return self._learner.bonus.pictures()

    def _remember(self, step: Step) -> list[float]:
        view = self.history.push(step.observation, step.first, step.extra, step.allowed)
        self._learner.observe(self._actions, step, view)
        return self.tally.add(step)

    def _learn(self, done: float) -> dict[str, float]:
        with using_threads(self._threads), torch.enable_grad():
            figures = self._learner.learn(done)
        self._lap("learn")
        return figures

    def _lap(self, phase: str) -> None:
        before, self._clock = self._clock, time.perf_counter()
        self._seconds[phase] += self._clock - before
