"""When to go on after a node of a cluster is lost, and when to give up."""

import time

from speedrun.core.errors import NodeLost, RunError

_MOST, _WITHIN = 5, 600  # losses; seconds
_PAUSE = 5  # seconds, in which the cluster may notice the loss too


class Losses:
    def __init__(self) -> None:
        self._times: list[float] = []

    def count(self, loss: NodeLost) -> str:
        """Gives a sentence for the user, or raises if the losses come too fast for any progress."""
        now = time.monotonic()
        self._times = [then for then in self._times if now - then < _WITHIN] + [now]
        if len(self._times) >= _MOST:
            raise RunError(f"Giving up after {_MOST} losses. {loss}") from None
        time.sleep(_PAUSE * (len(self._times) - 1))
        return "Lost a node or a process of the cluster. Going on from the last checkpoint."
