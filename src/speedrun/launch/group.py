"""The folder of a group of runs. It records the request, so that the same one goes on there."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from speedrun.core.errors import UserError
from speedrun.core.files import FORMAT, newer_format, write_text
from speedrun.core.neighbours import is_held
from speedrun.core.types import Display, Run, Score
from speedrun.run.folder import GROUP_FILE, RunFolder, holding, numbered
from speedrun.run.reading import RunReader, find_runs
from speedrun.run.tables import Table, flatten

_LOCK = ".lock"
STUDY = "study.db"


@contextlib.contextmanager
def open_group(out: Path | None, name: str, kind: str, request: Table) -> Iterator[Path]:
    """`out`, or else the first folder runs/NAME-KIND-N that is free or holds the same request."""
    record = json.loads(
        json.dumps({"format": FORMAT, "kind": kind} | flatten(request), default=str)
    )
    choices = [out] if out else numbered(Path("runs"), name, f"-{kind}")
    for path in choices:
        if not (objection := _objection(path, record)):
            break
    else:
        raise UserError(f"{out} {objection}: choose another --out.")
    with contextlib.suppress(OSError):  # taking the lock reports it
        path.mkdir(parents=True, exist_ok=True)
    with holding(path / _LOCK, path):
        if (path / GROUP_FILE).exists() and _differences(path, record):  # a refused request's
            (path / STUDY).unlink(missing_ok=True)
        write_text(path / GROUP_FILE, json.dumps(record, indent=2) + "\n")
        yield path


def finished_run(path: Path) -> Run | None:
    """As its summary has it."""
    try:
        summary = json.loads(RunFolder(path).summary.read_bytes())
        counts = (summary[name] for name in ("steps", "episodes", "seconds"))
        return Run(path, *counts, Score(**summary["score"]), summary["stopped"])  # type: ignore[call-arg]
    except OSError, ValueError, KeyError, TypeError:
        return None


class Board:
    """Shows how far the runs of a group have come."""

    def __init__(self, root: Path, display: Display) -> None:
        self._root, self._display = root, display
        self._readers: dict[Path, RunReader] = {}

    def reader(self, path: Path) -> RunReader:
        return self._readers.setdefault(path, RunReader(path, self.name(path))).update()

    def name(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def show(self, going: list[Path]) -> None:
        runs = map(self.reader, going)
        self._display.board({run.name: (run.done, run.steps, run.speed, run.score) for run in runs})


def _objection(path: Path, record: dict[str, Any]) -> str:
    if not path.exists() or (path.is_dir() and {x.name for x in path.iterdir()} <= {_LOCK}):
        return "is in use" if path.exists() and is_held(path / _LOCK) else ""
    try:
        unlike = _differences(path, record)
    except OSError, json.JSONDecodeError, UnicodeError, AttributeError:
        return "already exists, and is not the folder of such a group"
    if unlike and (any(find_runs(path)) or is_held(path / _LOCK)):
        return f"holds runs with another {', '.join(x.removeprefix('settings.') for x in unlike)}"
    return ""


def _differences(path: Path, record: dict[str, Any]) -> list[str]:
    old = json.loads((path / GROUP_FILE).read_bytes())
    if old.get("format") != FORMAT:
        raise newer_format(path / GROUP_FILE, old.get("format"))
    if "call" not in record:  # the folder was named
        old.pop("call", None)
    return sorted(key for key in old.keys() | record.keys() if old.get(key) != record.get(key))
