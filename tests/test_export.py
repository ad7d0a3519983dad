"""Exporting compares a graph with `act` on made-up episodes, and fails if they differ."""

import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from probes import Cue, box

import speedrun
from speedrun.run import graph

EXAMPLE = Path(__file__).parents[1] / "examples/play_onnx.py"
RANDOM = {
    "network.init": "torch",
    "network.zero_output": False,
    "network.hidden": [16],
    "num_envs": 1,
}


def test_the_example_plays_as_the_agent_does_and_without_torch(train):
    run = train("Taxi-v4", {"recurrent": True, "env.stack": 2, "eval.greedy": True}, steps=1100)
    file = speedrun.export(run, onnx="代理 agent.onnx")
    program = "import runpy, sys; sys.modules['torch'] = None\n"
    program += f"runpy.run_path({str(EXAMPLE)!r}, run_name='__main__')"
    score = float(subprocess.check_output([sys.executable, "-c", program, file]))
    agent, env, expected, over = speedrun.load(run), gymnasium.make("Taxi-v4"), 0, False
    observation, info = env.reset(seed=0)
    while not over:
        observation, reward, *flags, info = env.step(agent.act(observation, info))
        expected, over = expected + reward, any(flags)
    assert score == expected
    inputs = [port.name for port in onnxruntime.InferenceSession(file).get_inputs()]
    assert inputs == ["observation", "action_mask", "first", "stack", "memory"]
    assert str(Path(speedrun.__file__).parent).encode() not in file.read_bytes()


def test_nested_spaces(train):
    seen = spaces.Dict(
        eye=box(3, 20, 24, low=0, high=1),
        grid=box(2, 3, low=-3, high=4, dtype=np.int8),
        rest=spaces.Tuple(
            [spaces.MultiDiscrete([[2, 3]], start=[[1, -1]]), box(2, dtype=np.float64)]
        ),
    )
    doing = spaces.Dict(
        a=spaces.Discrete(3, start=-1), b=box(2, 1, low=2, high=9), c=spaces.MultiBinary([3, 2])
    )
    run = train(lambda: Cue(seen, doing), RANDOM | {"env.image.shade": "grey"}, steps=1)
    session = onnxruntime.InferenceSession(speedrun.export(run, onnx="a.onnx"))
    sample = seen.sample()
    feed = {
        "observation.eye": sample["eye"],
        "observation.grid": sample["grid"],
        "first": np.array(True),
        "stack": np.zeros((2, 1, 20, 24), np.float32),
    }
    feed |= {f"observation.rest.{i}": sample["rest"][i] for i in range(2)}
    action = dict(zip("abc", session.run(["action.a", "action.b", "action.c"], feed), strict=True))
    assert doing.contains(action)
    assert action["b"] == pytest.approx(speedrun.load(run).act(sample)["b"], abs=1e-3)


@pytest.mark.parametrize(
    ("recipe", "seen"), [("pong-nature-dqn", (2, 210, 160, 3)), ("carracing", (96, 96, 3))]
)
def test_pixel_recipes(train, recipe, seen):
    run = train(recipe, RANDOM | {"eval.max_steps": 1, "eval.final_episodes": 1}, steps=1)
    session = onnxruntime.InferenceSession(speedrun.export(run, onnx="a.onnx"))
    assert session.get_inputs()[0].shape == list(seen)


def test_a_graph_that_differs_is_not_written(train, monkeypatch):
    monkeypatch.setattr(graph, "_decode", lambda part, x: 1 - x[0])
    run = train("CartPole-v1", steps=1)
    with pytest.raises(speedrun.RunError, match="action differs"):
        speedrun.export(run, onnx="a.onnx")
    assert not Path("a.onnx").exists()
    with pytest.raises(speedrun.UserError, match=r"end in \.onnx"):
        speedrun.export(run, onnx=run.path / "best.safetensors")
