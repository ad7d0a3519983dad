"""One environment, seen through its interface."""

from typing import Any

import gymnasium
import numpy as np

from speedrun.core.errors import UserError
from speedrun.core.types import Array, Step, is_plain
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env
from speedrun.envs.stock import checked_reset, checked_step, is_number, mask_of


class Simulator:
    """Takes decoded actions, and gives preprocessed observations and raw rewards."""

    info: dict[str, Any] | None = None
    """What the environment last said."""

    def reset(self, seed: int, first: bool) -> Array:
        """`first` marks the first of a series of episodes, where costly seeding is worth it."""
        raise NotImplementedError

    def step(self, action: Any) -> tuple[Array, float, bool, bool]:
        raise NotImplementedError

    def annotate(self, out: Step, row: int) -> None:
        """Write whatever else is known of the last reset or step."""

    def get_state(self) -> Any:
        """Plain data for `set_state`, or None if only its actions can bring an episode back."""

    def set_state(self, state: Any) -> None:
        """Follows a reset with the episode's seed."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError


class GymSimulator(Simulator):
    def __init__(self, env: Env, interface: Interface) -> None:
        self._env, self._interface = env, interface
        self._id = interface.env.id
        self._encode, self._extra = interface.observations, interface.extra
        self._repeat, self._burst = interface.repeat, interface.env.burst
        self._looks_for_masks = interface.env.masks and bool(interface.actions.choices)
        self.bonus = 0.0

    def reset(self, seed: int, first: bool) -> Array:
        self._raw, self.info = checked_reset(self._env, self._id, seed)
        self.bonus = 0.0
        return np.concatenate([self._encode(self._raw)] * self._burst)

    def step(self, action: Any) -> tuple[Array, float, bool, bool]:
        frames: list[Array] = []
        total = self.bonus = 0.0
        for left in range(self._repeat, 0, -1):
            self._raw, reward, terminated, truncated = self._frame(action, left <= self._burst)
            total += reward
            if terminated or truncated:
                frames += [self._encode(self._raw)] * (self._burst - len(frames))
                break
            if left <= self._burst:  # copied if need be, since the env may reuse its array
                frame = self._encode(self._raw)
                frames.append(frame.copy() if left > 1 else frame)
        frame = frames[0] if self._burst == 1 else np.concatenate(frames)
        return frame, total, terminated, truncated

    def annotate(self, out: Step, row: int) -> None:
        out.bonus[row] = self.bonus
        if out.extra is not None and self._extra is not None:
            out.extra[row] = self._extra(self._raw)
        if out.allowed is not None:
            final, mask = out.terminated[row] or out.truncated[row], mask_of(self._env, self.info)
            actions = self._interface.actions
            if mask is None and not final:
                raise ValueError("info has no 'action_mask' this time: give one at every step")
            out.allowed[row] = (
                actions.possible.ravel() if mask is None else actions.allowed(mask, final)
            )
        elif self._looks_for_masks and self.info and "action_mask" in self.info:
            raise UserError(
                f"{self._id} gives an 'action_mask' from step but none from reset: add it there."
            )

    def get_state(self) -> Any:
        env = self._env
        if not (env.has_wrapper_attr("get_state") and env.has_wrapper_attr("set_state")):
            return None
        own = env.get_wrapper_attr("get_state")()
        if not is_plain(own):  # it was made for something else, and actions can still be replayed
            return None
        elapsed = [limit._elapsed_steps for limit in _time_limits(env)]
        return {
            "own": own,
            "random": env.unwrapped.np_random.bit_generator.state,
            "elapsed": elapsed,
        }

    def set_state(self, state: Any) -> None:
        self._env.get_wrapper_attr("set_state")(state["own"])
        self._env.unwrapped.np_random.bit_generator.state = state["random"]
        for limit, steps in zip(_time_limits(self._env), state["elapsed"], strict=True):
            limit._elapsed_steps = steps

    def _frame(self, action: Any, seen: bool) -> tuple[Any, float, bool, bool]:
        """One step of the environment. Unless `seen` or final, its observation goes unused."""
        observation, reward, terminated, truncated, self.info = checked_step(
            self._env, self._id, action
        )
        if not isinstance(reward, float | int | np.floating):
            if not is_number(reward):
                raise ValueError(f"the reward is {reward!r:.40}, and must be one number")
            reward = np.asarray(reward).item()
        return observation, float(reward), bool(terminated), bool(truncated)

    def close(self) -> None:
        self._env.close()


def _time_limits(env: Env) -> list[Any]:
    if not isinstance(env, gymnasium.Wrapper):
        return []
    return [env] * isinstance(env, gymnasium.wrappers.TimeLimit) + _time_limits(env.env)
