"""An environment that no recipe can know, and our side of a benchmark through the Python calls."""

import json
import sys

import gymnasium

import speedrun


def make(name: str) -> gymnasium.Env:
    return gymnasium.make(name)


if __name__ == "__main__":
    name, out, options = sys.argv[1:]
    target = name if "NoFrameskip" in name else lambda: make(name)
    run = speedrun.train(target, out=out, quiet=True, **json.loads(options))
    print(
        json.dumps({"stopped": run.stopped, "steps": run.steps, "score": {"mean": run.score.mean}})
    )
