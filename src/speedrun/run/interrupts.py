"""Turning Ctrl-C and SIGTERM into a request to stop at the next safe point."""

import contextlib
import signal
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def deferred_interrupts() -> Iterator[threading.Event]:
    """The event is set by the first signal. A second one raises KeyboardInterrupt at once."""
    asked = threading.Event()

    def handle(*_: object) -> None:
        if asked.is_set():
            raise KeyboardInterrupt
        asked.set()

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(
                    signal.signal, number, signal.signal(number, handle) or signal.SIG_DFL
                )
        yield asked
