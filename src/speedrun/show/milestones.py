"""The setting `video`: a film at each new best score, and of each room that no film has shown."""

import math
from contextlib import closing
from typing import Any

from speedrun.core.errors import one_line
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Display
from speedrun.envs.games import RAM
from speedrun.envs.interface import Interface
from speedrun.envs.source import Source
from speedrun.run.evaluation import step_cap
from speedrun.run.trainer import Trainer
from speedrun.run.watching import open_rendering
from speedrun.show.playback import play
from speedrun.show.trace import Trace

_LONGEST = 3000  # steps


class Milestones:
    """Takes each line of the metrics. Its first failure is reported, and ends the filming alone."""

    def __init__(
        self, trainer: Trainer, source: Source, interface: Interface, display: Display
    ) -> None:
        self._trainer, self._source, self._display = trainer, source, display
        self._interface, best = interface.for_scoring(stock=True), trainer.judge.best_score
        self._best, self._failed = -math.inf if best is None else best, False

    def __call__(self, line: dict[str, Any]) -> None:
        if self._failed or "eval_score" not in line:
            return
        best, self._best = line["eval_score"] > self._best, max(line["eval_score"], self._best)
        try:
            if best or self._interface.game in RAM:
                self._film(line["steps"], best)
        except Exception as error:
            self._failed = True
            self._display.say(f"Training goes on without videos. {one_line(error)}")

    def _film(self, steps: int, best: bool) -> None:
        folder, agent = self._trainer.folder.videos, self._trainer.judge.current_agent(steps)
        folder.mkdir(exist_ok=True)
        path, seed = folder / f"step-{steps}.mp4", EpisodeSeeds("select", 0).of(steps)
        # The names of the films are the record of the rooms that they show.
        shown = {x for file in folder.glob("*.mp4") for x in file.stem.split("-room-")[1:]}
        with closing(open_rendering(self._source, self._interface, "rgb_array")) as env:
            trace, longest = Trace(agent, env), min(step_cap(agent, self._interface), _LONGEST)
            play(agent, env, self._interface, seed, longest, path, trace=trace)
        new = "".join(f"-room-{room}" for room in trace.rooms if str(room) not in shown)
        if best or new:
            path.replace(path.with_stem(path.stem + "-best" * best + new))
        else:
            path.unlink()
