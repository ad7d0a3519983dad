import os
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace

import numpy as np
import psutil
import pytest
import torch
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from probes import Counter, Cue, Faulty, Noisy, SeedEcho, box, job_of, open_env, weights
from pytest import approx

import speedrun
from speedrun.core.processes import Worker, spare_worker
from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.actions import Actions
from speedrun.envs.batch import Schedule
from speedrun.envs.observations import Vectors
from speedrun.envs.pool import Pool
from speedrun.envs.probe import StepCost, probe
from speedrun.envs.spaces import dump_space, load_space
from speedrun.envs.vector import VectorBatch
from speedrun.run import resources
from speedrun.run.resources import choose_workers
from speedrun.run.tables import read_table

SEEDS = EpisodeSeeds("train", 0)
ENDLESS = Schedule(SEEDS)


def ticks(envs, count, schedule=ENDLESS):
    with closing(envs):
        steps = [[x.copy() for x in envs.start(schedule)[:6]]]
        for _ in range(count):
            envs.send(np.ones((envs.size, 1), int))
            steps.append([x.copy() for x in envs.receive()[:6]])
    return [np.array(column) for column in zip(*steps, strict=True)]


def test_the_final_observation_is_shown_and_the_reset_is_no_step():
    observation, reward, terminated, truncated, first, acted = ticks(Pool(*open_env(Counter), 1), 5)
    assert observation.ravel().tolist() == [0, 1, 2, 3, 0, 1]
    assert reward.ravel().tolist() == acted.ravel().tolist() == [0, 1, 1, 1, 0, 1]
    assert terminated.ravel().tolist() == [0, 0, 0, 1, 0, 0]
    assert (first == ~acted).all() and not truncated.any()


def test_the_vector_entry_point_keeps_the_protocol():
    envs = VectorBatch.open(*open_env("CartPole-v1"), 8)
    observation, reward, terminated, _, first, acted = ticks(envs, 40)
    assert terminated.sum() >= 16
    assert (first[1:] == terminated[:-1]).all() and (reward == acted).all()
    assert (np.abs(observation[terminated][:, 2]) > 0.209).all()
    assert (np.abs(observation[first]) <= 0.05).all()


def test_a_quota_plays_each_seed_once_however_long_it_takes():
    _, reward, *_ = ticks(Pool(*open_env(SeedEcho), 2), 60, Schedule(SEEDS, episodes=7))
    assert sorted(reward[reward > 0]) == [SEEDS.of(k) for k in range(7)]


def test_runs_and_purposes_share_no_seeds():
    purposes = ("train", "select", "confirm", "test")
    starts = sorted(EpisodeSeeds(purpose, seed).of(0) for purpose in purposes for seed in range(20))
    assert np.diff(starts).min() > 1_000_000
    assert starts[0] > 1_000_000 and starts[-1] < 2**31


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_workers_do_not_change_the_result(train, algo):
    settings = {"env.vectorize": False, "num_envs": 5, "env.stack": 2}
    alone, shared = (
        train("CartPole-v1", settings | {"env.workers": n}, algo=algo, steps=1300) for n in (0, 2)
    )
    assert weights(alone) == weights(shared)
    assert not psutil.Process().children()


def test_an_env_may_print_in_a_worker():
    observation, *_ = ticks(Pool(*open_env(Noisy), 1, workers=1, join_in=False), 2)
    assert observation.ravel().tolist() == [0, 1, 2]


def test_workers_need_no_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(
        "import gymnasium, speedrun\n"
        "from gymnasium.envs.classic_control import CartPoleEnv\n"
        "class Mine(CartPoleEnv): pass\n"
        "gymnasium.register('Mine-v0', '__main__:Mine', max_episode_steps=5)\n"
        "settings = {'env.workers': 1, 'eval.max_steps': 5, 'steps': 32}\n"
        "for target in (Mine, 'Mine-v0'):\n"
        "    print(speedrun.train(target, settings=settings, quiet=True).score.mean)\n"
    )
    assert subprocess.check_output([sys.executable, "script.py"], text=True) == "5.0\n5.0\n"


def test_workers_follow_the_cost_of_a_step():
    assert choose_workers(StepCost(5e-6, False), 16, 7, join_in=True) == 0
    assert choose_workers(StepCost(2e-4, False), 16, 1, join_in=True) == 1
    assert choose_workers(StepCost(1.0, False), 1, 7, join_in=True) == 0
    assert choose_workers(StepCost(0.02, True), 16, 1, join_in=False) == 16


@pytest.mark.parametrize("seconds", [1.5e-4, 8e-4])
@pytest.mark.parametrize(
    ("recipe", "weights", "workers", "threads"),
    [("pong", 2.4e5, 1, 1), ("pong-nature-dqn", 1.7e6, 0, 2), ("pong-rainbow", 6.5e6, 0, 2)],
)
def test_a_large_learner_keeps_both_cores(monkeypatch, seconds, recipe, weights, workers, threads):
    for name in ("fair_cores", "usable_cores"):
        monkeypatch.setattr(resources, name, lambda: 2)
    job = replace(job_of(recipe, settings={"device": "cpu"}), cost=StepCost(seconds, False))
    run = resources.settle(job, weights).run
    assert (run.env.workers, run.threads) == (workers, threads)


class Sleepy(Counter):
    def step(self, action):
        time.sleep(0.003)
        return super().step(action)


def test_a_waiting_env_is_recognised():
    assert probe(*open_env(Sleepy)).waits


def test_an_env_that_cannot_be_pickled_runs_here(train):
    lock = threading.Lock()
    run = train(lambda: lock and Sleepy(), {"env.workers": "auto", "num_envs": 2}, steps=10)
    assert read_table(run.path / "config.toml")["env"]["workers"] == 0


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("nan", 0, r"step 30\): the observation holds NaN"),
        ("reward", 0, r"step 30\): the reward holds NaN or infinity"),
        ("shape", 0, r"step 30 of its episode\): the observation has 2 numbers, not 1"),
        ("raise", 1, r"step 30 of.*probes.py.*the simulator's own words"),
        ("die", 1, r"died \(status 7\)"),
    ],
)
def test_faults_are_named(train, fault, workers, message):
    with pytest.raises(speedrun.RunError, match=f"(?s)python:Faulty.*{message}"):
        train(Faulty, {"env.kwargs.fault": fault, "env.workers": workers}, algo="dqn", steps=1000)
    assert not psutil.Process().children()


leaves = st.sampled_from(
    [
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[3, 4], [4, 4]]),
        spaces.MultiBinary((3, 2)),
        box(),
        box(2, low=0, high=9, dtype=np.uint8),
        spaces.Box(np.array([0, -np.inf, 5]), np.array([np.inf, 1e-3, 6]), dtype=np.float64),
        spaces.Box(np.float32([0.1, -0.7]), np.float32([0.3, 1e4])),
    ]
)


def nestings(inner):
    return st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple) | st.dictionaries(
        st.sampled_from("zab"), inner, min_size=1
    ).map(lambda parts: spaces.Dict(list(parts.items())))


@given(st.recursive(leaves, nestings, max_leaves=5))
def test_spaces_survive_saving(space):
    loaded, sample = load_space(dump_space(space)), space.sample()
    assert loaded == space
    assert np.array_equal(spaces.flatten(loaded, sample), spaces.flatten(space, sample))


@given(st.recursive(leaves, nestings, max_leaves=5))
def test_observations_flatten_as_gymnasium_does(space):
    space.seed(0)
    sample = space.sample()
    assert Vectors(space)(sample) == approx(spaces.flatten(space, sample), rel=1e-6)


@given(st.recursive(leaves, nestings, max_leaves=5), st.floats(-1e6, 1e6))
def test_every_action_is_in_its_space(space, number):
    actions = Actions(space)
    row = [int(abs(number)) % n for n in actions.choices] + [number] * actions.reals
    assert space.contains(actions.one(actions.decode(np.array([row], actions.dtype)), 0))


@settings(max_examples=12)
@given(*[st.recursive(leaves, nestings, max_leaves=4)] * 2)
def test_any_nested_spaces_train_and_act(observations, actions):
    quick = {"num_envs": 2, "rollout": 4, "epochs": 1, "eval.episodes": 1, "eval.final_episodes": 1}
    run = speedrun.train(lambda: Cue(observations, actions), steps=16, settings=quick, quiet=True)
    assert actions.contains(speedrun.load(run).act(observations.sample()))


@pytest.mark.parametrize(
    "mask",
    [
        [0, 1, 1, 0, 1],
        np.array([0.0, 1, 1, 0, 1]),
        {"a": None, "b": (np.int8([0, 1]), np.int8([1, 0, 1]))},
    ],
)
def test_masks_may_be_flat_or_nested(mask):
    actions = Actions(spaces.Dict(a=box(1), b=spaces.MultiDiscrete([2, 3])))
    assert actions.allowed(mask).tolist() == [0, 1, 0, 1, 0, 1]


def test_a_small_grid_of_integers_also_gives_their_binary_digits():
    grid = Vectors(box(1, 2, low=0, high=7, dtype=np.uint8))
    assert grid([[5, 6]]).reshape(4, 2).T.tolist() == [[5, 1, 0, 1], [6, 0, 1, 1]]


def test_a_pair_of_actions_shares_an_axis():
    actions = Actions(spaces.Box(np.float32([0, -1, 0]), np.float32([1, 1, 8])), pairs=[(0, 2)])
    rows = np.float32([[0.5, 0.25], [0, 0], [-0.25, -1]])
    assert actions.decode(rows).tolist() == [[0.5, 0.25, 0], [0, 0, 0], [0, -1, 2]]


def test_repeats_and_bursts_are_the_same_in_training_and_in_act(train):
    settings = {"repeat": 3, "burst": 2, "kwargs": {"length": 7}}
    observation, reward, *_ = ticks(Pool(*open_env(Counter, **settings), 1), 3)
    assert observation[:, 0].tolist() == [[0, 0], [2, 3], [5, 6], [7, 7]]
    assert reward.ravel().tolist() == [0, 3, 3, 1]
    agent, env = speedrun.load(train(Counter, {"env": settings}, steps=10)), Counter(7)
    raw, seen = env.reset()[0], []
    for _ in range(7):
        action = agent.act(raw)
        seen.append(agent._history.view.stacks.flatten().tolist())
        raw = env.step(action)[0]
    assert seen[::3] == observation[:3, 0].tolist()


def test_one_spans_the_bounds():
    actions = Actions(spaces.Box(np.float32([2, -300]), np.float32([3, 100])))
    assert actions.decode(np.float32([[-1, 1], [0, 0]])).tolist() == [[2, 100], [2.5, -100]]


@pytest.mark.parametrize(("method", "size"), [("area", (21, 20)), ("bilinear", (110, 84))])
def test_resizing_matches_torch(method, size):
    space = box(210, 160, 3, low=0, high=255, dtype=np.uint8)
    _, interface = open_env(
        lambda: Cue(space), image={"size": size, "resize": method, "crop": [2, 1]}
    )
    image = space.sample()
    expected = torch.nn.functional.interpolate(
        torch.tensor(image).permute(2, 0, 1)[None].float(), size, mode=method
    )
    assert interface.observations(image) == approx(expected[0, :, 2:-1].numpy(), abs=0.51)


def test_a_block_ends_its_own_spare_worker_and_no_other():
    def children():
        return set(psutil.Process().children())

    before = children()
    with spare_worker("json"):
        outer = children() - before
        with spare_worker("json"):
            assert len(children() - before) == 2
        assert children() - before == outer
    assert children() <= before


def test_a_spare_worker_takes_up_later_changes(tmp_path, monkeypatch):
    class Witness:
        def look(self):
            return os.getpid(), os.getcwd(), os.environ["LATER"], sys.path[0]

        def close(self):
            pass

    with spare_worker("json"), spare_worker("json"):
        spares = {child.pid for child in psutil.Process().children()}
        (folder := tmp_path / "later").mkdir()
        monkeypatch.chdir(folder)
        monkeypatch.setenv("LATER", "set")
        monkeypatch.syspath_prepend(folder)
        with closing(Worker("It")) as worker:
            worker.open(Witness)
            worker.wait()
            worker.ask("look")
            pid, *seen = worker.wait()
    assert pid in spares and seen == [str(folder), "set", str(folder)]
    assert not psutil.Process().children()
