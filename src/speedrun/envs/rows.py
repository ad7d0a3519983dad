"""What does the stepping for a shard: simulators one by one, or a compiled batch of our own."""

import contextlib
from typing import TYPE_CHECKING, Any, Protocol, cast

import numpy as np

from speedrun.core.errors import RunError, SpeedrunError
from speedrun.core.types import Array, Step
from speedrun.core.watchdog import Hung, watchdog
from speedrun.envs.interface import Interface
from speedrun.envs.simulator import GymSimulator, Simulator
from speedrun.envs.source import Source
from speedrun.envs.stock import explain, numbers_in

if TYPE_CHECKING:
    from speedrun.envs.atari import AtariSimulator


class Rows(Protocol):
    """Reads an array of decoded actions, and writes into a Step, both given when it is made."""

    def reset(self, row: int, seed: int, first: bool) -> None:
        """Write what the row sees."""

    def advance(self, rows: Array, lengths: Array) -> None:
        """Write all but `first` and `acted`. `lengths` count each episode's steps."""

    def final_numbers(self, row: int) -> dict[str, float]:
        """From the last `info` of an episode that has just ended."""

    def get_state(self, row: int, playing: bool) -> Any:
        """Plain data from which the row can go on, or None."""

    def set_state(self, row: int, state: Any) -> bool:
        """Whether that episode is back."""

    def close(self) -> None: ...


class SimulatorRows:
    """Each row's simulator is made when it is first needed."""

    def __init__(
        self, source: Source, interface: Interface, out: Step, actions: Array, names: range
    ) -> None:
        self._source, self._interface, self._names = source, interface, names
        self._out, self._actions, self._timeout = out, actions, interface.env.timeout
        self._simulators: dict[int, Simulator] = {}
        self._seeds: dict[int, int] = {}
        self._logs: dict[int, bytearray] = {}
        """The actions of each episode, for as long as replaying them is an option."""
        self._longest_log = 0 if interface.atari or interface.scoring else interface.env.replay

    def reset(self, row: int, seed: int, first: bool) -> None:
        if row not in self._simulators:
            self._simulators[row] = make_simulator(self._source, self._interface)
        self._seeds[row] = seed
        if self._longest_log:
            self._logs[row] = bytearray()
        try:
            watchdog.begin(self._timeout)
            self._out.observation[row] = self._simulators[row].reset(seed, first)
            self._simulators[row].annotate(self._out, row)
        except (Exception, Hung) as error:
            raise self._explain(error, row, "reset") from None
        finally:
            watchdog.end()

    def advance(self, rows: Array, lengths: Array) -> None:
        observation, reward, terminated, truncated = self._out[:4]
        one, actions, logs, row = self._interface.actions.one, self._actions, self._logs, 0
        taken = actions.tobytes()
        size = len(taken) // max(len(actions), 1)
        try:
            for row in rows.tolist():
                simulator = self._simulators[row]
                watchdog.begin(self._timeout)
                result = simulator.step(one(actions, row))
                observation[row], reward[row], terminated[row], truncated[row] = result
                simulator.annotate(self._out, row)
                if row in logs:
                    logs[row] += taken[row * size : (row + 1) * size]
                    if len(logs[row]) > self._longest_log * size:
                        del logs[row]
        except (Exception, Hung) as error:
            raise self._explain(error, row, f"step {lengths[row]} of its episode") from None
        finally:
            watchdog.end()

    def final_numbers(self, row: int) -> dict[str, float]:
        return numbers_in(self._simulators[row].info)

    def get_state(self, row: int, playing: bool) -> Any:
        if row not in self._simulators:
            return None
        try:
            own = self._simulators[row].get_state()
        except Exception as error:
            raise self._explain(error, row, "get_state") from None
        # Between episodes only its own state matters, which may last from one to the next.
        log = bytes(self._logs[row]) if playing and row in self._logs and own is None else None
        if own is None and log is None:
            return None
        seen = None if log is None else self._seen(row)
        return {"seed": self._seeds[row], "own": own, "log": log, "seen": seen}

    def set_state(self, row: int, state: Any) -> bool:
        if state["own"] is None and (state["log"] is None or not self._longest_log):
            return False
        self.reset(row, state["seed"], False)
        if state["own"] is None:
            return self._replay(row, state["log"]) and self._seen(row) == state["seen"]
        try:
            self._simulators[row].set_state(state["own"])
        except Exception as error:
            raise self._explain(error, row, "set_state") from None
        self._logs.pop(row, None)
        return True

    def atari(self, row: int) -> AtariSimulator:
        return cast("AtariSimulator", self._simulators[row])

    def close(self) -> None:
        with contextlib.suppress(Hung):
            for simulator in self._simulators.values():
                watchdog.begin(self._timeout)
                try:
                    simulator.close()
                finally:
                    watchdog.end()

    def _replay(self, row: int, log: bytes) -> bool:
        """False if the episode ends on the way, or the actions no longer fit it."""
        out, lengths = self._out, np.zeros(len(self._actions), int)
        actions = np.frombuffer(log, self._actions.dtype).reshape(-1, *self._actions.shape[1:])
        with contextlib.suppress(RunError):
            for self._actions[row] in actions:
                self.advance(np.array([row]), lengths)
                if out.terminated[row] or out.truncated[row]:
                    return False
            return True
        return False

    def _seen(self, row: int) -> bytes:
        columns = (self._out.observation, self._out.extra, self._out.allowed)
        return b"".join(column[row].tobytes() for column in columns if column is not None)

    def _explain(self, error: BaseException, row: int, when: str) -> SpeedrunError:
        return explain(error, f"{self._source.id} (copy {self._names[row]}, {when})", self._timeout)


def make_rows(
    source: Source, interface: Interface, out: Step, actions: Array, names: range
) -> Rows:
    # The imports here and below wait until they are needed, since they bring in Numba.
    if interface.stands_in and len(names):
        from speedrun.envs.racing.rows import RacingRows

        return RacingRows(interface, out, actions)
    return SimulatorRows(source, interface, out, actions, names)


def make_simulator(source: Source, interface: Interface) -> Simulator:
    if interface.atari:
        from speedrun.envs.atari import AtariSimulator

        return AtariSimulator(source, interface)
    env = source.make(interface.make_kwargs)
    if source.is_racing:
        from speedrun.envs.racing.stock import StockRacing

        return StockRacing(env, interface)
    return GymSimulator(env, interface)
