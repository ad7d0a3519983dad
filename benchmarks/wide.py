"""Whole-process time to a score on eight tasks, on the defaults: ours, and then each peer's."""

import json
import os
import sys
import tempfile
import tomllib
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

from measure import PEER, header, measure, metrics, row, train

HERE = Path(__file__).parent
TASKS = tomllib.loads((HERE / "wide.toml").read_text())
SEEDS = range(3)
ATARI_MINUTES = 4
# A peer is stopped after LONGEST_PEER seconds, kept between these multiples of our median.
PATIENCE = {"stable_baselines3": (2.2, 20), "sbx": (2.2, 2.2), "rejax": (2.2, 10)}
LONGEST_PEER = 240


class Ratio(NamedTuple):
    times: float
    """0 if we did not get there."""
    lower_bound: bool

    def __str__(self) -> str:
        return "over " * self.lower_bound + f"{self.times:.1f}" if self.times else "none"


def ours(folder: Path, name: str, seed: int) -> dict[str, Any]:
    """Seed 1 goes through the Python calls, and the others through the command."""
    options = {"seed": seed, "until": TASKS[name]["aim"]}
    if "zoo" not in TASKS[name]:  # the default length, which sets the schedule, and a time limit
        options |= {"steps": 2_000_000, "minutes": ATARI_MINUTES}
    if seed == 1:
        out = tempfile.mkdtemp(dir=folder)
        return measure(sys.executable, HERE / "anonymous.py", name, out, json.dumps(options))
    flags = [f"--{key}={value}" for key, value in options.items()]
    if "zoo" not in TASKS[name]:
        return train(folder, name, *flags)
    return train(folder, f"{HERE}/anonymous.py:make", f"--set=env.kwargs.name={name}", *flags)


def theirs(library: str, name: str, our_seconds: float) -> list[dict[str, Any]]:
    """Once most seeds have run out of time, the others cannot change the median."""
    least, most = (our_seconds * times for times in PATIENCE[library])
    seconds = max(least, min(LONGEST_PEER, most))
    results: list[dict[str, Any]] = []
    for seed in SEEDS:
        if "zoo" in TASKS[name]:
            script = ["peer_rejax.py"] if library == "rejax" else ["peer_zoo.py", library]
            words = [sys.executable, HERE / script[0], *script[1:], name, seed, seconds]
        else:
            words = [*PEER, "atari", library, name, seed, seconds, TASKS[name]["aim"]]
        results.append(measure(*words))
        if 2 * sum(x["stopped"] == "seconds" for x in results) > len(SEEDS):
            break
    return results


def cell(results: list[dict[str, Any]]) -> str:
    """A run that did not get there has its score beside its time."""
    missed = (f" ({x['score']['mean']:.0f})" * (x["stopped"] != "until") for x in results)
    return ", ".join(f"{x['wall']:.1f}{note}" for x, note in zip(results, missed, strict=True))


def ratio(mine: list[dict[str, Any]], peer: list[dict[str, Any]]) -> Ratio:
    """Of the medians. A lower bound if the peer's did not get there."""

    def middle(results: list[dict[str, Any]]) -> tuple[bool, float]:
        """A seed that was left out counts as the fastest."""
        times = [(x["stopped"] != "until", x["wall"]) for x in results]
        return sorted(times)[len(results) - 1 - len(SEEDS) // 2]

    (we_missed, our_time), (missed, time) = middle(mine), middle(peer)
    return Ratio(0 if we_missed else time / our_time, missed)


def tasks(folder: Path) -> None:
    """WIDE picks some tasks, as in WIDE="Acrobot-v1 Hopper-v5"."""
    peers = ("Stable-Baselines3", "SBX", "Rejax")
    header("Task, aim", "speedrun", *peers, "Ratio to Stable-Baselines3", "To the fastest")
    ratios = []
    for name in os.environ.get("WIDE", "").split() or TASKS:
        task, mine = TASKS[name], [ours(folder, name, seed) for seed in SEEDS]
        seconds = median(result["wall"] for result in mine)
        runs = {"stable_baselines3": True, "sbx": "zoo" in task, "rejax": "rejax" in task}
        results = {library: theirs(library, name, seconds) for library in runs if runs[library]}
        found = [ratio(mine, peer) for peer in results.values()]
        cells = [cell(results.get(library, [])) for library in PATIENCE]
        row(f"{name}, {task['aim']}", cell(mine), *cells, found[0], min(found))
        ratios.append(found[0])
    times, bounds = zip(*ratios, strict=True)
    mean = Ratio(geometric_mean(times) if all(times) else 0, any(bounds))
    print(f"\nThe geometric mean against Stable-Baselines3 is {mean}.")


def atari_speed(folder: Path) -> None:
    """Between the second and the last update, so without start-up."""
    name, minutes = "BreakoutNoFrameskip-v4", 0.5
    header("PPO on Breakout", "Steps a second")
    for precision in ("auto", "float32"):
        options = ["--set", f"precision={precision}", "--set", "eval.max_steps=1"]
        run = train(folder, name, "--minutes", minutes, "--set", "log_every=1024", *options)
        _, first, *_, last, _ = metrics(run["run"], "updates")
        speed = (last["steps"] - first["steps"]) / (last["seconds"] - first["seconds"])
        row(f"speedrun, precision={precision}", speed)
    for library in ("stable_baselines3", "envpool", "sbx"):
        row(library, measure(*PEER, "atari", library, name, 0, 40)["speed"])
