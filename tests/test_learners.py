"""Probe environments: each learner must find values and actions that are known in advance."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Counter, Cue, box, inspect_at, weights
from pytest import approx

import speedrun
from speedrun.run.files import read_tensors

QUICK = {
    "ppo": {"steps": 4000, "rollout": 8, "epochs": 4, "learning_rate": 5e-3},
    "a2c": {"steps": 6000, "rollout": 2, "learning_rate": 5e-3},
    "reinforce": {"steps": 5000, "num_envs": 8},
    "dqn": {
        "steps": 4000,
        "warmup": 100,
        "target_update": 50,
        "learning_rate": 5e-3,
        "batch_size": 32,
    },
}
each_learner = pytest.mark.parametrize("algo", QUICK)


@pytest.fixture
def learn(train):
    def learn(factory, algo="ppo", **settings):
        common = {"network.hidden": [32], "eval.final_episodes": 20}
        return train(factory, common | QUICK[algo] | settings, algo=algo)

    return learn


@each_learner
def test_a_time_limit_is_not_an_ending(learn, algo):
    run = learn(lambda: Counter(5, "truncated", shown=False), algo, gamma=0.9, steps=8000)
    assert inspect_at(run, [0])["value"] == approx(10, abs=0.3)
    assert run.score.mean == 5


@each_learner
@pytest.mark.parametrize("ending", ["terminated", "both"])
def test_values_are_discounted_to_the_end(learn, algo, ending):
    run = learn(lambda: Counter(3, ending), algo, gamma=0.5, **{"network.activation": "relu"})
    assert [inspect_at(run, [count])["value"] for count in range(3)] == approx(
        [1.75, 1.5, 1], abs=0.05
    )


@each_learner
def test_actions_follow_the_observation(learn, algo):
    run = learn(lambda: Cue(action_space=spaces.Discrete(3, start=-1)), algo, steps=2000)
    assert run.score.mean == 1
    figures = inspect_at(run, 0)
    if algo == "dqn":
        assert sorted(figures["q_values"]) == approx([0, 0, 1], abs=0.05)
    else:
        assert max(figures["probabilities"]) > 0.9


def test_resets_reach_no_count_and_no_normaliser(learn):
    run = learn(Counter, steps=960)
    assert run.steps == 3 * run.episodes == 960
    moments = speedrun.load(run, "last").model.input.moments
    assert moments.mean.item() == approx(1, abs=0.02)  # of 0, 1 and 2: nobody acts on the final 3


@pytest.mark.parametrize("algo", ["ppo", "a2c"])
@pytest.mark.parametrize("reward", [1e-6, 1e6])
def test_scales_do_not_matter(learn, algo, reward):
    run = learn(lambda: Cue(box(1), reward=reward, cues=([5000.0], [5010.0])), algo, steps=2000)
    assert run.score.mean == approx(reward)
    assert inspect_at(run, [5000.0])["value"] == approx(reward, rel=0.1)


def test_clipped_rewards_stay_out_of_the_score(learn):
    run = learn(lambda: Counter(1, reward=50), clip_rewards=True, steps=500)
    assert inspect_at(run, [0])["value"] == approx(1, abs=0.05)
    assert run.score.mean == 50


LOPSIDED = spaces.Box(np.float32([2, -300]), np.float32([3, 100]))


@pytest.mark.parametrize(
    ("space", "policy"),
    [
        (spaces.MultiDiscrete([[3, 4], [4, 4]], start=[[1, 0], [-2, 0]]), "auto"),
        (spaces.MultiBinary([3, 2]), "auto"),
        (LOPSIDED, "gaussian"),
        (LOPSIDED, "beta"),
        (box(2, dtype=np.float64), "auto"),
        (box(low=0), "auto"),
    ],
)
def test_action_spaces(learn, space, policy):
    run = learn(lambda: Cue(action_space=space), policy=policy, steps=8000)
    assert run.score.mean > 0.85
    assert space.contains(speedrun.load(run).act(0))


def test_nested_observations(learn):
    inner = spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiBinary([2, 2])])
    space = spaces.Dict([("z", box(2, dtype=np.float64)), ("a", inner)])
    run = learn(lambda: Cue(space), steps=1000)
    agent, env = speedrun.load(run), Cue(space)
    assert tuple(agent.act(cue) for cue in env.cues) == env.answers


@pytest.mark.parametrize(
    ("space", "layout", "algo", "precision"),
    [
        (box(20, 30, 3, low=0, high=255, dtype=np.uint8), "hwc", "ppo", "float32"),
        (box(3, 20, 30, low=0, high=1), "chw", "ppo", "bfloat16"),
        (box(17, 17, low=0, high=255, dtype=np.uint8), "hw", "dqn", "float32"),
        (box(17, 17, low=-1, high=1), "hw", "dqn", "bfloat16"),
        (box(20, 20), "none", "ppo", "auto"),
    ],
)
def test_images(learn, space, layout, algo, precision):
    run = learn(lambda: Cue(space), algo, steps=600, precision=precision, learning_rate=1e-3)
    agent, env = speedrun.load(run), Cue(space)
    assert agent.card.interface.env.image.layout == layout
    for cue, answer in zip(env.cues, env.answers, strict=True):
        agent.reset()
        assert agent.act(cue) == answer


def test_awkward_batches_and_equal_returns_give_no_nan(learn):
    run = learn(lambda: Counter(1000, reward=0), num_envs=1, rollout=65, batch_size=64, steps=200)
    assert all(np.isfinite(values).all() for values in weights(run).values())
    assert inspect_at(run, [0])["value"] == 0


@pytest.mark.parametrize(("rule", "moved"), [(0.25, 0.25), (2, 1), (1000, 0)])
def test_target_updates(learn, rule, moved):
    def state(steps):
        run = learn(
            lambda: Counter(100),
            "dqn",
            steps=steps,
            num_envs=1,
            warmup=9,
            update_every=1,
            target_update=rule,
        )
        return read_tensors(run.path / "checkpoint/state.safetensors", "checkpoint")[0]

    start, after = state(10)["learner.weights.vector"], state(11)  # one update lies between
    online, target = after["learner.weights.vector"], after["learner.target_weights.vector"]
    assert not online.equal(start)
    assert target.numpy() == approx((start + moved * (online - start)).numpy(), abs=1e-6)


def test_an_averaged_agent_has_the_mean_of_the_weights(learn):
    def state(steps):
        run = learn(
            lambda: Counter(100),
            "dqn",
            steps=steps,
            num_envs=1,
            warmup=9,
            update_every=1,
            final_rate_share=1,
            average=50,
            **{"explore.anneal": "none"},
        )
        tensors, _ = read_tensors(run.path / "checkpoint/state.safetensors", "checkpoint")
        played = [p.numpy().ravel() for p in speedrun.load(run, "last").model.parameters()]
        return tensors["learner.weights.vector"].numpy(), np.concatenate(played)

    (first, _), (second, played) = state(11), state(12)
    assert np.abs(first - second).max() > 1e-3
    assert played == approx((first + second) / 2, abs=1e-6)


def test_cartpole_is_solved(train):
    run = train("CartPole-v1", {"eval.final_episodes": 30}, until=475)
    assert run.stopped == "until"
    assert speedrun.evaluate(run, episodes=30).mean > 450
