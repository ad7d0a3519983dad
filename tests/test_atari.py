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
    source, interface = open_env(env_id)
    simulator, stock = make_simulator(source, interface.for_scoring(True)), gymnasium.make(env_id)
    simulator.reset(3, True)
    stock.reset(seed=3)
    rng, over = np.random.default_rng(0), False
    while not over:
        action = int(rng.integers(4))
        _, reward, over, truncated = simulator.step(action)
        assert (reward, over, truncated) == stock.step(action)[1:4]
        assert (simulator._ale.getRAM() == stock.unwrapped.ale.getRAM()).all()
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


def test_a_random_skip_is_two_draws_of_two_to_four():
    simulator = make_simulator(*open_env("PongNoFrameskip-v4", atari={"frame_skip": "random"}))
    simulator.reset(0, True)
    skips = np.diff(
        [simulator.step(0) and simulator._ale.getEpisodeFrameNumber() for _ in range(300)]
    )
    assert set(skips) == {4, 5, 6, 7, 8} and skips.mean() == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize(("how", "expected"), [("max", 200), ("mean", 150), ("phosphor", 176)])
def test_two_screens_blend(how, expected):
    screens = [np.uint8([[[100, 200]]]), np.uint8([[[200, 100]]])]
    blended = open_env("ALE/Pong-v5")[1].observations.blend(screens, how)
    assert blended.ravel().tolist() == [expected] * 2


def test_training_actions_stick_as_often_as_the_stock_ones():
    simulator = make_simulator(*open_env("ALE/Pong-v5", atari={"frame_skip": 1}))
    simulator.reset(0, True)
    stuck = 0
    for _ in range(2000):
        action = 1 - simulator._held
        simulator.step(action)
        stuck += simulator._held != action
    assert stuck / 2000 == pytest.approx(0.25, abs=0.03)
    assert simulator._ale.getFloat("repeat_action_probability") == 0


def test_a_state_replays_exactly_in_another_console_even_with_sticky_actions():
    simulator, other = (make_simulator(*open_env("ALE/Pong-v5")) for _ in range(2))
    simulator.reset(0, True)
    actions = np.random.default_rng(0).integers(6, size=80).tolist()
    for action in actions:
        simulator.step(action)
    other.set_state(simulator.get_state())
    for action in actions:
        assert np.array_equal(simulator.step(action)[0], other.step(action)[0])


def test_luminance_is_the_low_four_bits_of_the_palette_index():
    source, interface = open_env("ALE/Seaquest-v5", image={"shade": "luminance"})
    env = source.make({})
    screen, _ = env.reset(seed=0)
    shaded = interface.observations.shade(screen)
    assert np.array_equal(shaded[0], env.unwrapped.ale.getScreen() & 15)
    assert interface.observations.shrink(shaded).max() > 240


@pytest.mark.parametrize(
    ("recipe", "more"),
    [
        ("pong", {}),
        ("pong-nature-dqn", {}),
        ("pong", {"env.atari.blend": "phosphor"}),
        ("pong", {"env.atari.blend": "last"}),
        ("pong", {"env.burst": 4, "env.stack": 1}),
    ],
)
def test_an_agent_in_a_plain_loop_sees_what_training_saw(train, recipe, more):
    settings = more | {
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
        assert torch.equal(
            agent._history.view.stacks, history.push(frame[None], np.array([decision == 0])).stacks
        )
        frame = simulator.step(action)[0]
        taken.add(env.unwrapped.get_action_meanings()[action])
    with_button = {"FIRE", "RIGHTFIRE", "LEFTFIRE"}
    assert taken == {"NOOP", "RIGHT", "LEFT"} | (with_button if recipe == "pong" else set())


def test_a_loaded_agent_makes_its_id_known(train):
    run = train("pong", {"num_envs": 1, "eval.max_steps": 1}, steps=1)
    program = "import sys, gymnasium, speedrun; gymnasium.make(speedrun.load(sys.argv[1]).env_id)"
    assert subprocess.run([sys.executable, "-c", program, run.path]).returncode == 0


def test_a_few_scored_games_meet_every_kind_of_start():
    source, interface = open_env("PongNoFrameskip-v4")
    simulator, starts = make_simulator(source, interface.for_scoring(True)), []
    for seed in range(40):
        simulator.reset(seed, False)
        starts.append(simulator._ale.getEpisodeFrameNumber())
    assert sorted(starts[:30]) == [*range(1, 31)]
    for ten in np.lib.stride_tricks.sliding_window_view(starts, 10):
        assert {*ten % 4} == {0, 1, 2, 3} and {*(ten - 1) // 10} == {0, 1, 2}
