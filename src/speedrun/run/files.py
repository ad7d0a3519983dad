"""The format of agents and checkpoints: safetensors, with one JSON document as metadata."""

import json
import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
import torch
from torch import Tensor

from speedrun.core.errors import UserError
from speedrun.core.files import FORMAT, newer_format, replacing
from speedrun.core.state import as_array
from speedrun.core.types import Array

_ASIDE = "$bytes"


class Damaged(UserError):
    """A file is missing, cut off or changed."""


def write_tensors(
    path: Path, kind: str, tensors: dict[str, Tensor], document: dict[str, Any]
) -> None:
    """Bytes and arrays in the document go into one more tensor, and leave their place behind."""
    pieces: list[bytes] = []
    ends = [0]

    def set_aside(value: bytes | Array) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        kind_of = [] if isinstance(value, bytes) else [value.dtype.str, value.shape]
        pieces.append(value if isinstance(value, bytes) else value.tobytes())
        ends.append(ends[-1] + len(pieces[-1]))
        return {_ASIDE: [*ends[-2:], *kind_of]}

    text = json.dumps(document, default=set_aside)
    # Through NumPy each tensor stands alone, though weights are views of one vector.
    arrays = {name: as_array(tensor.contiguous()) for name, tensor in tensors.items()}
    if pieces:
        arrays[_ASIDE] = np.frombuffer(b"".join(pieces), np.uint8)
    metadata = {
        "format": str(FORMAT),
        "kind": kind,
        "speedrun": text,
        "crc32": _checksum(arrays, text),
    }
    with replacing(path, safetensors.SafetensorError) as draft:
        draft.touch()
        mode = draft.stat().st_mode
        safetensors.numpy.save_file(arrays, draft, metadata)  # through a private file of its own
        draft.chmod(mode)


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "np") as file:
            metadata = file.metadata() or {}
            if "speedrun" in metadata and int(metadata["format"]) > FORMAT:
                raise newer_format(path, metadata["format"])
            if metadata.get("kind") != kind:
                raise Damaged(f"{path} is not a speedrun {kind}.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if _checksum(arrays, metadata["speedrun"]) != metadata["crc32"]:
            raise Damaged(f"{path} is damaged: its checksum is wrong.")
    except UserError:
        raise
    except (OSError, safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise Damaged(f"{path} is damaged, or is not a speedrun {kind}: {error}.") from None
    put_back = partial(_put_back, arrays.pop(_ASIDE, None))
    tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}
    return tensors, json.loads(metadata["speedrun"], object_hook=put_back)


def _checksum(arrays: dict[str, Array], text: str) -> str:
    total = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        total = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), total)
        total = zlib.crc32(array.reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _put_back(aside: Any, table: dict[str, Any]) -> Any:
    if _ASIDE not in table:
        return table
    start, end, *kind_of = table[_ASIDE]
    data = aside[start:end]
    return data.copy().view(kind_of[0]).reshape(kind_of[1]) if kind_of else data.tobytes()
