"""Metrics as TensorBoard event files. Its own writer takes longer to import than CartPole to learn.

A file is a series of TFRecords, each holding an `Event` of tensorflow/core/util/event.proto.
"""

import contextlib
import struct
import time
from pathlib import Path
from typing import Any

import google_crc32c


class TensorBoardLog:
    """One file for each time that the run is started."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._path: Path | None = None

    def __call__(self, line: dict[str, Any]) -> None:
        bodies = [_field(5, b"".join(_scalar(k, x) for k, x in line.items() if k != "steps"))]
        if self._path is None:
            self._path = self._folder / f"events.out.tfevents.{time.time():.6f}.speedrun"
            # A SessionLog of START drops what older files have from this step on.
            bodies[:0] = _field(3, b"brain.Event:2"), _field(7, b"\x08\x01")
        head = b"\x09" + struct.pack("<d", time.time()) + b"\x10" + _varint(line["steps"])
        with contextlib.suppress(OSError):  # metrics.jsonl reports a full disk
            self._folder.mkdir(exist_ok=True)
            with self._path.open("ab") as file:
                file.write(b"".join(_record(head + body) for body in bodies))


def _scalar(name: str, value: object) -> bytes:
    if not isinstance(value, int | float):
        return b""
    single = struct.pack("<f", min(max(value, -3e38), 3e38))
    return _field(1, _field(1, name.encode(errors="replace")) + b"\x15" + single)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + _varint(value >> 7)


def _record(data: bytes) -> bytes:
    return _checked(struct.pack("<Q", len(data))) + _checked(data)


def _checked(data: bytes) -> bytes:
    crc = google_crc32c.value(data)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
