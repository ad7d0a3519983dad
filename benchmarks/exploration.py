"""Montezuma's Revenge, Private Eye, and a maze that shows what each aid to exploration adds."""

import json
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
from measure import header, metrics, row, train

import speedrun
from speedrun.core.types import FACTS, Step
from speedrun.explore.counts import PseudoCounts

MAZE = f"{Path(__file__).parents[1] / 'examples/maze.py'}:Maze"
SMALL = {"env.stack": 1, "network.convolutions": [], "network.hidden": [64], "precision": "float32"}
SMALL |= {"gamma": 0.95, "threads": 1, "log_every": 2000, "eval.every": 10**9, "eval.episodes": 1}
A3C = {
    "algo": "a3c",
    "processes": 1,
    "learning_rate": 1e-3,
    "final_rate_share": 1,
    "stop_at_reward": True,
}
DQN = {
    "algo": "dqn",
    "num_envs": 8,
    "learning_rate": 1e-3,
    "target_update": 400,
    "warmup": 500,
    "update_every": 32,
}
BONUS = {"bonus.kind": "counts", "bonus.size": 8, "bonus.beta": 0.02}
MIXED = {"highscore.history": [40, 29], "bonus.beta": [0.018, 0.02], "bonus.power": [2, 2.2]}
VARIANTS: dict[str, dict[str, Any]] = {
    "A3C": A3C,
    "A3C, on-highscore learning": A3C | {"highscore.history": 30},
    "A3C, bonus": A3C | BONUS,
    "A3C, both": A3C | BONUS | {"highscore.history": 30},
    "A3C, both, with settings by worker": A3C | BONUS | MIXED,
    "Double DQN": DQN,
    "Double DQN, bonus": DQN | BONUS | {"bonus.beta": 0.05},
}


def maze(folder: Path, seeds: range = range(10), steps: int = 40_000) -> None:
    header("Learner", "Last training score of each seed", "Mean", "Mean over the whole run")
    for name, settings in VARIANTS.items():
        curves = []
        for seed in seeds:
            out = tempfile.mkdtemp(dir=folder)
            options = SMALL | settings | {"eval.final_episodes": 1}
            speedrun.train(MAZE, seed=seed, steps=steps, settings=options, out=out, quiet=True)
            curves.append([line["score"] for line in metrics(out, "score")])
        last = [statistics.mean(curve[-2:]) for curve in curves]
        listed = " ".join(f"{score:.1f}" for score in last)
        overall = statistics.mean(map(statistics.mean, curves))
        row(name, listed, f"{statistics.mean(last):.2f}", f"{overall:.2f}")


def games(name: str, run: dict[str, Any]) -> None:
    """A row about 50 whole games of the stock environment, on seeds that the run never saw."""
    score, routes = speedrun.evaluate(run["run"], episodes=50), metrics(run["run"], "route_score")
    route = (
        f"{routes[-1]['route_score']:.0f} in {routes[-1]['route_steps']} steps" if routes else ""
    )
    row(name, f"{run['steps']:,}", route, score.mean, score.std, score.min, score.max)


def montezuma(folder: Path) -> None:
    header("Seed", "Steps", "Route", "Mean of 50 games", "Std", "Worst", "Best")
    for seed in (2, 3, 4, 5):  # the method was revised after runs on the first two
        games(str(seed), train(folder, "montezuma", "--minutes", 30, "--seed", seed))


def private_eye(folder: Path) -> None:
    header("Learner", "Steps", "Route", "Mean of 50 games", "Std", "Worst", "Best")
    for algo in ("route", "ppo"):
        games(
            algo, train(folder, "ALE/PrivateEye-v5", "--algo", algo, "--minutes", 15, "--seed", 2)
        )


def published(folder: Path) -> None:
    """The learning rate falls as it does over the first steps of the whole recipe."""
    off = ["--set", "bonus.kind=none", "--set", "highscore.history=0"]
    for steps, more in ((1_000_000, ["--seed", 1]), (3_000_000, ["--seed", 100, *off])):
        options = ["--set", f"final_rate_share={1 - steps / 200e6}", *more]
        curve(Path(train(folder, "montezuma-a3c", "--steps", steps, *options)["run"]))


def curve(run: Path) -> None:
    events = map(json.loads, (run / "events.jsonl").read_text().splitlines())
    played, last = (
        [event for event in events if event["event"] == "game"],
        metrics(run, "updates")[-1],
    )
    header("Steps", "Games with the key so far", "In the last 100", "Their mean", "Rooms so far")
    for steps in [*range(250_000, last["steps"] - 10**5, 250_000), last["steps"]]:
        so_far = [game for game in played if game["steps"] <= steps]
        keys, rooms = (
            [game["score"] > 0 for game in so_far],
            {x for game in so_far for x in game["rooms"]},
        )
        mean = statistics.mean(game["score"] for game in so_far[-100:])
        row(f"{steps:,}", sum(keys), sum(keys[-100:]), mean, sorted(rooms))
    print(f"\n{last['steps'] / last['seconds']:.0f} steps a second.\n")


def kernel(folder: Path) -> None:
    """On frames of random play, with shrinking from 84x84 and Python's share of a batch of 8."""
    import gymnasium

    env, rng = (
        gymnasium.make("ale_py:ALE/MontezumaRevenge-v5", obs_type="grayscale"),
        np.random.default_rng(0),
    )
    env.reset(seed=0)
    frames = np.stack([env.step(rng.integers(18))[0][30:198:2, :84][None] for _ in range(400)])
    counts, yes, facts = (
        PseudoCounts((1, 84, 84), 42, 128, 8, 1),
        np.ones(8, bool),
        np.zeros(8, FACTS),
    )
    steps = [Step(batch, yes, yes, yes, yes, yes, yes, facts) for batch in np.split(frames, 50)]
    counts(steps[0])
    started = time.thread_time()
    for step in steps * 100:
        counts(step)
    print(f"{(time.thread_time() - started) / 40_000 * 1e6:.1f} microseconds a frame.")
