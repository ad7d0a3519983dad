"""The format of agents and checkpoints: safetensors, with one JSON document as metadata."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors
import safetensors.numpy
import torch
from torch import Tensor

from speedrun.core.errors import RunError, UserError

FORMAT = 1


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A place to write that then replaces `path` whole, or not at all."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, safetensors.SafetensorError) as error:
        raise RunError(f"Cannot write {path}, which is left as it was: {error}") from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def write_tensors(
    path: Path, kind: str, tensors: dict[str, Tensor], document: dict[str, Any]
) -> None:
    metadata = {"format": str(FORMAT), "kind": kind, "speedrun": json.dumps(document)}
    # Through NumPy each tensor stands alone, though weights are views of one vector.
    arrays = {
        name: (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)
        for name, tensor in tensors.items()
    }
    with replacing(path) as draft:
        safetensors.numpy.save_file(arrays, draft, metadata)


def read_tensors(path: Path, kind: str) -> tuple[dict[str, Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(path, "pt") as file:
            metadata = file.metadata() or {}
            if "speedrun" in metadata and int(metadata["format"]) > FORMAT:
                raise UserError(
                    f"{path} has format {metadata['format']}, and this speedrun reads up to"
                    f" {FORMAT}: upgrade speedrun-rl."
                )
            if metadata.get("kind") != kind:
                raise UserError(f"{path} is not a speedrun {kind}.")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            return tensors, json.loads(metadata["speedrun"])
    except (OSError, safetensors.SafetensorError, json.JSONDecodeError) as error:
        raise UserError(f"{path} is damaged, or is not a speedrun {kind}: {error}") from None
