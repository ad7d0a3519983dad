"""Building the parts of a run from its job. Everything that can be refused is refused here."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from speedrun.algos.a3c import A3C
from speedrun.algos.learner import Learner
from speedrun.algos.route import Follower
from speedrun.core.errors import UserError
from speedrun.core.machine import keep_freed_memory
from speedrun.core.processes import CannotTravel
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.state import capture
from speedrun.core.types import Display, is_plain
from speedrun.envs.batch import Batch
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.spare import spare_teammate
from speedrun.envs.vector import VectorBatch
from speedrun.nets.devices import repeatable_convolutions
from speedrun.nets.layers import seeded_torch
from speedrun.run import heritage
from speedrun.run.agent import Agent, AgentCard
from speedrun.run.config import Config
from speedrun.run.crew import Crew
from speedrun.run.evaluation import Arena
from speedrun.run.expedition import Expedition
from speedrun.run.job import Job
from speedrun.run.limits import require_room
from speedrun.run.loop import Collector, Loop
from speedrun.run.resources import settle, using_threads


@dataclass(frozen=True)
class Parts:
    config: Config
    """With the choices about the machine made."""
    interface: Interface
    learner: Learner
    agent: Agent
    collector: Collector
    arena: Arena
    """For the evaluations that pick the best agent."""
    stock: Arena
    """For scores. It is the same one, unless a simulator of ours stands in."""


def assemble(job: Job, stack: ExitStack, display: Display, fresh: bool = True) -> Parts:
    """`stack` is given what must be closed. Unless `fresh`, a checkpoint is about to be loaded."""
    source, interface, encoder = job.source, job.interface, job.own.get("network.encoder")
    blueprint = job.config.learner.blueprint()
    with using_threads(1):  # so that the first weights do not depend on the computer's cores
        model = blueprint.build(interface, job.config.run.seed, encoder)
    keep_freed_memory()
    config = settle(job, sum(p.numel() for p in model.parameters()))
    run, remarks = config.run, job.remarks
    if run.start_from and fresh:
        remarks = [*remarks, heritage.inherit(model, run.start_from, run.algo)]
    model.place(run.device, run.precision)
    stack.enter_context(repeatable_convolutions())
    stack.enter_context(seeded_torch(run.seed, "training"))  # for the user's own code to draw from
    learner = config.kind(config.learner, model, interface, run.seed)
    for name, value in capture(learner, with_rings=False)[1].items():
        if not is_plain(value):
            raise UserError(
                f"The learner's {name} is a {type(value).__name__}, which cannot be saved: use"
                " tensors, arrays, numbers, text, lists, and dicts with text keys."
            )
    require_room(learner, run, interface)
    for remark in remarks:
        display.say(remark)

    collector: Collector
    if isinstance(learner, A3C):
        collector = Crew(learner, config, job, stack)
    elif isinstance(learner, Follower):
        collector = Expedition(learner, run, source, interface, stack)
    else:
        envs, workers = _open_envs(job, learner, int(run.env.workers), display)
        stack.enter_context(closing(envs))
        if workers and not source.hire:  # then the first evaluation will want one too
            stack.enter_context(spare_teammate())
        config = config.but(env=run.env.but(workers=workers))
        seeds, threads = EpisodeSeeds("train", run.seed), int(run.threads)
        collector = Loop(learner, envs, interface, seeds, threads)

    source, judged = job.judged_in
    stock = arena = Arena(source, judged.for_scoring(stock=False), run.eval.num_envs, stack)
    if judged.stands_in:
        stock = Arena(source, judged.for_scoring(stock=True), min(run.eval.num_envs, 16), stack)
    card = AgentCard(
        algo=run.algo,
        interface=judged,
        blueprint=blueprint,
        choice=config.learner.choice(),
        eval=run.eval,
    )
    return Parts(config, interface, learner, Agent(card, encoder), collector, arena, stock)


def _open_envs(job: Job, learner: Learner, workers: int, display: Display) -> tuple[Batch, int]:
    """Also gives the number of workers that it really has."""
    source, interface, size = job.source, job.interface, job.config.learner.num_envs
    asked = job.config.run.env
    # A handful of cheap environments step faster one by one than through NumPy.
    vector = asked.vectorize and learner.whole_episodes is None and asked.workers in ("auto", 0)
    if (
        vector
        and size > 4
        and not source.hire
        and (envs := VectorBatch.open(source, interface, size))
    ):
        return envs, 0
    try:
        return Pool(source, interface, size, workers, not learner.off_policy), workers
    except CannotTravel:
        if asked.workers != "auto":
            raise
        display.say("The environment cannot be sent to worker processes, so it runs in this one.")
        return Pool(source, interface, size), 0
