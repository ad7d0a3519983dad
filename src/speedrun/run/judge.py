"""The evaluations of a run in progress: they keep the best agent and confirm a target."""

import dataclasses
from collections.abc import Callable
from typing import Any

from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.state import Stateful
from speedrun.core.types import Score
from speedrun.run.agent import Agent, read_agent
from speedrun.run.evaluation import Arena
from speedrun.run.folder import RunFolder
from speedrun.run.setup import Parts

_LAST_REVIEW_SECONDS, _CLOSING_SECONDS = 8, 18
_CONFIRMING_SHARE = 0.25
_LONGEST_GAME = 27_000  # steps of an Atari game, which a stalled agent sits out


class Judge(Stateful):
    saved: tuple[str, ...] = (
        "due_at",
        "judged_at",
        "judged_updates",
        "fresh_episodes",
        "confirmed",
        "greedy",
        "episode_steps",
        "stalled",
    )

    def __init__(self, parts: Parts, folder: RunFolder, give_up: Callable[[], bool]) -> None:
        self.settings = parts.config.run
        self._parts, self._folder, self._give_up = parts, folder, give_up
        self.due_at, self.judged_at = (
            0 if self.settings.start_from else self.settings.eval.every,
            -1,
        )
        self.judged_updates = 0
        self.fresh_episodes = 0
        """How many confirming seeds are used up."""
        self.greedy = parts.agent.greedy
        self.best_score: float | None = None
        self.confirmed: dict[str, Any] | None = None
        """The fields of the Score that confirmed `until`."""
        self.episode_steps = 0.0
        """The mean length of an episode, as far as it is known."""
        self.stalled = 0.0
        """The share of them that `eval.patience` has cut short."""

    def current_agent(self, steps: int) -> Agent:
        """The run's one Agent, given the learner's present weights."""
        agent, greedy = self._parts.agent, self.settings.eval.greedy
        learner = self._parts.learner
        agent.model.load_state_dict(learner.model.state_dict())
        for parameter, value in zip(
            agent.model.parameters(), learner.weights.split(learner.agent_weights), strict=True
        ):
            parameter.copy_(value)
        agent.card = agent.card.but(steps=steps, selection_score=None)
        agent.greedy = self.greedy if greedy == "auto" else greedy
        return agent

    def review(
        self, steps: int, training_score: float | None, last: bool, hurry: bool
    ) -> tuple[Score | None, Score | None]:
        """Score the present weights, and keep them if they are the best. Gives that score, and
        the one on fresh seeds if `until` called for it. With `hurry`, slow episodes are few."""
        agent, settings = self.current_agent(steps), self.settings
        episodes = settings.eval.episodes
        if hurry:
            episodes = self._affordable(self._parts.arena, episodes, _LAST_REVIEW_SECONDS)
        score, fresh = self._select(agent, training_score, episodes), None
        if score is None:
            return None, None
        # Confirming takes many episodes. A doubtful score gets it while the run can afford that,
        # since the few seeds that select may all be hard ones.
        cost = (self.fresh_episodes + settings.eval.final_episodes) * self.episode_steps
        affordable = last or cost <= min(settings.eval.share, _CONFIRMING_SHARE) * steps
        margin = -score.standard_error if affordable else score.standard_error
        if settings.until is not None and score.mean - margin >= settings.until:
            fresh = self._play_fresh(agent, settings.eval.final_episodes)
            if fresh is None:
                return None, None
            # With no margin, the first lucky draw of many would end the run.
            if fresh.mean - fresh.standard_error >= settings.until:
                self.confirmed = dataclasses.asdict(fresh)
        if self.confirmed or self.best_score is None or score.mean >= self.best_score:
            self._keep(agent, score)
        # Long episodes space evaluations out, so that most steps go to training.
        spent = score.steps + (fresh.steps if fresh and settings.env.costly is True else 0)
        gap = int(spent * (1 / settings.eval.share - 1))
        self.judged_at, self.due_at = steps, steps + max(settings.eval.every, gap)
        self.judged_updates = self._parts.learner.updates
        return score, fresh

    def closing_score(self) -> Score | None:
        """The best agent on seeds that played no part in picking it; fewer if they are slow."""
        if self.confirmed:
            return Score(**self.confirmed)
        stock, wanted = self._parts.stock, self.settings.eval.final_episodes
        episodes = self._affordable(stock, wanted, _CLOSING_SECONDS, self.stalled * _LONGEST_GAME)
        return self._play_fresh(self._best_agent(), episodes)

    def rescore_best(self) -> None:
        """After a change of environment or of scoring, so that old and new compare fairly."""
        agent = self._best_agent()
        self.confirmed, self.judged_at, self.due_at = None, -1, 0
        if score := self._select(agent, agent.card.selection_score, self.settings.eval.episodes):
            self._keep(agent, score)

    def _best_agent(self) -> Agent:
        """The run's one Agent, given the best weights."""
        agent, (card, tensors) = self._parts.agent, read_agent(self._folder.best)
        agent.model.load_state_dict(tensors)
        agent.card = agent.card.but(steps=card.steps, selection_score=card.selection_score)
        agent.greedy = card.eval.greedy is not False
        return agent

    def _keep(self, agent: Agent, score: Score) -> None:
        self.best_score = score.mean
        agent.card = agent.card.but(selection_score=score.mean)
        agent.save(self._folder.best)

    def _affordable(self, arena: Arena, episodes: int, seconds: float, more: float = 0) -> int:
        """`more` is the steps by which they will be longer than those so far."""
        side_by_side = 1 + arena.workers
        each = max((self.episode_steps + more) * arena.cost.seconds, 1e-9)
        return min(episodes, max(int(seconds / each) * side_by_side, 2))

    def _select(self, agent: Agent, training_score: float | None, episodes: int) -> Score | None:
        """The seeds are the same each time, so agents are compared on equal terms.

        A greedy agent can go round in circles where a sampling one gets through. So with
        greedy="auto", one that does worse than training did is given a try at sampling too.
        """
        settings, seeds = self.settings.eval, EpisodeSeeds("select", self.settings.seed)
        agent.greedy = settings.greedy is not False
        score = self._parts.arena.play(agent, seeds, episodes, self._give_up)
        if score is None:
            return None
        self.episode_steps = score.steps / score.episodes
        self.stalled = score.capped / score.episodes * bool(settings.patience)
        bar = training_score if settings.greedy == "auto" else None
        if bar is not None and score.mean + score.standard_error < bar:
            agent.greedy = False
            sampled = self._parts.arena.play(agent, seeds, episodes, self._give_up)
            if sampled is None:
                return None
            if sampled.mean - sampled.standard_error > score.mean:
                score = sampled
            agent.greedy = score is not sampled
        self.greedy = agent.greedy
        return score

    def _play_fresh(self, agent: Agent, episodes: int) -> Score | None:
        seeds = EpisodeSeeds("confirm", self.settings.seed, skip=self.fresh_episodes)
        score = self._parts.stock.play(agent, seeds, episodes, self._give_up)
        self.fresh_episodes += episodes * (score is not None)
        return score
