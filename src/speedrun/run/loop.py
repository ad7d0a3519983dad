"""The one training loop: act, step, remember, learn, and yield a record."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator

import numpy as np
import torch

from speedrun.algos.learner import Learner
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Record, Step
from speedrun.envs.batch import Batch, Schedule
from speedrun.envs.interface import Interface
from speedrun.memory.history import History
from speedrun.run.resources import using_threads


class Tally:
    """The raw score and the length of each row's episode."""

    def __init__(self, size: int) -> None:
        self.score, self.length = np.zeros(size), np.zeros(size, np.int64)

    def add(self, step: Step) -> list[float]:
        """Count a tick, and return the scores of the episodes that it ended."""
        self.score = (self.score + step.reward) * step.acted
        self.length = (self.length + 1) * step.acted
        return list(self.score[step.terminated | step.truncated].tolist())


def training_loop(
    learner: Learner,
    envs: Batch,
    interface: Interface,
    seeds: Callable[[], EpisodeSeeds],
    done: Callable[[], float],
    threads: int,
) -> Iterator[Record]:
    """Yields after every tick, for ever. Between records nothing is half done, so the consumer may
    evaluate, save or stop. `seeds` gives unused seeds, and `done` the share of the run so far.

    An off-policy learner learns while the environments step. It does so wherever they run, so the
    number of workers never changes the result.
    """
    history, tally = History(learner.model, interface), Tally(envs.size)
    actions = interface.actions.zeros(envs.size)
    seconds: dict[str, float] = defaultdict(float)
    clock = time.perf_counter()

    def lap(phase: str) -> None:
        nonlocal clock
        before, clock = clock, time.perf_counter()
        seconds[phase] += clock - before

    def remember(step: Step) -> torch.Tensor:
        stacks = history.push(step.observation, step.first)
        learner.observe(actions, step, stacks)
        return stacks

    def start() -> torch.Tensor:
        limits = () if learner.whole_episodes is None else (envs.size, learner.whole_episodes)
        step = envs.start(Schedule(seeds(), *limits))
        tally.add(step)
        return remember(step)

    def learn() -> dict[str, float]:
        with using_threads(threads), torch.enable_grad():
            figures = learner.learn(done())
        lap("learn")
        return figures

    stacks = start()
    lap("env")
    while True:
        with torch.inference_mode():
            actions = learner.act(stacks, done())
        envs.send(actions)
        lap("act")
        figures = learn() if learner.off_policy and learner.ready() else {}
        step = envs.receive()
        lap("env")
        stacks, scores = remember(step), tally.add(step)
        steps = int(np.count_nonzero(step.acted))
        lap("act")
        if not learner.off_policy and learner.ready():
            figures = learn()
            if learner.whole_episodes is not None:
                stacks = start()
        yield Record(steps, scores, figures, dict(seconds))
        seconds.clear()
        clock = time.perf_counter()
