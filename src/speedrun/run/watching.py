"""One episode of the stock environment, played as any user's loop would play it."""

import traceback
from collections.abc import Iterator
from typing import Any

from speedrun.core.errors import RunError, UserError
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env, Source
from speedrun.envs.stock import mask_of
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


def episode(
    agent: Agent, env: Env, seed: int, max_steps: float, film: bool
) -> Iterator[tuple[float, Any]]:
    """After the reset and each `env.step`, yields the score so far and, with `film`, a picture."""
    try:
        observation, info = env.reset(seed=seed)
        agent.reset(seed)
        score, frames, over = 0.0, 0, False
        yield score, env.render() if film else None
        while not over and frames < max_steps * agent.card.interface.repeat:
            action = agent.act(observation, mask=mask_of(env, info))
            observation, reward, terminated, truncated, info = env.step(action)
            score, frames, over = score + float(reward), frames + 1, terminated or truncated
            yield score, env.render() if film else None
    except Exception as error:
        raise RunError(f"{agent.env_id}: {error}\n{traceback.format_exc()}") from None
