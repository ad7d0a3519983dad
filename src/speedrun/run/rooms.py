"""Events about the rooms of a game whose RAM is described. docs/exploration.md gives the format."""

import numpy as np

from speedrun.algos.learner import Learner
from speedrun.core.state import Stateful
from speedrun.core.types import Event, Step
from speedrun.envs.games import MOST_ROOMS, RAM
from speedrun.envs.interface import Interface

_STEPS_IN_AN_EVENT = 10_000


class RoomLog(Stateful):
    saved = ("totals", "visited", "dying")

    def __init__(self, interface: Interface, rows: range) -> None:
        self._described, self._rows = interface.game in RAM, rows
        self.totals = np.zeros((MOST_ROOMS, 4))
        """Steps, deaths, and the sums of bonuses and of values."""
        self.visited = np.zeros((len(rows), MOST_ROOMS), bool)
        self.dying = np.zeros(len(rows), bool)

    def add(self, step: Step, scores: list[float], learner: Learner | None = None) -> list[Event]:
        """`scores` are those of the whole games that ended in this step, if any were played."""
        if not self._described:
            return []
        room, dying = step.facts["room"] % MOST_ROOMS, step.facts["dying"] > 0
        tick = np.zeros((len(room), 4))
        tick[:, 0], tick[:, 1], self.dying = 1, dying > self.dying, dying
        if learner is not None:
            tick[:, 2], tick[:, 3] = learner.bonus.latest, learner.latest_value
        np.add.at(self.totals, room[step.acted], tick[step.acted])
        self.visited[step.first] = False
        self.visited[np.arange(len(room)), room] = True
        events: list[Event] = []
        if scores:
            for row, score in zip(
                (step.terminated | step.truncated).nonzero()[0], scores, strict=True
            ):
                rooms = self.visited[row].nonzero()[0].tolist()
                events.append(
                    {"event": "game", "worker": self._rows[row], "score": score, "rooms": rooms}
                )
        if self.totals[:, 0].sum() >= _STEPS_IN_AN_EVENT:
            events.append(self._summarise())
        return events

    def _summarise(self) -> Event:
        rooms = self.totals[:, 0].nonzero()[0]
        steps, deaths, bonus, value = self.totals[rooms].T
        self.totals[:] = 0
        event = {"event": "rooms", "rooms": rooms.tolist()}
        event |= {"visits": steps.astype(int).tolist(), "deaths": deaths.astype(int).tolist()}
        for name, total in (("bonus", bonus), ("value", value)):
            if total.any():
                event[name] = (total / steps).round(6).tolist()
        return event
