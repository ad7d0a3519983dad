"""Consumes the loop's records: writes metrics, evaluates, saves, and decides when to stop."""

import contextlib
import dataclasses
import shlex
import threading
import time
from collections.abc import Collection, Iterator
from typing import ClassVar

import torch

from speedrun.core.errors import UserError, one_line
from speedrun.core.state import Stateful, capture, restore
from speedrun.core.types import Display, Run
from speedrun.run.agent import Agent
from speedrun.run.config import Config
from speedrun.run.files import read_tensors, write_tensors
from speedrun.run.folder import RunFolder
from speedrun.run.interrupts import deferred_interrupts
from speedrun.run.judge import Judge
from speedrun.run.progress import Progress
from speedrun.run.recovery import Recovery
from speedrun.run.resources import using_threads
from speedrun.run.settings import LENGTHS
from speedrun.run.setup import Parts

_SHOW_EVERY = 0.25  # seconds
_SAVE_EVERY = 60.0  # seconds, or more where saving would take over 2% of the time


class Trainer(Stateful):
    saved: ClassVar[tuple[str, ...]] = (
        "learner",
        "collector",
        "progress",
        "judge",
        "recovery",
        "log_sizes",
    )

    def __init__(self, parts: Parts, folder: RunFolder, display: Display, started: float) -> None:
        self.config, self.learner = parts.config, parts.learner
        self.progress = Progress(parts.config.run, started)
        self.judge = Judge(parts, folder, self._give_up)
        self.recovery = Recovery(parts.config.run.recovery, parts.learner)
        self.collector, self.log_sizes = parts.collector, [0, 0]
        self._parts, self._folder, self._display = parts, folder, display
        self._interrupted = threading.Event()
        self._closing = self._stale_scores = False
        self._save_at = self._show_at = 0.0

    def restore(self, changed: Collection[str]) -> None:
        """Go back to the checkpoint; a run that was killed before its first one starts over.

        `changed` names the settings that the user has just given.
        """
        folder = self._folder
        last = Agent.load(folder.last).card if folder.last.exists() else None
        if last and not last.interface.fits(self._parts.interface):
            raise UserError(f"The spaces of {self.config.run.env.id} are not those of this run.")
        if folder.checkpoint.exists():
            try:
                restore(self, *read_tensors(folder.checkpoint, "checkpoint"))
            except UserError:
                raise
            except (KeyError, ValueError) as error:
                raise UserError(
                    f"{folder.checkpoint} does not fit config.toml: {one_line(error)}"
                ) from None
        elif last and last.steps:
            raise UserError(f"{folder.checkpoint} is missing, so this run cannot be resumed.")
        if folder.best.exists():  # which may be newer than the checkpoint
            best, env = Agent.load(folder.best).card, self.config.run.env
            self.judge.best_score = best.selection_score
            moved = (best.interface.env.id, best.interface.env.kwargs) != (env.id, env.kwargs)
            self._stale_scores = moved or "eval" in changed
        else:
            self.judge.judged_at = -1
        settings = self.progress.renew_limits(changed)
        if self.judge.confirmed and {"until", *LENGTHS} & {*changed}:  # go past the old target
            self.judge.confirmed = None
            settings = settings if "until" in changed else settings.but(until=None)
        self.config = Config(settings, self.config.learner)
        self.progress.settings = self.judge.settings = settings

    def describe(self) -> str:
        s = self.config.run
        machine = f"{s.device}, {s.precision}, threads {s.threads}, workers {s.env.workers}"
        interface = self._parts.interface
        text = f"Training {s.algo} on {interface} in {self._folder.path} [{machine}]"
        if interface.stands_in:
            text += f"\nScores during training are from {interface.simulator}."
        return text

    @property
    def scored_in(self) -> str:
        return self._parts.stock.interface.simulator

    def run(self) -> Run:
        """Train to the end. On Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        folder, progress = self._folder, self.progress
        folder.write_config(self.config.table())
        for log, size in zip(folder.logs, self.log_sizes, strict=True):
            log.cut(size)
        folder.summary.unlink(missing_ok=True)  # it describes a finished run
        with deferred_interrupts() as self._interrupted:
            if not folder.last.exists():
                self.judge.current_agent(progress.steps).save(folder.last)
            if self._stale_scores:
                self.judge.rescore_best()
                self.recovery = Recovery(self.config.run.recovery, self.learner)
            stopped = self._train()
            self._closing, trained = True, progress.seconds
            if progress.steps > progress.logged_at:
                self._log()
            try:
                if self.judge.judged_at != progress.steps:
                    typical = progress.steps / max(progress.episodes, self.config.learner.num_envs)
                    self.judge.episode_steps = self.judge.episode_steps or typical
                    self._review(hurry=stopped == "minutes")
            finally:
                self._save()
            with self._timing("eval"):
                score = None if self._interrupted.is_set() else self.judge.closing_score()
        if score is None:
            self._display.say(
                f"Saved. Continue with: speedrun resume {shlex.quote(str(folder.path))}"
            )
            raise KeyboardInterrupt
        self._display.update(progress.status(self.judge.best_score))
        stopped = "until" if self.judge.confirmed else stopped
        run = Run(folder.path, progress.steps, progress.episodes, progress.seconds, score, stopped)
        summary = {key: value for key, value in dataclasses.asdict(run).items() if key != "path"}
        where = {"trained_in": self._parts.interface.simulator, "scored_in": self.scored_in}
        timing = {"training_seconds": trained, "phases": dict(progress.phases)}
        folder.write_summary(
            summary
            | timing
            | {"updates": self.learner.updates, "recoveries": self.recovery.count}
            | where
        )
        return run

    def _train(self) -> str:
        progress, settings = self.progress, self.config.run
        threads = int(settings.threads)
        self._save_at = time.monotonic() + _SAVE_EVERY
        # Idle threads spin, so they must not be about while workers need the cores.
        with using_threads(threads if self.learner.off_policy or not settings.env.workers else 1):
            while not (self._interrupted.is_set() or self.judge.confirmed):
                if limit := progress.limit_reached():
                    return limit
                record = self.collector.advance(progress.done(), progress.steps_left)
                progress.add(record)
                for event in record.events:
                    self._folder.events.add({"steps": progress.steps} | event)
                if progress.steps // settings.log_every > progress.logged_at // settings.log_every:
                    self._log()
                if progress.steps >= self.judge.due_at and self.learner.updates:
                    self._review()
                now = time.monotonic()
                if now >= self._save_at:
                    self._save()
                if now >= self._show_at:
                    self._show_at = now + _SHOW_EVERY
                    self._display.update(progress.status(self.judge.best_score))
        return "until"

    def _log(self) -> None:
        self._folder.metrics.add(self.progress.line() | {"updates": self.learner.updates})

    def _review(self, hurry: bool = False) -> None:
        progress, parts = self.progress, self._parts
        with self._timing("eval"):
            score, fresh = self.judge.review(progress.steps, progress.training_score, hurry)
        if score is None:
            return
        line = {"steps": progress.steps, "seconds": round(progress.seconds, 3)}
        line |= {"eval_score": score.mean, "eval_std": score.std, **score.figures}
        if fresh:
            line["confirm_score"] = fresh.mean
        news = (
            None
            if self.judge.confirmed
            else self.recovery.consider(score, progress.training_score, progress.steps)
        )
        if news:
            self._display.say(news)
            line["recoveries"] = self.recovery.count
        where = {"simulator": parts.interface.simulator} if parts.interface.racing else {}
        self._folder.metrics.add({**line, **where})

    def _save(self) -> None:
        started = time.monotonic()
        with self._timing("save"):
            self.log_sizes = [log.size() for log in self._folder.logs]
            write_tensors(self._folder.checkpoint, "checkpoint", *capture(self))
            self.judge.current_agent(self.progress.steps).save(self._folder.last)
            if pictures := self.collector.pictures():
                tensors = {name: torch.from_numpy(array) for name, array in pictures.items()}
                write_tensors(self._folder.pictures, "pictures", tensors, {})
        self._save_at = time.monotonic() + max(_SAVE_EVERY, 50 * (time.monotonic() - started))

    def _give_up(self) -> bool:
        return self._interrupted.is_set() or (not self._closing and self.progress.out_of_time())

    @contextlib.contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.progress.phases[phase] += time.perf_counter() - started
