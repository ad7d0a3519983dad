"""Pseudo-counts and random network distillation."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import Counter, Cue, box, inspect_at, metrics, open_env
from pytest import approx

from speedrun.core.types import FACTS, Step
from speedrun.explore.bonus import Bonus, BonusSettings
from speedrun.explore.counts import count_bonus, pseudo_count
from speedrun.run.files import read_tensors

PICTURE = box(16, 16, low=0, high=255, dtype=np.uint8)


def showing(observations, first=False, room=0):
    rows = len(observations)
    facts, no = np.zeros(rows, FACTS), np.zeros(rows, bool)
    facts["room"] = room
    return Step(np.array(observations), np.zeros(rows), no, no, no | first, ~(no | first), 0, facts)


def counted(counts, frames):
    """The pseudo-count of a frame whose pixels have these counts."""
    return pseudo_count(np.zeros(len(counts), np.uint8), np.array([counts], np.uint32), frames)


def test_the_published_example():
    rho, after = Fraction(9, 1000), Fraction(40, 1331)
    exact, ours = rho * (1 - after) / (after - rho), counted([1, 1, 9], 10)
    assert ours / (1 + ours) == approx(float(rho / after)) == approx(0.299475)
    assert (exact, ours) == (Fraction(11619, 28021), approx(11979 / 28021))
    bonuses = count_bonus(np.array([float(exact), ours]), 0.01, 2)
    assert bonuses == approx([0.0153456, 0.0151186], abs=1e-7)


@pytest.mark.parametrize("power", [1, 2, 2.2, 5])
def test_a_new_frame_earns_ten_betas(power):
    assert counted([0, 0], 0) == counted([5, 0], 5) == 0
    assert count_bonus(0, 0.02, power) == approx(0.2)


@given(st.integers(0, 1000), st.integers(2, 9))
def test_the_kernel_equals_a_direct_computation(seed, levels):
    frames = np.random.default_rng(seed).integers(levels, size=(60, 12), dtype=np.uint8)
    counts = np.zeros((levels, 12), np.uint32)
    for n, frame in enumerate(frames):
        c = (frames[:n] == frame).sum(0)
        q = np.prod(c / n) / np.prod((c + 1) / (n + 1)) if n else 0
        assert pseudo_count(frame, counts, n) == approx(q / (1 - q), rel=1e-10)
    assert (counts.sum(0) == 60).all()


@pytest.mark.parametrize("rare", [10**8 - 1, 10**7, 10**3, 10, 1])
def test_a_hundred_million_frames_neither_overflow_nor_underflow(rare):
    n, counts = 10**8, [rare] * 882 + [10**8] * 882
    log_q = 882 * math.log1p(-(n - rare) / (n * (rare + 1)))
    expected = math.exp(log_q) / -math.expm1(log_q)
    assert 0 < counted(counts, n) == approx(expected, rel=1e-9)
    assert counted([n] * 1764, n) == 1e20


def bonus_of(target, rows=1, apart=False, **settings):
    return Bonus(BonusSettings(**settings), open_env(target)[1], range(rows), apart, 0)


def test_levels_run_to_127_and_resets_are_counted_but_unpaid():
    bonus = bonus_of(lambda: Cue(PICTURE), kind="counts")
    frame = np.full((1, 16, 16), 255, np.uint8)
    frame[0, 0, :3] = 0, 2, 3
    assert bonus(showing([frame], first=True)) == 0
    assert bonus.measure.counts[0, 0].argmax(0)[:4].tolist() == [0, 0, 1, 127]
    assert bonus(showing([frame])) < 1e-9
    assert bonus.pictures()["counts"][0, 0, 0, 0, :4].tolist() == [0, 0, 2, 255]


@pytest.mark.parametrize(("apart", "second"), [(True, 0.3), (False, 0)])
def test_workers_have_their_own_tables_and_settings(apart, second):
    bonus = bonus_of(lambda: Cue(PICTURE), 2, apart, kind="counts", beta=[0.01, 0.03])
    assert bonus(showing(np.zeros((2, 1, 16, 16), np.uint8))) == approx([0.1, second], abs=1e-9)


def test_each_room_can_have_its_own_table():
    bonus = bonus_of("ALE/MontezumaRevenge-v5", kind="counts", per_room=True)
    frame = np.zeros((1, 1, 84, 84), np.uint8)
    paid = [bonus(showing(frame, room=room)).item() for room in (1, 1, 5)]
    assert paid == approx([0.1, 0, 0.1], abs=1e-9)
    assert bonus.measure.frames[0, [1, 5]].tolist() == [2, 1]
    assert bonus.measure.counts.shape == (1, 24, 128, 42 * 42)


def test_distillation_pays_more_for_what_it_has_not_seen():
    bonus, rng = bonus_of("CartPole-v1", 64, kind="rnd", beta=1), np.random.default_rng(0)
    known = np.float32([[1, 0, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    for _ in range(100):
        usual = bonus(showing(known[rng.integers(3, size=64)])).mean()
    assert bonus(showing(np.ones((64, 4), np.float32))).min() > 10 * usual


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_a_bonus_is_learned_from_and_never_scored(train, algo):
    class Static(Counter):
        observation_space = PICTURE

        def reset(self, *, seed=None, options=None):
            super().reset(seed=seed)
            return self.noise(), {}

        def step(self, action):
            return self.noise(), *super().step(action)[1:]

        def noise(self):
            return self.np_random.integers(256, size=(16, 16), dtype=np.uint8)

    settings = {"bonus.kind": "counts", "bonus.beta": 0.5, "num_envs": 4, "network.hidden": [8]}
    settings |= {"rollout": 16} if algo == "ppo" else {"warmup": 20, "update_every": 1}
    run = train(lambda: Static(1, reward=0), settings, algo=algo, steps=250)
    assert run.score.mean == 0 and {x.get("score", 0) for x in metrics(run.path)} == {0}
    assert inspect_at(run, PICTURE.sample())["value"] > 2
    pictures, _ = read_tensors(run.path / "pictures.safetensors", "pictures")
    assert pictures["counts"].shape == (1, 3, 1, 16, 16)
