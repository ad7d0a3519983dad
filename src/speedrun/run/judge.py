"""The evaluations of a run in progress: they keep the best agent and confirm a target."""

import dataclasses
import math
import time
from collections.abc import Callable
from typing import Any, ClassVar

from speedrun.core.seeding import EpisodeSeeds, Purpose
from speedrun.core.state import Stateful
from speedrun.core.types import Score
from speedrun.envs.batch import Batch
from speedrun.nets.models import Model
from speedrun.run.agent import Agent
from speedrun.run.evaluation import play, schedule_for
from speedrun.run.folder import RunFolder
from speedrun.run.settings import RunSettings

_CLOSING_SECONDS = 20


class Judge(Stateful):
    saved: ClassVar[tuple[str, ...]] = (
        "due_at",
        "judged_at",
        "fresh_episodes",
        "confirmed",
        "greedy",
    )

    def __init__(
        self,
        settings: RunSettings,
        agent: Agent,
        model: Model,
        envs: Batch,
        give_up: Callable[[], bool],
    ) -> None:
        """`agent` is given the weights of the learner's `model` whenever it is scored or saved."""
        self.settings = settings
        self._agent, self._model, self._envs, self._give_up = agent, model, envs, give_up
        self.due_at, self.judged_at = settings.eval.every, -1
        self.fresh_episodes = 0
        """How many confirming seeds are used up."""
        self.greedy = agent.greedy
        self.best_score: float | None = None
        self.confirmed: dict[str, Any] | None = None
        """The fields of the Score that confirmed `until`."""
        self._seconds_per_episode = 0.0

    def current_agent(self, steps: int) -> Agent:
        self._agent.model.load_state_dict(self._model.state_dict())
        self._agent.card = self._agent.card.but(steps=steps, selection_score=None)
        self._agent.greedy = (
            self.greedy if self.settings.eval.greedy == "auto" else self.settings.eval.greedy
        )
        return self._agent

    def review(
        self, steps: int, training_score: float | None, folder: RunFolder
    ) -> dict[str, float]:
        """Score the current weights, and keep them if they are the best. Gives metrics.

        The seeds are the same each time, so agents are compared on equal terms.
        """
        agent, settings = self.current_agent(steps), self.settings
        score = self._select(agent, training_score)
        if score is None:
            return {}
        figures, spent = {"eval_score": score.mean, "eval_std": score.std}, score.steps
        until = math.inf if settings.until is None else settings.until
        fresh = score.mean >= until and self._play(agent, "confirm", settings.eval.final_episodes)
        if fresh:
            figures["confirm_score"], spent = fresh.mean, spent + fresh.steps
            # With no margin, the first lucky draw of many would end the run.
            if fresh.mean - fresh.standard_error >= until:
                self.confirmed = dataclasses.asdict(fresh)
        if self.confirmed or self.best_score is None or score.mean >= self.best_score:
            self.best_score = score.mean
            agent.card = agent.card.but(selection_score=score.mean)
            agent.save(folder.best)
        # Long episodes space evaluations out, so that most steps go to training.
        self.judged_at, self.due_at = steps, steps + max(settings.eval.every, spent)
        return figures

    def closing_score(self, folder: RunFolder) -> Score | None:
        """The best agent on seeds that played no part in picking it; fewer if they are slow."""
        if self.confirmed:
            return Score(**self.confirmed)
        settings = self.settings.eval
        affordable = int(_CLOSING_SECONDS / max(self._seconds_per_episode, 1e-9))
        episodes = min(settings.final_episodes, max(affordable, 2))
        return self._play(Agent.load(folder.best), "confirm", episodes)

    def _select(self, agent: Agent, training_score: float | None) -> Score | None:
        """A greedy agent can go round in circles where a sampling one gets through. So with
        greedy="auto", one that does worse than training did is given a try at sampling too."""
        settings, started = self.settings.eval, time.perf_counter()
        agent.greedy = settings.greedy is not False
        score = self._play(agent, "select", settings.episodes)
        self._seconds_per_episode = (time.perf_counter() - started) / settings.episodes
        bar = training_score if settings.greedy == "auto" else None
        if score and bar is not None and score.mean + score.standard_error < bar:
            agent.greedy = False
            sampled = self._play(agent, "select", settings.episodes)
            if sampled and sampled.mean - sampled.standard_error > score.mean:
                score = sampled
            agent.greedy = score is not sampled
        self.greedy = agent.greedy
        return score

    def _play(self, agent: Agent, purpose: Purpose, episodes: int) -> Score | None:
        seeds = EpisodeSeeds(purpose, self.settings.seed)
        if purpose == "confirm":
            seeds = seeds._replace(skip=self.fresh_episodes)
            self.fresh_episodes += episodes
        schedule = schedule_for(agent, self._agent.card.interface, seeds, episodes)
        return play(agent, self._envs, schedule, self._give_up)
