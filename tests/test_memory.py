import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from probes import Counter, open_env
from pytest import approx

from speedrun.core.types import Step
from speedrun.memory import replay
from speedrun.memory.history import History
from speedrun.memory.rollout import Rollout
from speedrun.memory.timeline import Timeline
from speedrun.nets.models import Blueprint
from speedrun.nets.settings import NetworkSettings

GAMMA = 0.9


def play(seed, ticks, span, stack=1, padding="repeat", width=2, after=lambda timeline: None):
    """Fill a timeline with random episodes. Also gives a naive record of each transition:
    (stack, action, reward, terminated, next stack), by its end tick and environment."""
    _, interface = open_env(Counter, stack=stack, padding=padding)
    model = Blueprint(kind="q", network=NetworkSettings(hidden=())).build(interface)
    timeline, history = (
        Timeline(model, interface, width, span, "capacity"),
        History(model, interface),
    )
    rng, naive, seen, first = np.random.default_rng(seed), {}, [None] * width, np.ones(width, bool)
    for tick in range(ticks):
        observation = 1 + tick * width + np.arange(width, dtype=np.float32)[:, None]
        action, reward = rng.integers(2, size=(width, 1)), rng.normal(size=width) * ~first
        ended = ~first & (rng.random(width) < 0.25)
        terminated = ended & (rng.random(width) < 0.5)
        view = history.push(observation, first)
        timeline.add(
            action,
            Step(observation, reward, terminated, ended & ~terminated, first, ~first, 0, 0),
            view,
        )
        after(timeline)
        for env, (frame,) in enumerate(observation):
            before = [frame * (padding == "repeat")] * stack if first[env] else seen[env]
            seen[env] = [*before[1:], frame]
            assert view.stacks[env].flatten().tolist() == seen[env]
            if not first[env]:
                naive[tick, env] = (before, action[env, 0], reward[env], terminated[env], seen[env])
        first = ended
    return timeline, naive


@given(
    st.integers(0, 1000),
    st.integers(2, 50),
    st.integers(2, 20),
    st.integers(1, 4),
    st.sampled_from(["repeat", "zeros"]),
    st.integers(1, 5),
)
def test_replay_equals_a_naive_buffer(seed, ticks, span, stack, padding, n):
    timeline, naive = play(seed, ticks, span, stack, padding)
    tick, env = replay.draw(timeline, 600, np.random.default_rng(seed))
    assert set(zip(tick, env, strict=True)) >= {key for key in naive if key[0] >= ticks - span}
    batch = replay.transitions(timeline, tick[:30], env[:30], n, GAMMA)
    for i in range(30):
        chain = [naive[tick[i], env[i]]]
        while len(chain) < n and (tick[i] + len(chain), env[i]) in naive:
            chain.append(naive[tick[i] + len(chain), env[i]])
        assert batch.view.stacks[i].flatten().tolist() == chain[0][0]
        assert batch.action[i] == chain[0][1]
        assert batch.reward[i] == approx(
            sum(GAMMA**k * link[2] for k, link in enumerate(chain)), abs=1e-5
        )
        assert batch.discount[i] == approx(0 if chain[-1][3] else GAMMA ** len(chain))
        assert batch.next_view.stacks[i].flatten().tolist() == chain[-1][4]


@pytest.mark.parametrize("extra", [0, 10])
def test_without_replacement_repeats_only_when_it_must(extra):
    timeline, naive = play(0, 20, 100)
    drawn = list(
        zip(
            *replay.draw(timeline, len(naive) + extra, np.random.default_rng(0), False), strict=True
        )
    )
    assert len(drawn) == len(naive) + extra
    assert set(drawn) <= naive.keys() if extra else set(drawn) == naive.keys()


@given(st.integers(0, 1000), st.integers(2, 30), st.integers(1, 8))
def test_sequences_hold_each_decision_once_and_in_order(seed, ticks, length):
    timeline, _ = play(seed, ticks, 40)
    rollout = Rollout(timeline, 0)
    view, chosen = rollout.sequences(rollout.stretches(length), length)
    assert sorted(chosen) == list(range(len(rollout.decisions)))
    assert view.stacks[view.keep].equal(rollout.view(rollout.decisions[chosen]).stacks)


def test_an_atari_step_takes_one_frame_of_memory():
    _, interface = open_env("ALE/Pong-v5")
    model = Blueprint(kind="q", network=NetworkSettings()).build(interface)
    assert Timeline(model, interface, 10, 1000, "capacity")._frames.nbytes == approx(
        10_000 * 84 * 84, rel=0.01
    )
