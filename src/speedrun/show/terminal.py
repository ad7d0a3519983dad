"""Progress in a terminal: a live panel, or plain lines where the output is a file or a pipe."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from speedrun.core.types import Display, Status

if TYPE_CHECKING:
    from rich.live import Live


def clock(seconds: float | None) -> str:
    if seconds is None:
        return "-:--"
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _rows(status: Status) -> dict[str, str]:
    def number(score: float | None) -> str:
        return "-" if score is None else f"{score:.4g}"

    total = sum(status.phases.values()) or 1
    return {
        "steps": f"{status.steps:,} ({status.steps_per_second:,.0f}/s)",
        "time": f"{clock(status.seconds)}, {clock(status.seconds_left)} left",
        "score": f"{number(status.training_score)} training, {number(status.best_score)} best eval",
        "phases": ", ".join(
            f"{name} {time / total:.0%}" for name, time in sorted(status.phases.items())
        ),
    }


class Silent:
    def update(self, status: Status) -> None:
        pass

    def say(self, text: str) -> None:
        pass


class Lines:
    """The lines thin out as the run goes on, so that a log stays short."""

    def __init__(self) -> None:
        self._due = 0.0

    def update(self, status: Status) -> None:
        if status.seconds >= self._due:
            self._due = status.seconds + min(max(2, status.seconds / 10), 60)
            cells = (f"{name} {text}" for name, text in _rows(status).items())
            self.say(" | ".join([f"{status.done:4.0%}", *cells]))

    def say(self, text: str) -> None:
        try:
            print(text, flush=True)
        except BrokenPipeError:  # the reader has gone, as after `| head`: the run goes on
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Panel:
    def __init__(self, live: "Live") -> None:
        self._live = live

    def update(self, status: Status) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        table.add_column(style="bold", justify="right")
        table.add_row(f"{status.done:.0%}", ProgressBar(total=1, completed=status.done, width=44))
        for name, text in _rows(status).items():
            table.add_row(name, text)
        self._live.update(table, refresh=True)

    def say(self, text: str) -> None:
        self._live.console.print(text, markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextlib.contextmanager
def terminal(quiet: bool) -> Iterator[Display]:
    if quiet:
        yield Silent()
    elif not sys.stdout.isatty():
        yield Lines()
    else:
        from rich.live import Live

        # Drawn only on `update`: a refreshing thread would take the interpreter from training.
        with Live(auto_refresh=False) as live:
            yield Panel(live)
