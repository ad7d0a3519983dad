"""What the runs of a group share, and how each of them is carried out."""

import contextlib
import dataclasses
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any, Self

import gymnasium
from gymnasium.envs.registration import EnvSpec

from speedrun.api.common import PathLike, joined, path_of
from speedrun.api.sittings import go_on, start
from speedrun.core.errors import UserError
from speedrun.core.imports import UserCode, name_of, names_a_file
from speedrun.core.neighbours import announced, fair_cores
from speedrun.core.types import Display, Run
from speedrun.envs.source import Source, Target
from speedrun.launch.group import finished_run, open_group
from speedrun.launch.local import Processes
from speedrun.launch.tasks import Place, Work
from speedrun.run import cookbook
from speedrun.run.folder import RunFolder
from speedrun.run.own import FLAGS, OwnCode, without_code
from speedrun.run.settings import RunSettings
from speedrun.run.tables import Table, layer, nest, read_settings, value_at
from speedrun.show.terminal import terminal

_MOST_RUNS = 10_000


@dataclasses.dataclass(frozen=True)
class Request:
    """The user's files are read once, and travel with it. So do the ids that it uses."""

    target: Target
    from_file: Table
    flags: Table
    specs: list[EnvSpec]

    @classmethod
    def of(cls, target: Target, config: PathLike | None, flags: Table) -> Self:
        named = {key: x for key in FLAGS if isinstance(x := value_at(flags, key), str)}
        code = {key: UserCode.read(name) for key, name in named.items() if names_a_file(name)}
        from_file = {} if config is None else read_settings(path_of(config))
        recipes, specs = cookbook.recipe_files(), []
        others = [x for key, x in named.items() if "env" in key and key not in code and x]
        for name in (target, *others):
            if not (isinstance(name, str) and name in recipes):
                source = Source.find(name, recipes)
                specs += [source.spec] if source.spec and not source.is_atari else []
                if name is target and source.factory:
                    target = source.factory
        return cls(target, from_file, layer(flags, nest(code)), specs)

    @property
    def settings(self) -> Table:
        """With names in place of code."""
        return layer(self.from_file, OwnCode(self.flags).flags)

    @property
    def seed(self) -> int:
        return RunSettings.parse({"seed": self.settings.get("seed", 0)}).seed

    def work(self, seed: int, changes: Table | None = None) -> Work:
        flags = layer(self.flags, without_code(nest(changes or {})), {"seed": seed})
        return dataclasses.replace(self, flags=flags).carry_out

    def carry_out(self, path: Path) -> Run:
        for spec in self.specs:
            gymnasium.registry.setdefault(spec.id, spec)
        folder = RunFolder(path)
        for _ in range(100):  # a run of a killed group may still be saving
            if folder.is_locked():
                time.sleep(0.1)
        if run := finished_run(path):  # or have finished by itself
            return run
        if folder.config.exists():
            return go_on(path, OwnCode(self.flags).again(self.target), quiet=True)
        if folder.checkpoints.exists() and not folder.looks_like_one():
            folder.delete()  # it was killed before it had written anything
        return start(self.target, self.from_file, self.flags, path, quiet=True)

    @contextlib.contextmanager
    def group(
        self, kind: str, out: PathLike | None, jobs: int, ray: str | None, quiet: bool, **more: Any
    ) -> Iterator[tuple[Path, Place, Display]]:
        """Its folder, a place for at most `jobs` runs at once, and its display."""
        name, place = name_of(self.target), None if out is None else path_of(out)
        own = [self.target, *(value_at(self.flags, key) for key in FLAGS)]
        files = [zlib.crc32(x.text) for x in own if isinstance(x, UserCode)]
        record = {"target": name, "text of your code": files, "settings": self.settings} | more
        if out is None and any(callable(x) and not isinstance(x, UserCode) for x in own):
            record["call"] = uuid.uuid4().hex  # nothing tells whether an object is the same again
        if value_at(self.settings, "env.single") is True:
            jobs = 1
        with announced(), terminal(quiet) as display, ExitStack() as stack:
            cluster = None if ray is None else joined(ray, stack, display)
            root = stack.enter_context(open_group(place, name, kind, record))
            where: Place = (
                cluster.Tasks(jobs, display) if cluster else Processes(fair_cores(), jobs)
            )
            try:
                yield root, stack.enter_context(closing(where)), display
            except KeyboardInterrupt:
                display.say(
                    f"With --out {root}, the same command goes on from the last checkpoints."
                )
                raise


def counted(name: str, count: int | None, otherwise: int = 0) -> int:
    count = otherwise if count is None else count
    if not (isinstance(count, int) and 1 <= count <= _MOST_RUNS):
        raise UserError(f"{name} must be a whole number from 1 to {_MOST_RUNS:,}, not {count!r}.")
    return count
