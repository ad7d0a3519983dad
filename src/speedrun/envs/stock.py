"""Reading what a Gymnasium environment gives."""

import math
import traceback
from typing import Any

import numpy as np

from speedrun.core.errors import RunError, SpeedrunError, UserError
from speedrun.core.watchdog import Hung
from speedrun.envs.source import Env


def checked_reset(env: Env, name: str, seed: int) -> tuple[Any, dict[str, Any]]:
    try:
        result = env.reset(seed=seed)
    except TypeError as error:
        if "seed" not in str(error) and "options" not in str(error):
            raise
        result = None
    if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], dict)):
        raise UserError(
            f"{name} has the old gym API: write `reset(self, *, seed=None, options=None)`"
            " and return `observation, info`."
        )
    return result


def checked_step(env: Env, name: str, action: Any) -> tuple[Any, Any, Any, Any, Any]:
    result: Any = env.step(action)
    if not isinstance(result, tuple | list) or len(result) != 5:
        given = f"{len(result)} values" if isinstance(result, tuple) else f"{result!r:.40}"
        raise UserError(
            f"{name}'s step returns {given}{', as in old gym' * (given == '4 values')}:"
            " return `observation, reward, terminated, truncated, info`."
        )
    return result  # type: ignore[return-value]


def is_number(value: Any) -> bool:
    """Or an array that holds just one."""
    return np.size(value) == 1 and np.asarray(value).dtype.kind in "biuf"


def mask_of(env: Env, info: dict[str, Any] | None) -> Any:
    """The mask for the next action, or None."""
    if info and "action_mask" in info:
        return info["action_mask"]
    return env.get_wrapper_attr("action_masks")() if env.has_wrapper_attr("action_masks") else None


def numbers_in(info: Any, prefix: str = "info") -> dict[str, float]:
    """The finite numbers of an `info`, by dotted name. True is 1, so a mean is a rate."""
    if isinstance(info, dict):
        found = (numbers_in(value, f"{prefix}.{key}") for key, value in info.items())
        return {name: number for part in found for name, number in part.items()}
    if isinstance(info, np.generic | np.ndarray) and info.ndim == 0:
        info = info.item()
    return {prefix: float(info)} if isinstance(info, int | float) and math.isfinite(info) else {}


def explain(error: BaseException, place: str, timeout: float) -> SpeedrunError:
    """While an error from an environment is being handled: that error as the user should see it."""
    if isinstance(error, SpeedrunError):
        return error
    if isinstance(error, Hung):
        return RunError(
            f"{place} has not answered in {timeout:g} s. If that is normal, raise env.timeout."
            f" It was here:\n{''.join(traceback.format_tb(error.__traceback__)[:-1])}"
        )
    return RunError(f"{place}: {error}\n{traceback.format_exc()}")
