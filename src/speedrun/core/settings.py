"""The base of every part's settings, and the way from a wrong value to a clear line."""

from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
import pydantic

from speedrun.core.errors import UserError, did_you_mean
from speedrun.core.types import Array

Auto = Literal["auto"]
type Each[T] = T | Annotated[tuple[T, ...], pydantic.Field(min_length=1)]
"""One value for all environments, or a list that is dealt out to them in turn."""


def each(values: float | tuple[float, ...], rows: range) -> Array:
    return np.take(values, np.array(rows, int), mode="wrap")


def setting[T](default: T, description: str, **bounds: Any) -> T:
    """Declare a setting with its default, its help line and pydantic's bounds (`ge`, `lt`...)."""
    return pydantic.Field(default, description=description, **bounds)  # type: ignore[no-any-return]


class Settings(pydantic.BaseModel):
    """An immutable, typed group of settings that refuses unknown keys."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, ser_json_inf_nan="constants"
    )

    @classmethod
    def parse(cls, table: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate a nested table, which the user knows under the dotted `prefix`."""
        try:
            return cls.model_validate(table)
        except pydantic.ValidationError as error:
            raise UserError(cls._explain(error, prefix)) from None

    @classmethod
    def names(cls, prefix: str = "") -> Iterator[str]:
        """Every dotted key, tables included."""
        for name, field in cls.model_fields.items():
            yield prefix + name
            if isinstance(field.default, Settings):
                yield from field.default.names(f"{prefix}{name}.")

    def but(self, **changes: Any) -> Self:
        """A copy with some values replaced by ones that need no checking."""
        return self.model_copy(update=changes)

    @classmethod
    def _explain(cls, error: pydantic.ValidationError, prefix: str) -> str:
        known = set(cls.names(prefix))

        def key_of(location: tuple[int | str, ...]) -> str:
            # A location also holds list positions and the names of a union's branches.
            keys = [prefix + ".".join(map(str, location[:n])) for n in range(len(location), 0, -1)]
            return next((key for key in keys if key in known), prefix.rstrip("."))

        first = error.errors()[0]
        if first["type"] == "extra_forbidden":
            key = prefix + ".".join(map(str, first["loc"]))
            return f"Unknown setting {key!r}.{did_you_mean(key, known)}"
        key = key_of(first["loc"])
        if first["type"] == "value_error":
            return f"{key + ': ' if key else ''}{first['ctx']['error']}"
        if first["type"] == "model_type":
            return f"{key} is a table of settings, not one value: set {key}.NAME."
        demands = dict.fromkeys(
            fault["msg"].removeprefix("Input should be ").split(", unable")[0]
            for fault in error.errors()
            if key_of(fault["loc"]) == key
        )
        return f"{key} cannot be {first['input']!r}: expected {', or '.join(demands)}."
