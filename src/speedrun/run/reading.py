"""Reading a run folder while it is being written. Nothing here needs torch."""

import contextlib
import json
import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from speedrun.core.errors import UserError
from speedrun.run.folder import RunFolder
from speedrun.run.settings import LENGTHS
from speedrun.run.tables import Table, read_settings

Line = dict[str, Any]
State = Literal["running", "finished", "stopped", "broken"]

_CHUNK = 2**22  # bytes
_MOST_LINES = 3000


def number(value: object) -> float | None:
    """A finite number, or None for anything else that a file may hold."""
    return value if isinstance(value, int | float) and abs(value) < 1e300 else None


def parse(text: bytes) -> Line | None:
    with contextlib.suppress(ValueError, RecursionError):
        line = json.loads(text)
        if isinstance(line, dict) and number(line.get("steps")) is not None:
            return line
    return None


class Tail:
    """Follows a file of lines. Each `update` reads only what has been added."""

    def __init__(self, path: Path) -> None:
        self._path, self._end, self._last = path, 0, b""
        self.version = 0
        """Changes whenever the lines do."""
        self.clear()

    def clear(self) -> None:
        raise NotImplementedError

    def add(self, lines: list[bytes]) -> None:
        raise NotImplementedError

    def update(self) -> None:
        with contextlib.suppress(OSError):
            for lines in self._new_lines():
                self.add(lines)
                self.version += 1

    def _new_lines(self) -> Iterator[list[bytes]]:
        with self._path.open("rb") as file:
            file.seek(self._end - len(self._last))
            if file.read(len(self._last)) != self._last:  # a resume has cut the file back
                self._end, self._last = file.seek(0), b""
                self.clear()
                yield []
            # What follows the last line's end is half written, and is read again next time.
            while lines := (file.read(_CHUNK) + file.readline()).split(b"\n")[:-1]:
                self._end += sum(map(len, lines)) + len(lines)
                self._last = lines[-1] + b"\n"
                yield lines
                file.seek(self._end)


class Thinned:
    """Evenly spaced lines and the last one. Only these are parsed, and only when asked for."""

    def __init__(self) -> None:
        self._kept: list[bytes] = []
        self._newest: list[bytes] = []
        self._parsed: dict[bytes, Line | None] = {}
        self._count, self.stride = 0, 1

    def add(self, lines: list[bytes]) -> None:
        self._kept += lines[-self._count % self.stride :: self.stride]
        self._count, self._newest = self._count + len(lines), lines[-1:] or self._newest
        while len(self._kept) > _MOST_LINES:
            self._kept, self.stride = self._kept[::2], 2 * self.stride

    def lines(self, last: int = _MOST_LINES + 1) -> list[Line]:
        texts = [*self._kept, *(self._newest if (self._count - 1) % self.stride else ())][-last:]
        if len(self._parsed) > 2 * _MOST_LINES:
            self._parsed.clear()
        self._parsed |= {text: parse(text) for text in texts if text not in self._parsed}
        return [line for text in texts if (line := self._parsed[text])]


class Metrics(Tail):
    def clear(self) -> None:
        self.training, self.evaluations, self.collapses = Thinned(), Thinned(), Thinned()

    def add(self, lines: list[bytes]) -> None:
        places = [line.find(b'"eval_score"') for line in lines]  # `in` is slow on bytes
        evaluations = [line for line, at in zip(lines, places, strict=True) if at >= 0]
        self.training.add([line for line, at in zip(lines, places, strict=True) if at < 0])
        self.evaluations.add(evaluations)
        self.collapses.add([line for line in evaluations if line.find(b'"fell_at"') >= 0])


class Events(Tail):
    def clear(self) -> None:
        self.by_kind: dict[str, list[Line]] = {}

    def add(self, lines: list[bytes]) -> None:
        for line in filter(None, map(parse, lines)):
            self.by_kind.setdefault(str(line.get("event")), []).append(line)


class RunReader:
    """What a folder held at the latest `update`. No damage in it raises an error."""

    def __init__(self, path: Path, name: str) -> None:
        self.name, self.folder = name, RunFolder(path)
        self.metrics, self.events = (
            Metrics(self.folder.metrics.path),
            Events(self.folder.events.path),
        )
        self.config: Table = {}
        self.summary: Table = {}
        self.state: State = "stopped"
        self.started = 0
        """When it was last started or resumed, in nanoseconds."""
        self.problem = ""
        """Why it is broken."""
        self._read_at: object = None

    def update(self) -> RunReader:
        folder, busy = self.folder, self.folder.is_locked()
        if (now := (_changed(folder.config), _changed(folder.summary))) != self._read_at:
            self._read_at, self.started, self.problem = now, now[0] or 0, self._read_documents()
        self.metrics.update()
        finished: State = "finished" if self.summary else "stopped"
        self.state = "running" if busy else "broken" if self.problem else finished
        return self

    @property
    def steps(self) -> float:
        return max((line["steps"] for line in self._latest()), default=0)

    @property
    def seconds(self) -> float:
        return max((number(line.get("seconds")) or 0 for line in self._latest()), default=0)

    @property
    def speed(self) -> float | None:
        """Steps a second: lately while it runs, and else over the whole run."""
        lines = self.metrics.training.lines(20)
        then = lines[0] if len(lines) > 1 and self.state == "running" else {"steps": 0}
        seconds = self.seconds - (number(then.get("seconds")) or 0)
        return (self.steps - then["steps"]) / seconds if seconds > 1e-6 else None

    @property
    def done(self) -> float:
        """The share of the run that is over."""
        used = {"steps": self.steps, "minutes": self.seconds / 60}
        used["episodes"] = max((number(x.get("episodes")) or 0 for x in self._latest()), default=0)
        limits = {name: number(self.config.get(name)) or math.inf for name in LENGTHS}
        return 1 if self.summary else min(1, max(used[name] / limits[name] for name in LENGTHS))

    @property
    def closing_score(self) -> float | None:
        score = self.summary.get("score")
        return number(score.get("mean")) if isinstance(score, dict) else None

    @property
    def score(self) -> float | None:
        """The closing score, or else the latest evaluation, or else the latest in training."""
        known = [self.closing_score]
        known += [number(line.get("eval_score")) for line in self.metrics.evaluations.lines(1)]
        known += [number(line.get("score")) for line in self.metrics.training.lines(20)[::-1]]
        return next((score for score in known if score is not None), None)

    def _latest(self) -> list[Line]:
        return self.metrics.training.lines(2) + self.metrics.evaluations.lines(2)

    def _read_documents(self) -> str:
        folder, self.config, self.summary = self.folder, {}, {}
        try:
            self.config = read_settings(folder.config)
            if folder.summary.exists():
                self.summary = dict(json.loads(folder.summary.read_bytes()))
        except UserError as error:
            return str(error)
        except (OSError, ValueError, TypeError) as error:
            return f"Cannot read {folder.summary}: {error}"
        return ""


def find_runs(root: Path, depth: int = 4) -> Iterator[Path]:
    """The run folders in and under `root`. Links are not followed, so all are inside it."""
    if RunFolder(root).looks_like_one():
        yield root
    elif depth:
        with contextlib.suppress(OSError):
            for path in sorted(root.iterdir(), key=_with_numbers_in_order):
                if path.is_dir() and not (path.is_symlink() or path.name.startswith(".")):
                    yield from find_runs(path, depth - 1)


def _with_numbers_in_order(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), path.name)


def _changed(path: Path) -> int | None:
    with contextlib.suppress(OSError):
        return path.stat().st_mtime_ns
    return None
