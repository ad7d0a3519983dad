"""The same run on several seeds."""

from collections.abc import Callable, Mapping
from pathlib import Path

from speedrun.core.errors import RunError, UserError
from speedrun.core.types import Display, Run
from speedrun.launch.group import Board, finished_run
from speedrun.launch.tasks import Outcome, Place, Task, Work, perform_all
from speedrun.run.folder import RunFolder


def finish_all(
    works: Mapping[Path, Work], place: Place, board: Board, display: Display
) -> dict[Path, Outcome]:
    """Those that are not finished yet. One that fails does not hold up the others."""
    outcomes: dict[Path, Outcome] = {path: finished_run(path) for path in works}

    def finished(path: Path, outcome: Outcome) -> None:
        if isinstance(outcome, UserError) and not RunFolder(path).looks_like_one():
            raise outcome  # it would be the same for all
        outcomes[path] = outcome
        display.say(f"{board.name(path)}: {describe(outcome)}")

    tasks = [Task(path, work) for path, work in works.items() if not outcomes[path]]
    perform_all(iter(tasks), place, finished, board.show)
    return outcomes


def describe(outcome: Outcome) -> str:
    if isinstance(outcome, Run):
        return f"{outcome.score} after {outcome.steps:,} steps"
    return "stopped" if outcome is None else f"failed. {outcome}"


def train_seeds(
    root: Path, seeds: range, work_for: Callable[[int], Work], place: Place, display: Display
) -> list[Run]:
    display.say(f"Training {len(seeds)} seeds in {root}, {place.slots} at a time.")
    works = {root / f"seed-{seed}": work_for(seed) for seed in seeds}
    if done := sum(finished_run(path) is not None for path in works):
        display.say(f"{done} of them are finished already.")
    outcomes = finish_all(works, place, Board(root, display), display)
    if left := {path.name: x for path, x in outcomes.items() if not isinstance(x, Run)}:
        name, outcome = next(iter(left.items()))
        raise RunError(
            f"{len(left)} of {len(seeds)} seeds are unfinished, and the same command goes on with"
            f" them. {name} {describe(outcome)}"
        )
    return [outcome for outcome in outcomes.values() if isinstance(outcome, Run)]
