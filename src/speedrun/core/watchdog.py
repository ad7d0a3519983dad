"""Turning a call that never returns into an error."""

import contextlib
import math
import signal
import threading
from collections.abc import Iterator

_LOOK_EVERY = 0.25  # seconds


class Hung(BaseException):
    """Raised inside the call, so its traceback shows where. `except Exception` lets it through."""


class Watchdog:
    """A thread counts its looks at the call under way, so a computer's sleep is no time-out.

    It needs POSIX signals and the main thread. Elsewhere it does nothing.
    """

    def __init__(self) -> None:
        self._calls, self._limit, self._overdue = 0, math.inf, -1

    def begin(self, seconds: float) -> None:
        self._calls, self._limit = self._calls + 1, seconds

    def end(self) -> None:
        self.begin(math.inf)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        on_main = threading.current_thread() is threading.main_thread()
        if not (on_main and hasattr(signal, "pthread_kill")):
            yield
            return
        before, stop = signal.signal(signal.SIGUSR2, self._bite), threading.Event()
        thread = threading.Thread(
            target=self._watch, args=(stop, threading.get_ident()), daemon=True
        )
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
            signal.signal(signal.SIGUSR2, before or signal.SIG_DFL)

    def _watch(self, stop: threading.Event, main: int) -> None:
        seen, looks = -1, 0
        while not stop.wait(_LOOK_EVERY):
            seen, looks = self._calls, (looks + 1) * (seen == self._calls)
            if looks * _LOOK_EVERY >= self._limit:
                self._overdue = seen
                signal.pthread_kill(main, signal.SIGUSR2)

    def _bite(self, *_: object) -> None:
        if self._overdue == self._calls:
            self.end()
            raise Hung


watchdog = Watchdog()
