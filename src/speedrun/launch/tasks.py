"""Runs as tasks: each is carried to its end in its own folder, as many at once as there is room."""

from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import NamedTuple, Protocol

import cloudpickle

from speedrun.core.errors import SpeedrunError, UserError, one_line
from speedrun.core.types import Run
from speedrun.run.folder import RunFolder
from speedrun.run.interrupts import deferred_interrupts

Work = Callable[[Path], Run]
"""Starts a run in that folder, or goes on with the one that is there."""
Outcome = Run | SpeedrunError | None
"""None is for a run that was asked to stop, and did."""


class Task(NamedTuple):
    path: Path
    work: Work


class Place(Protocol):
    """Where tasks are carried out."""

    slots: int

    def perform(self, path: Path, packed: bytes) -> Outcome:
        """Called on a thread for each slot. The folder here is kept up to date meanwhile."""

    def close(self) -> None: ...


def perform_all(
    tasks: Iterator[Task],
    place: Place,
    finished: Callable[[Path, Outcome], None],
    look: Callable[[list[Path]], None],
) -> None:
    """A task is drawn only once there is room for it. `look` is given those under way, four times
    a second. On Ctrl-C or an error here, they save and stop first."""
    going: dict[Future[Outcome], Path] = {}
    threads = ThreadPoolExecutor(place.slots)
    with deferred_interrupts() as interrupted:
        try:
            while not interrupted.is_set():
                while len(going) < place.slots and (task := next(tasks, None)):
                    going[threads.submit(place.perform, task.path, pack(task.work))] = task.path
                if not going:
                    return
                done, _ = wait(going, 0.25, FIRST_COMPLETED)
                for future in done:
                    finished(going.pop(future), future.result())
                look(list(going.values()))
        finally:
            while pending := wait(going, 0.05).not_done:
                for future in pending:
                    RunFolder(going[future]).ask_to_stop()
            threads.shutdown()
    raise KeyboardInterrupt


def pack(thing: object) -> bytes:
    try:
        return bytes(cloudpickle.dumps(thing))
    except Exception as error:
        raise UserError(
            f"Your code cannot be sent to another process ({one_line(error)}): put it in a file,"
            " and name it as file.py:Name."
        ) from error
