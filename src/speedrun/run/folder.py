"""The run folder: where each file goes, and who may write there."""

import contextlib
import itertools
import json
import os
import re
from collections.abc import Iterator
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import filelock
import tomli_w

from speedrun.core.errors import RunError, UserError
from speedrun.core.files import FORMAT, write_text
from speedrun.core.neighbours import is_held
from speedrun.run.tables import Table

if TYPE_CHECKING:
    from speedrun.run.checkpoint import Checkpoint


CHECKPOINT_FILES = ("*.safetensors", ".*.part", ".tmp??????")  # kills leave the last two behind
GROUP_FILE = "group.json"
_READY = Path(__file__).parents[1] / "agents"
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
        self.curve = path / "curve.png"
        self.checkpoints, self.tensorboard, self.videos = (
            path / name for name in ("checkpoint", "tensorboard", "videos")
        )
        self.stop = self.checkpoints / "stop"
        """While this file is there, the run saves and stops as on Ctrl-C."""
        self._lock = self.checkpoints / "lock"

    @cached_property
    def checkpoint(self) -> Checkpoint:
        from speedrun.run.checkpoint import Checkpoint  # those who only read need no torch

        return Checkpoint(self.checkpoints)

    def files(self) -> list[Path]:
        """All that a run has put there, and nothing of the user's."""
        named = [self.summary, self.pictures, self.curve, self.best, self.last, self.config]
        found = [self.stop, *(log.path for log in self.logs), *named, self._lock]
        for folder, patterns in (
            (self.checkpoints, CHECKPOINT_FILES),
            (self.tensorboard, ("*.speedrun",)),
            (self.videos, ("step-*.mp4",)),
        ):
            found[:0] = [path for pattern in patterns for path in folder.glob(pattern)]
        return [path for path in found if os.path.lexists(path)]

    def looks_like_one(self) -> bool:
        """Broken runs do too. A config.toml and a metrics.jsonl may be any program's."""
        ours = sum(map(os.path.exists, (self._lock, self.best, self.last)))
        return ours > 0 and ours + sum(map(os.path.exists, (self.config, self.metrics.path))) > 1

    def delete(self) -> None:
        with self.locked():
            for file in self.files():
                if file != self._lock:
                    file.unlink()
        self._lock.unlink(missing_ok=True)
        for folder in (self.checkpoints, self.tensorboard, self.videos, self.path):
            with contextlib.suppress(OSError):  # it holds files of the user's
                folder.rmdir()

    def ask_to_stop(self) -> None:
        with contextlib.suppress(FileNotFoundError):  # it has not begun
            self.stop.touch()

    def is_locked(self) -> bool:
        """Whether a process is training here."""
        return os.path.exists(self._lock) and is_held(self._lock)

    @staticmethod
    def require_free(out: Path) -> None:
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise UserError(
                f"{out} already exists and is not empty: choose another --out, or resume it."
            )

    @classmethod
    def create(cls, out: Path | None, name: str) -> Self:
        """Take `out`, or else the first free folder runs/NAME-N."""
        for path in [out] if out else numbered(Path("runs"), name):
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
            raise UserError(f"{path} is not a run folder: it has no config.toml.{_inside(path)}")
        return folder

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with holding(self._lock, self.path):
            self.stop.unlink(missing_ok=True)
            yield

    def write_config(self, table: Table) -> None:
        write_text(self.config, tomli_w.dumps({"format": FORMAT} | table))

    def write_summary(self, summary: dict[str, Any]) -> None:
        versions = {name: metadata.version(name) for name in _LIBRARIES}
        document = {"format": FORMAT, **summary, "versions": versions}
        write_text(self.summary, json.dumps(document, indent=2) + "\n")


def holding(lock: Path, folder: Path) -> contextlib.AbstractContextManager[object]:
    """The right to train in a folder. It waits a little, since those who look take the lock too."""
    try:
        return filelock.FileLock(lock).acquire(timeout=0.3)
    except filelock.Timeout:
        raise UserError(f"Another process is training in {folder}.") from None
    except OSError as error:
        raise UserError(f"Cannot write in {folder}: {error.strerror}.") from None


def numbered(parent: Path, target: str, kind: str = "") -> Iterator[Path]:
    """Folders for a target: NAME-1, NAME-2 and so on, with `kind` before the number."""
    name = re.sub(r"[^\w.-]+", "-", target.rpartition(":")[2]).strip("-")
    return (parent / f"{name}{kind}-{number}" for number in itertools.count(1))


def agent_file(path: Path, which: str) -> Path:
    """`path` itself, one of a run's two agents, or the ready-trained agent of that name."""
    if which not in ("best", "last"):
        raise UserError(f"which must be 'best' or 'last', not {which!r}.")
    file, folder = path, RunFolder(path)
    if path.is_dir():  # until the first evaluation, the only agent is the best one
        file = folder.best if which == "best" and folder.best.exists() else folder.last
    if not file.is_file():
        ready = {agent.stem: agent for agent in sorted(_READY.glob("*.safetensors"))}
        if str(path) in ready:
            return ready[str(path)]
        hint = f" The ready-trained agents are {', '.join(ready)}." * (len(path.parts) == 1)
        raise UserError(f"There is no run or agent file at {path}.{_inside(path) or hint}")
    return file


def _inside(path: Path) -> str:
    if not (path / GROUP_FILE).is_file():
        return ""
    runs = sorted(file.parent for file in path.glob("**/config.toml"))
    example = f" Name one of its runs, such as {runs[0]}." if runs else ""
    return f" It is a group, which goes on when you repeat its command.{example}"
