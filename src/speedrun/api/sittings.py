"""One stretch of work on a run: its parts are built, wired to displays, and trained."""

import contextlib
import functools
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

from speedrun.api.common import joined, working
from speedrun.core.errors import NodeLost, RunError
from speedrun.core.imports import name_of
from speedrun.core.types import Display, Run
from speedrun.run.folder import RunFolder
from speedrun.run.own import OwnCode, without_code
from speedrun.run.tables import Table, read_settings
from speedrun.show.terminal import clock

if TYPE_CHECKING:
    from speedrun.envs.source import Target
    from speedrun.run.job import Job
    from speedrun.run.trainer import Callback, Trainer


def start(
    target: Target,
    from_file: Table,
    flags: Table,
    out: Path | None,
    callback: Callback | None = None,
    quiet: bool = False,
    ray: str | None = None,
) -> Run:
    started = time.monotonic()
    if out is not None:
        RunFolder.require_free(out)

    def sit(stack: ExitStack, display: Display) -> Run:
        from speedrun.run.job import new_job
        from speedrun.run.limits import require_disk
        from speedrun.run.setup import assemble
        from speedrun.run.trainer import Trainer

        job = _placed(new_job(target, from_file, flags, stack), ray)
        parts = assemble(job, stack, display)
        require_disk(parts.learner, parts.config.run, out or Path("runs", "new"))
        folder = RunFolder.create(out, name_of(target))
        stack.enter_context(folder.locked())
        return _finish(Trainer(parts, folder, display, started), job, display, callback)

    return _outlasting(sit, OwnCode(flags).again(target), callback, quiet, ray)


def go_on(
    path: Path,
    flags: Table,
    callback: Callback | None = None,
    quiet: bool = False,
    ray: str | None = None,
) -> Run:
    sit = functools.partial(_sit_again, path, flags, callback, ray, time.monotonic())
    return _outlasting(sit, OwnCode(flags).again(), callback, quiet, ray)


def _sit_again(
    path: Path,
    flags: Table,
    callback: Callback | None,
    ray: str | None,
    started: float,
    stack: ExitStack,
    display: Display,
) -> Run:
    from speedrun.run.job import continued_job
    from speedrun.run.limits import require_disk
    from speedrun.run.setup import assemble
    from speedrun.run.trainer import Trainer

    folder = RunFolder.find(path)
    stack.enter_context(folder.locked())
    job = continued_job(read_settings(folder.config), flags, stack)
    parts = assemble(_placed(job, ray), stack, display, fresh=not folder.checkpoint.exists())
    require_disk(parts.learner, parts.config.run, folder.path)
    trainer = Trainer(parts, folder, display, started)
    trainer.restore(without_code(flags))
    return _finish(trainer, job, display, callback)


def _outlasting(
    sit: Callable[[ExitStack, Display], Run],
    code: Table,
    callback: Callback | None,
    quiet: bool,
    ray: str | None,
) -> Run:
    """After the loss of a cluster's node, the run goes on from its checkpoint."""
    from speedrun.launch.losses import Losses

    losses = Losses()
    with working(quiet) as (outer, display):
        if ray is not None:
            joined(ray, outer, display)
        while True:
            try:
                with ExitStack() as stack:
                    return sit(stack, display)
            except NodeLost as loss:
                display.say(losses.count(loss))
                if loss.run is not None:
                    now = time.monotonic()
                    sit = functools.partial(_sit_again, loss.run, code, callback, ray, now)


def _placed(job: Job, ray: str | None) -> Job:
    if ray is None:
        return job
    from speedrun.launch.cluster import Stations

    return job.hiring(functools.partial(Stations, waits=job.cost.waits))


def _finish(trainer: Trainer, job: Job, display: Display, callback: Callback | None) -> Run:
    from speedrun.run.reading import RunReader
    from speedrun.show.picture import write_curve
    from speedrun.show.tensorboard import TensorBoardLog

    settings, folder = trainer.config.run, trainer.folder
    trainer.callbacks.append(TensorBoardLog(folder.tensorboard))
    if settings.video:
        from speedrun.show.milestones import Milestones

        trainer.callbacks.append(Milestones(trainer, *job.judged_in, display))
    if callback:
        trainer.callbacks.append(callback)
    display.say(trainer.describe())
    try:
        run = trainer.run()
    except NodeLost as loss:
        loss.run = folder.path
        raise
    finally:
        with contextlib.suppress(RunError):  # a picture is not worth a failure
            write_curve(RunReader(folder.path, "").update())
    if settings.until is not None:
        verdict = (
            "Confirmed"
            if run.stopped == "until"
            else f"Ran out of {run.stopped} without confirming"
        )
        display.say(f"{verdict} a mean of {settings.until:g}.")
    display.say(
        f"Score in {trainer.scored_in}: {run.score}\n"
        f"{run.steps:,} steps in {clock(run.seconds)}, saved in {run.path}"
    )
    return run
