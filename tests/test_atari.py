"""Our Atari path against the stock environment."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
import torch
from probes import open_env

import speedrun
from speedrun.envs.rows import make_simulator
from speedrun.memory.history import History


@pytest.mark.parametrize("env_id", ["ALE/Breakout-v5", "ALE/MsPacman-v5"])
def test_a_whole_game_equals_the_stock_one(env_id):
    """So frames are skipped once, sticky actions stay, and rewards and lost lives are left raw."""
    simulator, stock = make_simulator(*open_env(env_id)), gymnasium.make(env_id)
    simulator.reset(3, True)
    stock.reset(seed=3)
    rng, over = np.random.default_rng(0), False
    while not over:
        action = int(rng.integers(4))
        _, reward, over, truncated = simulator.step(action)
        assert (reward, over, truncated) == stock.step(action)[1:4]
        assert (simulator.ram() == stock.unwrapped.ale.getRAM()).all()
    assert stock.unwrapped.ale.lives() == 0


@pytest.mark.parametrize(
    ("env_id", "starts"), [("PongNoFrameskip-v4", range(1, 31)), ("ALE/Pong-v5", [0])]
)
def test_the_id_decides_the_no_op_starts(env_id, starts):
    simulator, seen = make_simulator(*open_env(env_id)), set()
    for seed in range(150):
        simulator.reset(seed, False)
        seen.add(simulator._ale.getEpisodeFrameNumber())
    assert seen <= set(starts) and {min(seen), max(seen)} == {starts[0], starts[-1]}


@pytest.mark.parametrize(("env_id", "skips"), [("PongNoFrameskip-v4", {4}), ("Pong-v4", {2, 3, 4})])
def test_the_id_decides_the_skip(env_id, skips):
    simulator = make_simulator(*open_env(env_id))
    simulator.reset(0, True)
    frames = [simulator.step(0) and simulator._ale.getEpisodeFrameNumber() for _ in range(40)]
    assert set(np.diff(frames)) == skips


def test_a_snapshot_replays_exactly_even_with_sticky_actions():
    simulator = make_simulator(*open_env("ALE/Pong-v5"))
    simulator.reset(0, True)
    actions = np.random.default_rng(0).integers(6, size=80).tolist()
    frame = [simulator.step(action) for action in actions][-1][0]
    snapshot = simulator.snapshot()
    first = [simulator.step(action)[0] for action in actions]
    assert np.array_equal(simulator.restore(snapshot), frame)
    assert np.array_equal([simulator.step(action)[0] for action in actions], first)


def test_luminance_is_the_low_four_bits_of_the_palette_index():
    source, interface = open_env("ALE/Seaquest-v5", image={"shade": "luminance"})
    env = source.make({})
    screen, _ = env.reset(seed=0)
    shaded = interface.observations.shade(screen)
    assert np.array_equal(shaded[0], env.unwrapped.ale.getScreen() & 15)
    assert interface.observations.shrink(shaded).max() > 240


@pytest.mark.parametrize("recipe", ["pong", "pong-nature-dqn"])
def test_an_agent_in_a_plain_loop_sees_what_training_saw(train, recipe):
    settings = {
        "num_envs": 1,
        "env.atari.noop_max": 0,
        "eval.max_steps": 5,
        "eval.greedy": False,
        "test.epsilon": 1,
    }
    agent = speedrun.load(train(recipe, settings, steps=5))
    interface = agent.card.interface
    simulator = make_simulator(open_env(agent.env_id)[0], interface)
    env, history = gymnasium.make(agent.env_id, **agent.env_kwargs), History(agent.model, interface)
    frame, (observation, info), taken = simulator.reset(0, True), env.reset(seed=0), set()
    agent.reset(seed=0)
    for decision in range(60):
        held = set()
        for _ in range(4):
            held.add(action := agent.act(observation, info))
            observation, *_, info = env.step(action)
        assert len(held) == 1
        assert torch.equal(agent._stacks, history.push(frame[None], np.array([decision == 0])))
        frame = simulator.step(action)[0]
        taken.add(env.unwrapped.get_action_meanings()[action])
    assert taken == {"NOOP", "RIGHT", "LEFT"} if recipe == "pong-nature-dqn" else len(taken) == 6


def test_a_loaded_agent_makes_its_id_known(train):
    run = train("pong", {"num_envs": 1, "eval.max_steps": 1}, steps=1)
    program = "import sys, gymnasium, speedrun; gymnasium.make(speedrun.load(sys.argv[1]).env_id)"
    assert subprocess.run([sys.executable, "-c", program, run.path]).returncode == 0
