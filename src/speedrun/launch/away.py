"""What runs on a cluster's nodes: a whole run, or some of one run's environments."""

import pickle
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from speedrun.core.errors import SpeedrunError
from speedrun.core.types import Array
from speedrun.envs.interface import Interface
from speedrun.envs.team import LocalTeam
from speedrun.launch.local import Processes
from speedrun.launch.mirror import Change, Mirror
from speedrun.launch.parcel import Parcel
from speedrun.launch.tasks import Outcome
from speedrun.run.folder import RunFolder


def carry_out(parcel: Parcel, files: list[Change], home: str) -> Iterator[Change | Outcome]:
    """Yields the changes to the folder, which the user knows as `home`, and then the outcome."""
    with (
        parcel.opened() as scratch,
        closing(Processes(1, 1)) as place,
        ThreadPoolExecutor() as pool,
    ):
        path = scratch / "run"
        while files:
            files.pop().apply(path)
        if path.exists():
            RunFolder(path).checkpoints.mkdir(exist_ok=True)
        mirror, future = Mirror(path), pool.submit(place.perform, path, parcel.packed)
        try:
            while wait([future], 1).not_done:
                yield from mirror.changes(ended=False)
            yield from mirror.changes(ended=True)
            if isinstance(outcome := future.result(), SpeedrunError):
                outcome = type(outcome)(str(outcome).replace(str(path), home))
            yield outcome
        finally:
            while wait([future], 0.05).not_done:
                RunFolder(path).ask_to_stop()


class Station:
    """All the rows of a batch that one node plays, so a tick costs one message to each node.

    Errors for the user are given back as values. The environments are in worker processes, where
    time-outs work and a crash is not taken for the loss of the node.
    """

    def open(self, parcel: Parcel, size: int, rows: range, workers: int) -> SpeedrunError | None:
        self._stack, self._rows = ExitStack(), slice(rows.start, rows.stop)
        self._stack.enter_context(parcel.opened())
        try:
            source, described = pickle.loads(parcel.packed)
            team = LocalTeam(
                source, Interface.model_validate(described), size, rows, workers, False
            )
        except SpeedrunError as error:
            return error
        self._team = self._stack.enter_context(closing(team))
        return None

    def call(self, actions: bytes, method: str, *arguments: Any) -> Any:
        """Gives the method's result, and the rows of the table."""
        mine = columns(self._team.table, self._rows)
        fill([mine.pop("action")], actions)
        try:
            self._team.ask(method, *arguments)
            return self._team.wait(), b"".join(column.tobytes() for column in mine.values())
        except SpeedrunError as error:
            return error

    def close(self) -> None:
        self._stack.close()


def columns(table: Array, rows: slice) -> dict[str, Array]:
    return {name: np.asarray(table[name])[rows] for name in table.dtype.names or ()}


def fill(targets: list[Array], data: bytes) -> None:
    """The reverse of joining their bytes, which travel much faster than many small arrays."""
    start = 0
    for target in targets:
        target[:] = np.frombuffer(data, target.dtype, target.size, start).reshape(target.shape)
        start += target.nbytes
