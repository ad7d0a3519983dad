"""Many runs: seeds, tuning, and comparing what they made."""

import math
import os
import shlex
from collections.abc import Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import tomli_w

from speedrun.api.common import Encoder, PathLike, flags_of, path_of
from speedrun.api.request import Request, counted
from speedrun.core.errors import UserError, needing_extra
from speedrun.core.files import check_output, write_text
from speedrun.core.types import Run, Tuning
from speedrun.envs.source import Target
from speedrun.launch.seeds import train_seeds
from speedrun.run.tables import flatten, layer, nest, read_table

if TYPE_CHECKING:
    from speedrun.algos.learner import Learner
    from speedrun.launch.comparison import Comparison


def seeds_of(
    request: Request,
    count: int,
    jobs: int | None,
    out: PathLike | None,
    ray: str | None,
    quiet: bool,
) -> list[Run]:
    seeds = range(request.seed, request.seed + counted("seeds", count))
    jobs = min(counted("jobs", jobs, count), count)
    with request.group("seeds", out, jobs, ray, quiet) as (root, place, display):
        runs = train_seeds(root, seeds, request.work, place, display)
        if not quiet:
            from speedrun.show.comparison import as_text

            display.say(as_text(compare(root)))
    return runs


def tune(
    target: Target,
    *,
    trials: int,
    space: PathLike | Mapping[str, Any] | None = None,
    algo: "str | type[Learner] | None" = None,
    seed: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    minutes: float | None = None,
    out: PathLike | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    device: str | None = None,
    encoder: Encoder = None,
    eval_env: Target | None = None,
    jobs: int | None = None,
    ray: str | None = None,
    quiet: bool = False,
) -> Tuning:
    """Search for the settings with the best closing score, and write them as a settings file.

    `space` is a TOML file or a table of what to search. The other arguments are those of `train`,
    for each trial. Calling it again goes on with the study, up to `trials` in all.
    """
    with needing_extra("tune"):
        from speedrun.launch.space import Space
        from speedrun.launch.study import Study
    from speedrun.run.config import Config, family
    from speedrun.run.job import new_job

    lengths = {"steps": steps, "episodes": episodes, "minutes": minutes}
    code = {"algo": algo, "encoder": encoder, "eval_env": eval_env}
    request = Request.of(
        target, config, flags_of(settings, seed=seed, device=device, **lengths, **code)
    )
    jobs = counted("jobs", jobs, max(counted("trials", trials), 12))
    table = read_table(path_of(space)) if isinstance(space, str | os.PathLike) else space
    with ExitStack() as stack:
        job = new_job(request.target, request.from_file, request.flags, stack)
    searched = Space.default(family(job.config.kind)) if table is None else Space(dict(table))
    for changes in searched.extremes():
        Config.parse(layer(job.config.table(), nest(changes)), job.own)
    group = request.group("tune", out, jobs, ray, quiet, space=table or "default")
    with group as (root, place, display):
        display.say(
            f"Tuning {', '.join(searched.entries)} in {root}, {place.slots} trials at a time."
        )
        study = Study(root, searched, request.seed, request.work, place, display)
        study.search(trials)
        candidates = study.check()
        best = layer(request.settings, nest(candidates[0].settings))
        file = root / "best.toml"
        kept = {key: x for key, x in flatten(best).items() if key != "seed" and x is not None}
        write_text(file, tomli_w.dumps(nest(kept)))
        for x in candidates:
            display.say(f"{x.name}: {x.mean:.5g}, from {', '.join(f'{s:.5g}' for s in x.scores)}")
        flag = f"--config {shlex.quote(str(file))}"
        display.say(f"{candidates[0].name} wins. Train with it by adding: {flag}")
    return Tuning(root, file, candidates)


def compare(
    *folders: PathLike | Run,
    score: float | None = None,
    csv: PathLike | None = None,
    plot: PathLike | None = None,
) -> "Comparison":
    """Compare groups, each a folder of runs. `score` is the one to which they are timed."""
    from speedrun.launch.comparison import compare_groups, read_groups
    from speedrun.show.comparison import as_csv, as_html

    if not folders or (score is not None and not math.isfinite(score)):
        raise UserError("compare takes one folder of runs or more, and a score that is a number.")
    sheet = None if csv is None else check_output(path_of(csv), ".csv")
    page = None if plot is None else check_output(path_of(plot), ".html", ".htm")
    runs, notes = read_groups([path_of(folder) for folder in folders])
    comparison = compare_groups(runs, score, notes)
    if sheet:
        write_text(sheet, as_csv(comparison))
    if page:
        write_text(page, as_html(comparison, runs))
    return comparison
