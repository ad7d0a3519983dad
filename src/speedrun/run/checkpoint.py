"""A run's declared state on disk. The checkpoint before the newest is kept, in case of damage.

Rings go into files of their own that never change, so each checkpoint writes only their new rows.
"""

from pathlib import Path

from speedrun.core.errors import UserError, one_line
from speedrun.core.state import Ring, Stateful, capture, restore, rings
from speedrun.run.files import Damaged, read_tensors, write_tensors
from speedrun.run.folder import CHECKPOINT_FILES

Pieces = dict[str, list[list[int]]]
"""For each ring, the first and the end row of each of its files."""


class Checkpoint:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.newest, self.previous = (
            folder / f"{name}.safetensors" for name in ("state", "previous")
        )
        self._pieces: Pieces = {}
        self._newest_is_sound = False

    def exists(self) -> bool:
        return self.newest.exists() or self.previous.exists()

    def save(self, part: Stateful) -> None:
        pieces = {name: self._write_new_rows(name, ring) for name, ring in rings(part).items()}
        tensors, values = capture(part, with_rings=False)
        if self._newest_is_sound:
            self.newest.replace(self.previous)
        self._newest_is_sound = False
        write_tensors(self.newest, "checkpoint", tensors, values | {"pieces": pieces})
        needed = {self.newest, self.previous, *self._files(self._pieces), *self._files(pieces)}
        self._pieces, self._newest_is_sound = pieces, True
        for file in {
            path for kind in CHECKPOINT_FILES for path in self._folder.glob(kind)
        } - needed:
            file.unlink()

    def load(self, part: Stateful) -> str | None:
        """If the newest is damaged, loads the previous one and gives a sentence about that."""
        if not self.newest.exists():  # a kill came while it was being written
            self._load(part, self.previous)
            return None
        try:
            self._load(part, self.newest)
        except Damaged as error:
            try:
                self._load(part, self.previous)
            except Damaged:
                raise Damaged(
                    f"{error} No earlier checkpoint is usable. To go on from its agent, train with"
                    f" --set start_from={self._folder.parent}"
                ) from None
            return f"{error} Going on from the checkpoint before it."
        self._newest_is_sound = True
        return None

    def _load(self, part: Stateful, file: Path) -> None:
        tensors, values = read_tensors(file, "checkpoint")
        try:
            for name, ring in rings(part).items():
                for first, end in values["pieces"][name]:
                    ring.fill(first, end, read_tensors(self._file(name, first, end), "rows")[0])
            restore(part, tensors, values, with_rings=False)
        except UserError:
            raise
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{file} does not fit config.toml: {one_line(error)}") from None
        self._pieces = values["pieces"]

    def _write_new_rows(self, name: str, ring: Ring) -> list[list[int]]:
        oldest = max(0, ring.count - ring.length)
        pieces = [piece for piece in self._pieces.get(name, []) if piece[1] > oldest]
        first = pieces[-1][1] if pieces else oldest
        while first < ring.count:  # a piece never wraps around, so writing it copies nothing
            end = min(ring.count, first + ring.length - first % ring.length)
            write_tensors(self._file(name, first, end), "rows", ring.rows(first, end), {})
            pieces.append([first, first := end])
        return pieces

    def _file(self, name: str, first: int, end: int) -> Path:
        return self._folder / f"{name}-{first:d}-{end:d}.safetensors"

    def _files(self, pieces: Pieces) -> list[Path]:
        return [self._file(name, *piece) for name, listed in pieces.items() for piece in listed]
