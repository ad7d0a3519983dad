"""Sharing the machine between playing and learning."""

import contextlib
import math
from collections.abc import Iterator

import torch

from speedrun.algos.a3c import A3CSettings
from speedrun.algos.off_policy import OffPolicySettings
from speedrun.core.machine import usable_cores
from speedrun.core.neighbours import fair_cores
from speedrun.envs.probe import StepCost
from speedrun.nets.devices import has_bfloat16
from speedrun.run.config import Config
from speedrun.run.job import Job, device_for

_WORTH_A_WORKER = 3.5e-4  # seconds for one tick; a round trip to a worker costs a fifth of that
_OUTLASTS_LEARNING = 0.01  # seconds for one tick
_LEARNING_ONE = 2e-10  # seconds for each weight and transition, on a fast core
_WORTH_THREADS = 200_000  # parameters; below that, threads spend longer meeting than working
_MOST_THREADS = 8
_MOST_WAITING_WORKERS = 32


def settle(job: Job, parameters: int) -> Config:
    """The job's settings with every "auto" about the machine replaced by a choice."""
    run, learner, cost, cores = job.config.run, job.config.learner, job.cost, fair_cores()
    overlap, asynchronous = job.config.kind.off_policy, job.config.kind.asynchronous
    if isinstance(learner, A3CSettings):
        wanted = learner.processes
        if wanted == "auto":
            wanted = _MOST_THREADS if cost.waits else cores
        learner = learner.but(processes=min(wanted, learner.num_envs))
    device = device_for(run, job.config.kind, job.interface)
    heavy = device == "cpu" and (job.interface.has_images or parameters > _WORTH_THREADS)
    workers = run.env.workers
    if job.interface.stands_in:
        workers = 0  # it is compiled, and takes a tenth of the time that learning does
    elif asynchronous:
        workers = 0  # each process steps its own environments
    elif workers == "auto":
        # An off-policy learner works at the same time as its workers, so it keeps some cores,
        # unless the environments are so slow that it would mostly wait for them.
        envs, spare = job.config.learner.num_envs, cores // 2 if overlap and heavy else cores - 1
        if overlap and cores > 1 and envs * cost.seconds > _OUTLASTS_LEARNING * cores:
            spare = cores
        elif isinstance(learner, OffPolicySettings) and heavy:
            # Nor does it give one up for steps that take less time than that core saves it.
            learning = _LEARNING_ONE * parameters * learner.batch_size / learner.update_every
            spare *= cost.seconds > learning / cores
        workers = choose_workers(cost, envs, spare, join_in=not overlap)
    threads = run.threads
    if threads == "auto":
        free = cores - workers if overlap and not cost.waits else cores
        threads = max(1, min(free, _MOST_THREADS)) if heavy and not asynchronous else 1
    precision = run.precision
    if precision == "auto":
        our_pixels = job.interface.has_images and not learner.network.encoder
        precision = "bfloat16" if our_pixels and has_bfloat16(device) else "float32"
    env = run.env.but(workers=workers)
    run = run.but(device=device, precision=precision, threads=min(threads, usable_cores()), env=env)
    return Config(run, learner, job.config.kind)


def choose_workers(cost: StepCost, envs: int, spare_cores: int, join_in: bool) -> int:
    most = _MOST_WAITING_WORKERS if cost.waits else spare_cores
    return min(most, envs - join_in, math.floor(envs * cost.seconds / _WORTH_A_WORKER))


@contextlib.contextmanager
def using_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    if count == before:  # setting it, even to the same number, empties oneDNN's caches
        yield
        return
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
