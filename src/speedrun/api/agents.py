"""Using a trained agent: scoring, watching, exporting and loading it."""

import json
import math
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from speedrun.api.common import Encoder, PathLike, flags_of, import_torch, path_of, working
from speedrun.core.errors import UserError
from speedrun.core.files import check_output, write_text
from speedrun.core.garbage import uncollected
from speedrun.core.types import Run, Score
from speedrun.run.tables import Table

if TYPE_CHECKING:
    from speedrun.envs.interface import Interface
    from speedrun.envs.source import Source, Target
    from speedrun.run.agent import Agent

Which = Literal["best", "last"]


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
    with working(quiet=True) as (stack, _):
        from speedrun.core.seeding import EpisodeSeeds
        from speedrun.run.evaluation import Arena, ScoreRequest

        request = ScoreRequest.parse(flags_of(None, episodes=episodes, seed=seed, greedy=greedy))
        agent, source, interface = _agent_and_env(run, which, env, encoder, stack)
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
    inspect: bool = False,
    trace: PathLike | None = None,
    steps: int | None = None,
    seed: int = 0,
    env: "Target | None" = None,
    encoder: Encoder = None,
    which: Which = "best",
) -> float:
    """Show an episode of the stock environment, or its first `steps`, and return its score.

    It plays in a window, or with `video` into an .mp4 or .gif file, which needs no display.
    `inspect` adds to the video what the agent sees and expects. `trace` is a JSON file for that.
    """
    import_torch()
    from speedrun.core.seeding import EpisodeSeeds
    from speedrun.run.evaluation import ScoreRequest, step_cap
    from speedrun.run.watching import has_screen, open_rendering
    from speedrun.show.playback import play
    from speedrun.show.trace import Trace

    request = ScoreRequest.parse({"seed": seed, "steps": steps})
    film = None if video is None else check_output(path_of(video), ".mp4", ".gif")
    file = None if trace is None else check_output(path_of(trace), ".json")
    window = not (film or file)
    if inspect and not film:
        raise UserError("--inspect draws into a video: add --video FILE.mp4.")
    if window and not has_screen():
        raise UserError("There is no display to open a window on: add --video FILE.mp4.")
    with ExitStack() as stack:
        agent, source, interface = _agent_and_env(run, which, env, encoder, stack)
        interface, mode = interface.for_scoring(True), "human" if window else "rgb_array"
        game = open_rendering(source, interface, mode, needed=window or bool(film and not inspect))
        stack.enter_context(closing(game))
        notes, seed = Trace(agent, game) if file else None, EpisodeSeeds("test", request.seed).of(0)
        longest = min(step_cap(agent, interface), request.steps or math.inf)
        score = play(agent, game, interface, seed, longest, film, inspect, notes)
    if file and notes:
        write_text(file, json.dumps(notes.table()))
    return score


def export(
    run: PathLike | Run, *, onnx: PathLike, encoder: Encoder = None, which: Which = "best"
) -> Path:
    """Write a run's agent, or an agent file, as an ONNX graph, once that has matched `act`."""
    with uncollected():  # most of the exporter is imported as it runs
        from speedrun.run.export import write_onnx

        write_onnx(_load(run, which, flags_of(None, encoder=encoder)), path_of(onnx))
    return path_of(onnx)


def load(path: PathLike | Run, which: Which = "best", *, encoder: Encoder = None) -> "Agent":
    """The agent in a file, or a run's best or last one. No code is imported on the file's word."""
    return _load(path, which, flags_of(None, encoder=encoder))


def _load(run: PathLike | Run, which: Which, flags: Table) -> "Agent":
    import_torch()
    from speedrun.run.agent import Agent
    from speedrun.run.folder import agent_file
    from speedrun.run.own import OwnCode

    return Agent.load(agent_file(path_of(run), which), OwnCode(flags))


def _agent_and_env(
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

    flags = flags_of(None, env=env, encoder=encoder)
    own, card = OwnCode(flags), read_agent(agent_file(path_of(run), which))[0]
    saved = {"env": {"id": card.interface.env.id}, **card.blueprint.model_dump()}
    own.require_named(saved)
    source, interface = find_again(card.interface.env.but(racing=RacingSettings()), own, stack)
    if not card.interface.fits(interface):
        raise UserError(f"The spaces of {source.id} are not those that this agent was trained on.")
    return _load(run, which, flags), source, interface
