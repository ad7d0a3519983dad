"""Defaults on environments that no recipe knows, and what a long run costs."""

import json
import tempfile
from pathlib import Path
from typing import Any

import gymnasium
import psutil
from measure import header, row

import speedrun

TASKS = {"Taxi-v4": 7.5, "FrozenLake-v1": 0.7, "Acrobot-v1": -100, "LunarLander-v3": 200}


def anonymous(
    folder: Path, factory: Any, episodes: int, **options: Any
) -> tuple[speedrun.Run, speedrun.Score]:
    run = speedrun.train(factory, out=tempfile.mkdtemp(dir=folder), quiet=True, **options)
    return run, speedrun.evaluate(run, env=factory, episodes=episodes, seed=options["seed"])


def defaults(folder: Path) -> None:
    header("Environment", "Aim", "Seed", "Seconds", "Episodes", "Mean")
    for name, aim in TASKS.items():
        for seed in range(3):
            episodes = 1000 if name in ("Taxi-v4", "FrozenLake-v1") else 100
            run, score = anonymous(
                folder, lambda name=name: gymnasium.make(name), episodes, seed=seed
            )
            row(name, aim, seed, run.seconds, episodes, f"{score.mean:.3f}")


class Success(gymnasium.Wrapper):
    def step(self, action: Any) -> Any:
        observation, reward, *flags, info = self.env.step(action)
        return observation, reward, *flags, info | {"is_success": reward > 0}


def memory_task() -> gymnasium.Env:
    from minigrid.wrappers import ImgObsWrapper

    return Success(ImgObsWrapper(gymnasium.make("MiniGrid-MemoryS7-v0")))


def recurrent(folder: Path) -> None:
    header("Network", "Seed", "Steps", "Seconds", "Success in 200 episodes")
    for lstm in (True, False):
        for seed in range(10, 13):  # the defaults were chosen on 0 to 2
            run, score = anonymous(
                folder, memory_task, 200, seed=seed, until=0.9, settings={"recurrent": lstm}
            )
            name, share = "recurrent" if lstm else "feed-forward", score.figures["info.is_success"]
            row(name, seed, f"{run.steps:,}", run.seconds, f"{share:.1%}")


def long_run(folder: Path) -> None:
    """Ten times the default length."""
    header("Learner", "Steps", "MB after a tenth", "Half", "All", "Time in checkpoints")
    for algo, steps in (("ppo", 3_000_000), ("dqn", 1_000_000)):
        sizes: list[float] = []
        run = speedrun.train(
            "CartPole-v1" if algo == "dqn" else lambda: gymnasium.make("CartPole-v1"),
            algo=algo,
            steps=steps,
            out=folder / algo,
            callback=lambda _, sizes=sizes: sizes.append(psutil.Process().memory_info().rss / 1e6),
            quiet=True,
        )
        saving = json.loads((run.path / "summary.json").read_text())["phases"]["save"] / run.seconds
        row(
            algo,
            f"{steps:,}",
            sizes[len(sizes) // 10],
            sizes[len(sizes) // 2],
            sizes[-1],
            f"{saving:.2%}",
        )
