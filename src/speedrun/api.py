"""The public calls. Each command is one of these."""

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
from speedrun.run import cookbook
from speedrun.run.tables import Table, nest, read_table
from speedrun.show.terminal import clock, terminal

if TYPE_CHECKING:
    from speedrun.envs.interface import Interface
    from speedrun.envs.source import Source, Target
    from speedrun.run.agent import Agent
    from speedrun.run.trainer import Trainer

# By default OpenMP's idle threads spin so long that, on a busy computer, they starve the working
# one: an update then takes seconds. It reads this when torch is imported.
os.environ.setdefault("GOMP_SPINCOUNT", "1000")

PathLike = str | os.PathLike[str]
Which = Literal["best", "last"]


def train(
    target: "Target",
    *,
    algo: str | None = None,
    seed: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    until: float | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    quiet: bool = False,
) -> Run:
    """Train an agent, and return the finished run.

    `target` is a recipe, a Gymnasium id, "file.py:Factory", or a callable that returns an
    environment. Defaults come first, then the recipe, the `config` file, `settings` (whose keys may
    be dotted) and the named arguments. The run goes to `out`, or to a new folder under runs/.
    """
    started = time.monotonic()
    from speedrun.run.config import new_job
    from speedrun.run.folder import RunFolder
    from speedrun.run.setup import assemble
    from speedrun.run.trainer import Trainer

    flags = _flags(
        settings,
        algo=algo,
        seed=seed,
        steps=steps,
        episodes=episodes,
        minutes=minutes,
        until=until,
        device=device,
    )
    path = None if out is None else _path(out)
    if path is not None:
        RunFolder.require_free(path)
    job = new_job(target, None if config is None else _path(config), flags)
    with ExitStack() as stack:
        display = stack.enter_context(terminal(quiet))
        parts = assemble(job, stack, display)
        folder = RunFolder.create(path, target if isinstance(target, str) else job.source.id)
        stack.enter_context(folder.locked())
        return _finish(Trainer(parts, folder, display, started), display)


def resume(
    run: PathLike | Run,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    env: "Target | None" = None,
    quiet: bool = False,
) -> Run:
    """Go on from a run's checkpoint, to `steps` in total or for `minutes` more.

    `env` names the environment again, which is needed when it is the user's own code.
    """
    started = time.monotonic()
    from speedrun.run.config import continued_job
    from speedrun.run.folder import RunFolder
    from speedrun.run.setup import assemble
    from speedrun.run.trainer import Trainer

    folder = RunFolder.find(_path(run))
    flags = _flags(settings, steps=steps, minutes=minutes)
    with ExitStack() as stack:
        stack.enter_context(folder.locked())
        line = f"speedrun resume {shlex.quote(str(folder.path))}"
        job = continued_job(read_table(folder.config), flags, env, line)
        display = stack.enter_context(terminal(quiet))
        trainer = Trainer(assemble(job, stack, display), folder, display, started)
        trainer.restore(flags)
        return _finish(trainer, display)


def evaluate(
    run: PathLike | Run,
    *,
    episodes: int | None = None,
    seed: int = 0,
    greedy: bool | None = None,
    env: "Target | None" = None,
    which: Which = "best",
    stock: bool = True,
) -> Score:
    """Score a run's agent, or an agent file, on seeds that no training or selection sees.

    `env` names the environment again, or another one with the same spaces. With `stock=False`,
    CarRacing is played in our simulator, if that models it.
    """
    from speedrun.core.seeding import EpisodeSeeds
    from speedrun.run.evaluation import Arena, ScoreRequest

    request = ScoreRequest.parse(_flags(None, episodes=episodes, seed=seed, greedy=greedy))
    agent, source, interface = _agent_and_env("eval", run, which, env, stock)
    if request.greedy is not None:
        agent.greedy = request.greedy
    count, settings = request.episodes or agent.card.eval.final_episodes, agent.card.eval
    with ExitStack() as stack:
        arena = Arena(source, interface, min(count, settings.num_envs), stack)
        score = arena.play(agent, EpisodeSeeds("test", request.seed), count)
    assert score is not None
    return score


def watch(
    run: PathLike | Run,
    *,
    video: PathLike | None = None,
    seed: int = 0,
    env: "Target | None" = None,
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
    agent, source, interface = _agent_and_env("watch", run, which, env, stock=True)
    with closing(
        open_rendering(source, interface, "human" if video is None else "rgb_array")
    ) as game:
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


def load(path: PathLike | Run, which: Which = "best") -> "Agent":
    """The agent in a file, or a run's best or last one. No code is imported on the file's word."""
    from speedrun.run.agent import Agent
    from speedrun.run.folder import RunFolder

    if which not in ("best", "last"):
        raise UserError(f"which must be 'best' or 'last', not {which!r}.")
    file = _path(path)
    if file.is_dir():
        folder = RunFolder(file)
        # Until the first evaluation, the only agent is the best one.
        file = folder.best if which == "best" and folder.best.exists() else folder.last
    if not file.is_file():
        raise UserError(f"There is no run or agent file at {_path(path)}.")
    return Agent.load(file)


@overload
def recipes(name: None = None) -> dict[str, str]: ...
@overload
def recipes(name: str) -> str: ...
def recipes(name: str | None = None) -> dict[str, str] | str:
    """Each recipe's name and summary, or one recipe as TOML."""
    return cookbook.summaries() if name is None else cookbook.recipe_text(name)


def _agent_and_env(
    command: str, run: PathLike | Run, which: Which, env: "Target | None", stock: bool
) -> tuple["Agent", "Source", "Interface"]:
    from speedrun.envs.settings import RacingSettings
    from speedrun.run.config import find_again

    agent, line = load(run, which), f"speedrun {command} {shlex.quote(str(_path(run)))}"
    trained_on = agent.card.interface
    source, interface = find_again(trained_on.env.but(racing=RacingSettings()), env, line)
    if not trained_on.fits(interface):
        raise UserError(f"The spaces of {source.id} are not those that this agent was trained on.")
    return agent, source, interface.for_scoring(stock)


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
    return nest(
        {**(settings or {}), **{key: value for key, value in named.items() if value is not None}}
    )


def _path(place: PathLike | Run) -> Path:
    return place.path if isinstance(place, Run) else Path(place).expanduser()
