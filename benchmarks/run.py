"""The benchmarks of docs/benchmarks.md: all, or those named. Leave the cores to them."""

import platform
import sys
import tempfile
from pathlib import Path

import calls
import classic
import exploration
import kills
import own
import precision
import psutil
import racing
import scaling
import views
import wide

TASKS = {
    "cartpole": classic.cartpole,
    "published": classic.published,
    "pong": classic.pong,
    "nature-speed": classic.nature_speed,
    "nature-learning": classic.nature_learning,
    "wide": wide.tasks,
    "atari-ppo": wide.atari_speed,
    "act": calls.act,
    "calls": calls.others,
    "simulator": racing.simulator,
    "carracing-3": lambda folder: racing.budget(folder, 3),
    "carracing-15": lambda folder: racing.budget(folder, 15),
    "smoothness": racing.smoothness,
    "float32": precision.float32,
    "beta-ppo": racing.published,
    "beta-ppo-stock": racing.published_in_stock,
    "montezuma": exploration.montezuma,
    "private-eye": exploration.private_eye,
    "montezuma-a3c": exploration.published,
    "maze": exploration.maze,
    "counts": exploration.kernel,
    "defaults": own.defaults,
    "recurrent": own.recurrent,
    "long-run": own.long_run,
    "kills": kills.all_cases,
    "page": views.page,
    "seeds": scaling.seeds,
    "tuning": scaling.tuning,
    "remote": scaling.remote,
}
ON_REQUEST = {"agents": views.agents}  # it replaces the package's own

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= (TASKS | ON_REQUEST).keys():
        sys.exit(f"The benchmarks are: {' '.join(TASKS | ON_REQUEST)}")
    print(f"{platform.platform()}, {psutil.cpu_count()} CPUs, Python {platform.python_version()}")
    for name in sys.argv[1:] or TASKS:
        print(f"\n## {name}\n")
        with tempfile.TemporaryDirectory() as folder:
            (TASKS | ON_REQUEST)[name](Path(folder))
