"""Progress in a terminal: a live panel, or plain lines where the output is a file or a pipe."""

import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from speedrun.core.types import Display, Standing, Status

if TYPE_CHECKING:
    from rich.live import Live


def clock(seconds: float | None) -> str:
    if seconds is None:
        return "-:--"
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}:{minutes % 60:02}:{rest:02}" if minutes >= 60 else f"{minutes}:{rest:02}"
    )


def _number(score: float | None) -> str:
    return "-" if score is None else f"{score:.4g}"


def _standing(steps: float, speed: float | None, score: float | None) -> str:
    return f"{steps:,.0f} steps ({speed or 0:,.0f}/s), score {_number(score)}"


def _rows(status: Status) -> dict[str, str]:
    training, best = _number(status.training_score), _number(status.best_score)
    total = sum(status.phases.values()) or 1
    return {
        "steps": f"{status.steps:,} ({status.steps_per_second:,.0f}/s)",
        "time": f"{clock(status.seconds)}, {clock(status.seconds_left)} left",
        "score": f"{training} training, {best} best eval",
        "phases": ", ".join(
            f"{name} {time / total:.0%}" for name, time in sorted(status.phases.items())
        ),
    }


class Silent:
    def update(self, status: Status) -> None:
        pass

    def board(self, runs: dict[str, Standing]) -> None:
        pass

    def say(self, text: str) -> None:
        pass


class Lines:
    """The lines thin out as the run goes on, so that a log stays short."""

    def __init__(self) -> None:
        self._due, self._started = 0.0, time.monotonic()

    def update(self, status: Status) -> None:
        if self._is_due(status.seconds):
            cells = (f"{name} {text}" for name, text in _rows(status).items())
            self.say(" | ".join([f"{status.done:4.0%}", *cells]))

    def board(self, runs: dict[str, Standing]) -> None:
        if any(x[1] for x in runs.values()) and self._is_due(time.monotonic() - self._started):
            self.say(
                " | ".join(f"{name} {x[0]:.0%}: {_standing(*x[1:])}" for name, x in runs.items())
            )

    def _is_due(self, seconds: float) -> bool:
        if due := seconds >= self._due:
            self._due = seconds + min(max(2, seconds / 10), 60)
        return due

    def say(self, text: str) -> None:
        try:
            print(text, flush=True)
        except BrokenPipeError:  # the reader has gone, as after `| head`: the run goes on
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


class Panel:
    def __init__(self, live: Live) -> None:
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

    def board(self, runs: dict[str, Standing]) -> None:
        from rich.progress_bar import ProgressBar
        from rich.table import Table

        table = Table.grid(padding=(0, 2))
        for name, run in runs.items():
            table.add_row(
                name, ProgressBar(total=1, completed=run[0], width=20), _standing(*run[1:])
            )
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
