import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from speedrun.ops import losses
from speedrun.ops.returns import generalized_advantages, n_step_returns, standardize
from speedrun.ops.values import dueling_values, q_target


def returns_of(rewards, gamma=0.95):
    reward = np.array(rewards, float)[:, None]
    ended = np.arange(len(reward))[:, None] == len(reward) - 1
    acted, value = np.ones_like(ended), np.zeros((len(reward) + 1, 1))
    return generalized_advantages(reward, ended, acted, value, gamma, 1.0)[:, 0]


def test_discounted_returns():
    assert returns_of([1, 1, 1, 1, 0]) == approx([3.709875, 2.8525, 1.95, 1, 0])


def test_returns_are_standardised_over_all_games():
    returns = np.concatenate([returns_of([1, 0]), returns_of([1, 1, 0])])
    assert (returns.mean(), returns.std()) == approx((0.79, 0.732393), abs=1e-6)
    expected = [0.286731, -1.078655, 1.583848, 0.286731, -1.078655]
    assert standardize(returns) == approx(expected, abs=1e-6)


@pytest.mark.parametrize("values", [[0.0, 0.0], [0.1] * 7, [3e9] * 3, [5.0]])
def test_equal_returns_standardise_to_zero(values):
    assert not standardize(np.array(values)).any()


def test_standardising_ignores_scale():
    assert standardize(np.array([1e-12, 3e-12])) == approx([-1, 1])


@pytest.mark.parametrize(("least", "size"), [(0.5, 1), (4, 0.25)])
def test_a_small_spread_is_not_magnified(least, size):
    assert standardize(np.array([1.0, 3.0]), least) == approx([-size, size])


@given(st.integers(0, 10_000), st.floats(0, 1), st.floats(0, 1))
def test_gae_is_a_mixture_of_n_step_returns(seed, gamma, lambda_):
    rng, steps = np.random.default_rng(seed), 8
    acted, terminated = np.ones((steps, 1), bool), np.zeros((steps, 1), bool)
    end = rng.integers(1, steps + 1)
    acted[end : end + 1], terminated[end - 1] = False, rng.random() < 0.5
    reward, value = rng.normal(size=(steps, 1)), rng.normal(size=(steps + 1, 1))
    mixture = 0
    for n in range(1, steps + 1):
        total, discount, length = n_step_returns(reward[:n], terminated[:n], acted[:n], gamma)
        weight = lambda_ ** (n - 1) * (1 - lambda_ if n < steps else 1)
        mixture += weight * (total + discount * value[length, 0])
        assert length == min(n, end)
    advantage = generalized_advantages(reward, terminated, acted, value, gamma, lambda_)
    assert advantage[0] == approx(mixture - value[0])


@given(st.integers(0, 10_000), st.floats(0, 1))
def test_returns_equal_a_naive_sum_over_many_episodes(seed, gamma):
    rng, rows, expected, value = np.random.default_rng(seed), [], [], [0.0]
    for _ in range(4):
        rewards, ends, last = rng.normal(size=rng.integers(1, 6)), rng.random() < 0.5, rng.normal()
        for t in range(len(rewards)):
            rest = [*rewards[t:], 0 if ends else last]
            expected.append(sum(gamma**k * x for k, x in enumerate(rest)))
            rows.append((rewards[t], ends and t == len(rewards) - 1, True))
        rows.append((0, False, False))
        value += [*rng.normal(size=len(rewards) - 1), last, rng.normal()]
    reward, terminated, acted, value = (
        np.array(x)[:, None] for x in (*zip(*rows, strict=True), value)
    )
    returns = generalized_advantages(reward, terminated, acted, value, gamma, 1) + value[:-1]
    assert returns[acted] == approx(expected)


@pytest.mark.parametrize(
    ("kind", "expected"), [("avg", [0, 2]), ("max", [-1, 1]), ("naive", [2, 4])]
)
def test_dueling(kind, expected):
    assert dueling_values(torch.tensor([[1.0, 1, 3]]), kind)[0].tolist() == expected


def test_plain_and_double_targets():
    online, target = torch.tensor([[1.0, 2]]), torch.tensor([[5.0, 3]])
    reward, discount = torch.ones(1), torch.tensor([0.99])
    assert q_target(reward, discount, target, target).item() == approx(5.95)
    assert q_target(reward, discount, target, online).item() == approx(3.97)


def test_huber():
    prediction, target = torch.zeros(1), torch.tensor([3.0])
    assert losses.huber(prediction, target).item() == 4.5
    assert losses.huber(prediction, target, 1).item() == 2.5


@pytest.mark.parametrize(("advantage", "expected"), [(2.0, -2.2), (-2.0, 2.6)])
def test_clipped_surrogate(advantage, expected):
    loss = losses.clipped_surrogate(torch.tensor([1.3]), torch.tensor([advantage]), 0.1)
    assert loss.item() == approx(expected)
