"""Training one run, and going on with it."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, overload

from speedrun.api.common import Encoder, PathLike, flags_of, path_of
from speedrun.api.sittings import go_on, start
from speedrun.core.errors import UserError
from speedrun.core.types import Run
from speedrun.run import cookbook
from speedrun.run.tables import read_settings

if TYPE_CHECKING:
    from speedrun.algos.learner import Learner
    from speedrun.envs.source import Target
    from speedrun.run.trainer import Callback


@overload
def train(target: "Target", *, seeds: None = None, **options: Any) -> Run: ...
@overload
def train(target: "Target", *, seeds: int, **options: Any) -> list[Run]: ...
def train(  # type: ignore[misc]
    target: "Target",
    *,
    algo: "str | type[Learner] | None" = None,
    seed: int | None = None,
    seeds: int | None = None,
    jobs: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    until: float | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    encoder: Encoder = None,
    eval_env: "Target | None" = None,
    callback: "Callback | None" = None,
    ray: str | None = None,
    quiet: bool = False,
) -> Run | list[Run]:
    """Train an agent, and return the finished run; or with `seeds`, that many of them.

    `target` is a recipe, a Gymnasium id, "file.py:Factory", or a callable that returns an
    environment. Defaults come first, then the recipe, the `config` file, `settings` (whose keys may
    be dotted) and the named arguments. The run goes to `out`, or to a new folder under runs/.
    `callback` is given each line of the metrics. `ray` is the address of a cluster, for the seeds
    or else for the one run's environments.
    """
    lengths = {"steps": steps, "episodes": episodes, "minutes": minutes, "until": until}
    code = {"algo": algo, "encoder": encoder, "eval_env": eval_env}
    flags = flags_of(settings, seed=seed, device=device, **lengths, **code)
    if seeds is None and jobs is not None:
        raise UserError("jobs is the most seeds that train at once, so it needs seeds.")
    if seeds is None:
        from_file = {} if config is None else read_settings(path_of(config))
        path = None if out is None else path_of(out)
        return start(target, from_file, flags, path, callback, quiet, ray)
    if callback is not None:
        raise UserError("Seeds train in other processes, so they take no callback.")
    from speedrun.api.groups import seeds_of
    from speedrun.api.request import Request

    return seeds_of(Request.of(target, config, flags), seeds, jobs, out, ray, quiet)


def resume(
    run: PathLike | Run,
    *,
    steps: int | None = None,
    minutes: float | None = None,
    settings: Mapping[str, Any] | None = None,
    env: "Target | None" = None,
    algo: "str | type[Learner] | None" = None,
    encoder: Encoder = None,
    eval_env: "Target | None" = None,
    callback: "Callback | None" = None,
    ray: str | None = None,
    quiet: bool = False,
) -> Run:
    """Go on from a run's checkpoint, to `steps` in total or for `minutes` more.

    Whatever in the run is the user's own code must be named again.
    """
    code = {"env": env, "algo": algo, "encoder": encoder, "eval_env": eval_env}
    flags = flags_of(settings, steps=steps, minutes=minutes, **code)
    return go_on(path_of(run), flags, callback, quiet, ray)


@overload
def recipes(name: None = None) -> dict[str, str]: ...
@overload
def recipes(name: str) -> str: ...
def recipes(name: str | None = None) -> dict[str, str] | str:
    """Each recipe's name and summary, or one recipe as TOML."""
    return cookbook.summaries() if name is None else cookbook.recipe_text(name)
