"""Training rewards for seeing something new. Any learner can have them, and no score does."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat

from speedrun.core.errors import UserError
from speedrun.core.settings import Each, Settings, each, setting
from speedrun.core.state import Stateful
from speedrun.core.types import Array, Step
from speedrun.envs.games import MOST_ROOMS, RAM
from speedrun.envs.interface import Interface
from speedrun.explore.distillation import Distillation

if TYPE_CHECKING:
    from speedrun.explore.counts import PseudoCounts


class BonusSettings(Settings):
    kind: Literal["none", "counts", "rnd"] = setting(
        "none", "Pseudo-counts of pixels, or random network distillation, which needs no images."
    )
    beta: Each[NonNegativeFloat] = setting(
        0.01, "Size of the bonus. A list is dealt out to the environments in turn."
    )
    power: Each[Annotated[float, Field(ge=0.1, le=100)]] = setting(
        2.0, "P in beta / (count + 0.1^P)^(1/P). A list is dealt out too."
    )
    size: int = setting(42, "Frames shrink to this height and width to be counted.", ge=1, le=1024)
    levels: int = setting(128, "Shades that the counts tell apart.", ge=2, le=256)
    per_room: bool = setting(False, "Count each room apart, in a game whose RAM is described.")
    restore: Literal["own", "first"] = setting(
        "own", "The counts that each A3C worker resumes with: its own, or the first worker's."
    )


class Bonus(Stateful):
    saved = ("measure",)

    def __init__(
        self, settings: BonusSettings, interface: Interface, rows: range, apart: bool, seed: int
    ) -> None:
        """`rows` number the environments within the run. If `apart`, each has its own counts."""
        self._beta, self._power = each(settings.beta, rows), each(settings.power, rows)
        self.latest = np.zeros(len(rows))
        self.measure: PseudoCounts | Distillation | None = None
        if settings.kind == "rnd":
            self.measure = Distillation(interface.frame_shape, seed)
        elif settings.kind == "counts":
            if not interface.has_images:
                raise UserError("bonus.kind=counts needs images: use bonus.kind=rnd.")
            if settings.per_room and interface.game not in RAM:
                raise UserError(f"bonus.per_room needs a game with known rooms: {', '.join(RAM)}.")
            from speedrun.explore import counts  # Numba takes 0.2 s to import

            owners, rooms = len(rows) if apart else 1, MOST_ROOMS if settings.per_room else 1
            self._from_count = counts.count_bonus
            self.measure = counts.PseudoCounts(
                interface.observations.shape, settings.size, settings.levels, owners, rooms
            )

    def __call__(self, step: Step) -> Array:
        """An episode's first observation is learned from, and earns nothing."""
        if isinstance(self.measure, Distillation):
            self.latest = self._beta * self.measure(step) * step.acted
        elif self.measure is not None:
            self.latest = self._from_count(self.measure(step), self._beta, self._power) * step.acted
        return self.latest

    def pictures(self) -> dict[str, Array]:
        if self.measure is None or isinstance(self.measure, Distillation):
            return {}
        return {"counts": self.measure.pictures()}
