"""Consumes a collector's records: writes metrics, evaluates, saves, and decides when to stop."""

import contextlib
import dataclasses
import shlex
import threading
import time
from collections.abc import Callable, Collection, Iterator
from typing import Any

import torch

from speedrun.core.errors import RunError, UserError
from speedrun.core.state import Stateful
from speedrun.core.types import Display, Run
from speedrun.envs.source import names_code
from speedrun.run.agent import read_agent
from speedrun.run.files import Damaged, write_tensors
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

Callback = Callable[[dict[str, Any]], object]


class Trainer(Stateful):
    """Whatever is due after a record is done before the next, so a checkpoint may fall anywhere
    between and the run still goes on as it would have."""

    saved = ("learner", "collector", "progress", "judge", "recovery", "log_sizes", "torch_random")

    def __init__(
        self,
        parts: Parts,
        folder: RunFolder,
        display: Display,
        started: float,
    ) -> None:
        self.config, self.learner = parts.config, parts.learner
        self.progress = Progress(parts.config.run, started)
        self.judge = Judge(parts, folder, self._give_up)
        self.recovery = Recovery(parts.config.run.recovery, parts.learner)
        self.collector, self.log_sizes = parts.collector, [0, 0]
        self.folder, self._parts, self._display = folder, parts, display
        self.callbacks: list[Callback] = []
        """Each is given every line of the metrics."""
        self._interrupted = threading.Event()
        self._closing = self._stale_scores = False
        self._save_at = self._show_at = self._look_at = 0.0
        self._saved_steps = 0

    @property
    def torch_random(self) -> bytes:
        return torch.get_rng_state().numpy().tobytes()

    @torch_random.setter
    def torch_random(self, state: bytes) -> None:
        torch.set_rng_state(torch.frombuffer(bytearray(state), dtype=torch.uint8))

    def restore(self, changed: Collection[str]) -> None:
        """Go back to the checkpoint; a run that was killed before its first one starts over.

        `changed` names the settings that the user has just given.
        """
        folder, now = self.folder, self._parts.agent.card.interface
        cards = {}
        for file in (folder.last, folder.best):
            with contextlib.suppress(Damaged):  # then it is written anew
                cards[file] = read_agent(file)[0]
        last, best = cards.get(folder.last), cards.get(folder.best)
        if last and not last.interface.fits(now):
            raise UserError(f"The spaces of {self.config.run.env.id} are not those of this run.")
        if folder.checkpoint.exists():
            if news := folder.checkpoint.load(self):
                self._display.say(news)
        elif last and last.steps:
            raise UserError(
                f"{folder.checkpoint.newest} is missing, so this run cannot be resumed."
            )
        self._saved_steps = self.progress.steps
        if self.collector.lost:
            self._display.say(
                f"{self.collector.lost} of the episodes under way cannot be brought back, and start"
                " afresh. So this run will differ from an unbroken one."
            )
        if best:  # which may be newer than the checkpoint
            self.judge.best_score, old = best.selection_score, best.interface.env
            # The same code may be named by another path, or from Python.
            renamed = names_code(old.id) and old.id.split(":")[-1] in (
                now.env.id.split(":")[-1],
                "<lambda>",
            )
            moved = old.kwargs != now.env.kwargs or (old.id != now.env.id and not renamed)
            self._stale_scores = moved or "eval" in changed
        else:
            self.judge.judged_at = -1
        settings = self.progress.renew_limits(changed)
        if self.judge.confirmed and {"until", *LENGTHS} & {*changed}:  # go past the old target
            self.judge.confirmed = None
            settings = settings if "until" in changed else settings.but(until=None)
        self.config = dataclasses.replace(self.config, run=settings)
        self.progress.settings = self.judge.settings = settings

    def describe(self) -> str:
        s = self.config.run
        machine = f"{s.device}, {s.precision}, threads {s.threads}, workers {s.env.workers}"
        interface = self._parts.interface
        text = f"Training {s.algo} on {interface} in {self.folder.path} [{machine}]"
        if interface.stands_in:
            text += f"\nScores during training are from {interface.simulator}."
        if s.env.costly is True:
            text += "\nSteps are costly here, so the defaults are those that need the fewest."
            if s.algo == "ppo" and interface.actions.bounded and not interface.actions.choices:
                text += " With --algo sac it may need fewer still."
        return text

    @property
    def scored_in(self) -> str:
        return self._parts.stock.interface.simulator

    def run(self) -> Run:
        """Train to the end. On Ctrl-C or SIGTERM, save and raise KeyboardInterrupt."""
        folder, progress = self.folder, self.progress
        folder.write_config(self.config.table())
        for log, size in zip(folder.logs, self.log_sizes, strict=True):
            log.cut(size)
        folder.summary.unlink(missing_ok=True)  # it describes a finished run
        line = f"speedrun resume {shlex.quote(str(folder.path))}"
        try:
            with deferred_interrupts() as self._interrupted:
                stopped = self._train()
                trained = progress.seconds
                self._close(stopped)
                with self._timing("eval"):
                    score = None if self._interrupted.is_set() else self.judge.closing_score()
        except RunError as error:
            raise type(error)(
                f"{str(error).rstrip()}\nThe run can go on from step {self._saved_steps:,}: {line}"
            ) from error.__cause__
        if score is None:
            self._display.say(f"Saved. Continue with: {line}")
            raise KeyboardInterrupt
        self._display.update(progress.status(self.judge.best_score))
        stopped = "until" if self.judge.confirmed else stopped
        run = Run(folder.path, progress.steps, progress.episodes, progress.seconds, score, stopped)
        summary = {key: value for key, value in dataclasses.asdict(run).items() if key != "path"}
        summary |= {"training_seconds": trained, "phases": dict(progress.phases)}
        summary |= {"updates": self.learner.updates, "recoveries": self.recovery.count}
        summary |= {"trained_in": self._parts.interface.simulator, "scored_in": self.scored_in}
        folder.write_summary(summary)
        return run

    def _train(self) -> str:
        progress, settings = self.progress, self.config.run
        if not self.folder.last.exists():
            self.judge.current_agent(progress.steps).save(self.folder.last)
        if self._stale_scores:
            self._display.say("The environment or its scoring has changed: scoring the best again.")
            self.judge.rescore_best()
            self.recovery = Recovery(settings.recovery, self.learner)
        self._plan_save(0)
        # Idle threads spin, so they must not be about while workers need the cores.
        alone = self.learner.off_policy or not settings.env.workers
        with using_threads(int(settings.threads) if alone else 1):
            while True:
                if progress.steps // settings.log_every > progress.logged_at // settings.log_every:
                    self._log()
                if not self.collector.learns and self.judge.judged_updates == self.learner.updates:
                    self.judge.due_at = progress.steps + settings.eval.every
                if progress.steps >= self.judge.due_at:
                    self._review()
                if self._asked_to_stop() or self.judge.confirmed:
                    return "until"
                if limit := progress.limit_reached():
                    return limit
                now = time.monotonic()
                if now >= self._save_at:
                    self._save()
                if now >= self._show_at and progress.steps:
                    self._show_at = now + _SHOW_EVERY
                    self._display.update(progress.status(self.judge.best_score))
                record = self.collector.advance(progress.done(), progress.steps_left)
                progress.add(record)
                for event in record.events:
                    self.folder.events.add({"steps": progress.steps} | event)

    def _close(self, stopped: str) -> None:
        """The last line and evaluation, which an interrupted run does not get, and a checkpoint."""
        self._closing, progress = True, self.progress
        if not self._interrupted.is_set():
            if progress.steps > progress.logged_at:
                self._log()
            if self.judge.judged_at != progress.steps:
                typical = progress.steps / max(progress.episodes, self.config.learner.num_envs)
                self.judge.episode_steps = self.judge.episode_steps or typical
                self._review(hurry=stopped == "minutes")
        self._save()

    def _log(self) -> None:
        self._report(self.progress.line() | {"updates": self.learner.updates})

    def _review(self, hurry: bool = False) -> None:
        progress, interface = self.progress, self._parts.interface
        if interface.env.single and not self.config.run.eval.env:
            self.collector.interrupt()
        last = progress.limit_reached() is not None
        with self._timing("eval"), self._saving_on_error():
            score, fresh = self.judge.review(progress.steps, progress.training_score, last, hurry)
        if score is None:
            return
        line: dict[str, Any] = {"steps": progress.steps, "seconds": round(progress.seconds, 3)}
        line |= {"eval_score": score.mean, "eval_std": score.std}
        line |= {"eval_" * name.startswith("info.") + name: x for name, x in score.figures.items()}
        if fresh:
            line["confirm_score"] = fresh.mean
        if not self.judge.confirmed and (
            news := self.recovery.consider(score, progress.training_score, progress.steps)
        ):
            self._display.say(news)
            line["recoveries"] = self.recovery.count
        if not self.judge.confirmed and self.recovery.fell_at is not None:
            line["fell_at"] = self.recovery.fell_at
        self._report(line | ({"simulator": interface.simulator} if interface.racing else {}))

    def _report(self, line: dict[str, Any]) -> None:
        self.folder.metrics.add(line)
        with self._saving_on_error():
            for callback in self.callbacks:
                callback(line)

    def _save(self) -> None:
        started = time.monotonic()
        with self._timing("save"):
            self.log_sizes = [log.settle() for log in self.folder.logs]
            self.folder.checkpoint.save(self)
            self._saved_steps = self.progress.steps
            self.judge.current_agent(self.progress.steps).save(self.folder.last)
            if pictures := self.collector.pictures():
                tensors = {name: torch.from_numpy(array) for name, array in pictures.items()}
                write_tensors(self.folder.pictures, "pictures", tensors, {})
        self._plan_save(time.monotonic() - started)

    def _plan_save(self, cost: float) -> None:
        every = self.config.run.save_every
        self._save_at = time.monotonic() + (
            max(_SAVE_EVERY, 50 * cost) if every == "auto" else every
        )

    def _give_up(self) -> bool:
        return self._asked_to_stop() or (not self._closing and self.progress.out_of_time())

    def _asked_to_stop(self) -> bool:
        if (now := time.monotonic()) >= self._look_at:
            self._look_at = now + _SHOW_EVERY
            if self.folder.stop.exists():
                self._interrupted.set()
        return self._interrupted.is_set()

    @contextlib.contextmanager
    def _saving_on_error(self) -> Iterator[None]:
        """For work that leaves the state of training alone."""
        try:
            yield
        except BaseException:
            if not self._interrupted.is_set():  # a second Ctrl-C means at once
                self._save()
            raise

    @contextlib.contextmanager
    def _timing(self, phase: str) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.progress.phases[phase] += time.perf_counter() - started
