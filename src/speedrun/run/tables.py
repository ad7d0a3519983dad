"""Nested tables of settings: reading them from TOML, and laying one over another."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from speedrun.core.errors import UserError
from speedrun.core.files import FORMAT, newer_format
from speedrun.run.settings import LENGTHS

Table = dict[str, Any]


def read_table(path: Path) -> Table:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text: save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{path} is not valid TOML: {error}.") from None


def read_settings(path: Path) -> Table:
    """A settings file, without the format number that a run's own has."""
    table = read_table(path)
    number = table.pop("format", FORMAT)
    if not isinstance(number, int) or number > FORMAT:
        raise newer_format(path, number)
    return table


def nest(settings: Mapping[str, Any]) -> Table:
    """A table from keys that may be dotted, as in {"env.kwargs.size": 5}."""
    table: Table = {}
    for key, value in settings.items():
        if isinstance(value, np.generic | np.ndarray):
            value = value.tolist()
        elif isinstance(value, os.PathLike):
            value = os.fspath(value)
        for name in reversed(str(key).split(".")):
            value = {name: value}
        table = _merge(table, value)
    return table


def flatten(table: Table, prefix: str = "") -> Table:
    """The reverse of `nest`."""
    flat: Table = {}
    for key, value in table.items():
        inner = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if inner else {prefix + key: value}
    return flat


def value_at(table: Table, key: str) -> Any:
    """The value of a dotted key, or None."""
    name, _, rest = key.partition(".")
    value = table.get(name)
    return value if not rest else value_at(value, rest) if isinstance(value, dict) else None


def layer(*tables: Table) -> Table:
    """Later tables win. One that gives any length replaces all the lengths before it, so that
    `--minutes 5` is not cut short by a recipe's steps."""
    result: Table = {}
    for table in tables:
        if any(table.get(length) is not None for length in LENGTHS):
            result = {key: value for key, value in result.items() if key not in LENGTHS}
        result = _merge(result, table)
    return result


def _merge(below: Table, above: Table) -> Table:
    merged = dict(below)
    for key, value in above.items():
        both = isinstance(value, dict) and isinstance(below.get(key), dict)
        merged[key] = _merge(below[key], value) if both else value
    return merged
