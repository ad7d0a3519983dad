"""The runs under one folder, and the commands that the page has started on them."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path
from typing import Any

import psutil

from speedrun.core.errors import UserError
from speedrun.run.folder import RunFolder, numbered
from speedrun.run.reading import RunReader, find_runs
from speedrun.show.places import WATCHED_STEPS


class Command:
    """Its output goes to files with no name, so it never waits for the page and can outlive it."""

    def __init__(self, *words: object) -> None:
        self._out, self._errors = tempfile.TemporaryFile(), tempfile.TemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "speedrun", *map(str, words)],
            stdin=subprocess.DEVNULL,
            stdout=self._out,
            stderr=self._errors,
            start_new_session=True,
        )

    @property
    def busy(self) -> bool:
        return self.process.poll() is None

    @property
    def error(self) -> str:
        if self.process.poll() in (None, 0, 130):
            return ""
        self._errors.seek(0)
        text = ("\n" + self._errors.read().decode(errors="replace")).split("\nerror: ")[-1].strip()
        return text[-2000:] or f"The command ended with status {self.process.returncode}."

    def result(self) -> str:
        """What it printed."""
        self.process.wait()
        if self.error:
            raise UserError(self.error)
        self._out.seek(0)
        return self._out.read().decode(errors="replace").strip()


class Shelf:
    """A name is only ever looked up among the runs that were found. It never becomes a path."""

    def __init__(self, root: Path, films: Path) -> None:
        self.root, self.films = root.resolve(), films
        self.lock = threading.RLock()
        """Held while reading, since requests come on several threads."""
        self._readers: dict[str, RunReader] = {}
        self._training: dict[Path, Command] = {}
        self._errands: set[Command] = set()

    def runs(self) -> dict[str, RunReader]:
        """They are as they were last read: see `RunReader.update`."""
        with self.lock:
            paths = {self._name(path): path for path in find_runs(self.root)}
            self._readers = {
                name: self._readers.get(name) or RunReader(path, name)
                for name, path in paths.items()
                if self._stays_inside(path)
            }
            return self._readers

    def get(self, name: object) -> RunReader:
        with self.lock:
            if not isinstance(name, str) or not (run := self.runs().get(name)):
                raise UserError("There is no such run here.")
            return run.update()

    def read(self, only: str | None) -> None:
        """Bring that run up to date, or all."""
        with self.lock:
            for name, run in self.runs().items():
                if only in (None, name):
                    run.update()

    def create(self, words: list[str]) -> str:
        """Gives the run's name, once it has started."""
        with self.lock:
            if RunFolder(self.root).looks_like_one():
                raise UserError(
                    "This page shows one run. Start it on the folder above to add more."
                )
            free = (x for x in numbered(self.root, words[1]) if not os.path.lexists(x))
            path = next(x for x in free if x not in self._training)
            command = self._training[path] = Command(*words, f"--out={path}")
        while command.busy and not RunFolder(path).config.exists():
            time.sleep(0.05)
        if command.error and not path.exists():
            raise UserError(self._training.pop(path).error)
        return self._name(path)

    def resume(self, name: object, steps: str) -> None:
        run = self.get(name)
        if run.state == "finished" and not steps:
            raise UserError("This run is finished. To extend it, give a new total of steps.")
        folder = run.folder
        if run.config.get("start_from") and not any(folder.checkpoints.glob("*.safetensors")):
            raise UserError(
                "This run would start over from another file: resume it by the command."
            )
        command = Command("resume", folder.path, *[f"--steps={steps}"] * bool(steps))
        self._training[folder.path] = command
        while command.busy and not folder.is_locked():
            time.sleep(0.05)

    def stop(self, name: object) -> None:
        self.get(name).folder.ask_to_stop()

    def delete(self, name: object) -> None:
        folder = self.get(name).folder
        folder.delete()
        self._training.pop(folder.path, None)

    def failure(self, run: RunReader) -> str:
        """Of the latest training that the page started there."""
        command = self._training.get(run.folder.path)
        return command.error if command and run.state != "running" else ""

    def test(self, name: object) -> str:
        return self._errand("eval", self.get(name).folder.path)

    def watch(self, name: object) -> tuple[str, str, dict[str, Any]]:
        """What the command printed, the name of its video among `films`, and its trace."""
        film = self.films / f"{uuid.uuid4().hex}.mp4"
        trace, seed = film.with_suffix(".json"), len(list(self.films.glob("*.mp4")))
        words = [
            f"--video={film}",
            f"--trace={trace}",
            f"--steps={WATCHED_STEPS}",
            f"--seed={seed}",
        ]
        text = self._errand("watch", self.get(name).folder.path, "--inspect", *words)
        return text.partition(", saved in")[0], film.name, json.loads(trace.read_bytes())

    def close(self) -> None:
        """Training goes on."""
        for command in list(self._errands):
            command.process.kill()

    def _errand(self, *words: object) -> str:
        """It gets only the time that training leaves."""
        self._errands.add(command := Command(*words))
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(command.process.pid).nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))
        try:
            return command.result()
        finally:
            self._errands.discard(command)

    def _name(self, path: Path) -> str:
        name = path.name if path == self.root else path.relative_to(self.root).as_posix()
        return name.encode(errors="replace").decode()

    def _stays_inside(self, path: Path) -> bool:
        try:
            return not any(entry.is_symlink() for kind in ("*", "*/*") for entry in path.glob(kind))
        except OSError:
            return False
