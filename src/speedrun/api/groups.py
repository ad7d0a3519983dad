"""Many runs: seeds, tuning, and comparing what they made."""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import tomli_w

from speedrun.api.common import Encoder, PathLike, flags_of, joined, path_of
from speedrun.api.sittings import go_on, start
from speedrun.core.errors import UserError, needing_extra
from speedrun.core.files import check_output, write_text
from speedrun.core.imports import UserCode, name_of, names_a_file
from speedrun.core.neighbours import announced, fair_cores
from speedrun.core.types import Display, Run, Tuning
from speedrun.envs.source import Source, Target
from speedrun.launch.group import open_group
from speedrun.launch.local import Processes
from speedrun.launch.seeds import train_seeds
from speedrun.launch.tasks import Place, Work
from speedrun.run import cookbook
from speedrun.run.folder import RunFolder
from speedrun.run.own import FLAGS, OwnCode
from speedrun.run.settings import RunSettings
from speedrun.run.tables import Table, layer, nest, read_settings, read_table, value_at
from speedrun.show.terminal import terminal

if TYPE_CHECKING:
    from speedrun.algos.learner import Learner
    from speedrun.launch.comparison import Comparison

_MOST_RUNS = 10_000


@dataclasses.dataclass(frozen=True)
class Request:
    """What the runs of a group share. The user's files are read once, and travel with it."""

    target: Target
    from_file: Table
    flags: Table

    @classmethod
    def of(cls, target: Target, config: PathLike | None, flags: Table) -> Self:
        def found(target: Target) -> Target:
            if isinstance(target, str) and target in cookbook.recipe_files():
                return target
            return Source.find(target, cookbook.recipe_files()).factory or target

        named = {key: x for key in FLAGS if isinstance(x := value_at(flags, key), str)}
        code = {key: UserCode.read(name) for key, name in named.items() if names_a_file(name)}
        from_file = {} if config is None else read_settings(path_of(config))
        return cls(found(target), from_file, layer(flags, nest(code)))

    @property
    def settings(self) -> Table:
        """With names in place of code."""
        return layer(self.from_file, OwnCode(self.flags).flags)

    @property
    def seed(self) -> int:
        return RunSettings.parse({"seed": self.settings.get("seed", 0)}).seed

    def work(self, seed: int, changes: Table | None = None) -> Work:
        flags = layer(self.flags, nest({"seed": seed} | (changes or {})))
        return dataclasses.replace(self, flags=flags).carry_out

    def carry_out(self, path: Path) -> Run:
        folder = RunFolder(path)
        for _ in range(100):  # a run of a killed group may still be saving
            if folder.is_locked():
                time.sleep(0.1)
        if folder.config.exists():
            return go_on(path, OwnCode(self.flags).again(self.target), quiet=True)
        if folder.checkpoints.exists() and not folder.looks_like_one():
            folder.delete()  # it was killed before it had written anything
        return start(self.target, self.from_file, self.flags, path, quiet=True)

    @contextlib.contextmanager
    def group(
        self, kind: str, out: PathLike | None, runs: int, ray: str | None, quiet: bool, **more: Any
    ) -> Iterator[tuple[Path, Place, Display]]:
        name, place = name_of(self.target), None if out is None else path_of(out)
        record = {"target": name, "settings": self.settings} | more
        with announced(), terminal(quiet) as display, ExitStack() as stack:
            cluster = None if ray is None else joined(ray, stack)
            root = stack.enter_context(open_group(place, name, kind, record))
            where: Place = (
                cluster.Tasks(runs, display) if cluster else Processes(fair_cores(), runs)
            )
            try:
                yield root, stack.enter_context(closing(where)), display
            except KeyboardInterrupt:
                display.say(f"Saved in {root}. The same command goes on from there.")
                raise


def seeds_of(
    request: Request, count: int, out: PathLike | None, ray: str | None, quiet: bool
) -> list[Run]:
    seeds = range(request.seed, request.seed + _count("seeds", count))
    with request.group("seeds", out, count, ray, quiet) as (root, place, display):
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
    _count("trials", trials)
    table = read_table(path_of(space)) if isinstance(space, str | os.PathLike) else space
    with ExitStack() as stack:
        job = new_job(request.target, request.from_file, request.flags, stack)
    searched = Space.default(family(job.config.kind)) if table is None else Space(dict(table))
    for changes in searched.extremes():
        Config.parse(layer(job.config.table(), nest(changes)), job.own)
    group = request.group("tune", out, max(trials, 12), ray, quiet, space=table or "default")
    with group as (root, place, display):
        display.say(
            f"Tuning {', '.join(searched.entries)} in {root}, {place.slots} trials at a time."
        )
        study = Study(root, searched, request.seed, request.work, place, display)
        study.search(trials)
        candidates = study.check()
        best = layer(request.settings, nest(candidates[0].settings))
        file = root / "best.toml"
        write_text(file, tomli_w.dumps({key: x for key, x in best.items() if key != "seed"}))
        for x in candidates:
            display.say(f"{x.name}: {x.mean:.5g}, from {', '.join(f'{s:.5g}' for s in x.scores)}")
        display.say(f"{candidates[0].name} wins. Train with it by adding: --config {file}")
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


def _count(name: str, count: int) -> int:
    if not (isinstance(count, int) and 1 <= count <= _MOST_RUNS):
        raise UserError(f"{name} must be a whole number from 1 to {_MOST_RUNS:,}, not {count!r}.")
    return count
