"""Seeds side by side, tuning, and environments on another node."""

import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import cluster
import gymnasium
import numpy as np
from measure import OURS, header, measure, metrics, row, train

import speedrun


def seeds(folder: Path) -> None:
    header("Two single-thread runs in turn, s", "Four seeds, s", "Ratio", "Same weights")
    options = ("Acrobot-v1", "--set", "threads=1")
    alone = [train(folder, *options, "--set", "env.workers=0", "--seed", seed) for seed in (0, 1)]
    group = train(folder, *options, "--seeds", 4)
    weights = [speedrun.load(x["run"], "last").model.state_dict() for x in alone + group["runs"]]
    same = all(x.equal(weights[n + 2][key]) for n in (0, 1) for key, x in weights[n].items())
    seconds = sum(run["wall"] for run in alone)
    row(seconds, group["wall"], f"{group['wall'] / seconds:.2f}", "yes" if same else "NO")


def tuning(folder: Path) -> None:
    """The study is killed once. Its winner is then scored on seeds that it never used."""
    task, study = ["Acrobot-v1", "--steps", "60000"], folder / "study"
    poor = ["--set", "learning_rate=1e-5", "--set", "gamma=0.8", "--set", "entropy_weight=0.5"]
    command = [*OURS, "tune", *task, *poor, "--trials", "16", "--out", str(study), "--json"]
    started, process = time.monotonic(), subprocess.Popen(command, stderr=subprocess.DEVNULL)
    while not (study / "trial-6/metrics.jsonl").exists():
        time.sleep(0.1)
    process.kill()
    process.wait()
    done = {path: path.stat().st_mtime_ns for path in study.glob("*/summary.json")}
    winner = measure(*command)["candidates"][0]
    kept = sum(path.stat().st_mtime_ns == then for path, then in done.items())
    finished = len(list(study.glob("trial-*/summary.json")))
    print(
        f"{time.monotonic() - started:.0f} s; {finished} trials finished, and the rest were pruned."
    )
    print(f"{kept} of the {len(done)} finished before the kill were kept. Winner: {winner}\n")
    header("Settings", "Seeds 0 to 4", "Mean")
    ways = {"Poor": poor, "Tuned from those": ["--config", study / "best.toml"], "Our defaults": []}
    for name, flags in ways.items():
        means = [run["score"]["mean"] for run in train(folder, *task, *flags, "--seeds", 5)["runs"]]
        row(name, ", ".join(f"{mean:.1f}" for mean in means), statistics.mean(means))


class Sleeper(gymnasium.Env):
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, seconds: float, shape: list[int]) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, tuple(shape), np.uint8)
        self._seconds, self._seen = seconds, np.zeros(shape, np.uint8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._seen, {}

    def step(self, action):
        time.sleep(self._seconds)
        return self._seen, float(action), False, False, {}


def remote(folder: Path) -> None:
    if obstacle := cluster.obstacle():
        sys.exit(f"A Ray cluster needs a network namespace of its own, and here: {obstacle}")
    subprocess.run([*cluster.ISOLATED, sys.executable, __file__], cwd=folder, check=True)


def _remote_inside() -> None:
    """Whole training runs on the defaults, timed from their second line of metrics."""
    nodes = cluster.Cluster()
    nodes.add_node()
    shares = ("Of one environment's, times their number", "Of the sleep's limit")
    times = ("ms a tick", "Of that, acting and learning")
    header("Sleep, ms", "Observation", "Environments", "Steps a second", *shares, *times)
    cases = [(0.02, [8], count) for count in (1, 4, 16)] + [(0, [8], 16), (0.02, [84, 84, 3], 16)]
    alone = 0.0
    for seconds, shape, count in cases:
        settings = {"env.kwargs": {"seconds": seconds, "shape": shape}, "eval.every": 10**9}
        settings |= {"num_envs": count, "log_every": 32 * count}
        for name in ("max_steps", "num_envs", "episodes", "final_episodes"):
            settings[f"eval.{name}"] = 1
        run = speedrun.train(
            f"{__file__}:Sleeper",
            steps=count * 32 * 10,
            settings=settings,
            ray=cluster.ADDRESS,
            quiet=True,
        )
        _, first, *_, last = metrics(run.path, "updates")
        speed = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
        phases = json.loads((run.path / "summary.json").read_text())["phases"]
        own, alone = (phases["act"] + phases["learn"]) / run.steps * count, alone or speed
        shares = [f"{speed / count * x:.0%}" if seconds else "" for x in (1 / alone, seconds)]
        seen = "x".join(map(str, shape))
        row(1000 * seconds, seen, count, speed, *shares, 1000 * count / speed, 1000 * own)
    nodes.scratch.cleanup()


if __name__ == "__main__":
    _remote_inside()
