"""Prevention, health figures, recovery and smoothness."""

import gymnasium
import numpy as np
import pytest
import torch
from probes import Counter, Cue, box, metrics
from pytest import approx

import speedrun
from speedrun.algos.on_policy import OnPolicy
from speedrun.ops import losses

QUICK = {
    "rollout": 4,
    "network.activation": "tanh",
    "network.hidden": [16],
    "eval.every": 200,
    "eval.episodes": 20,
    "log_every": 200,
}


@pytest.fixture
def sabotage(monkeypatch):
    """At step 1500 the policy turns round, and the run's updates stop until a recovery."""
    learn = OnPolicy.learn

    def ruined(self, done):
        if self.steps < 1500 or self.rate_share < 1:
            return learn(self, done)
        if not hasattr(self, "turned"):
            self.turned = self.model.head.weight.data.neg_()
        self.forget()
        return {}

    monkeypatch.setattr(OnPolicy, "learn", ruined)


@pytest.mark.usefixtures("sabotage")
@pytest.mark.parametrize("algo", ["ppo", "a2c"])
def test_a_collapse_is_undone_and_reported(capsys, algo):
    run = speedrun.train(Cue, algo=algo, steps=3000, settings=QUICK | {"eval.greedy": True})
    scores = [line["eval_score"] for line in metrics(run.path) if "eval_score" in line]
    assert scores.count(0) == 3 and scores[-1] == 1
    assert [line["recoveries"] for line in metrics(run.path) if "recoveries" in line] == [1]
    assert "50% of the learning rate" in capsys.readouterr().out


@pytest.mark.usefixtures("sabotage")
def test_without_recovery_the_best_agent_is_still_kept(train):
    run = train(Cue, QUICK | {"recovery.enabled": False, "eval.greedy": True}, steps=3000)
    assert speedrun.evaluate(run, env=Cue, which="last").mean == 0
    assert run.score.mean == 1


class Gamble(Cue):
    """Noise twice the size of the signal, which the evaluations' fixed seeds do not fix."""

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + self.noise.normal(0, 2), *rest


def test_a_healthy_noisy_run_is_left_alone(train):
    Gamble.noise = np.random.default_rng(0)
    lines = metrics(train(Gamble, QUICK, steps=12_000).path)
    scores = [line["eval_score"] for line in lines if "eval_score" in line]
    assert len(scores) > 50 and max(scores) - min(scores[10:]) > 1.5
    assert not any("recoveries" in line for line in lines)


@pytest.mark.parametrize("algo", ["ppo", "a2c", "reinforce"])
def test_a_wild_learning_rate_is_held_to_the_kl_limit(train, algo):
    def largest_kl(limit):
        settings = {"learning_rate": 0.3, "max_kl": limit, "rollout": 16, "log_every": 1}
        lines = metrics(train("CartPole-v1", settings, algo=algo, steps=1500).path)
        return max(line.get("kl", 0) for line in lines)

    assert largest_kl(0.02) <= 0.06 < 0.2 < largest_kl(float("inf"))


def test_health_figures(train):
    last = [x for x in metrics(train(Counter, QUICK, steps=3000).path) if "kl" in x][-1]
    assert last["explained_variance"] == approx(1, abs=0.05)
    assert last["dead_units"] == 0 and 0 < last["entropy"] <= np.log(2) + 1e-6
    blind = metrics(train(lambda: Counter(shown=False), QUICK, steps=300).path)
    assert blind[0]["dead_units"] == 1


def test_approximate_kl_is_exact_in_expectation():
    old, new = torch.tensor([0.25, 0.75]), torch.tensor([0.5, 0.5])
    samples = (new / old).log()[[0, 1, 1, 1]]
    assert losses.approximate_kl(samples).item() == approx((old * (old / new).log()).sum().item())


class Metronome(gymnasium.Env):
    """Pays for following a signal that flips at each step."""

    observation_space, action_space = box(1), box(1, low=-1, high=1)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        reward, self.time = float(action[0]) * (-1) ** self.time, self.time + 1
        return np.float32([(-1) ** self.time]), reward, self.time == 10, False, {}


def test_smoothness_calms_the_actions(train):
    def change(weight):
        settings = {"smoothness": weight, "rollout": 10, "gamma": 0, "eval.greedy": True}
        return train(Metronome, settings, steps=3000).score.figures["action_change_per_step"]

    assert change(0) > 1.5
    assert change(5) < 0.2
