"""Tuning with Optuna (Akiba et al., 2019). Every trial is an ordinary run in its own folder."""

import statistics
from collections.abc import Callable, Iterator
from pathlib import Path

import optuna
import sqlalchemy
from optuna.trial import TrialState

from speedrun.core.errors import RunError, UserError
from speedrun.core.types import Candidate, Display, Run
from speedrun.launch.group import STUDY, Board
from speedrun.launch.seeds import describe, finish_all
from speedrun.launch.space import Space
from speedrun.launch.tasks import Outcome, Place, Task, Work, perform_all
from speedrun.run.folder import RunFolder
from speedrun.run.tables import Table

_TRIAL_SEEDS, _CHECK_SEEDS = 1_000_000, 1000  # added to the study's own seed
_FINALISTS, _CHECKS = 3, 3
_MOST_FAILURES = 4
_UNPRUNED = 5  # trials, which are also drawn at random


class Study:
    def __init__(
        self,
        root: Path,
        space: Space,
        seed: int,
        work_for: Callable[[int, Table], Work],
        place: Place,
        display: Display,
    ) -> None:
        """`work_for` takes a seed, and settings by dotted key."""
        self._root, self._space, self._seed, self._work_for = root, space, seed, work_for
        self._place, self._display, self._board = place, display, Board(root, display)
        self._going: dict[Path, optuna.Trial] = {}
        self._reported: dict[Path, int] = {}
        self._pruned: set[Path] = set()
        self._failures = 0
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        address = sqlalchemy.URL.create("sqlite", database=str(root / STUDY)).render_as_string()
        try:
            self._study = optuna.create_study(
                storage=address,
                study_name="speedrun",
                direction="maximize",
                pruner=optuna.pruners.MedianPruner(_UNPRUNED, n_warmup_steps=2),
                load_if_exists=True,
            )
        except sqlalchemy.exc.SQLAlchemyError as error:
            raise UserError(f"Cannot open {root / STUDY}: {str(error).splitlines()[0]}") from error
        # With the same seed again, a continued study would repeat its first draws.
        drawn = (seed + 7919 * len(self._study.trials)) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(n_startup_trials=_UNPRUNED, seed=drawn)

    def search(self, trials: int) -> None:
        """Until there are that many in all. One that was cut short goes on from its checkpoint."""
        perform_all(self._tasks(trials), self._place, self._finished, self._look)

    def check(self) -> list[Candidate]:
        """The best trials and the starting settings, on seeds that no trial had. Best first."""
        done = self._study.get_trials(states=[TrialState.COMPLETE])
        if not done:
            raise RunError(f"No trial in {self._root} has finished.")
        best = sorted(done, key=lambda trial: -(trial.value or 0))[:_FINALISTS]
        settings: dict[str, Table] = {"start": {}}
        settings |= {f"trial-{trial.number}": trial.user_attrs["settings"] for trial in best}
        seeds = range(self._seed + _CHECK_SEEDS, self._seed + _CHECK_SEEDS + _CHECKS)
        self._display.say(f"Checking {', '.join(settings)} on {_CHECKS} fresh seeds each.")
        works = {
            self._root / "checks" / name / f"seed-{seed}": self._work_for(seed, changes)
            for name, changes in settings.items()
            for seed in seeds
        }
        outcomes, candidates = finish_all(works, self._place, self._board, self._display), []
        for name, changes in settings.items():
            own = [outcome for path, outcome in outcomes.items() if path.parent.name == name]
            if None in own:
                raise RunError(f"A check of {name} was stopped. The same command goes on with it.")
            scores = [run.score.mean for run in own if isinstance(run, Run)]
            if len(scores) == _CHECKS:
                candidates.append(Candidate(name, changes, scores, statistics.mean(scores)))
        if not candidates:
            raise RunError("All settings failed on a fresh seed.")
        return sorted(candidates, key=lambda candidate: -candidate.mean)

    def _tasks(self, trials: int) -> Iterator[Task]:
        for cut_short in self._study.get_trials(states=[TrialState.RUNNING]):
            yield self._task(optuna.Trial(self._study, cut_short._trial_id))
        for _ in range(trials - len(self._study.trials)):
            yield self._task(self._study.ask())

    def _task(self, trial: optuna.Trial) -> Task:
        path, settings = self._root / f"trial-{trial.number}", self._space.draw(trial)
        trial.set_user_attr("settings", settings)
        self._going[path] = trial
        self._reported[path] = len(self._study.trials[trial.number].intermediate_values)
        return Task(path, self._work_for(self._seed + _TRIAL_SEEDS + trial.number, settings))

    def _report(self, path: Path) -> bool:
        """Tell Optuna of new evaluations, and give whether there were any."""
        lines, before = self._board.reader(path).metrics.evaluations.lines(), self._reported[path]
        for number, line in enumerate(lines[before:], before):
            self._going[path].report(line["eval_score"], number)
        self._reported[path] = max(before, len(lines))
        return len(lines) > before

    def _look(self, going: list[Path]) -> None:
        for path in going:
            if self._report(path) and self._going[path].should_prune():
                self._pruned.add(path)
            if path in self._pruned:
                RunFolder(path).ask_to_stop()
        self._board.show(going)

    def _finished(self, path: Path, outcome: Outcome) -> None:
        if isinstance(outcome, UserError) and not any(self._root.glob("trial-*/config.toml")):
            raise outcome  # the fault is not with this trial's draw
        self._report(path)
        trial = self._going.pop(path)
        self._failures = (self._failures + 1) * isinstance(outcome, Exception)
        if isinstance(outcome, Run):
            self._study.tell(trial, outcome.score.mean)
        elif outcome is None and path not in self._pruned:
            raise KeyboardInterrupt  # someone has stopped it, and it goes on next time
        elif outcome and self._failures >= _MOST_FAILURES:
            raise RunError(f"{_MOST_FAILURES} trials in a row have failed. {path.name}: {outcome}")
        else:
            self._study.tell(trial, state=TrialState.FAIL if outcome else TrialState.PRUNED)
        words = " ".join(f"{key}={value}" for key, value in trial.user_attrs["settings"].items())
        self._display.say(f"{path.name} [{words}]: {describe(outcome) if outcome else 'pruned'}")
