"""One whole episode with an exported agent, without torch or speedrun.

speedrun export runs/cartpole-1 --onnx agent.onnx
python examples/play_onnx.py agent.onnx
"""

import json
import sys
from collections import deque

import gymnasium
import numpy as np
import onnxruntime

TYPES = {"tensor(float)": "float32", "tensor(double)": "float64"}


def play(file: str, seed: int = 0) -> float:
    """For an environment whose observations and actions are not a Dict or a Tuple."""
    session = onnxruntime.InferenceSession(file)
    facts = json.loads(session.get_modelmeta().custom_metadata_map["speedrun"])
    ports = {p.name: (p.shape, TYPES.get(p.type, p.type[7:-1])) for p in session.get_inputs()}
    names = [port.name for port in session.get_outputs()]
    # Atari ids are known only once ale_py is imported.
    known = facts["env_id"] in gymnasium.registry
    env = gymnasium.make("ale_py:" * (not known) + facts["env_id"], **facts["env_kwargs"])

    observation, info = env.reset(seed=seed)
    seen = deque([observation] * facts["observations"], facts["observations"])
    feed = {name: np.zeros(*port) for name, port in ports.items()}
    score, outputs = 0.0, {}
    while True:
        given = {"observation": seen, "action_mask": info.get("action_mask"), "first": not outputs}
        given |= {name: outputs.get(f"next_{name}", feed.get(name)) for name in ("stack", "memory")}
        feed = {
            name: np.array(given[name], kind).reshape(shape)
            for name, (shape, kind) in ports.items()
        }
        outputs = dict(zip(names, session.run(None, feed), strict=True))
        for _ in range(facts["repeat"]):
            observation, reward, terminated, truncated, info = env.step(outputs["action"][()])
            seen.append(observation)
            score += float(reward)
            if terminated or truncated:
                return score


if __name__ == "__main__":
    print(play(sys.argv[1]))
