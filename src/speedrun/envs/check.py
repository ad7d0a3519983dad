"""A quick look at an environment before training, for faults that would otherwise be silent."""

from contextlib import closing
from typing import Any

import numpy as np
from gymnasium import spaces

from speedrun.core.errors import UserError
from speedrun.core.watchdog import Hung, watchdog
from speedrun.envs.interface import Interface
from speedrun.envs.source import Env, Source
from speedrun.envs.spaces import leaves, part_of, spell
from speedrun.envs.stock import checked_reset, checked_step, explain, is_number, mask_of

_SEED = 2**30  # one of training's


def check(source: Source, interface: Interface) -> list[str]:
    """Two resets and a step. Refuses what cannot be learned from, and gives remarks on the rest."""
    if interface.atari or interface.racing:
        return []
    with closing(source.make(interface.make_kwargs)) as env:
        try:
            watchdog.begin(3 * interface.env.timeout)
            return _look(env, interface)
        except (Exception, Hung) as error:
            raise explain(error, f"{source.id} (first steps)", 3 * interface.env.timeout) from None
        finally:
            watchdog.end()


def _look(env: Env, interface: Interface) -> list[str]:
    name, actions, remarks = interface.env.id, interface.actions, []
    starts = []
    for _ in range(2):
        observation, info = checked_reset(env, name, _SEED)
        starts.append(_read(observation, interface, "reset"))
    if starts[0] != starts[1] and interface.env.replay:
        remarks.append(
            f"{name} starts differently with the same seed, so runs will not repeat or resume"
            " exactly. In reset, call super().reset(seed=seed) and draw from self.np_random."
        )
    action = actions.zeros(1)
    if interface.masked:
        try:
            allowed = actions.allowed(mask_of(env, info)).reshape(actions.possible.shape)
        except ValueError as error:
            raise UserError(f"{name}'s reset: {error}.") from None
        action[0, : len(actions.choices)] = allowed.argmax(1)
    observation, reward, *flags, info = checked_step(
        env, name, actions.one(actions.decode(action), 0)
    )
    _read(observation, interface, "step")
    if not (is_number(reward) and np.isfinite(reward)):
        raise UserError(
            f"{name}'s step gives {reward!r:.40} for `reward`: return one finite number."
        )
    for flag, value in zip(("terminated", "truncated"), flags, strict=True):
        if not isinstance(value, int | np.bool_ | np.integer | np.ndarray) or np.size(value) != 1:
            raise UserError(
                f"{name}'s step gives {value!r:.40} for `{flag}`: return True or False."
            )
    if not isinstance(info, dict):
        raise UserError(
            f"{name}'s step gives {info!r:.40} for `info`: return a dict, such as {{}}."
        )
    return remarks


def _read(observation: Any, interface: Interface, call: str) -> bytes:
    """The observation as the network would get it."""
    try:
        parts = [read(observation) for read in (interface.observations, interface.extra) if read]
        for path, leaf in leaves(interface.space):
            if isinstance(leaf, spaces.Box):
                _check_box(
                    spell("observation", path),
                    part_of(observation, path),
                    leaf,
                    path in interface.pictures,
                )
    except (ValueError, TypeError) as error:
        raise UserError(
            f"{interface.env.id}'s {call}: {error}. Make it fit observation_space, or change that."
        ) from None
    return b"".join(part.tobytes() for part in parts)


def _check_box(name: str, value: Any, space: spaces.Box, picture: bool) -> None:
    """A vector may leave its bounds, which nothing reads. A picture's bounds set its scale."""
    array, low, high = np.asarray(value, float), float(space.low.min()), float(space.high.max())
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    slack = (high - low) / 4
    if picture and not low - slack <= array.min() <= array.max() <= high + slack:
        raise ValueError(
            f"{name} spans {array.min():g} to {array.max():g}, not {low:g} to {high:g}"
        )
    if picture and high > 1 and np.asarray(value).dtype.kind == "f" and 0 < array.max() <= 1:
        raise ValueError(f"{name} is an image of 0 to 1, not {low:g} to {high:g}")
