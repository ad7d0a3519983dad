"""Writing files whole or not at all, and the number of their format."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from speedrun.core.errors import RunError, UserError

FORMAT = 1


@contextlib.contextmanager
def replacing(path: Path, failure: type[Exception] = OSError) -> Iterator[Path]:
    """A place to write that then replaces `path`. `failure` is the writer's own error."""
    draft = path.with_name(f".{path.name}.part")
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    except (OSError, failure) as error:
        raise RunError(f"Cannot write {path}, which is left as it was: {error}") from error
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, "utf-8")


def check_output(path: Path, *suffixes: str) -> Path:
    """Refuse, before any work, a file that the user wants and that cannot be made."""
    if path.suffix.lower() not in suffixes:
        raise UserError(f"The name {path} must end in {' or '.join(suffixes)}.")
    if path.is_dir() or not path.parent.is_dir():
        raise UserError(f"Cannot write {path}: it must be a file in a folder that exists.")
    return path


def newer_format(path: Path, number: object) -> UserError:
    return UserError(
        f"{path} has format {number}, and this speedrun reads up to {FORMAT}: upgrade speedrun-rl."
    )
