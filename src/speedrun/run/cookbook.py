"""The recipes, and the defaults for each kind of task. Both are TOML files in the package."""

from functools import cache
from pathlib import Path

from speedrun.core.errors import UserError, did_you_mean
from speedrun.run.tables import Table, layer, read_table

_HERE = Path(__file__).parent


@cache
def recipe_files() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in (_HERE / "recipes").glob("*.toml")))


def summaries() -> dict[str, str]:
    return {name: read_table(path)["about"]["summary"] for name, path in recipe_files().items()}


def recipe_text(name: str) -> str:
    if name not in recipe_files():
        hint = did_you_mean(name, recipe_files()) or f" There are {', '.join(recipe_files())}."
        raise UserError(f"There is no recipe {name!r}.{hint}")
    return recipe_files()[name].read_text("utf-8")


def _settings_in(path: Path) -> Table:
    """A recipe without its `[about]`, which is for people."""
    return {key: value for key, value in read_table(path).items() if key != "about"}


def recipe_for(target: str) -> Table:
    """The recipe of that name, or the one that is tuned for that id, or an empty table."""
    if target in recipe_files():
        return _settings_in(recipe_files()[target])
    for path in recipe_files().values():
        if target in read_table(path)["about"].get("tuned_for", ()):
            return layer(_settings_in(path), {"env": {"id": target}})
    return {}


def defaults(algo: str, kinds: list[str]) -> Table:
    """`kinds` are tables of defaults.toml, of which later ones win."""
    tables = read_table(_HERE / "defaults.toml")
    return layer(*(tables[kind].get(name, {}) for kind in kinds for name in ("all", algo)))
