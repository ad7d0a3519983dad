"""CartPole and Pong."""

from pathlib import Path
from statistics import median

from measure import PEER, header, measure, metrics, reached, row, stock_score, train

import speedrun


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
    peer = measure(*PEER, "atari", "stable_baselines3", "PongNoFrameskip-v4", 0, median(times))
    print(f"\nMedian {median(times):.0f} s. In as long, the peer takes {peer['steps']:,} steps")
    print(f"and scores {peer['score']['mean']:.1f}.")


def nature_speed(folder: Path) -> None:
    def ours(precision: str) -> float:
        options = ["--steps", 1000, "--set", f"precision={precision}"]
        options += ["--set", "log_every=500", "--set", "eval.max_steps=1"]
        first, last = metrics(train(folder, "pong-nature-dqn", *options)["run"], "updates")
        return float((last["updates"] - first["updates"]) / (last["seconds"] - first["seconds"]))

    header("Round", "Ours", "Peer", "Ratio")
    for turn in range(1, 4):  # in turns, so that a slow spell of the machine meets both
        mine, peer = ours("auto"), measure(*PEER, "nature", 1000)["updates_per_second"]
        row(turn, mine, peer, mine / peer)
    print(f"\nOurs in float32: {ours('float32'):.1f}.")


def nature_learning(folder: Path) -> None:
    header("Seed", "Seconds", "Steps", "Confirmed", "30 stock games")
    shortened = ("--set", "explore.steps=30000", "--set", "target_update=1000")
    run = train(folder, "pong-nature-dqn", "--until", -15, "--minutes", 120, *shortened)
    row(0, reached(run), run["steps"], run["score"]["mean"], stock_score(run["run"], 30, noops=30))
