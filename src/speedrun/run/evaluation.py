"""Scoring an agent: raw rewards over whole episodes."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import PositiveInt

from speedrun.core.neighbours import fair_cores
from speedrun.core.processes import CannotTravel
from speedrun.core.seeding import EpisodeSeeds, stream
from speedrun.core.settings import Settings
from speedrun.core.types import Array, Score, Step
from speedrun.envs.batch import Schedule
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.probe import StepCost, probe
from speedrun.envs.source import Source
from speedrun.memory.history import History
from speedrun.nets.view import View
from speedrun.run.agent import Agent
from speedrun.run.loop import Tally
from speedrun.run.progress import Means
from speedrun.run.resources import choose_workers, using_threads
from speedrun.run.settings import Seed

_ENDLESS_CAP = 10_000


class ScoreRequest(Settings):
    episodes: PositiveInt | None = None
    steps: PositiveInt | None = None
    seed: Seed = 0
    greedy: bool | None = None


def step_cap(agent: Agent, interface: Interface) -> float:
    """By default, episodes are cut short only where the environment has no known limit."""
    if agent.card.eval.max_steps != "auto":
        return agent.card.eval.max_steps
    return np.inf if interface.atari or interface.time_limit else _ENDLESS_CAP


class Arena:
    """Environments to score in, opened on first use. Never a vector entry point: a score comes
    from single environments, as in a user's own loop."""

    def __init__(self, source: Source, interface: Interface, size: int, stack: ExitStack) -> None:
        self.interface = interface
        self._source, self._size, self._stack = source, size, stack

    @cached_property
    def cost(self) -> StepCost:
        return probe(self._source, self.interface)

    @cached_property
    def workers(self) -> int:
        if self.interface.env.workers == 0 or self.interface.stands_in:
            return 0
        # Many rows do not make a cheap step worth a process's start-up.
        return choose_workers(self.cost, min(self._size, 16), fair_cores() - 1, join_in=True)

    @cached_property
    def _envs(self) -> Pool:
        try:
            pool = Pool(self._source, self.interface, self._size, self.workers)
        except CannotTravel:
            pool = Pool(self._source, self.interface, self._size)
        return self._stack.enter_context(closing(pool))

    def play(
        self,
        agent: Agent,
        seeds: EpisodeSeeds,
        episodes: int,
        give_up: Callable[[], bool] = lambda: False,
    ) -> Score | None:
        """Play every one of the episodes to its end; None if `give_up` says so first."""
        patience = agent.card.eval.patience if seeds.purpose == "select" else 0
        schedule = Schedule(seeds, episodes, step_cap(agent, self.interface), patience or np.inf)
        envs = self._envs
        rows, rng = min(envs.size, episodes), stream(seeds.of(0), "play")
        history, tally = History(agent.model, self.interface), Tally(envs.size)
        actions, driving = (
            self.interface.actions.zeros(envs.size),
            _Driving(self.interface, envs.size),
        )
        scores: list[float] = []
        steps, capped, finals = 0, 0, Means()
        with using_threads(1):  # the other cores are stepping environments
            step = envs.start(schedule)
            while len(scores) < episodes:
                if give_up():
                    return None
                columns = step.observation, step.first, step.extra, step.allowed
                sight: list[Any] = [x if x is None else x[:rows] for x in columns]
                view = history.push(*sight)
                playing = step.first | (step.acted & ~step.terminated & ~step.truncated)
                if view.memory is None and 0 < 2 * playing.sum() <= rows:  # the last long episodes
                    chosen = playing.nonzero()[0]
                    view = View(*(x if x is None else x[chosen] for x in view))  # type: ignore[arg-type]
                    actions[chosen] = agent.decide(view, rng)
                else:
                    actions[:rows] = agent.decide(view, rng)
                envs.send(actions)
                step = envs.receive()
                steps += int(np.count_nonzero(step.acted))
                if ended := tally.add(step):
                    scores += ended
                    finals.add(step.finals)
                    cut = (tally.length >= schedule.max_steps) | bool(patience)
                    capped += int((step.truncated & cut).sum())
                driving.add(actions, step, tally.length)
        return Score.of(np.array(scores), capped, steps, driving.figures() | finals.take())


class _Driving:
    """How smoothly continuous actions move, and in a race how many laps are finished."""

    def __init__(self, interface: Interface, size: int) -> None:
        self._interface = interface
        actions, self._before = interface.actions, None
        if actions.reals and not actions.nested:
            self._before = actions.decode(actions.zeros(size)).reshape(size, -1)
        self._change: Any = 0.0
        self._pairs = self._laps = 0

    def add(self, actions: Array, step: Step, lengths: Array) -> None:
        if self._before is None:
            return
        now, paired = (
            self._interface.actions.decode(actions).reshape(self._before.shape),
            lengths > 1,
        )
        self._change += np.abs(now[paired].astype(float) - self._before[paired]).sum(0)
        self._before, self._pairs = now, self._pairs + int(paired.sum())
        self._laps += int(
            (step.terminated & (step.reward > -50)).sum()
        )  # leaving the field is -100

    def figures(self) -> dict[str, float]:
        if not self._pairs:
            return {}
        change = self._change / self._pairs
        if not self._interface.racing:
            return {"action_change_per_step": float(change.mean())}
        steering = float(change[0] * 50 / self._interface.repeat)
        return {"laps_finished": self._laps, "steering_change_per_second": steering}
