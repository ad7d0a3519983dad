"""CarRacing."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
import psutil
from measure import header, metrics, row, train

import speedrun
from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.batch import Schedule
from speedrun.envs.interface import Interface
from speedrun.envs.pool import Pool
from speedrun.envs.settings import EnvSettings
from speedrun.envs.source import Source

CURVES = Path(__file__).parents[1] / "docs" / "beta-ppo.png"
COLUMNS = ("Steps", "Stock mean", "Std", "Worst", "Laps", "Steering change/s", "Mean in ours")
CREEP = np.float32([0, 0.02, 0.03])  # keeps the road in view, which is the most work to draw


def batch(size: list[int], shade: str) -> Callable[[], int]:
    source, image = Source.find("CarRacing-v3"), {"size": size, "shade": shade}
    envs = Pool(source, Interface.of(source, EnvSettings.parse({"repeat": 4, "image": image})), 128)
    envs.start(Schedule(EpisodeSeeds("train", 0)))
    actions = np.tile(2 * CREEP - [0, 1, 1], (128, 1))

    def step() -> int:
        envs.send(actions)
        return 4 * int(envs.receive().acted.sum())

    return step


def single(env_id: str, frames: int, **kwargs: Any) -> Callable[[], int]:
    env = gymnasium.make(env_id, **kwargs)
    env.reset(seed=0)

    def step() -> int:
        if any(env.step(CREEP)[2:4]):
            env.reset()
        return frames

    return step


def env_pool() -> Callable[[], int]:
    import envpool

    envs = envpool.make_gymnasium("CarRacing-v3", num_envs=8, num_threads=1)
    envs.reset()
    return lambda: len(envs.step(np.tile(CREEP, (8, 1)))[1])


def simulator(_: Path) -> None:
    header("Simulator, on one core", "Frames a second")
    process, ours = psutil.Process(), "speedrun.envs.racing:FastCarRacing-v0"
    cores = process.cpu_affinity()
    process.cpu_affinity(cores[:1])
    for name, make in {
        "Ours, 128 races, repeat 4, 48x48 grey (as `carracing`)": lambda: batch([48, 48], "grey"),
        "Ours, 128 races, repeat 4, 96x96 colour": lambda: batch([96, 96], "color"),
        "Ours as one Gymnasium env, repeat 4, 96x96 colour": lambda: single(ours, 4, repeat=4),
        "EnvPool, which draws every frame": env_pool,
        "Gymnasium, which draws every frame": lambda: single("CarRacing-v3", 1),
    }.items():
        step = make()
        step()
        started = time.monotonic()
        clock = itertools.takewhile(
            lambda now, end=started + 8: now < end, iter(time.monotonic, None)
        )
        row(name, f"{sum(step() for _ in clock) / (time.monotonic() - started):,.0f}")
    process.cpu_affinity(cores)


def score_row(label: object, run: str | Path, which: Any = "best") -> None:
    """The same 100 unseen tracks in each simulator."""
    stock, ours = (
        speedrun.evaluate(run, episodes=100, which=which, stock=x) for x in (True, False)
    )
    laps, steering = stock.figures["laps_finished"], stock.figures["steering_change_per_second"]
    steps = speedrun.load(run, which).card.steps
    row(label, steps, stock.mean, stock.std, stock.min, laps, f"{steering:.2f}", ours.mean)


def budget(folder: Path, minutes: int) -> None:
    header("Seed", *COLUMNS)
    for seed in range(3):
        score_row(seed, train(folder, "carracing", "--minutes", minutes, "--seed", seed)["run"])


def smoothness(folder: Path) -> None:
    header("Smoothness", *COLUMNS)
    score_row("off", train(folder, "carracing", "--minutes", 3, "--set", "smoothness=0")["run"])


def published(folder: Path) -> None:
    runs = {}
    for name, enabled in (("off", "false"), ("on", "true")):
        runs[name] = train(folder, "carracing-beta-ppo", "--set", f"recovery.enabled={enabled}")[
            "run"
        ]
    header("Recovery, agent", *COLUMNS)
    for name, which in itertools.product(runs, ("best", "last")):
        score_row(f"{name}, {which}", runs[name], which)
    draw_curves(runs)


def published_in_stock(folder: Path) -> None:
    options = ("--set", "env.racing.simulator=stock", "--set", "eval.episodes=2")
    header("Simulator", *COLUMNS)
    score_row("stock", train(folder, "carracing-beta-ppo", "--minutes", 20, *options)["run"])


def draw_curves(runs: dict[str, str]) -> None:
    from matplotlib.figure import Figure

    figure = Figure((7, 3.2), layout="constrained")
    axes = figure.subplots()
    for name, run in runs.items():
        lines = metrics(run, "eval_score")
        axes.plot(
            *np.array([(x["steps"], x["eval_score"]) for x in lines]).T, label=f"recovery {name}"
        )
        for line in metrics(run, "recoveries"):
            axes.axvline(line["steps"], color="grey", linestyle=":")
    axes.set(xlabel="steps (dotted: a recovery)", ylabel="mean of 48 tracks, our simulator")
    axes.legend()
    figure.savefig(CURVES, dpi=110)
