"""A checked, complete description of a run."""

from dataclasses import dataclass, replace
from typing import Any, Self, cast

from speedrun.algos import LEARNERS
from speedrun.algos.learner import Learner, LearnerSettings
from speedrun.core.errors import UserError, did_you_mean
from speedrun.run.own import OwnCode
from speedrun.run.settings import RunSettings
from speedrun.run.tables import Table


@dataclass(frozen=True)
class Config:
    """The user sees one flat table: the run's settings beside the learner's."""

    run: RunSettings
    learner: LearnerSettings
    kind: type[Learner]

    @classmethod
    def parse(cls, table: Table, own: OwnCode) -> Self:
        algo = table.get("algo", "ppo")
        kind = learner_type(own.get("algo", algo))
        fields = kind.settings_type.model_fields.keys()
        for key in fields & RunSettings.model_fields.keys():
            raise UserError(f"{algo} cannot have a setting {key!r}: every run has one already.")
        for key in table.keys() - RunSettings.model_fields.keys() - fields:
            known = [*RunSettings.names(), *kind.settings_type.names()]
            owners = [
                name for name, other in LEARNERS.items() if key in other.settings_type.model_fields
            ]
            hint = f" It belongs to {', '.join(owners)}." if owners else did_you_mean(key, known)
            raise UserError(f"Unknown setting {key!r} for {algo}.{hint}")
        ours = {key: value for key, value in table.items() if key in RunSettings.model_fields}
        rest = {key: value for key, value in table.items() if key not in ours}
        return cls(RunSettings.parse(ours), kind.settings_type.parse(rest), kind)

    def table(self) -> Table:
        return self.run.model_dump(exclude_none=True) | self.learner.model_dump(exclude_none=True)

    def but(self, **changes: Any) -> Self:
        """A copy with some of the run's settings replaced."""
        return replace(self, run=self.run.but(**changes))


def learner_type(algo: object) -> type[Learner]:
    if isinstance(algo, str):
        if algo not in LEARNERS:
            raise UserError(
                f"Unknown algorithm {algo!r}: there are {', '.join(LEARNERS)}, or your own as"
                f" file.py:Learner.{did_you_mean(algo, LEARNERS)}"
            )
        return LEARNERS[algo]
    if not (isinstance(algo, type) and issubclass(algo, tuple(LEARNERS.values()))):
        names = ", ".join(kind.__name__ for kind in LEARNERS.values())
        raise UserError(f"Your own learner must be a subclass of one in speedrun.algos: {names}.")
    return cast(type[Learner], algo)


def family(kind: type[Learner]) -> str:
    """The name of the learner of ours that it is, or is made from."""
    names = {ours: name for name, ours in LEARNERS.items()}
    return next(names[base] for base in kind.__mro__ if base in names)
