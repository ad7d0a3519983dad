"""Stable-Baselines3's or SBX's side of the wide benchmark: peer_zoo.py LIBRARY TASK SEED SECONDS.

Prints one JSON object, whose `wall` leaves out the closing score of a late run.
"""

import importlib
import json
import sys
import time
import tomllib
from pathlib import Path
from typing import Any

STARTED = time.monotonic()


def main(library: str, name: str, seed: int, seconds: float) -> dict[str, Any]:
    import torch
    from peer import UNSEEN, Referee, While
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.vec_env import VecNormalize

    torch.set_num_threads(1)  # faster than two for these networks
    task = tomllib.loads(Path(__file__).with_name("wide.toml").read_text())[name]
    settings = task.get(library, task["zoo"])
    algo = getattr(importlib.import_module(library), settings.pop("algo", "PPO"))
    steps, every = settings.pop("steps"), settings.pop("every", task["every"])
    if options := settings.get("policy_kwargs"):
        relu = importlib.import_module("flax.linen").relu if library == "sbx" else torch.nn.ReLU
        options["activation_fn"] = relu
    envs = make_vec_env(name, settings.pop("envs"), seed)
    judged = make_vec_env(name, 16, UNSEEN + 1000 * seed)
    if settings.pop("normalize", False):
        envs = VecNormalize(envs, gamma=settings.get("gamma", 0.99))
        judged = VecNormalize(judged, training=False, norm_reward=False)
        judged.obs_rms = envs.obs_rms
    model = algo("MlpPolicy", envs, seed=seed, **settings)
    referee = Referee(model, task["aim"], judged, judged)
    result = referee.result

    def go_on(done: int) -> bool:
        if time.monotonic() - STARTED > seconds:
            result.update(stopped="seconds", wall=time.monotonic() - STARTED)
            referee.play(judged, 16)
        elif done % every < envs.num_envs:
            referee.review(done)
        return result["stopped"] == "steps"

    model.learn(steps, While(go_on))
    return result | {"steps": model.num_timesteps}


if __name__ == "__main__":
    print(json.dumps(main(*sys.argv[1:3], int(sys.argv[3]), float(sys.argv[4]))))
