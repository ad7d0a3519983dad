"""On-highscore learning (Iizuka, 2017): which stretch of its past a new high score sends a worker
back over. It is self-imitation, with the game so far as its memory."""

from typing import Annotated

import numpy as np
from pydantic import Field, model_validator

from speedrun.core.settings import Each, Settings, each, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Event, Step

LONGEST_HISTORY = 1000
_RANKED_GAMES = 100


class HighscoreSettings(Settings):
    history: Each[Annotated[int, Field(ge=0, le=LONGEST_HISTORY)]] = setting(
        0, "Steps learned again at a high score; 0 is off. A list is dealt out to the workers."
    )
    by_lives: bool = setting(
        False, "Multiply that by 5 times the share of lives left, and by 10 while none is lost."
    )
    rank: float = setting(
        0.5, "Share of the last 100 games that a high score must at least equal.", gt=0, le=1
    )
    clear: bool = setting(True, "A history never reaches back past an earlier high score.")
    clear_on_death: bool = setting(True, "Nor past a lost life.")

    @model_validator(mode="after")
    def _fits(self) -> HighscoreSettings:
        if self.by_lives and 10 * np.max(self.history) > LONGEST_HISTORY:
            raise ValueError(f"with by_lives, history can be {LONGEST_HISTORY // 10} at most.")
        return self


def history_length(history: int, lives: int, at_start: int) -> int:
    """By the lives left; a game that has no lives counts as having lost none."""
    return 10 * history if lives >= at_start else 5 * history * lives // at_start


class Highscores(Stateful):
    saved = ("score", "best", "steps", "available", "lives_at_start", "games")

    def __init__(self, settings: HighscoreSettings, rows: range) -> None:
        self._settings, self._rows = settings, rows
        self._history = each(settings.history, rows).tolist()
        self.score, self.best = np.zeros(len(rows)), np.zeros(len(rows))
        self.steps, self.available, self.lives_at_start = np.zeros((3, len(rows)), np.int64)
        self.games: list[float] = []

    def add(self, step: Step, died: Array) -> dict[int, Event]:
        """Count a tick, and describe the high scores in it, by row."""
        acted, over = step.acted, step.terminated | step.truncated
        self.score, self.best = (self.score + step.reward) * acted, self.best * acted
        self.steps, self.available = (self.steps + 1) * acted, (self.available + 1) * acted
        np.copyto(self.lives_at_start, step.facts["lives"], where=step.first)
        if self._settings.clear_on_death:
            self.available[died] = 0
        if over.any():
            self.games = (self.games + self.score[over].tolist())[-_RANKED_GAMES:]
        found = {}
        for row in ((self.score > self.best) & ~over).nonzero()[0].tolist():
            self.best[row] = self.score[row]
            if event := self._describe(row, step.facts[row]):
                found[row] = event
                self.available[row] *= not self._settings.clear
        return found

    def _describe(self, row: int, facts: Array) -> Event | None:
        score, length, lives = float(self.score[row]), self._history[row], int(facts["lives"])
        if self._settings.by_lives:
            length = history_length(length, lives, int(self.lives_at_start[row]))
        length = min(length, int(self.available[row]))
        equalled = sum(game <= score for game in self.games)
        if not length or equalled < self._settings.rank * len(self.games):
            return None
        return {
            "event": "highscore",
            "worker": self._rows[row],
            "room": int(facts["room"]),
            "score": score,
            "lives": lives,
            "history": length,
            "elapsed": int(self.steps[row]),
        }
