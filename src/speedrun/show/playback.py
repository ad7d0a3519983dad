"""An episode of the stock environment, played in a window or into a video, and traced."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env
from speedrun.run.agent import Agent
from speedrun.run.watching import episode, frames_per_second
from speedrun.show.panel import draw_panel
from speedrun.show.trace import Trace
from speedrun.show.video import write_video


def play(
    agent: Agent,
    env: Env,
    interface: Interface,
    seed: int,
    max_steps: float,
    video: Path | None = None,
    inspect: bool = False,
    trace: Trace | None = None,
) -> float:
    """Gives the score. With `inspect`, the video has a panel for each decision."""
    score, trace = 0.0, trace or (Trace(agent, env) if inspect else None)

    def frames() -> Iterator[Array]:
        nonlocal score
        for score, decided, action in episode(agent, env, seed, max_steps):
            if decided and trace:
                trace.add(action, score)
            if video and not inspect:
                yield env.render()  # type: ignore[misc]
            elif video and trace and decided:
                picture = env.render() if env.render_mode else None
                yield draw_panel(picture, agent, trace)  # type: ignore[arg-type]

    if video is None:
        deque(frames(), maxlen=0)
    else:
        rate = frames_per_second(env, interface) / (interface.repeat if inspect else 1)
        write_video(video, frames(), rate)
    return score
