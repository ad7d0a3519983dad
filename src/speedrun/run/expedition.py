"""Searching for a better route, and learning to follow the best one, by turns."""

import time
from contextlib import ExitStack, closing

from speedrun.algos.route import Follower
from speedrun.core.errors import UserError
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Array, Record
from speedrun.envs.games import RAM
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.source import Source
from speedrun.explore.cells import Cells, FrameCells, RamCells
from speedrun.explore.course import Course
from speedrun.explore.route import Route
from speedrun.explore.search import Search, random_frames
from speedrun.run.loop import Collector, Loop
from speedrun.run.rooms import RoomLog
from speedrun.run.settings import RunSettings

_WALKS = 16
_REST = 3  # times the length of a search that has given no better route, before the next
_STEPS_TO_LEARN_ONE = 2000  # of a run, for each step of its route


class Expedition(Collector):
    """Its episodes are pieces of games, so its records hold no scores."""

    saved = ("search", "rooms", "loop", "search_until", "search_from", "route_score", "steps")

    def __init__(
        self,
        learner: Follower,
        run: RunSettings,
        source: Source,
        interface: Interface,
        stack: ExitStack,
    ) -> None:
        self._learner, settings, workers = learner, learner.settings, int(run.env.workers)
        by_ram = _uses_ram(learner, interface)
        if settings.recurrent:
            raise UserError("algo=route starts in the middle of games, so it cannot be recurrent.")
        if run.episodes:
            raise UserError("algo=route trains on pieces of games: give steps or minutes.")

        def exact(size: int, workers: int, **changes: object) -> Pool:
            env = interface.env.but(**changes)
            env = env.but(
                kwargs=env.kwargs | {"repeat_action_probability": 0.0},
                atari=env.atari.but(noop_max=0),
            )
            pool = Pool(source, Interface.of(source, env), size, workers)
            return stack.enter_context(closing(pool))

        image = interface.env.image.but(size=settings.search.frame, crop=(0, 0), resize="area")
        walks = exact(
            _WALKS, min(workers, 7), image=image, atari=interface.env.atari.but(blend="last")
        )
        choices = interface.actions.choices[0]
        self._cells: Cells = RamCells()
        if not by_ram and settings.search.levels == "auto":
            self._cells = FrameCells.fitted_to(random_frames(walks, choices, run.seed))
        elif not by_ram:
            self._cells = FrameCells(int(settings.search.levels))
        self.search = Search(settings.search, walks, self._cells, choices, run.seed)
        self.rooms = RoomLog(interface, range(_WALKS))
        self._tracer = exact(1, 0)
        envs = stack.enter_context(closing(Pool(source, interface, settings.num_envs, workers)))
        self.course = Course(settings.follow, envs, self._cells, interface.stack, run.seed)
        learner.examples = self.course.examples
        seeds = EpisodeSeeds("train", run.seed)
        self.loop = Loop(learner, self.course, interface, seeds, int(run.threads))
        self.search_until: float | None = settings.search.first
        """While searching, the share of the run at which that ends."""
        self.search_from = 0.0
        """The share before which no search starts."""
        self.route_score, self.steps = 0.0, 0

    @property
    def learns(self) -> bool:  # type: ignore[override]
        return self.search_until is None

    def advance(self, done: float, steps_left: float) -> Record:
        settings = self._learner.settings.search
        if self.search_until is not None and done >= self.search_until and self.steps:
            self._end_search(done)
        if self.search_until is not None:
            self.steps += _WALKS
            return self._search()
        self.steps += self.course.size
        self.course.done = done
        record = self.loop.advance(done, steps_left)
        events = [event for event in record.events if event["event"] != "game"]
        record = record._replace(steps=self.course.size, scores=[], events=events)
        if record.figures:
            mastery = record.figures["mastery"] = self.course.syllabus.mastery
            record.figures["route_score"] = self.route_score
            record.figures["route_steps"] = len(self.course.route.actions)
            due = self.search_from <= done < settings.until
            if mastery >= settings.mastery and due and settings.later:
                self.search_until = done + settings.later
        return record

    def pictures(self) -> dict[str, Array]:
        return self.loop.pictures()

    def _search(self) -> Record:
        started = time.perf_counter()
        step, archive = self.search.tick(), self.search.archive
        figures = {"cells": len(archive), "search_score": float(archive.score.max())}
        events = [event | {"phase": "search"} for event in self.rooms.add(step, [])]
        seconds = {"search": time.perf_counter() - started}
        return Record(len(step.acted), [], figures, seconds, events)

    def _end_search(self, done: float) -> None:
        """Without any route that scores, there is nothing to do but search on."""
        if self.search.archive.score.max() <= 0:
            return
        # A long route pays only in a run that is long enough to learn it.
        score, path = self.search.archive.best(self.steps / done / _STEPS_TO_LEARN_ONE)
        if score > self.route_score:
            self.route_score = score
            self.course.adopt(Route.trace(path, self.search.root, self._tracer, self._cells))
            self.loop.start()
            self._learner.forget()
        else:
            self.search_from = done + _REST * self._learner.settings.search.later
        self.search_until = None


def _uses_ram(learner: Follower, interface: Interface) -> bool:
    settings = learner.settings.search
    if not interface.atari:
        raise UserError(
            "algo=route restores snapshots, which only Atari games offer. To explore here, use"
            " another algorithm with --set bonus.kind=rnd."
        )
    if interface.env.atari.frame_skip == "random" or "frameskip" not in interface.make_kwargs:
        raise UserError("algo=route replays actions, so set env.atari.frame_skip to a number.")
    if settings.cells == "ram" and interface.game not in RAM:
        raise UserError(f"search.cells=ram needs a game with a described RAM: {', '.join(RAM)}.")
    return settings.cells != "frames" and interface.game in RAM
