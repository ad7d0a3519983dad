"""One episode of the stock environment, played as any user's loop would play it."""

import contextlib
import os
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from speedrun.core.errors import RunError, UserError, one_line
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env, Source
from speedrun.envs.stock import mask_of
from speedrun.run.agent import Agent


def has_screen() -> bool:
    if sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & {*os.environ}:
        return True
    return os.environ.get("SDL_VIDEODRIVER", "offscreen") != "offscreen"


def open_rendering(source: Source, interface: Interface, mode: str, needed: bool = True) -> Env:
    """Unless it is `needed`, an environment that cannot draw is opened without."""
    if not needed:
        with contextlib.suppress(UserError):
            return open_rendering(source, interface, mode)
        return source.make(interface.make_kwargs)
    if not has_screen():  # or pygame would look for one, and print an error
        os.environ["SDL_VIDEODRIVER"] = "offscreen"
    cannot = f"{source.id} cannot be watched"
    remedy = "To film only what the agent sees, use watch --video FILE.mp4 --inspect."
    try:
        env = source.make(interface.make_kwargs | {"render_mode": mode})
    except UserError as error:
        cause = one_line(error.__cause__ or error)
        raise UserError(f"{cannot}: with render_mode={mode!r}, {cause}. {remedy}") from error
    if mode not in env.metadata.get("render_modes", ()):
        env.close()
        raise UserError(f"{cannot}: its metadata has no render mode {mode!r}. {remedy}")
    return env


def frames_per_second(env: Env, interface: Interface) -> float:
    console = interface.atari and "frameskip" in interface.make_kwargs
    return 60 if console else float(env.metadata.get("render_fps") or 30)


def episode(
    agent: Agent, env: Env, seed: int, max_steps: float
) -> Iterator[tuple[float, bool, Any]]:
    """Before each `env.step` and at the end: the score so far, whether the agent has just made a
    decision, and its action."""
    try:
        observation, info = env.reset(seed=seed)
        agent.reset(seed)
        score, steps, over = 0.0, 0, False
        while not over and (steps < max_steps or agent.steps_to_hold):
            deciding = not agent.steps_to_hold
            action = agent.act(observation, mask=mask_of(env, info))
            yield score, deciding, action
            observation, reward, terminated, truncated, info = env.step(action)
            score, steps, over = score + float(reward), steps + deciding, terminated or truncated
        yield score, False, None
    except Exception as error:
        raise RunError(f"{agent.env_id}: {error}\n{traceback.format_exc()}") from None
