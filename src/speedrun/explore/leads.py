"""Actions that once led from one place to another.

Random play takes long to cross a hazard. With these, it need not find the way again each time that
it comes back with another item or score.
"""

from typing import Any

from speedrun.core.state import Stateful
from speedrun.explore.archive import Archive, Find

LONGEST_LEAD = 24  # steps
_KEPT = 24  # from each place


class Leads(Stateful):
    saved = ("listed",)

    def __init__(self, capacity: int) -> None:
        """`capacity` is the most places. The ones known longest make room."""
        self._capacity = capacity
        self._ways: dict[int, dict[int, bytes]] = {}

    @property
    def listed(self) -> list[Any]:
        return [[place, list(ways.items())] for place, ways in self._ways.items()]

    @listed.setter
    def listed(self, listed: list[Any]) -> None:
        self._ways = {place: dict(ways) for place, ways in listed}

    def add(self, origin: int, destination: int, actions: bytes) -> None:
        ways = self._ways.setdefault(origin, {})
        ways[destination] = actions
        if len(ways) > _KEPT:
            del ways[next(iter(ways))]
        if len(self._ways) > self._capacity:
            del self._ways[next(iter(self._ways))]

    def onward(self, find: Find, archive: Archive) -> list[bytes]:
        """Those from its place to where the player has not been with its items and score."""
        carried = find.cell - find.place
        return [
            actions
            for place, actions in self._ways.get(find.place, {}).items()
            if archive.gain(place + carried, find.score, len(find.path)) == 2
        ]
