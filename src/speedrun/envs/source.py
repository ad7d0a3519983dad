"""From what the user named to a stock Gymnasium environment."""

import dataclasses
import importlib
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from speedrun.core.errors import (
    RunError,
    SpeedrunError,
    UserError,
    did_you_mean,
    needing_extra,
    one_line,
)
from speedrun.core.imports import UserCode, name_of, names_a_file

if TYPE_CHECKING:
    from speedrun.envs.team import Hire

Env = gymnasium.Env[Any, Any]
Target = str | Callable[..., Env]


@dataclass(frozen=True)
class Source:
    """Makes instances of one environment, here or (once cloudpickled) in a worker."""

    id: str
    spec: EnvSpec | None = None
    factory: Callable[..., Env] | None = None
    single: bool = False
    """Whether all who ask get the same instance, which only `close` closes."""
    hire: Hire | None = None
    """If set, it makes the teams of this environment's pools. It stays in this process."""
    _latest: list[Env] = dataclasses.field(default_factory=list, compare=False, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.id, self.spec, self.factory, self.single)

    @classmethod
    def find(cls, target: Target, other_names: Iterable[str] = ()) -> Self:
        """`other_names` are offered too when an id is mistyped."""
        if isinstance(target, gymnasium.Env):
            raise UserError(
                "Pass what builds the environment (its class, or a lambda), not an instance."
                " If there can be only one, pass `lambda: env` and set env.single=true."
            )
        if callable(target):
            return cls(name_of(target), factory=target)
        if not isinstance(target, str):
            raise UserError(f"The target must be a name or a callable, not {target!r:.60}.")
        if names_a_file(target):
            return cls(target, factory=UserCode.read(target))
        module, _, name = target.rpartition(":")
        if module:
            try:
                importlib.import_module(module)
            except Exception as error:
                raise UserError(f"Cannot import {module!r}: {one_line(error)}") from error
        if name not in gymnasium.registry:
            register_atari()
        if name not in gymnasium.registry:
            hint = did_you_mean(name, [*gymnasium.registry, *other_names])
            raise UserError(
                f"{target!r} is no recipe and no registered Gymnasium id."
                + (hint or " `speedrun recipes` lists the recipes; your own is file.py:Factory.")
            )
        spec = gymnasium.registry[name]
        if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
            # A worker has another __main__, so it needs the class itself.
            creator: Any = load_env_creator(spec.entry_point)
            spec = dataclasses.replace(spec, entry_point=creator)
        return cls(target, spec)

    @property
    def is_atari(self) -> bool:
        return self.spec is not None and self.spec.entry_point == "ale_py.env:AtariEnv"

    @property
    def is_racing(self) -> bool:
        entry_point = "gymnasium.envs.box2d.car_racing:CarRacing"
        return self.spec is not None and self.spec.entry_point == entry_point

    def make(self, kwargs: dict[str, Any]) -> Env:
        if not (self.single and self._latest):
            env = self._build(kwargs)
            if self._latest and env.unwrapped is self._latest[0].unwrapped:
                raise UserError(
                    f"{self.id} gives the same instance each time, and copies would disturb each"
                    " other: build a new one in each call, or set env.single=true."
                )
            self._latest[:] = [env]
        return _Lent(self._latest[0]) if self.single else self._latest[0]

    def close(self) -> None:
        if self.single and self._latest:
            self._latest.pop().close()

    def _build(self, kwargs: dict[str, Any]) -> Env:
        if self.is_atari:
            register_atari()
        if self.spec and str(self.spec.entry_point).startswith("gymnasium.envs.box2d"):
            with needing_extra("box2d"):
                importlib.import_module("Box2D")
        try:
            if self.spec is not None:
                env = gymnasium.make(self.spec, **kwargs)
            else:
                assert self.factory is not None
                env = self.factory(**kwargs)
        except SpeedrunError:
            raise
        except Exception as error:
            if kwargs or isinstance(error, TypeError | ImportError | gymnasium.error.Error):
                given = f" with env.kwargs {kwargs}" if kwargs else ""
                raise UserError(f"Cannot make {self.id}{given}: {one_line(error)}") from error
            raise RunError(f"Making {self.id} failed.\n{traceback.format_exc()}") from None
        if not isinstance(env, gymnasium.Env):
            raise UserError(
                f"{self.id} gave a {type(env).__name__}, not a gymnasium.Env"
                " (an old gym environment needs `import gymnasium as gym`)."
            )
        return env


class _Lent(gymnasium.Wrapper[Any, Any, Any, Any]):
    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        return self.env.reset(seed=seed)

    def close(self) -> None:
        pass


def names_code(env_id: str) -> bool:
    """Whether making this environment means importing or calling something that the id names."""
    return ":" in env_id or names_a_file(env_id)


def register_atari() -> None:
    """Put the Atari ids in Gymnasium's registry, and silence the emulator's banner."""
    import ale_py

    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
