"""The run folder: where each file goes, and who may write there."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import filelock
import tomli_w

from speedrun.core.errors import RunError, UserError
from speedrun.run.checkpoint import Checkpoint
from speedrun.run.files import FORMAT, write_text
from speedrun.run.tables import Table

_LIBRARIES = ("speedrun-rl", "torch", "gymnasium", "ale-py", "numpy", "numba")


class Log:
    """A file of JSON lines that only grows."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def add(self, line: dict[str, Any]) -> None:
        try:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(json.dumps(line) + "\n")
        except OSError as error:
            raise RunError(f"Cannot write {self.path}: {error.strerror}.") from error

    def size(self) -> int:
        return self.path.stat().st_size if self.path.exists() else 0

    def settle(self) -> int:
        """Its size, with all of that safely on the disk."""
        if self.path.exists():
            with self.path.open("r+b") as file:
                os.fsync(file.fileno())
        return self.size()

    def cut(self, size: int) -> None:
        """Drop the lines written after a checkpoint, since their steps will be taken again."""
        if self.size() > size:
            os.truncate(self.path, size)


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.toml"
        self.metrics, self.events = Log(path / "metrics.jsonl"), Log(path / "events.jsonl")
        self.logs = (self.metrics, self.events)
        self.pictures = path / "pictures.safetensors"
        self.summary = path / "summary.json"
        self.best = path / "best.safetensors"
        self.last = path / "last.safetensors"
        self.checkpoint = Checkpoint(path / "checkpoint")

    @staticmethod
    def require_free(out: Path) -> None:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UserError(
                f"{out} already exists and is not empty: choose another --out, or resume it."
            )

    @classmethod
    def create(cls, out: Path | None, name: str) -> Self:
        """Take `out`, or else the first free folder runs/NAME-N."""
        name = re.sub(r"[^\w.-]+", "-", name.rpartition(":")[2]).strip("-")
        numbered = (Path("runs", f"{name}-{number}") for number in itertools.count(1))
        for path in [out] if out else numbered:
            try:
                path.mkdir(parents=True, exist_ok=out is not None)
                (path / "checkpoint").mkdir()  # of two runs that start together, one fails here
                return cls(path)
            except OSError as error:
                if out or not (isinstance(error, FileExistsError) and path.exists()):
                    raise UserError(
                        f"Cannot make the run folder {path}: {error.strerror}."
                    ) from None
        raise AssertionError("the numbers never run out")

    @classmethod
    def find(cls, path: Path) -> Self:
        folder = cls(path)
        if not folder.config.is_file():
            raise UserError(f"{path} is not a run folder: it has no config.toml.")
        return folder

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            lock = filelock.FileLock(self.checkpoint.newest.with_name("lock")).acquire(
                blocking=False
            )
        except filelock.Timeout:
            raise UserError(f"Another process is training in {self.path}.") from None
        except OSError as error:
            raise UserError(f"Cannot write in {self.path}: {error.strerror}.") from None
        with lock:
            yield

    def write_config(self, table: Table) -> None:
        write_text(self.config, tomli_w.dumps({"format": FORMAT} | table))

    def write_summary(self, summary: dict[str, Any]) -> None:
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        document = {"format": FORMAT, **summary, "versions": versions}
        write_text(self.summary, json.dumps(document, indent=2) + "\n")


def agent_file(path: Path, which: str) -> Path:
    """`path` itself, or one of a run's two agents."""
    if which not in ("best", "last"):
        raise UserError(f"which must be 'best' or 'last', not {which!r}.")
    file, folder = path, RunFolder(path)
    if path.is_dir():  # until the first evaluation, the only agent is the best one
        file = folder.best if which == "best" and folder.best.exists() else folder.last
    if not file.is_file():
        raise UserError(f"There is no run or agent file at {path}.")
    return file
