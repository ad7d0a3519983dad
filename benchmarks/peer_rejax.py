"""Rejax's side of the wide benchmark: peer_rejax.py TASK SEED SECONDS. Prints one JSON object.

It trains and is scored in gymnax's compiled copy of the environment, on 128 episodes each time.
"""

import json
import sys
import time
import tomllib
from pathlib import Path

STARTED = time.monotonic()


def main(name: str, seed: int, seconds: float) -> dict[str, object]:
    import jax
    import rejax

    task = tomllib.loads(Path(__file__).with_name("wide.toml").read_text())[name]
    settings = task["rejax"]
    every = settings.pop("every", task["every"])
    kind = rejax.get_algo(settings.pop("algo"))
    algo = kind.create(env=name, **settings)
    rounds = every // (algo.num_envs * getattr(algo, "num_steps", 1))

    @jax.jit
    def stretch(state):
        state = jax.lax.fori_loop(0, rounds, lambda _, state: algo.train_iteration(state), state)
        return state, algo.eval_callback(algo, state, state.rng)[1]

    # Weakly typed numbers in the first state would make the second stretch compile again.
    state = algo.init_state(jax.random.PRNGKey(seed))
    shapes = jax.eval_shape(algo.train_iteration, state)
    state = jax.tree.map(lambda x, like: jax.numpy.asarray(x, like.dtype), state, shapes)
    while True:
        state, scores = stretch(state)
        scores, steps = jax.device_get(scores), int(state.global_step)
        reached = scores.mean() - scores.std() / len(scores) ** 0.5 >= task["aim"]
        late = time.monotonic() - STARTED > seconds
        if reached or late or steps >= algo.total_timesteps:
            stopped = "until" if reached else "seconds" if late else "steps"
            return {"stopped": stopped, "steps": steps, "score": {"mean": float(scores.mean())}}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))))
