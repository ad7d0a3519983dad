"""Stable-Baselines3's side of each benchmark, as a process of its own. Prints one JSON object.

The settings are those of RL Baselines3 Zoo 2.9.2 (Raffin, 2020).
"""

import importlib
import json
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import psutil
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

UNSEEN = 1_000_000


class While(BaseCallback):
    def __init__(self, go_on: Callable[[int], bool]) -> None:
        super().__init__()
        self.go_on = go_on

    def _on_step(self) -> bool:
        return self.go_on(self.num_timesteps)


class Referee:
    """Our rule for `--until`: a few greedy episodes call for 100 more, whose mean must pass the
    aim by a standard error. A doubtful score calls for them while they cost a quarter at most."""

    def __init__(self, model: Any, aim: float, few: VecEnv, many: VecEnv) -> None:
        self.model, self.aim, self.few, self.many = model, aim, few, many
        self.result: dict[str, Any] = {"stopped": "steps", "tries": 0}

    def play(self, envs: VecEnv, count: int) -> tuple[float, float, float]:
        """The mean's lead over the aim, its standard error, and the steps of an episode."""
        scores, lengths = evaluate_policy(self.model, envs, count, return_episode_rewards=True)
        self.result["score"] = {"mean": float(np.mean(scores))}
        return np.mean(scores) - self.aim, np.std(scores, ddof=1) / count**0.5, np.mean(lengths)

    def review(self, steps: int) -> None:
        lead, error, length = self.play(self.few, self.few.num_envs)
        affordable = (self.result["tries"] + 1) * 100 * length <= steps / 4
        if lead >= (-error if affordable else error):
            self.result["tries"] += 1
            lead, error, _ = self.play(self.many, 100)
            self.result["stopped"] = "until" if lead >= error else "steps"


def falling(start: float) -> Callable[[float], float]:
    return lambda remaining: start * remaining


def atari_envs(name: str, count: int, seed: int, **wrapper: Any) -> VecEnv:
    return VecFrameStack(make_atari_env(f"ale_py:{name}", count, seed, wrapper_kwargs=wrapper), 4)


class Pooled(VecEnv):
    """EnvPool's games, with its own preprocessing, as Stable-Baselines3 wants them."""

    def __init__(self, name: str, count: int, seed: int) -> None:
        game, options = name.replace("NoFrameskip-v4", "-v5"), {"episodic_life": True, "seed": seed}
        envpool = importlib.import_module("envpool")
        self.pool = envpool.make_gymnasium(game, num_envs=count, reward_clip=True, **options)
        super().__init__(count, self.pool.observation_space, self.pool.action_space)

    def reset(self) -> Any:
        return self.pool.reset()[0]

    def step_async(self, actions: Any) -> None:
        self.actions = actions

    def step_wait(self) -> Any:
        seen, reward, terminated, truncated, _ = self.pool.step(self.actions)
        return seen, reward, terminated | truncated, [{} for _ in reward]

    def get_attr(self, *_: Any, **__: Any) -> list[None]:
        return [None] * self.num_envs

    close = set_attr = env_method = env_is_wrapped = get_attr


def cartpole(seed: int) -> dict[str, Any]:
    """The stopping rule of our recipe: 5 episodes every 4,000 steps, and then 100 to confirm."""
    torch.set_num_threads(1)  # faster than two for this network
    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", 8, seed),
        n_steps=32,
        batch_size=256,
        gae_lambda=0.8,
        gamma=0.98,
        n_epochs=20,
        learning_rate=falling(1e-3),
        clip_range=falling(0.2),
        seed=seed,
    )
    few, many = (make_vec_env("CartPole-v1", n, UNSEEN + 1000 * seed + n) for n in (5, 100))
    referee = Referee(model, 475, few, many)

    def go_on(steps: int) -> bool:
        if steps % 4000 == 0:
            referee.review(steps)
        return referee.result["stopped"] == "steps"

    model.learn(100_000, While(go_on))
    return referee.result | {"steps": model.num_timesteps}


def atari(library: str, name: str, seed: int, seconds: float, aim: float = 1e9) -> dict[str, Any]:
    """PPO for this long, or until its last 10 training games average `aim`, and then 10 more games.

    The library "envpool" is Stable-Baselines3 on EnvPool's games. With the Zoo's settings, that has
    the network, the batches and the environments of CleanRL's `ppo_atari_envpool.py`.
    """
    born = psutil.Process().create_time()
    model = (importlib.import_module("sbx").PPO if library == "sbx" else PPO)(
        "CnnPolicy",
        Pooled(name, 8, seed) if library == "envpool" else atari_envs(name, 8, seed),
        n_steps=128,
        n_epochs=4,
        batch_size=256,
        learning_rate=falling(2.5e-4),
        clip_range=falling(0.1),
        vf_coef=0.5,
        ent_coef=0.01,
        seed=seed,
    )
    times: dict[int, float] = {}

    def there() -> bool:
        games = [game["r"] for game in model.ep_info_buffer][-10:]
        return len(games) == 10 and sum(games) >= 10 * aim

    def go_on(steps: int) -> bool:
        return times.setdefault(steps, time.time()) < born + seconds and not there()

    model.learn(10_000_000, While(go_on))
    result = {"steps": model.num_timesteps, "wall": time.time() - born}
    starts = [steps for steps in times if steps % 1024 == 8]
    first, last = starts[min(1, len(starts) - 1)], starts[-1]
    envs = atari_envs(name, 10, UNSEEN, terminal_on_life_loss=False, clip_reward=False)
    score, _ = evaluate_policy(model, envs, 10, deterministic=False)
    result["stopped"] = "until" if there() or score >= aim else "seconds"
    return result | {
        "score": {"mean": score},
        "speed": (last - first) / (times[last] - times[first] or 1),
    }


def nature(steps: int) -> dict[str, Any]:
    """DQN with the Nature network, a batch of 32 and an update for each step after the 100th."""
    model = DQN(
        "CnnPolicy",
        atari_envs("PongNoFrameskip-v4", 1, 0),
        buffer_size=100_000,
        learning_starts=100,
        batch_size=32,
        train_freq=1,
        target_update_interval=10_000,
        exploration_initial_eps=1.0,
        exploration_final_eps=1.0,
        seed=0,
    )
    times: dict[int, float] = {}
    model.learn(steps, While(lambda step: times.setdefault(step, time.monotonic()) > 0))
    return {"updates_per_second": (steps - 500) / (times[steps] - times[500])}


if __name__ == "__main__":
    task = {"cartpole": cartpole, "atari": atari, "nature": nature}[sys.argv[1]]
    words = zip(task.__annotations__.values(), sys.argv[2:], strict=False)
    print(json.dumps(task(*(kind(word) for kind, word in words))))
