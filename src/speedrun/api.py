"""The public calls. Each command is one of these."""

import contextlib
import os
import shlex
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from speedrun.core.errors import UserError
from speedrun.core.types import Display, Run, Score
from speedrun.core.watchdog import watchdog
from speedrun.run import cookbook
from speedrun.run.tables import Table, nest
from speedrun.show.terminal import clock, terminal

if TYPE_CHECKING:
    from speedrun.algos.learner import Learner
    from speedrun.envs.interface import Interface
    from speedrun.envs.source import Source, Target
    from speedrun.run.agent import Agent
    from speedrun.run.trainer import Callback, Trainer

# By default OpenMP's idle threads spin so long that, on a busy computer, they starve the working
# one: an update then takes seconds. It reads this when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

PathLike = str | os.PathLike[str]
Which = Literal["best", "last"]
Encoder = Any
"""A torch.nn.Module, what makes one from the shape of its input, or "file.py:Name" for that."""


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
    with _working(quiet) as (stack, display):
        from speedrun.run.folder import RunFolder
        from speedrun.run.job import new_job
        from speedrun.run.limits import require_disk
        from speedrun.run.setup import assemble
        from speedrun.run.trainer import Trainer

        lengths = {"steps": steps, "episodes": episodes, "minutes": minutes, "until": until}
        code = {"algo": algo, "encoder": encoder, "eval_env": eval_env}
        flags = _flags(settings, seed=seed, device=device, **lengths, **code)
        path = None if out is None else _path(out)
        if path is not None:
            RunFolder.require_free(path)
        job = new_job(target, None if config is None else _path(config), flags, stack)
        parts = assemble(job, stack, display)
        require_disk(parts.learner, parts.config.run, path or Path("runs", "new"))
        folder = RunFolder.create(path, target if isinstance(target, str) else job.source.id)
        stack.enter_context(folder.locked())
        return _finish(Trainer(parts, folder, display, started, callback), display)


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
    with _working(quiet) as (stack, display):
        from speedrun.run.config import read_config
        from speedrun.run.folder import RunFolder
        from speedrun.run.job import continued_job
        from speedrun.run.limits import require_disk
        from speedrun.run.setup import assemble
        from speedrun.run.trainer import Trainer

        folder = RunFolder.find(_path(run))
        code = {"env": env, "algo": algo, "encoder": encoder, "eval_env": eval_env}
        flags = _flags(settings, steps=steps, minutes=minutes, **code)
        stack.enter_context(folder.locked())
        job = continued_job(read_config(folder.config), flags, _line("resume", run), stack)
        parts = assemble(job, stack, display, fresh=not folder.checkpoint.exists())
        require_disk(parts.learner, parts.config.run, folder.path)
        trainer = Trainer(parts, folder, display, started, callback)
        trainer.restore(_flags(settings, steps=steps, minutes=minutes))
        return _finish(trainer, display)


def evaluate(
    run: PathLike | Run,
    *,
    episodes: int | None = None,
    seed: int = 0,
    greedy: bool | None = None,
    env: "Target | None" = None,
    encoder: Encoder = None,
    which: Which = "best",
    stock: bool = True,
) -> Score:
    """Score a run's agent, or an agent file, on seeds that no training or selection sees.

    `env` names the environment again, or another one with the same spaces. With `stock=False`,
    CarRacing is played in our simulator, if that models it.
    """
    with _working(quiet=True) as (stack, _):
        from speedrun.core.seeding import EpisodeSeeds
        from speedrun.run.evaluation import Arena, ScoreRequest

        request = ScoreRequest.parse(_flags(None, episodes=episodes, seed=seed, greedy=greedy))
        agent, source, interface = _agent_and_env("eval", run, which, env, encoder, stack)
        if request.greedy is not None:
            agent.greedy = request.greedy
        count, settings = request.episodes or agent.card.eval.final_episodes, agent.card.eval
        arena = Arena(source, interface.for_scoring(stock), min(count, settings.num_envs), stack)
        score = arena.play(agent, EpisodeSeeds("test", request.seed), count)
    assert score is not None
    return score


def watch(
    run: PathLike | Run,
    *,
    video: PathLike | None = None,
    seed: int = 0,
    env: "Target | None" = None,
    encoder: Encoder = None,
    which: Which = "best",
) -> float:
    """Show an episode of the stock environment, and return its score.

    It plays in a window, or with `video` into an .mp4 or .gif file, which needs no display.
    """
    from speedrun.core.seeding import EpisodeSeeds
    from speedrun.run.evaluation import ScoreRequest, step_cap
    from speedrun.run.watching import episode, frames_per_second, open_rendering
    from speedrun.show.video import check_video_path, write_video

    seed = EpisodeSeeds("test", ScoreRequest.parse({"seed": seed}).seed).of(0)
    if video is not None:
        check_video_path(_path(video))
    elif sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"} & {
        *os.environ
    }:
        raise UserError("There is no display to open a window on: add --video FILE.mp4.")
    with ExitStack() as stack:
        agent, source, interface = _agent_and_env("watch", run, which, env, encoder, stack)
        mode, interface = "human" if video is None else "rgb_array", interface.for_scoring(True)
        game = stack.enter_context(closing(open_rendering(source, interface, mode)))
        score = 0.0

        def frames() -> Iterator[Any]:
            nonlocal score
            cap = step_cap(agent, interface)
            for so_far, picture in episode(agent, game, seed, cap, film=video is not None):
                score = so_far
                yield picture

        if video is None:
            deque(frames(), maxlen=0)
        else:
            write_video(_path(video), frames(), frames_per_second(game, interface))
    return score


def export(
    run: PathLike | Run, *, onnx: PathLike, encoder: Encoder = None, which: Which = "best"
) -> Path:
    """Write a run's agent, or an agent file, as an ONNX graph, once that has matched `act`."""
    from speedrun.run.export import write_onnx

    write_onnx(_load("export", run, which, _flags(None, encoder=encoder)), _path(onnx))
    return _path(onnx)


def load(path: PathLike | Run, which: Which = "best", *, encoder: Encoder = None) -> "Agent":
    """The agent in a file, or a run's best or last one. No code is imported on the file's word."""
    return _load("eval", path, which, _flags(None, encoder=encoder))


@overload
def recipes(name: None = None) -> dict[str, str]: ...
@overload
def recipes(name: str) -> str: ...
def recipes(name: str | None = None) -> dict[str, str] | str:
    """Each recipe's name and summary, or one recipe as TOML."""
    return cookbook.summaries() if name is None else cookbook.recipe_text(name)


@contextlib.contextmanager
def _working(quiet: bool) -> Iterator[tuple[ExitStack, Display]]:
    """Entered before the slow imports, so that runs which start together see each other."""
    from speedrun.core.neighbours import announced

    with announced(), watchdog.running(), terminal(quiet) as display, ExitStack() as stack:
        yield stack, display


def _load(command: str, run: PathLike | Run, which: Which, flags: Table) -> "Agent":
    from speedrun.run.agent import Agent
    from speedrun.run.folder import agent_file
    from speedrun.run.own import OwnCode

    return Agent.load(agent_file(_path(run), which), OwnCode(flags), _line(command, run))


def _agent_and_env(
    command: str,
    run: PathLike | Run,
    which: Which,
    env: "Target | None",
    encoder: Encoder,
    stack: ExitStack,
) -> tuple["Agent", "Source", "Interface"]:
    from speedrun.envs.settings import RacingSettings
    from speedrun.run.agent import read_agent
    from speedrun.run.folder import agent_file
    from speedrun.run.job import find_again
    from speedrun.run.own import OwnCode

    flags = _flags(None, env=env, encoder=encoder)
    own, card = OwnCode(flags), read_agent(agent_file(_path(run), which))[0]
    saved = {"env": {"id": card.interface.env.id}, **card.blueprint.model_dump()}
    own.require_named(saved, _line(command, run))
    source, interface = find_again(card.interface.env.but(racing=RacingSettings()), own, stack)
    if not card.interface.fits(interface):
        raise UserError(f"The spaces of {source.id} are not those that this agent was trained on.")
    return _load(command, run, which, flags), source, interface


def _line(command: str, run: PathLike | Run) -> str:
    return f"speedrun {command} {shlex.quote(str(_path(run)))}"


def _finish(trainer: "Trainer", display: Display) -> Run:
    settings = trainer.config.run
    display.say(trainer.describe())
    run = trainer.run()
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


def _flags(settings: Mapping[str, Any] | None, **named: Any) -> Table:
    from speedrun.run.own import FLAGS

    keys = {argument: key for key, argument in FLAGS.items()}
    given = {keys.get(name, name): value for name, value in named.items() if value is not None}
    return nest({**(settings or {}), **given})


def _path(place: PathLike | Run) -> Path:
    return place.path if isinstance(place, Run) else Path(place).expanduser()
