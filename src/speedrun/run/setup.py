"""Building the parts of a run from its job. Everything that can be refused is refused here."""

from contextlib import ExitStack, closing
from dataclasses import dataclass

from speedrun.algos.learner import Learner
from speedrun.core.machine import keep_freed_memory
from speedrun.core.types import Display
from speedrun.envs.batch import Batch
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.probe import probe
from speedrun.envs.vector import VectorBatch
from speedrun.envs.worker import CannotTravel
from speedrun.run.agent import Agent, AgentCard
from speedrun.run.config import Config, Job, learner_type
from speedrun.run.evaluation import Arena
from speedrun.run.resources import settle


@dataclass(frozen=True)
class Parts:
    config: Config
    """With the choices about the machine made."""
    interface: Interface
    learner: Learner
    agent: Agent
    envs: Batch
    arena: Arena
    """For the evaluations that pick the best agent."""
    stock: Arena
    """For scores. It is the same one, unless a simulator of ours stands in."""


def assemble(job: Job, stack: ExitStack, display: Display) -> Parts:
    """`stack` is given what must be closed."""
    source, interface, settings = job.source, job.interface, job.config.learner
    asked, blueprint = job.config.run, settings.blueprint()
    model = blueprint.build(interface, asked.seed)
    keep_freed_memory()
    cost = probe(source, interface)
    run = settle(job, sum(p.numel() for p in model.parameters()), cost)
    model.place(run.device, run.precision)
    learner = learner_type(run.algo)(settings, model, interface, run.seed)

    envs: Batch | None = None
    if run.env.vectorize and learner.whole_episodes is None and asked.env.workers in ("auto", 0):
        # A handful of cheap environments step faster one by one than through NumPy.
        envs = (
            VectorBatch.open(source, interface, settings.num_envs)
            if settings.num_envs > 4
            else None
        )
    workers = 0 if envs else int(run.env.workers)
    if envs is None:
        try:
            envs = Pool(source, interface, settings.num_envs, workers, not learner.off_policy)
        except CannotTravel:
            if asked.env.workers != "auto":
                raise
            display.say(
                "The environment cannot be sent to worker processes, so it runs in this one."
            )
            envs, workers = Pool(source, interface, settings.num_envs), 0
    stack.enter_context(closing(envs))
    run = run.but(env=run.env.but(workers=workers))

    arena = Arena(source, interface.for_scoring(stock=False), run.eval.num_envs, stack)
    stock = arena
    if interface.stands_in:
        stock = Arena(source, interface.for_scoring(stock=True), min(run.eval.num_envs, 16), stack)
    card = AgentCard(
        algo=run.algo,
        interface=interface,
        blueprint=blueprint,
        choice=settings.choice(),
        eval=run.eval,
    )
    return Parts(Config(run, settings), interface, learner, Agent(card), envs, arena, stock)
