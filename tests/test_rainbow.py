"""Prioritised replay, noisy layers and value distributions."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from probes import Counter, Cue, Gate, inspect_at
from pytest import approx
from test_memory import play

import speedrun
from speedrun.memory.priorities import Priorities, PrioritySettings
from speedrun.nets.layers import Noise, NoisyDense
from speedrun.ops.values import project

QUICK = {"algo": "dqn", "network.hidden": [32], "warmup": 100, "batch_size": 32, "steps": 4000}
QUICK |= {"target_update": 50, "learning_rate": 1e-2, "eval.final_episodes": 20}
RAINBOW = {"priority.power": 0.5, "noisy": 0.5, "atoms": 21, "support": [-1, 4]}
RAINBOW |= {"explore.policy": "greedy", "explore.anneal": "none"}


class Coin(Counter):
    """One step, which pays 1 one time in five."""

    def step(self, action):
        return self.array, float(self.np_random.random() < 0.2), True, False, {}


def prioritised(seed, ticks, span, stack=1, **settings):
    made = []

    def note(timeline):
        made.append(made[0] if made else Priorities(PrioritySettings(**settings), timeline))
        made[0].add()

    return play(seed, ticks, span, stack, after=note)[1], made[0]


@given(st.integers(0, 1000), st.integers(2, 50), st.integers(2, 20), st.integers(1, 4))
def test_every_whole_transition_is_drawn_and_no_other(seed, ticks, span, stack):
    naive, priorities = prioritised(seed, ticks, span, stack, power=1)
    tick, env, weight = priorities.draw(2000, np.random.default_rng(0), 0)
    oldest = priorities._timeline.oldest
    assert set(zip(tick, env, strict=True)) == {key for key in naive if key[0] > oldest}
    assert (weight == 1).all()


@pytest.mark.parametrize(("done", "correction"), [(0, 0.4), (1, 1)])
def test_draws_follow_the_priorities_and_weights_undo_that(done, correction):
    naive, priorities = prioritised(0, 6, 10, power=0.5)
    errors = np.arange(1.0, len(naive) + 1) ** 2
    priorities.update(*np.array(list(naive)).T, errors)
    tick, env, weight = priorities.draw(100_000, np.random.default_rng(0), done)
    for (at, row), priority in zip(naive, errors**0.5, strict=True):
        drawn = (tick == at) & (env == row)
        assert drawn.mean() == approx(priority / (errors**0.5).sum(), abs=0.005)
        assert weight[drawn][0] == approx(priority**-correction, rel=1e-4)


def test_a_projection_shares_each_chance_between_its_neighbours():
    chances, values = torch.tensor([[0.4, 0.1, 0.2, 0.3]]), torch.tensor([[-9, 0.5, 2, 6]])
    shared = project(chances, values, torch.tensor([0.0, 2, 4, 6]))
    assert shared[0].tolist() == approx([0.4 + 0.075, 0.025 + 0.2, 0, 0.3])


def test_a_noisy_layer_equals_its_weights_with_factorised_noise():
    layer, x = NoisyDense(4, 3, "torch", None, 0.5), torch.ones(2, 4)
    assert layer.forward(x).equal(torch.addmm(layer.bias, x, layer.weight.T))
    Noise(layer).draw(np.random.default_rng(0))
    normal = torch.tensor(np.random.default_rng(0).standard_normal(7, np.float32))
    before, after = (normal.sign() * normal.abs().sqrt()).split([4, 3])
    weight, bias = layer.weight + 0.25 * after.outer(before), layer.bias + 0.25 * after
    assert torch.allclose(layer.forward(x), x @ weight.T + bias, atol=1e-6)


def test_rainbow_discounts_to_the_end(train):
    run = train(Counter, QUICK | RAINBOW | {"gamma": 0.5, "n_step": 1})
    values = [inspect_at(run, [count])["value"] for count in range(3)]
    assert values == approx([1.75, 1.5, 1], abs=0.05)


def test_a_distribution_is_learned_whole_though_priorities_favour_its_rare_side(train):
    run = train(
        Coin, QUICK | RAINBOW | {"priority.power": 1, "priority.correction": 1, "steps": 6000}
    )
    agent = speedrun.load(run, "last")
    agent.act([0])
    chances = agent.model.log_chances(agent._history.view).exp()[0].mean(0)
    assert chances[[4, 8]].tolist() == approx([0.8, 0.2], abs=0.05)


@pytest.mark.parametrize("env", [Cue, Gate])
def test_noise_alone_explores_and_masks_hold(train, env):
    run = train(env, QUICK | RAINBOW | {"eval.greedy": True})
    assert run.score.figures.get("info.best", run.score.mean) == 1


def test_the_support_cannot_move_under_a_run_and_noise_is_not_exported(train):
    run = train(Cue, QUICK | {"atoms": 5, "noisy": 0.5, "steps": 200})
    with pytest.raises(speedrun.UserError, match="gamma and clip_rewards cannot change"):
        speedrun.resume(run, env=Cue, steps=300, settings={"gamma": 0.5})
    assert speedrun.export(run, onnx="rainbow.onnx").stat().st_size > 1000


def test_the_default_support_holds_every_return(train):
    run = train(lambda: Counter(5, "truncated", 7, False), QUICK | {"atoms": 51, "gamma": 0.95})
    assert inspect_at(run, [0])["value"] == approx(140, rel=0.05)
