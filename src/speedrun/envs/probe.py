"""A few trial steps, which find a broken environment early and tell what a step costs."""

import dataclasses
import time
from contextlib import closing
from typing import NamedTuple

import numpy as np

from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.batch import Schedule
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.source import Source


class StepCost(NamedTuple):
    seconds: float
    waits: bool
    """Whether a step mostly waits (for a socket, say) and leaves the processor free."""


def probe(source: Source, interface: Interface) -> StepCost:
    actions = interface.actions
    action = actions.zeros(1)
    wall: list[float] = []
    processor: list[float] = []
    here = dataclasses.replace(source, hire=None) if source.hire else source
    with closing(Pool(here, interface, 1)) as pool:
        step = pool.start(Schedule(EpisodeSeeds("train", 0)))
        while len(wall) < 3 or (len(wall) < 21 and sum(wall) < 0.1):
            if step.allowed is not None:
                action[0, : len(actions.choices)] = step.allowed.reshape(
                    actions.possible.shape
                ).argmax(1)
            pool.send(action)
            started = time.perf_counter(), time.thread_time()
            if (step := pool.receive()).acted[0]:
                wall.append(time.perf_counter() - started[0])
                processor.append(time.thread_time() - started[1])
    seconds = float(np.median(wall))
    return StepCost(seconds, seconds > 1e-3 and sum(processor) < 0.2 * sum(wall))
