"""Actions that once led from one place to another.

Random play takes long to cross a hazard. With these, it need not find the way again each time that
it comes back with another item or score.
"""

from typing import Any

from speedrun.core.state import Stateful
from speedrun.explore.archive import Archive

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

    def onward(self, archive: Archive, slot: int) -> list[bytes]:
        """Those from a cell's place to where the player has not been with its items and score."""
        here, score = archive.place.item(slot), archive.score.item(slot)
        carried = archive.cell.item(slot) - here
        ways = self._ways.get(here, {}).items()
        steps = len(archive.paths[slot]) + LONGEST_LEAD
        return [way for place, way in ways if archive.gain(place + carried, score, steps) == 2]
