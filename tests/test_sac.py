"""Soft actor-critic, against values that are known in advance."""

import math

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import Counter, Cue, box, inspect_at, metrics
from pytest import approx

import speedrun
from speedrun import UserError
from speedrun.nets.distributions import Squashed

LOPSIDED = spaces.Box(np.float32([2, -300]), np.float32([3, 100]))
QUICK = {"network.hidden": [32], "warmup": 100, "batch_size": 32, "learning_rate": 5e-3}
QUICK |= {"algo": "sac", "num_envs": 4, "update_every": 4, "steps": 3000, "log_every": 200}


class Steered(Counter):
    action_space = box(1, low=-1, high=1)


def test_squashed_log_probabilities_equal_torchs():
    output, noise = torch.randn(2, 50, 6, generator=torch.Generator().manual_seed(0)).double()
    policy = Squashed(3)
    action, log_prob = policy.transform(output, noise[:, :3])
    normal = torch.distributions.Normal(*policy.describe(output).values())
    squashed = torch.distributions.TransformedDistribution(
        normal, torch.distributions.TanhTransform()
    )
    assert log_prob.numpy() == approx(squashed.log_prob(action).sum(1).numpy(), abs=1e-6)
    assert policy.transform(1e4 * output, noise[:, :3])[1].isfinite().all()


@pytest.mark.parametrize(("reward", "power"), [(1e-6, 0), (1, 0.5), (1e6, 0)])
def test_actions_follow_the_observation_at_any_scale(train, reward, power):
    run = train(
        lambda: Cue(action_space=LOPSIDED, reward=reward), QUICK | {"priority.power": power}
    )
    assert run.score.mean > 0.85 * reward
    assert inspect_at(run, 0)["value"] == approx(reward, rel=0.2)
    assert LOPSIDED.contains(speedrun.load(run).act(0))


def test_the_temperature_steers_the_entropy(train):
    run = train(lambda: Cue(action_space=LOPSIDED), QUICK | {"target_entropy": -1.5, "steps": 5000})
    entropies = [line["entropy"] for line in metrics(run.path) if "entropy" in line]
    assert entropies[0] > -2 and np.mean(entropies[-6:]) == approx(-3, abs=0.6)


@pytest.mark.parametrize(("ending", "value"), [("terminated", 1), ("truncated", 2)])
def test_a_time_limit_is_not_an_ending(train, ending, value):
    """No action is better than another, so the policy is uniform until its temperature dies."""
    run = train(lambda: Steered(1, ending, shown=False), QUICK | {"gamma": 0.5})
    assert inspect_at(run, [0])["value"] == approx(value, abs=0.05)
    lines = [line for line in metrics(run.path) if "entropy" in line]
    assert np.mean([line["entropy"] for line in lines[:5]]) == approx(math.log(2), abs=0.15)
    assert lines[-1]["temperature"] < 0.001


def test_it_learns_from_images(train):
    space = box(17, 17, low=0, high=255, dtype=np.uint8)
    settings = QUICK | {"steps": 1600, "learning_rate": 2e-3, "env.stack": 1}
    assert train(lambda: Cue(space, box(1, low=-1, high=1)), settings).score.mean > 0.8


@pytest.mark.parametrize("space", [spaces.Discrete(2), box(1)])
def test_other_actions_are_refused(train, space):
    with pytest.raises(UserError, match="SAC needs Box actions with finite bounds"):
        train(lambda: Cue(action_space=space), algo="sac")


def test_it_is_suggested_where_steps_are_costly(capsys):
    settings = {"env.costly": True, "eval.final_episodes": 1}
    speedrun.train(Steered, steps=10, settings=settings)
    assert "--algo sac" in capsys.readouterr().out


def test_an_agent_starts_from_ppos_and_is_exported(train, capsys):
    first = train(Steered, {"policy": "beta"}, steps=300)
    settings = {"start_from": str(first.path), "warmup": 50, "eval.final_episodes": 1}
    run = speedrun.train(Steered, algo="sac", steps=100, settings=settings)
    assert "are new: head, twins.head," in capsys.readouterr().out
    assert speedrun.export(run, onnx="sac.onnx").stat().st_size > 1000
