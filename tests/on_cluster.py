"""What test_cluster.py runs inside a network namespace. It prints each thing that has passed."""

import json
import subprocess
import sys
import time
from pathlib import Path

from cluster import ADDRESS, Cluster

ENV = """
import os, time, gymnasium
from neighbour import NAME

class Far(gymnasium.Wrapper):
    def step(self, action):
        *result, info = self.env.step(action)
        away = not os.path.exists(os.path.join(os.path.dirname(__file__), "neighbour.py"))
        time.sleep(0.001 * away)
        return *result, {"away": away}

def make():
    return Far(gymnasium.make(NAME, max_episode_steps=50))
"""
SETTINGS = [
    "threads=1",
    "num_envs=2",
    "eval.num_envs=2",
    "eval.episodes=2",
    "eval.final_episodes=2",
]
SETTINGS += ["save_every=0.3", "log_every=200", "epochs=1"]


def start(*words):
    words = [*words, "far.py:make", "--json", *(f"--set={x}" for x in SETTINGS)]
    return subprocess.Popen([sys.executable, "-m", "speedrun", *words], stdout=subprocess.PIPE)


def result(process):
    output, _ = process.communicate()
    assert process.returncode == 0
    return json.loads(output)


def outcome(run):
    data = Path(run, "last.safetensors").read_bytes()
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    own = ("seconds", "info.away", "eval_info.away")
    kept = [{key: x for key, x in line.items() if key not in own} for line in lines]
    return data[8 + int.from_bytes(data[:8], "little") :], kept


def replace_node(node, process, checkpoint):
    run = checkpoint.parents[1]
    while not (checkpoint.exists() and (run / "tensorboard").exists()):
        assert process.poll() is None
        time.sleep(0.02)
    node.kill()
    assert not (run / "summary.json").exists()
    return cluster.add_node(1)


Path("far.py").write_text(ENV)
Path("neighbour.py").write_text("NAME = 'CartPole-v1'")
cluster, ray, length = Cluster(), f"--ray={ADDRESS}", "--steps=3000"
node = cluster.add_node(1)
assert (
    result(start("train", length, "--seed=1", "--out=here"))["score"]["figures"]["info.away"] == 0
)

process = start("train", length, "--seeds=2", ray, "--out=seeds")
node = replace_node(node, process, Path("seeds/seed-1/checkpoint/state.safetensors"))
finished = Path("seeds/seed-0/summary.json").stat().st_mtime_ns
assert [run["score"]["figures"]["info.away"] for run in result(process)["runs"]] == [1, 1]
assert Path("seeds/seed-0/summary.json").stat().st_mtime_ns == finished
assert outcome("seeds/seed-1") == outcome("here")
assert len(list(Path("seeds/seed-1/tensorboard").iterdir())) == 2  # so it was resumed
print("seeds")

process = start("train", length, "--seed=1", ray, "--out=remote")
node = replace_node(node, process, Path("remote/checkpoint/state.safetensors"))
assert result(process)["score"]["figures"]["info.away"] == 1
assert outcome("remote") == outcome("here")
assert len(list(Path("remote/tensorboard").iterdir())) == 2
print("environments")

report = result(start("tune", "--trials=1", "--steps=100", ray, "--out=study"))
assert Path(report["config"]).exists() and len(report["candidates"]) == 2
summary = json.loads(Path("study/trial-0/summary.json").read_text())
assert summary["score"]["figures"]["info.away"] == 1
print("tuning")
cluster.scratch.cleanup()
