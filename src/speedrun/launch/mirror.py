"""Keeping a copy of a run folder on another computer, from which the run can always go on."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from speedrun.core.errors import RunError
from speedrun.core.files import replacing
from speedrun.run.folder import RunFolder
from speedrun.run.reading import Tail

_STATE, _PREVIOUS = "checkpoint/state.safetensors", "checkpoint/previous.safetensors"
_OF_ONE_COMPUTER = ("checkpoint/lock", "checkpoint/stop", "checkpoint/.")


class Change(NamedTuple):
    kind: Literal["write", "append", "remove"]
    name: str
    data: bytes = b""

    def apply(self, root: Path) -> None:
        path = root / self.name
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if self.kind == "remove":
                path.unlink(missing_ok=True)
            elif self.kind == "append":
                with path.open("ab") as file:
                    file.write(self.data)
            else:
                with replacing(path) as draft:
                    draft.write_bytes(self.data)
        except OSError as error:
            raise RunError(f"Cannot write {path}: {error.strerror}.") from error


def whole(root: Path) -> list[Change]:
    """What makes a copy of a folder in which no run is going."""
    return [Change("write", name, (root / name).read_bytes()) for name in _stamps(root)]


class _Log(Tail):
    def clear(self) -> None:
        self._lines: list[bytes] = []
        self._anew = True

    def add(self, lines: list[bytes]) -> None:
        self._lines += lines

    def changes(self) -> Iterator[Change]:
        self.update()
        if self._lines:
            data = b"\n".join(self._lines) + b"\n"
            yield Change("write" if self._anew else "append", self._path.name, data)
            self._lines, self._anew = [], False


class Mirror:
    """Begins with a folder whose copy is up to date. Logs follow at once, and the other files at
    each checkpoint: the state after all that it needs, and the summary last."""

    def __init__(self, root: Path) -> None:
        self._root, self._folder = root, RunFolder(root)
        self._logs = [_Log(log.path) for log in self._folder.logs]
        self._sent = self._stamps()

    def changes(self, ended: bool) -> Iterator[Change]:
        stamps, folder = self._stamps(), self._folder
        new = [name for name, stamp in stamps.items() if stamp != self._sent.get(name)]
        with contextlib.suppress(FileNotFoundError):  # a later checkpoint has begun
            yield from self._write([name for name in new if name == folder.config.name], stamps)
            for log in self._logs:
                yield from log.changes()
            if not (ended or _STATE in new):
                return
            late = (_STATE, folder.last.name, folder.summary.name)
            yield from self._write([name for name in new if name not in late], stamps)
            yield from self._write([name for name in late if name in new], stamps)
            for name in [*self._sent.keys() - stamps.keys() - {_STATE}, _PREVIOUS]:
                self._sent.pop(name, None)
                yield Change("remove", name)

    def _write(self, names: list[str], stamps: dict[str, tuple[int, int]]) -> Iterator[Change]:
        for name in names:
            if self._sent.get(name) != stamps[name]:
                with (self._root / name).open("rb") as file:
                    if name == _STATE and self._stamps().get(name) != stamps[name]:
                        raise FileNotFoundError(name)
                    yield Change("write", name, file.read())
                self._sent[name] = stamps[name]

    def _stamps(self) -> dict[str, tuple[int, int]]:
        skipped = {_PREVIOUS, *(log.path.name for log in self._folder.logs)}
        return {name: x for name, x in _stamps(self._root).items() if name not in skipped}


def _stamps(root: Path) -> dict[str, tuple[int, int]]:
    stamps = {}
    for path in RunFolder(root).files():
        name = path.relative_to(root).as_posix()
        with contextlib.suppress(FileNotFoundError):
            if not name.startswith(_OF_ONE_COMPUTER):
                stamps[name] = ((status := path.stat()).st_mtime_ns, status.st_size)
    return stamps
