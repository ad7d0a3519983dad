"""Recording a pass changes no bit of it, on the CPU and as CUDA graphs."""

import copy
import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import Cue, Gate, box, job_of, metrics, weights

import speedrun
from speedrun.nets import recording
from speedrun.nets.recording import Recording

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch finds no CUDA GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=needs_cuda)]
PICTURE, PUSH = box(20, 20, 3, low=0, high=255, dtype=np.uint8), box(2, low=-1, high=1)
SMALL = {"network.hidden": [8], "steps": 800, "batch_size": 8, "num_envs": 4, "log_every": 200}
REPLAY = {"warmup": 50, "update_every": 8}
CASES = [
    (Gate, {"algo": "ppo", "epochs": 1, "rollout": 8}),
    (
        lambda: Cue(box(3), spaces.Tuple([PUSH, spaces.Discrete(3)])),
        {"policy": "beta", "epochs": 1},
    ),
    (lambda: Cue(PICTURE, PUSH), {"algo": "ppo", "epochs": 1, "rollout": 8}),
    (lambda: Cue(box(3), PUSH), {"epochs": 1, "rollout": 7, "smoothness": 0.1}),
    (Gate, {"algo": "dqn", "noisy": 0.5, "atoms": 5, "priority.power": 0.5} | REPLAY),
    (lambda: Cue(PICTURE), {"algo": "dqn"} | REPLAY),
    (lambda: Cue(box(3), PUSH), {"algo": "sac"} | REPLAY),
]


@pytest.mark.parametrize("device", DEVICES)
def test_it_follows_its_inputs_and_weights(device):
    weight = torch.ones(3, 3, device=device, requires_grad=True)

    def gradient(pair):
        loss = (pair[0] @ weight.T).tanh().sum() * pair[2].max(0).values
        return {"loss": loss, "gradient": torch.autograd.grad(loss, weight)[0]}

    recorded = Recording(gradient)
    for call in range(100):
        weight.data.normal_()
        pair = torch.randn(2 + call % 2, 3, device=device), None, torch.randn(4, device=device)
        assert all(torch.allclose(x, gradient(pair)[key]) for key, x in recorded(pair).items())
    assert recorded.recorded == 2 and copy.deepcopy(recorded).recorded == 0


def test_a_converted_copy_of_a_weight_does_not_go_stale():
    weight = torch.zeros(2, 3)
    recorded = Recording(lambda x: x + weight.T.reshape(6).to(torch.float64))
    with torch.inference_mode():
        for count in range(1, 20):
            weight += 1
            assert recorded(torch.zeros(6)).tolist() == [count] * 6
    assert recorded.recorded


@pytest.mark.parametrize("function", [lambda x: x * x.sum().item(), lambda x: x[x > 20]])
def test_what_depends_on_values_is_not_recorded(function):
    recorded = Recording(function)
    for x in torch.arange(100.0).view(50, 2):
        assert recorded(x).equal(function(x))
    assert not recorded.recorded


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("env", "settings"), CASES)
def test_training_is_the_same_without_it(train, monkeypatch, device, env, settings):
    finish, plays = recording._Recorder.finish, []
    monkeypatch.setattr(
        recording._Recorder, "finish", lambda *x: plays.append(finish(*x)) or plays[-1]
    )
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    recorded = train(env, SMALL | settings, device=device)
    assert plays and all(plays)
    monkeypatch.setattr(recording, "_WORTH_IT", -1)
    plain = train(env, SMALL | settings, device=device)
    losses = [metrics(run.path)[-2]["loss"] for run in (recorded, plain)]
    if device == "cuda":  # some of its sums have no fixed order
        assert losses[0] == pytest.approx(losses[1], rel=0.1, abs=0.01)
    else:
        assert weights(recorded) == weights(plain) and losses[0] == losses[1]


def test_an_agent_acts_the_same_once_recorded_and_imports_no_compiler():
    program = """
import sys, numpy, speedrun
agent, seen = speedrun.load("cartpole"), numpy.random.default_rng(0).normal(size=(30, 4)) / 9
first, _, third = ([agent.act(x) for x in seen] for _ in range(3))
assert first == third and {*first} == {0, 1} and agent._best.recorded
assert "torch._dynamo" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


@needs_cuda
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_images_go_to_the_gpu_and_the_agent_comes_back(train, algo):
    run = train(lambda: Cue(PICTURE), {"learning_rate": 1e-3}, algo=algo, steps=20_000)
    assert 'device = "cuda"' in (run.path / "config.toml").read_text()
    assert run.score.mean == 1 and speedrun.load(run).model.device.type == "cpu"
    assert speedrun.resume(run, env=lambda: Cue(PICTURE), steps=22_000).steps >= 22_000


def test_with_a_gpu_images_get_larger_batches_and_vectors_stay_as_they_are(monkeypatch):
    def batches():
        return [job_of(env).config.learner.batch_size for env in (lambda: Cue(PICTURE), Cue)]

    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    images, vectors = batches()
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert batches() == [2 * images, vectors]
