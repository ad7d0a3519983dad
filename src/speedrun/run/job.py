"""From a target and layers of settings to a job: a configuration, and the environments it names."""

import dataclasses
from contextlib import ExitStack
from dataclasses import dataclass

from speedrun.algos import LEARNERS, Follower
from speedrun.algos.learner import Learner
from speedrun.core.errors import UserError
from speedrun.core.imports import name_of
from speedrun.envs.check import check
from speedrun.envs.interface import Interface
from speedrun.envs.observations import Vectors
from speedrun.envs.probe import StepCost, probe
from speedrun.envs.settings import EnvSettings
from speedrun.envs.source import Source, Target
from speedrun.envs.team import Hire
from speedrun.nets.devices import choose_device
from speedrun.run import cookbook, heritage
from speedrun.run.config import Config, family, learner_type
from speedrun.run.own import FLAGS, OwnCode
from speedrun.run.settings import LENGTHS, RunSettings
from speedrun.run.tables import Table, layer, nest, value_at

_COSTLY = 0.002  # seconds for one step
_ONLY_ONE: Table = {
    "num_envs": 1,
    "eval": {"num_envs": 1},
    "env": {"workers": 0, "vectorize": False},
}


@dataclass(frozen=True)
class Job:
    config: Config
    own: OwnCode
    source: Source
    interface: Interface
    cost: StepCost
    judged_in: tuple[Source, Interface]
    """Where evaluations are played."""
    remarks: list[str]

    def hiring(self, hire: Hire) -> Job:
        """With its environments on other computers."""
        if self.config.kind.asynchronous or self.interface.stands_in or self.interface.env.single:
            raise UserError(
                "With algo=a3c, env.single or our racing simulator, the environments stay with the"
                " learner. To use a cluster for whole runs, add --seeds."
            )
        source, judged = (
            dataclasses.replace(x, hire=hire) for x in (self.source, self.judged_in[0])
        )
        return dataclasses.replace(self, source=source, judged_in=(judged, self.judged_in[1]))


def new_job(target: Target, from_file: Table, flags: Table, stack: ExitStack) -> Job:
    """Lay the defaults, the recipe, the settings file and the flags over each other."""
    named_recipe = isinstance(target, str) and target in cookbook.recipe_files()
    recipe = cookbook.recipe_for(target) if isinstance(target, str) else {}
    from_file, own = dict(from_file), OwnCode(flags)
    is_recipe = from_file.pop("about", None) is not None
    if not named_recipe and own.get("env.id") is not None:
        raise UserError("env.id changes a recipe's environment; here the target already names one.")
    keys = [key for key in FLAGS if key != "env.id" or named_recipe]
    own.require_named(from_file, keys)
    given = layer(from_file, own.flags)
    earlier = heritage.settings_of(
        given.get("start_from"), name_of(value_at(recipe, "env.id") or target)
    )
    algo = own.get("algo", given.get("algo") or earlier.get("algo") or recipe.get("algo", "ppo"))
    kind = learner_type(algo)
    if recipe and (is_recipe or family(kind) != recipe["algo"]):
        recipe = {"env": {"id": recipe["env"]["id"]}}  # the rest was made for something else
    earlier = {
        k: x for k, x in earlier.items() if k in ("algo", "env", *kind.settings_type.model_fields)
    }
    own.require_named(layer(earlier, given), ["network.encoder"])
    recipe = layer(recipe, earlier)
    if value_at(layer(recipe, given), "env.single") is True:
        recipe = layer(recipe, _ONLY_ONE, {"env": {"replay": 0}})
    asked = Config.parse(layer(recipe, given), own).run
    source = open_source(
        own.get("env.id", asked.env.id) if named_recipe else target, asked.env, stack
    )
    interface = Interface.of(source, asked.env)
    if interface.action_space["type"] != "Box" and recipe.get("policy") in ("beta", "gaussian"):
        # An option has made the actions discrete, so the recipe's ways with real ones must go.
        recipe = layer(recipe, {"policy": "auto", "smoothness": 0, "env": {"paired_actions": []}})
        interface = Interface.of(source, Config.parse(layer(recipe, given), own).run.env)
    remarks, cost = check(source, interface), probe(source, interface)
    costly = asked.env.costly
    if costly == "auto":
        costly = cost.seconds >= _COSTLY and not (interface.atari or interface.racing)
    recurrent = layer(recipe, given).get("recurrent") is True
    gpu = interface.has_images and device_for(asked, kind, interface) != "cpu"
    defaults = cookbook.defaults(family(kind), _kinds(interface, recurrent, costly, gpu))
    ours = LEARNERS[family(kind)].settings_type.model_fields
    for name, field in kind.settings_type.model_fields.items():
        if name in ours and field.default != ours[name].default:  # a subclass's own default
            defaults.pop(name, None)
    config = Config.parse(layer(defaults, recipe, given), own)
    config = config.but(env=interface.env.but(costly=costly))
    return _finish(config, own, source, interface, cost, remarks, stack)


def continued_job(saved: Table, flags: Table, stack: ExitStack) -> Job:
    """The job of an existing run, with the changes that its saved state allows."""
    own = OwnCode(flags)
    own.require_named(saved)
    # Minutes bound this sitting, and so do not replace the run's other lengths.
    minutes = {key: value for key, value in own.flags.items() if key == "minutes"}
    rest = {key: value for key, value in own.flags.items() if key != "minutes"}
    if saved.get("algo") != own.flags.get("algo", saved.get("algo")) and saved["algo"] in LEARNERS:
        raise UserError("algo cannot change in the middle of a run: train a new one.")
    before, config = Config.parse(saved, own), Config.parse(layer(saved, rest) | minutes, own)
    free = dict.fromkeys(f"env.{name}" for name in ("id", "kwargs", "workers", "timeout", "replay"))
    old, new = (
        # The same code may have another name by now.
        layer(x.table(), nest(free | {"network.encoder": bool(x.learner.network.encoder)}))
        for x in (before, config)
    )
    for key in ("seed", "env", *before.learner.fixed):
        if value_at(old, key) != value_at(new, key):
            raise UserError(f"{key} cannot change in the middle of a run: train a new one.")
    if before.learner.blueprint().support != config.learner.blueprint().support:
        raise UserError('With atoms and support="auto", gamma and clip_rewards cannot change.')
    if issubclass(config.kind, Follower) and config.run.env.kwargs != before.run.env.kwargs:
        raise UserError("env.kwargs cannot change once routes have been found: train a new run.")
    source, interface = find_again(config.run.env, own, stack)
    config, cost = config.but(env=interface.env), probe(source, interface)
    return _finish(config, own, source, interface, cost, [], stack)


def device_for(run: RunSettings, kind: type[Learner], interface: Interface) -> str:
    if kind.asynchronous and run.device not in ("auto", "cpu"):
        raise UserError(f"{run.algo} shares its weights between processes, so it needs device=cpu.")
    return choose_device(run.device, interface.has_images and not kind.asynchronous)


def find_again(settings: EnvSettings, own: OwnCode, stack: ExitStack) -> tuple[Source, Interface]:
    """The environment of a saved run or agent, or the one that the caller names in its place."""
    source = open_source(own.get("env.id", settings.id), settings, stack)
    return source, Interface.of(source, settings)


def open_source(target: Target, settings: EnvSettings, stack: ExitStack) -> Source:
    """A recipe's name stands for its environment."""
    if isinstance(target, str) and target in cookbook.recipe_files():
        target = str(cookbook.recipe_for(target)["env"]["id"])
    source = Source.find(target, cookbook.recipe_files())
    source = dataclasses.replace(source, single=settings.single)
    stack.callback(source.close)
    return source


def _kinds(interface: Interface, recurrent: bool, costly: bool, gpu: bool) -> list[str]:
    """The tables of defaults.toml that apply."""
    seen = interface.observations
    choosing = isinstance(seen, Vectors) and not interface.actions.reals
    kinds = {
        "images" if interface.has_images else "vectors": True,
        "atari": interface.atari,
        "gpu": gpu,
        "control": isinstance(seen, Vectors) and not interface.actions.choices,
        "compiled": interface.stands_in,
        "states": isinstance(seen, Vectors) and choosing and not seen.measured.any(),
        "recurrent": recurrent,
        "recalling": recurrent and choosing,
        "costly": costly,
        "single": interface.env.single,
    }
    return [name for name, applies in kinds.items() if applies]


def _finish(
    config: Config,
    own: OwnCode,
    source: Source,
    interface: Interface,
    cost: StepCost,
    remarks: list[str],
    stack: ExitStack,
) -> Job:
    run, judged_in = config.run, (source, interface)
    if all(getattr(run, length) is None for length in LENGTHS):
        raise UserError("A run needs a length: steps, episodes or minutes.")
    if run.env.single:
        needs = {"num_envs": 1, "eval.num_envs": 1, "env.workers": 0, "env.vectorize": False}
        for key, value in needs.items():
            if value_at(config.table(), key) != value:
                raise UserError(f"env.single needs {key}={str(value).lower()}.")
        if config.kind.asynchronous or (run.eval.kwargs and not run.eval.env):
            raise UserError(
                "env.single allows neither algo=a3c nor eval.kwargs, which need copies."
            )
    if run.eval.env or run.eval.kwargs:
        other = (
            open_source(own.get("eval.env", run.eval.env), run.env, stack)
            if run.eval.env
            else source
        )
        kwargs = ({} if run.eval.env else run.env.kwargs) | run.eval.kwargs
        judged_in = other, Interface.of(other, run.env.but(kwargs=kwargs))
        if not interface.fits(judged_in[1]):
            raise UserError(f"The spaces of the evaluation's {other.id} are not those of training.")
    return Job(config, own, source, interface, cost, judged_in, remarks)
