"""Probe environments: each learner must find values and actions that are known in advance."""

import numpy as np
import pytest
from gymnasium import spaces
from probes import Counter, Cue, Gate, Recall, box, inspect_at, two_samples, weights
from pytest import approx

import speedrun
from speedrun.run.files import read_tensors

QUICK = {
    "ppo": {"steps": 4000, "rollout": 8, "epochs": 4, "learning_rate": 5e-3},
    "a2c": {"steps": 6000, "rollout": 2, "learning_rate": 5e-3},
    "a3c": {"steps": 8000, "rollout": 2, "learning_rate": 5e-3, "processes": 1},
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


@each_learner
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
        (
            spaces.Tuple([LOPSIDED, spaces.Dict(b=spaces.Discrete(3), a=spaces.MultiBinary(2))]),
            "auto",
        ),
        (spaces.Dict(move=spaces.Discrete(3, start=5), push=box(1, low=-1, high=1)), "beta"),
    ],
)
def test_action_spaces(learn, space, policy):
    rate = 2e-3 if space == box(low=0) else 5e-3  # large steps leap past the bound, and stay there
    run = learn(lambda: Cue(action_space=space), policy=policy, steps=8000, learning_rate=rate)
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


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
@pytest.mark.parametrize("telling", ["camera", "speed"])
def test_images_beside_numbers(learn, algo, telling):
    space = spaces.Dict(camera=box(20, 20, 3, low=0, high=255, dtype=np.uint8), speed=box(2))
    first, second = two_samples(space)
    cues = first, first | {telling: second[telling]}
    run = learn(
        lambda: Cue(space, cues=cues), algo, steps=1500, learning_rate=2e-3, **{"env.stack": 1}
    )
    assert run.score.mean == 1
    assert "hwc images as 3x20x20, 2 more inputs" in str(speedrun.load(run).card.interface)


@each_learner
def test_masks_are_obeyed_and_the_best_allowed_action_is_learned(learn, algo):
    run = learn(Gate, algo, **{"eval.greedy": True})
    assert run.score.figures["info.best"] == 1
    agent = speedrun.load(run)
    assert agent.act(0, {"action_mask": [1, 1, 0, 0]}) == 2
    agent.greedy = False
    assert {agent.act(0, mask=[1, 0, 0, 0]) for _ in range(100)} == {1}


@pytest.mark.parametrize(("recurrent", "success"), [(True, 1), (False, approx(0.5, abs=0.2))])
def test_only_a_recurrent_agent_remembers_and_it_obeys_masks(learn, recurrent, success):
    run = learn(
        Recall,
        recurrent=recurrent,
        sequence=8,
        steps=12000,
        learning_rate=1e-3,
        **{"eval.final_episodes": 60},
    )
    assert run.score.figures["info.is_success"] == run.score.mean == success
    agent, answers = speedrun.load(run), []
    for cue in (0, 1):
        agent.reset()
        answers.append([agent.act(x, mask=[1, 1, 0]) for x in (cue, 2, 2, 2)][-1])
    assert answers == [0, 1] or not recurrent


def test_dqn_keeps_its_values_when_a_far_larger_reward_turns_up(learn):
    class Jackpot(Counter):
        seen = 0

        def step(self, action):
            Jackpot.seen += 1
            self.reward = 1000.0 if self.count == 2 and Jackpot.seen > 1500 else 0.001
            return super().step(action)

    run = learn(Jackpot, "dqn", gamma=0.5, capacity=500, **{"eval.every": 10**6})
    assert inspect_at(run, [0])["value"] == approx(250, rel=0.05)


def test_awkward_batches_and_equal_returns_give_no_nan(learn):
    run = learn(lambda: Counter(1000, reward=0), num_envs=1, rollout=65, batch_size=64, steps=200)
    assert all(np.isfinite(values).all() for values in weights(run).values())
    assert inspect_at(run, [0])["value"] == 0


@pytest.fixture
def stepwise_dqn(learn):
    """A run with an update for each step after the tenth, and the tensors of its checkpoint."""

    def run_for(steps, **settings):
        each_step = {"num_envs": 1, "warmup": 9, "update_every": 1}
        run = learn(lambda: Counter(100), "dqn", steps=steps, **each_step, **settings)
        return run, read_tensors(run.path / "checkpoint/state.safetensors", "checkpoint")[0]

    return run_for


@pytest.mark.parametrize(("rule", "moved"), [(0.25, 0.25), (2, 1), (1000, 0)])
def test_target_updates(stepwise_dqn, rule, moved):
    (_, before), (_, after) = (
        stepwise_dqn(steps, target_update=rule, normalize_values=False) for steps in (10, 11)
    )
    start, online = before["learner.weights.vector"], after["learner.weights.vector"]
    assert not online.equal(start)
    expected = start + moved * (online - start)
    assert after["learner.target_weights.vector"].numpy() == approx(expected.numpy(), abs=1e-6)


def test_an_averaged_agent_has_the_mean_of_the_weights(stepwise_dqn):
    settings = {"final_rate_share": 1, "average": 50, "explore.anneal": "none"}
    (_, before), (run, after) = (stepwise_dqn(steps, **settings) for steps in (11, 12))
    first, second = (state["learner.weights.vector"].numpy() for state in (before, after))
    played = [p.numpy().ravel() for p in speedrun.load(run, "last").model.parameters()]
    assert np.abs(first - second).max() > 1e-3
    assert np.concatenate(played) == approx((first + second) / 2, abs=1e-6)


def test_cartpole_is_solved(train):
    run = train("CartPole-v1", {"eval.final_episodes": 30}, until=475)
    assert run.stopped == "until"
    assert speedrun.evaluate(run, episodes=30).mean > 450
