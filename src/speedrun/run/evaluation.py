"""Scoring an agent: raw rewards over whole episodes of the stock environment."""

from collections.abc import Callable

import numpy as np
from pydantic import PositiveInt

from speedrun.core.seeding import EpisodeSeeds, stream
from speedrun.core.settings import Settings
from speedrun.core.types import Score
from speedrun.envs.batch import Batch, Schedule
from speedrun.envs.interface import Interface
from speedrun.memory.history import History
from speedrun.run.agent import Agent
from speedrun.run.loop import Tally
from speedrun.run.resources import using_threads
from speedrun.run.settings import Seed

_ENDLESS_CAP = 10_000


class ScoreRequest(Settings):
    episodes: PositiveInt | None = None
    seed: Seed = 0
    greedy: bool | None = None


def schedule_for(
    agent: Agent, interface: Interface, seeds: EpisodeSeeds, episodes: int
) -> Schedule:
    """Episodes are cut short only where the environment has no known limit of its own."""
    cap = agent.card.eval.max_steps
    if cap == "auto":
        return Schedule(
            seeds, episodes, np.inf if interface.atari or interface.time_limit else _ENDLESS_CAP
        )
    return Schedule(seeds, episodes, cap)


def play(
    agent: Agent, envs: Batch, schedule: Schedule, give_up: Callable[[], bool] = lambda: False
) -> Score | None:
    """Play every episode of the schedule to its end; None if `give_up` says so first."""
    rows = int(min(envs.size, schedule.episodes))
    history, tally = History(agent.model, agent.card.interface), Tally(envs.size)
    rng = stream(schedule.seeds.of(0), "play")
    actions = np.zeros(
        (envs.size, agent.card.interface.actions.size), agent.card.interface.actions.dtype
    )
    scores: list[float] = []
    steps = capped = 0
    with using_threads(1):  # the other cores are stepping environments
        step = envs.start(schedule)
        while len(scores) < schedule.episodes:
            if give_up():
                return None
            actions[:rows] = agent.decide(
                history.push(step.observation[:rows], step.first[:rows]), rng
            )
            envs.send(actions)
            step = envs.receive()
            steps += int(np.count_nonzero(step.acted))
            if ended := tally.add(step):
                scores += ended
                capped += int(
                    np.count_nonzero(step.truncated & (tally.length >= schedule.max_steps))
                )
    return Score.of(np.array(scores), capped, steps)
