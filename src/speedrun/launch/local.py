"""Tasks on this computer. Each slot keeps one process, which imports torch once."""

import importlib
import os
import pickle
import threading
import time
from pathlib import Path

import psutil

from speedrun.core import garbage
from speedrun.core.errors import SpeedrunError
from speedrun.core.machine import share_memory
from speedrun.core.neighbours import deal_cores
from speedrun.core.processes import Worker
from speedrun.launch.tasks import Outcome
from speedrun.run.folder import RunFolder


class Processes:
    def __init__(self, cores: int, tasks: int) -> None:
        self.slots = max(1, min(cores, tasks))
        self._cores_each = cores // self.slots
        self._workers: dict[int, Worker] = {}

    def perform(self, path: Path, packed: bytes) -> Outcome:
        slot = threading.get_ident()
        try:
            if slot not in self._workers:
                self._workers[slot] = Worker("The training process")
                self._workers[slot].open(_Hand, os.getpid(), self._cores_each, self.slots)
                self._workers[slot].wait()
            self._workers[slot].ask("perform", path, packed)
            outcome: Outcome = self._workers[slot].wait()
        except SpeedrunError as error:
            if worker := self._workers.pop(slot, None):
                worker.close()
            return error
        return outcome

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].close()


class _Hand:
    """If its parent is killed, the run saves and stops."""

    def __init__(self, parent: int, cores: int, slots: int) -> None:
        deal_cores(cores)
        share_memory(slots)
        garbage.owns_process = True
        with garbage.uncollected():
            importlib.import_module("speedrun.run.trainer")  # off the clock of its first run
        self._path: Path | None = None
        threading.Thread(target=self._outlast, args=(parent,), daemon=True).start()

    def perform(self, path: Path, packed: bytes) -> Outcome:
        self._path = path
        try:
            outcome: Outcome = pickle.loads(packed)(path)
        except KeyboardInterrupt:
            return None
        return outcome

    def close(self) -> None:
        pass

    def _outlast(self, parent: int) -> None:
        while parent in {process.pid for process in psutil.Process().parents()}:
            time.sleep(0.5)
        while True:
            if self._path:
                RunFolder(self._path).ask_to_stop()
            time.sleep(0.1)
