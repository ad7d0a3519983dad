"""The benchmarks of docs/benchmarks.md. Run them with nothing else on the cores.

python benchmarks/run.py [cartpole] [published] [pong] [nature-speed] [nature-learning]
"""

import json
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import gymnasium
import numpy as np
import psutil

import speedrun

PEER = [sys.executable, str(Path(__file__).with_name("peer.py"))]
OURS = [sys.executable, "-m", "speedrun"]


def measure(*command: object) -> dict[str, Any]:
    """A process's JSON, with its whole time and the peak memory of it and its children."""
    with tempfile.TemporaryFile("w+") as log:
        started, peak = time.monotonic(), 0
        process = psutil.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=log)
        while True:
            try:
                output, _ = process.communicate(timeout=1)
                break
            except subprocess.TimeoutExpired:
                try:
                    peak = max(
                        peak, sum(p.memory_info().rss for p in (process, *process.children()))
                    )
                except psutil.NoSuchProcess:
                    continue
        wall = time.monotonic() - started
        if process.returncode:
            log.seek(0)
            sys.exit(log.read())
    return dict(json.loads(output)) | {"wall": wall, "gigabytes": peak / 1e9}


def train(folder: Path, recipe: str, *options: object) -> dict[str, Any]:
    return measure(
        *OURS, "train", recipe, "--out", tempfile.mkdtemp(dir=folder), "--json", *options
    )


def stock_score(run: str, episodes: int, noops: int = 0) -> float:
    """The mean in a plain Gymnasium loop. No run trains on, or is picked on, such small seeds."""
    agent = speedrun.load(run)
    env = gymnasium.make(("ale_py:" if noops else "") + agent.env_id, **agent.env_kwargs)
    scores = []
    for seed in range(episodes):
        observation, info = env.reset(seed=seed)
        for _ in range(np.random.default_rng(seed).integers(1, noops + 1) if noops else 0):
            observation, *_, info = env.step(0)
        agent.reset(seed)
        score, over = 0.0, False
        while not over:
            observation, reward, terminated, truncated, info = env.step(
                agent.act(observation, info)
            )
            score, over = score + float(reward), terminated or truncated
        scores.append(score)
    return mean(scores)


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def header(*names: str) -> None:
    row(*names)
    row(*["---"] * len(names))


def reached(result: dict[str, Any]) -> str:
    return f"{result['wall']:.1f}" + ("" if result["stopped"] == "until" else " (not reached)")


def cartpole(folder: Path) -> None:
    header("Seed", "Seconds", "Steps", "Stock score", "Peer's seconds", "Peer's steps")
    ours, theirs = [], []
    for seed in range(10):  # in turns, so that a slow spell of the machine meets both
        ours.append(train(folder, "cartpole", "--until", 475, "--seed", seed))
        theirs.append(measure(*PEER, "cartpole", seed))
        a, b = ours[-1], theirs[-1]
        row(seed, reached(a), a["steps"], stock_score(a["run"], 100), reached(b), b["steps"])
    a_time, b_time = (median(result["wall"] for result in results) for results in (ours, theirs))
    print(f"\nMedians: {a_time:.1f} s and {b_time:.1f} s, a ratio of {b_time / a_time:.1f}.")


def published(folder: Path) -> None:
    header("Recipe", "Stock scores, seeds 0 to 4", "Median")
    for recipe in (
        "cartpole-reinforce",
        "cartpole-double-dqn",
        "cartpole-double-dqn --set dueling=avg",
    ):
        runs = [train(folder, *recipe.split(), "--seed", seed) for seed in range(5)]
        scores = [stock_score(run["run"], 100) for run in runs]
        listed = ", ".join(f"{score:.1f}" for score in scores)
        row(f"`{recipe}`", listed, median(scores))


def pong(folder: Path) -> None:
    header("Seed", "Seconds", "Steps", "Peak GB", "Confirmed", "30 stock games", "Sticky actions")
    times = []
    for seed in range(3):
        run = train(folder, "pong", "--until", 18, "--seed", seed)
        times.append(run["wall"])
        stock = stock_score(run["run"], 30, noops=30)
        sticky = speedrun.evaluate(run["run"], episodes=30, env="ALE/Pong-v5").mean
        row(seed, reached(run), run["steps"], run["gigabytes"], run["score"]["mean"], stock, sticky)
    peer = measure(*PEER, "pong", round(median(times)))
    print(f"\nMedian {median(times):.0f} s. In as long, the peer takes {peer['steps']:,} steps")
    print(f"and scores {peer['score']:.1f}.")


def nature_speed(folder: Path) -> None:
    header("DQN", "Updates a second")
    for precision in ("auto", "float32"):
        options = ("--steps", 2500, "--set", "log_every=500", "--set", f"precision={precision}")
        run = train(folder, "pong-nature-dqn", *options)
        lines = map(json.loads, Path(run["run"], "metrics.jsonl").read_text().splitlines())
        first, *_, last = (line for line in lines if "updates" in line)
        speed = (last["updates"] - first["updates"]) / (last["seconds"] - first["seconds"])
        row(f"Ours, precision {precision}", speed)
    row("Peer", measure(*PEER, "nature", 2500)["updates_per_second"])


def nature_learning(folder: Path) -> None:
    header("Seed", "Seconds", "Steps", "Confirmed", "30 stock games")
    shortened = ("--set", "explore.steps=30000", "--set", "target_update=1000")
    run = train(folder, "pong-nature-dqn", "--until", -15, "--minutes", 120, *shortened)
    row(0, reached(run), run["steps"], run["score"]["mean"], stock_score(run["run"], 30, noops=30))


def main() -> None:
    tasks = (cartpole, published, pong, nature_speed, nature_learning)
    by_name = {task.__name__.replace("_", "-"): task for task in tasks}
    if not set(sys.argv[1:]) <= by_name.keys():
        sys.exit(__doc__)
    print(f"{platform.platform()}, {psutil.cpu_count()} CPUs, Python {platform.python_version()}")
    for name in sys.argv[1:] or by_name:
        print(f"\n## {name}\n")
        with tempfile.TemporaryDirectory() as folder:
            by_name[name](Path(folder))


if __name__ == "__main__":
    main()
