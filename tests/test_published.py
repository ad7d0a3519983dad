"""The recipes are the systems that their authors describe."""

import math
from contextlib import ExitStack

import numpy as np
import pytest
import torch
from probes import job_of, metrics, open_env
from pytest import approx

import speedrun
from speedrun.envs.rows import make_simulator
from speedrun.memory.replay import Transitions
from speedrun.nets.view import View
from speedrun.run.setup import assemble
from speedrun.show.terminal import Silent


def learner_of(recipe, settings=None):
    with ExitStack() as stack:
        job = job_of(recipe, settings={"env.workers": 0} | (settings or {}))
        return assemble(job, stack, Silent()).learner


@pytest.fixture(scope="module")
def nature():
    return learner_of("pong-nature-dqn", {"precision": "float32"})


@pytest.mark.parametrize(
    ("recipe", "settings", "count"),
    [
        ("cartpole-reinforce", {}, 25),
        ("cartpole-reinforce", {"network.hidden": [128]}, 769),
        ("cartpole-double-dqn", {}, 658),
        ("cartpole-double-dqn", {"dueling": "avg"}, 675),
        ("pong-nature-dqn", {}, 1_685_667),
        ("carracing-beta-ppo", {}, 445_955),
        ("montezuma-a3c", {"processes": 1}, 681_027),
        ("montezuma-a3c", {"processes": 1, "recurrent": True}, 1_206_339),
    ],
)
def test_parameter_counts(recipe, settings, count):
    assert len(learner_of(recipe, settings).weights.vector) == count


def test_nature_sizes_and_first_values(nature):
    frames = torch.randint(256, (1, 1, 84, 84), dtype=torch.uint8)
    stacks = nature.model.input.pack(frames)[:, None].repeat_interleave(4, 1)
    x, sizes = nature.model.input(stacks), []
    for convolution in nature.model.convolutions.layers:
        x = convolution(x)
        sizes.append(x.shape[1:3])
    assert sizes == [(20, 20), (9, 9), (7, 7)]
    assert x.numel() == 3136
    assert nature.model(View(stacks)).tolist() == [[0, 0, 0]]


def test_nature_clips_the_error_and_keeps_its_gradient(nature):
    """An error of 4 gives -1/48. The original's faulty clipping gave -1/192."""
    stacks = torch.zeros(32, 4, *nature.model.input.frame_shape, dtype=torch.uint8)
    reward = torch.tensor([4.0] + [0] * 31)
    loss, _ = nature.loss(
        Transitions(View(stacks), torch.zeros(32, 1).long(), reward, torch.zeros(32), View(stacks))
    )
    assert torch.autograd.grad(loss, nature.model.head.bias)[0].tolist() == approx([-1 / 48, 0, 0])


def test_nature_epsilon(nature):
    def epsilon(decrements):
        return nature.settings.explore.at(100 + decrements, 0).epsilon

    assert [epsilon(n) for n in (-100, 0, 1, 899_999)] == approx(
        [1, 1, 1 - 1e-6, 0.100001], abs=1e-9
    )
    assert epsilon(900_000) == epsilon(2_000_000) == 0.1


def test_beta_ppo_network_and_minibatches():
    learner = learner_of("carracing-beta-ppo", {"precision": "float32"})
    model = learner.model
    x, sizes = (
        model.input(model.input.pack(torch.zeros(1, 4, 96, 96, dtype=torch.uint8))[:, None]),
        [],
    )
    for layer in model.convolutions.layers:
        x = layer(x)
        sizes.append(x.shape[1])
    assert sizes == [47, 23, 11, 5, 3, 1]
    assert sum(p.numel() for p in model.convolutions.parameters()) == 393_848
    first = model.convolutions.layers[0]
    assert first.weight.abs().max().item() == approx(math.sqrt(2 * 6 / (16 * (4 + 8))), rel=0.02)
    assert first.bias.unique().item() == approx(0.1)
    assert [len(chosen) for chosen in learner.minibatches(2000)] == ([128] * 15 + [80]) * 8
    assert [len(chosen) for chosen in learner.minibatches(129)] == [129] * 8


def test_the_middle_of_three_betas_is_half_of_each_pedal():
    assert open_env("CarRacing-v3")[1].actions.decode(np.zeros((1, 3))).tolist() == [[0, 0.5, 0.5]]


def cartpole_from(state):
    simulator = make_simulator(*open_env("CartPole-v1"))
    simulator.reset(0, True)
    simulator._env.unwrapped.state = np.array(state, float)
    return simulator


def test_the_stock_cartpole_has_the_published_physics():
    simulator = cartpole_from([0, 0, 0, 0])
    steps = [simulator.step(1) for _ in range(9)]
    assert steps[0][0] == approx([0, 0.195122, 0, -0.292683], abs=1e-6)
    assert [step[2] for step in steps] == [False] * 8 + [True]
    after = cartpole_from([0.02735838, -0.2061478, -0.0381168, 0.20968898]).step(1)[0]
    assert after == approx([0.02323542, -0.01050215, -0.03392302, -0.09476996], abs=1e-7)


def test_reinforce_takes_one_step_for_twenty_games(train):
    run = train("cartpole-reinforce", episodes=60)
    assert run.episodes == 60
    assert [line["updates"] for line in metrics(run.path) if "updates" in line][-1] == 3


@pytest.mark.parametrize("recipe", speedrun.recipes())
def test_every_recipe_trains_and_is_scored(train, recipe):
    settings = {"eval.max_steps": 3, "num_envs": 2} | ({"warmup": 100} if recipe == "pong" else {})
    run = train(recipe, settings, steps=120)
    assert 120 <= run.steps <= 128
    assert math.isfinite(run.score.mean)
