"""The two kinds of failure, which the command turns into exit statuses."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator
from pathlib import Path


class SpeedrunError(Exception):
    """A failure whose message is written for the user."""

    exit_status = 1


class UserError(SpeedrunError, ValueError):
    """The input is wrong. The message is one line that says what to change."""

    exit_status = 2


class RunError(SpeedrunError, RuntimeError):
    """The work started and then failed."""


class NodeLost(RunError):
    """A part of a cluster has gone, so the same work may succeed on the rest."""

    run: Path | None = None
    """The folder from which to go on, if the run had begun."""


@contextlib.contextmanager
def needing_extra(name: str) -> Iterator[None]:
    """Around the import of an optional library."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}. In speedrun's clone, run: pip install '.[{name}]'"
        ) from None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that names the closest known word, if one is close."""
    by_lower_case = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    return f" Did you mean {by_lower_case[close[0]]!r}?" if close else ""


def one_line(error: BaseException) -> str:
    """Another library's exception, fit for a place inside one of our messages."""
    return f"{type(error).__name__}: {' '.join(str(error).split())}"
