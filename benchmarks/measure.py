"""Timing whole processes, scoring their agents, and printing Markdown tables."""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import mean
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
    return {"wall": wall, "gigabytes": peak / 1e9} | dict(json.loads(output))


def train(folder: Path, recipe: str, *options: object) -> dict[str, Any]:
    return measure(
        *OURS, "train", recipe, "--out", tempfile.mkdtemp(dir=folder), "--json", *options
    )


def stock_score(run: str, episodes: int, noops: int = 0) -> float:
    """The mean in a plain Gymnasium loop. No run trains on, or is picked on, such small seeds."""
    agent = speedrun.load(run)
    env = gymnasium.make(agent.env_id, **agent.env_kwargs)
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


def metrics(run: str | Path, key: str) -> list[dict[str, Any]]:
    """The lines of a run's metrics that have this key."""
    lines = map(json.loads, Path(run, "metrics.jsonl").read_text().splitlines())
    return [line for line in lines if key in line]
