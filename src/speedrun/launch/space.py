"""The settings that tuning searches, and the values that each may take."""

import json
from pathlib import Path
from typing import Any

from optuna import Trial
from pydantic import StrictInt, model_validator

from speedrun.core.errors import UserError
from speedrun.core.settings import Settings
from speedrun.run.own import FLAGS
from speedrun.run.tables import Table, nest, read_table


class Range(Settings):
    """Of whole numbers, if both ends are written as such."""

    low: StrictInt | float
    high: StrictInt | float
    log: bool = False

    @model_validator(mode="after")
    def _is_one(self) -> Range:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and with log above 0.")
        return self


class Space:
    def __init__(self, table: Table) -> None:
        self.entries = _entries(table, "")
        if not self.entries:
            raise UserError("The search space is empty.")
        for key in self.entries.keys() & {*FLAGS, "seed"}:
            raise UserError(f"{key} cannot be tuned: run a study for each, and compare them.")

    @classmethod
    def default(cls, algo: str) -> Space:
        tables = read_table(Path(__file__).with_name("spaces.toml"))
        return cls(tables["all"] | tables[algo])

    def extremes(self) -> list[Table]:
        """Each choice and each end of a range by itself, for checking before any trial."""
        listed = {
            k: (x.low, x.high) if isinstance(x, Range) else x for k, x in self.entries.items()
        }
        return [{key: value} for key, values in listed.items() for value in values]

    def draw(self, trial: Trial) -> Table:
        """By dotted key."""
        return {key: _draw(trial, key, entry) for key, entry in self.entries.items()}


def _draw(trial: Trial, key: str, entry: Range | list[Any]) -> Any:
    if not isinstance(entry, Range):  # Optuna stores no lists, so choices go by their JSON
        return json.loads(trial.suggest_categorical(key, [json.dumps(x) for x in entry]))
    if isinstance(entry.low, int) and isinstance(entry.high, int):
        return trial.suggest_int(key, entry.low, entry.high, log=entry.log)
    value = trial.suggest_float(key, entry.low, entry.high, log=entry.log)
    return min(max(float(f"{value:.6g}"), entry.low), entry.high)


def _entries(table: Table, prefix: str) -> dict[str, Range | list[Any]]:
    entries: dict[str, Range | list[Any]] = {}
    for name, value in table.items():
        key = prefix + name
        if isinstance(value, dict) and value.keys() & {"low", "high"}:
            entries[key] = Range.parse(value, f"{key}.")
        elif isinstance(value, dict):
            entries |= _entries(value, f"{key}.")
        elif isinstance(value, list | tuple) and value:
            entries[key] = [nest({"x": choice})["x"] for choice in value]  # NumPy's as plain ones
        else:
            raise UserError(
                f"In a search space, {key} must be a list of choices, or a range such as"
                " { low = 0.001, high = 0.1, log = true }."
            )
    return entries
