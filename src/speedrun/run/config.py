"""From a target and layers of settings to a checked, complete description of a run."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from speedrun.algos import LEARNERS
from speedrun.algos.learner import Learner, LearnerSettings
from speedrun.core.errors import UserError, did_you_mean
from speedrun.envs.interface import Interface
from speedrun.envs.settings import EnvSettings
from speedrun.envs.source import Source, Target, names_code
from speedrun.run import cookbook
from speedrun.run.settings import LENGTHS, RunSettings
from speedrun.run.tables import Table, layer, read_table, value_at


@dataclass(frozen=True)
class Config:
    """The user sees one flat table: the run's settings beside the learner's."""

    run: RunSettings
    learner: LearnerSettings

    @classmethod
    def parse(cls, table: Table) -> Self:
        algo = table.get("algo", "ppo")
        settings_type = learner_type(algo).settings_type
        for key in (
            table.keys() - RunSettings.model_fields.keys() - settings_type.model_fields.keys()
        ):
            known = [*RunSettings.names(), *settings_type.names()]
            owners = [
                name for name, other in LEARNERS.items() if key in other.settings_type.model_fields
            ]
            hint = f" It belongs to {', '.join(owners)}." if owners else did_you_mean(key, known)
            raise UserError(f"Unknown setting {key!r} for {algo}.{hint}")
        ours = {key: value for key, value in table.items() if key in RunSettings.model_fields}
        rest = {key: value for key, value in table.items() if key not in ours}
        return cls(RunSettings.parse(ours), settings_type.parse(rest))

    def table(self) -> Table:
        return self.run.model_dump(exclude_none=True) | self.learner.model_dump()

    def but(self, **changes: Any) -> Self:
        """A copy with some of the run's settings replaced."""
        return type(self)(self.run.but(**changes), self.learner)


@dataclass(frozen=True)
class Job:
    config: Config
    source: Source
    interface: Interface

    def __post_init__(self) -> None:
        if all(getattr(self.config.run, length) is None for length in LENGTHS):
            raise UserError("A run needs a length: steps, episodes or minutes.")


def learner_type(algo: object) -> type[Learner]:
    if not isinstance(algo, str) or algo not in LEARNERS:
        hint = did_you_mean(str(algo), LEARNERS)
        raise UserError(f"Unknown algorithm {algo!r}: there are {', '.join(LEARNERS)}.{hint}")
    return LEARNERS[algo]


def new_job(target: Target, file: Path | None, flags: Table) -> Job:
    """Lay the defaults, the recipe, the settings file and the flags over each other."""
    named_recipe = isinstance(target, str) and target in cookbook.recipe_files()
    recipe = cookbook.recipe_for(target) if isinstance(target, str) else {}
    from_file = read_table(file) if file else {}
    is_recipe = from_file.pop("about", None) is not None
    given = layer(from_file, flags)
    if recipe and (is_recipe or given.get("algo", recipe["algo"]) != recipe["algo"]):
        recipe = {"env": {"id": recipe["env"]["id"]}}  # the rest was made for something else
    asked = Config.parse(layer(recipe, given)).run
    if named_recipe:
        target = asked.env.id
        if names_code(target) and "id" not in flags.get("env", {}):
            raise UserError(
                f"{file} names code to run, so name it yourself: speedrun train {target}"
            )
    elif "id" in flags.get("env", {}):
        raise UserError("env.id changes a recipe's environment; here the target already names one.")
    source = Source.find(target, cookbook.recipe_files())
    interface = Interface.of(source, asked.env)
    if interface.action_space["type"] != "Box" and recipe.get("policy") in ("beta", "gaussian"):
        # An option has made the actions discrete, so the recipe's ways with real ones must go.
        recipe = layer(recipe, {"policy": "auto", "smoothness": 0, "env": {"paired_actions": []}})
        interface = Interface.of(source, Config.parse(layer(recipe, given)).run.env)
    defaults = cookbook.defaults(
        asked.algo, interface.has_images, interface.atari, interface.stands_in
    )
    return Job(
        Config.parse(layer(defaults, recipe, given)).but(env=interface.env), source, interface
    )


def continued_job(saved: Table, flags: Table, env: Target | None, line: str) -> Job:
    """The job of an existing run, with the changes that its saved state allows."""
    # Minutes bound this sitting, and so do not replace the run's other lengths.
    minutes = {key: value for key, value in flags.items() if key == "minutes"}
    rest = {key: value for key, value in flags.items() if key != "minutes"}
    before, config = Config.parse(saved), Config.parse(layer(saved, rest) | minutes)
    old, new = before.table(), config.table()
    for table in (old, new):
        del table["env"]["workers"], table["env"]["kwargs"]
    for key in ("algo", "seed", "env", *before.learner.fixed):
        if value_at(old, key) != value_at(new, key):
            raise UserError(f"{key} cannot change in the middle of a run: train a new one.")
    source, interface = find_again(config.run.env, env, line)
    return Job(config.but(env=interface.env), source, interface)


def find_again(settings: EnvSettings, named: Target | None, line: str) -> tuple[Source, Interface]:
    """The environment of a saved run or agent, or the one `named` in its place.

    Saved files may come from anyone, so code that they name is never imported on their word.
    `line` is the command to which the user should add `--env`.
    """
    if named is None:
        named = settings.id
        if named.startswith("python:"):
            raise UserError(
                f"This run's environment was a Python callable, so name it again: {line} --env"
                f" FILE.py:{named.removeprefix('python:')} (in Python, pass env=...)."
            )
        if names_code(named):
            raise UserError(
                f"This run's environment is code, so name it: {line} --env {shlex.quote(named)}"
            )
    elif isinstance(named, str) and named in cookbook.recipe_files():
        named = str(cookbook.recipe_for(named)["env"]["id"])
    source = Source.find(named)
    return source, Interface.of(source, settings)
