"""The evaluations of a run in progress: they keep the best agent and confirm a target."""

import dataclasses
import time
from collections.abc import Callable
from typing import Any, ClassVar

from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.state import Stateful
from speedrun.core.types import Score
from speedrun.run.agent import Agent
from speedrun.run.folder import RunFolder
from speedrun.run.setup import Parts

_CLOSING_SECONDS = 18


class Judge(Stateful):
    saved: ClassVar[tuple[str, ...]] = (
        "due_at",
        "judged_at",
        "fresh_episodes",
        "confirmed",
        "greedy",
    )

    def __init__(self, parts: Parts, folder: RunFolder, give_up: Callable[[], bool]) -> None:
        self.settings = parts.config.run
        self._parts, self._folder, self._give_up = parts, folder, give_up
        self.due_at, self.judged_at = self.settings.eval.every, -1
        self.fresh_episodes = 0
        """How many confirming seeds are used up."""
        self.greedy = parts.agent.greedy
        self.best_score: float | None = None
        self.confirmed: dict[str, Any] | None = None
        """The fields of the Score that confirmed `until`."""
        self._seconds_per_episode = self._steps_per_episode = 0.0

    def current_agent(self, steps: int) -> Agent:
        """The run's one Agent, given the learner's present weights."""
        agent, greedy = self._parts.agent, self.settings.eval.greedy
        agent.model.load_state_dict(self._parts.learner.model.state_dict())
        agent.card = agent.card.but(steps=steps, selection_score=None)
        agent.greedy = self.greedy if greedy == "auto" else greedy
        return agent

    def review(self, steps: int, training_score: float | None) -> tuple[Score | None, Score | None]:
        """Score the present weights, and keep them if they are the best. Gives that score, and
        the one on fresh seeds if `until` called for it."""
        agent, settings = self.current_agent(steps), self.settings
        score, fresh = self._select(agent, training_score), None
        if score is None:
            return None, None
        if settings.until is not None and score.mean >= settings.until:
            fresh = self._play_fresh(agent, settings.eval.final_episodes)
            # With no margin, the first lucky draw of many would end the run.
            if fresh and fresh.mean - fresh.standard_error >= settings.until:
                self.confirmed = dataclasses.asdict(fresh)
        if self.confirmed or self.best_score is None or score.mean >= self.best_score:
            self.best_score = score.mean
            agent.card = agent.card.but(selection_score=score.mean)
            agent.save(self._folder.best)
        # Long episodes space evaluations out, so that most steps go to training.
        spent = score.steps + (fresh.steps if fresh else 0)
        self.judged_at, self.due_at = steps, steps + max(settings.eval.every, spent)
        return score, fresh

    def closing_score(self) -> Score | None:
        """The best agent on seeds that played no part in picking it; fewer if they are slow."""
        if self.confirmed:
            return Score(**self.confirmed)
        stock, seconds = self._parts.stock, self._seconds_per_episode
        if stock is not self._parts.arena:
            seconds = self._steps_per_episode * stock.cost.seconds / (1 + stock.workers)
        affordable = max(int(_CLOSING_SECONDS / max(seconds, 1e-9)), 2)
        episodes = min(self.settings.eval.final_episodes, affordable)
        return self._play_fresh(Agent.load(self._folder.best), episodes)

    def _select(self, agent: Agent, training_score: float | None) -> Score | None:
        """The seeds are the same each time, so agents are compared on equal terms.

        A greedy agent can go round in circles where a sampling one gets through. So with
        greedy="auto", one that does worse than training did is given a try at sampling too.
        """
        settings, seeds = self.settings.eval, EpisodeSeeds("select", self.settings.seed)
        agent.greedy, started = settings.greedy is not False, time.perf_counter()
        score = self._parts.arena.play(agent, seeds, settings.episodes, self._give_up)
        if score is None:
            return None
        self._seconds_per_episode = (time.perf_counter() - started) / score.episodes
        self._steps_per_episode = score.steps / score.episodes
        bar = training_score if settings.greedy == "auto" else None
        if bar is not None and score.mean + score.standard_error < bar:
            agent.greedy = False
            sampled = self._parts.arena.play(agent, seeds, settings.episodes, self._give_up)
            if sampled and sampled.mean - sampled.standard_error > score.mean:
                score = sampled
            agent.greedy = score is not sampled
        self.greedy = agent.greedy
        return score

    def _play_fresh(self, agent: Agent, episodes: int) -> Score | None:
        seeds = EpisodeSeeds("confirm", self.settings.seed, skip=self.fresh_episodes)
        self.fresh_episodes += episodes
        return self._parts.stock.play(agent, seeds, episodes, self._give_up)
