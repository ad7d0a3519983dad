"""What does the stepping for a shard: simulators one by one, or a compiled batch of our own."""

import traceback
from typing import TYPE_CHECKING, Protocol, cast

from speedrun.core.errors import RunError, SpeedrunError
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.envs.simulator import GymSimulator, Simulator
from speedrun.envs.source import Source

if TYPE_CHECKING:
    from speedrun.envs.atari import AtariSimulator


class Rows(Protocol):
    """Reads an array of decoded actions, and writes into a Step, both given when it is made."""

    def reset(self, row: int, seed: int, first: bool) -> None:
        """Write the row's observation."""

    def advance(self, rows: Array, lengths: Array) -> None:
        """Write all but `first` and `acted`. `lengths` count each episode's steps, for messages."""

    def close(self) -> None: ...


class SimulatorRows:
    """Each row's simulator is made when it is first needed."""

    def __init__(
        self, source: Source, interface: Interface, out: Step, actions: Array, names: range
    ) -> None:
        self._source, self._interface, self._names = source, interface, names
        self._out, self._actions = out, actions
        self._simulators: dict[int, Simulator] = {}

    def reset(self, row: int, seed: int, first: bool) -> None:
        if row not in self._simulators:
            self._simulators[row] = make_simulator(self._source, self._interface)
        try:
            self._out.observation[row] = self._simulators[row].reset(seed, first)
        except Exception as error:
            raise self._explain(error, row, "reset") from None
        self._note(row)

    def advance(self, rows: Array, lengths: Array) -> None:
        observation, reward, terminated, truncated = self._out[:4]
        one, actions = self._interface.actions.one, self._actions
        for row in rows.tolist():
            simulator = self._simulators[row]
            try:
                result = simulator.step(one(actions, row))
                observation[row], reward[row], terminated[row], truncated[row] = result
            except Exception as error:
                raise self._explain(error, row, f"step {lengths[row]} of its episode") from None
            self._out.bonus[row] = simulator.bonus
            self._note(row)

    def snapshot(self, row: int) -> bytes:
        return self._atari(row).snapshot()

    def restore(self, row: int, snapshot: bytes) -> None:
        self._atari(row).restore(snapshot)

    def close(self) -> None:
        for simulator in self._simulators.values():
            simulator.close()

    def _atari(self, row: int) -> "AtariSimulator":
        return cast("AtariSimulator", self._simulators[row])

    def _note(self, row: int) -> None:
        if self._interface.atari:
            self._out.facts[row] = self._atari(row).facts

    def _explain(self, error: Exception, row: int, when: str) -> SpeedrunError:
        if isinstance(error, SpeedrunError):
            return error
        place = f"{self._source.id} (copy {self._names[row]}, {when})"
        return RunError(f"{place}: {error}\n{traceback.format_exc()}")


# The imports below wait until they are needed, since they bring in Numba.


def make_rows(
    source: Source, interface: Interface, out: Step, actions: Array, names: range
) -> Rows:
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
