"""One episode of the stock environment, played as any user's loop would play it."""

from collections.abc import Iterator

from speedrun.core.errors import UserError
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env, Source
from speedrun.run.agent import Agent


def open_rendering(source: Source, interface: Interface, mode: str) -> Env:
    env = source.make(interface.make_kwargs | {"render_mode": mode})
    if mode not in env.metadata.get("render_modes", ()):
        env.close()
        raise UserError(f"{source.id} cannot be watched: its metadata has no render mode {mode!r}.")
    return env


def frames_per_second(env: Env, interface: Interface) -> float:
    console = interface.atari and "frameskip" in interface.make_kwargs
    return 60 if console else float(env.metadata.get("render_fps") or 30)


def episode(agent: Agent, env: Env, seed: int, max_steps: float) -> Iterator[float]:
    """Yields the score so far after the reset and after every `env.step`."""
    observation, info = env.reset(seed=seed)
    agent.reset(seed)
    score, frames, over = 0.0, 0, False
    yield score
    while not over and frames < max_steps * agent.card.interface.repeat:
        observation, reward, terminated, truncated, info = env.step(agent.act(observation, info))
        score, frames, over = score + float(reward), frames + 1, terminated or truncated
        yield score
