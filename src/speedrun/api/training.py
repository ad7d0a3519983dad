"""Training one run, and going on with it."""

import contextlib
import time
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from speedrun.api.common import Encoder, PathLike, command_line, flags_of, path_of, working
from speedrun.core.errors import RunError
from speedrun.core.types import Display, Run
from speedrun.run import cookbook
from speedrun.run.tables import read_settings
from speedrun.show.terminal import clock

if TYPE_CHECKING:
    from speedrun.algos.learner import Learner
    from speedrun.envs.source import Target
    from speedrun.run.job import Job
    from speedrun.run.trainer import Callback, Trainer


def train(
    target: "Target",
    *,
    algo: "str | type[Learner] | None" = None,
    seed: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    until: float | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    encoder: Encoder = None,
    eval_env: "Target | None" = None,
    callback: "Callback | None" = None,
    quiet: bool = False,
) -> Run:
    """Train an agent, and return the finished run.

    `target` is a recipe, a Gymnasium id, "file.py:Factory", or a callable that returns an
    environment. Defaults come first, then the recipe, the `config` file, `settings` (whose keys may
    be dotted) and the named arguments. The run goes to `out`, or to a new folder under runs/.
    `callback` is given each line of the metrics.
    """
    started = time.monotonic()
    with working(quiet) as (stack, display):
        from speedrun.run.folder import RunFolder
        from speedrun.run.job import new_job
        from speedrun.run.limits import require_disk
        from speedrun.run.setup import assemble
        from speedrun.run.trainer import Trainer

        lengths = {"steps": steps, "episodes": episodes, "minutes": minutes, "until": until}
        code = {"algo": algo, "encoder": encoder, "eval_env": eval_env}
        flags = flags_of(settings, seed=seed, device=device, **lengths, **code)
        path = None if out is None else path_of(out)
        if path is not None:
            RunFolder.require_free(path)
        job = new_job(target, None if config is None else path_of(config), flags, stack)
        parts = assemble(job, stack, display)
        require_disk(parts.learner, parts.config.run, path or Path("runs", "new"))
        folder = RunFolder.create(path, target if isinstance(target, str) else job.source.id)
        stack.enter_context(folder.locked())
        return _finish(Trainer(parts, folder, display, started), job, display, callback)


def resume(
    run: PathLike | Run,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    env: "Target | None" = None,
    algo: "str | type[Learner] | None" = None,
    encoder: Encoder = None,
    eval_env: "Target | None" = None,
    callback: "Callback | None" = None,
    quiet: bool = False,
) -> Run:
    """Go on from a run's checkpoint, to `steps` in total or for `minutes` more.

    Whatever in the run is the user's own code must be named again.
    """
    started = time.monotonic()
    with working(quiet) as (stack, display):
        from speedrun.run.folder import RunFolder
        from speedrun.run.job import continued_job
        from speedrun.run.limits import require_disk
        from speedrun.run.setup import assemble
        from speedrun.run.trainer import Trainer

        folder = RunFolder.find(path_of(run))
        code = {"env": env, "algo": algo, "encoder": encoder, "eval_env": eval_env}
        flags = flags_of(settings, steps=steps, minutes=minutes, **code)
        stack.enter_context(folder.locked())
        job = continued_job(read_settings(folder.config), flags, command_line("resume", run), stack)
        parts = assemble(job, stack, display, fresh=not folder.checkpoint.exists())
        require_disk(parts.learner, parts.config.run, folder.path)
        trainer = Trainer(parts, folder, display, started)
        trainer.restore(flags_of(settings, steps=steps, minutes=minutes))
        return _finish(trainer, job, display, callback)


@overload
def recipes(name: None = None) -> dict[str, str]: ...
@overload
def recipes(name: str) -> str: ...
def recipes(name: str | None = None) -> dict[str, str] | str:
    """Each recipe's name and summary, or one recipe as TOML."""
    return cookbook.summaries() if name is None else cookbook.recipe_text(name)


def _finish(trainer: "Trainer", job: "Job", display: Display, callback: "Callback | None") -> Run:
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
