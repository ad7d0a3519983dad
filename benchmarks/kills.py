"""Kills runs at random moments, resumes them, and compares them with unbroken ones."""

import json
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

COMMAND = [sys.executable, "-m", "speedrun"]
SIGNALS = (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL)
QUICK = ["threads=1", "save_every=0.1", "eval.episodes=2", "eval.final_episodes=1", "log_every=200"]
QUICK += ["eval.max_steps=20", "eval.every=1500", "eval.num_envs=2", "env.workers=0"]
PIXELS = ["num_envs=4", "network.hidden=[32]"]
CASES = [
    ("CartPole-v1", "ppo", 50_000, []),
    ("CartPole-v1", "reinforce", 200_000, []),
    ("LunarLander-v3", "dqn", 20_000, ["capacity=5000"]),
    ("LunarLander-v3", "a2c", 40_000, []),
    ("ALE/Pong-v5", "dqn", 7000, [*PIXELS, "capacity=1000", "warmup=200", "batch_size=8"]),
    ("ALE/Breakout-v5", "ppo", 6000, PIXELS),
    ("ALE/MsPacman-v5", "route", 7000, [*PIXELS, "search.first=0.4"]),
    ("carracing", "ppo", 20_000, [*PIXELS, "eval.max_steps=2"]),
    ("carracing", "a2c", 15_000, [*PIXELS, "eval.max_steps=2"]),
    ("ALE/Breakout-v5", "reinforce", 6000, [*PIXELS, "rollout=100"]),
]


def start(*words: object) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [*COMMAND, *map(str, words)],
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def outcome(run: Path) -> tuple[object, ...]:
    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    agents = [run / f"{name}.safetensors" for name in ("best", "last")]
    # A file's tensors follow its header, in which the order of keys varies.
    tensors = [
        data[8 + int.from_bytes(data[:8], "little") :] for data in map(Path.read_bytes, agents)
    ]
    return [line | {"seconds": 0} for line in lines], tensors


def survives(
    folder: Path,
    target: str,
    algo: str,
    steps: int,
    more: list[str] | None = None,
    *,
    kills: int,
    seed: int,
) -> tuple[int, bool]:
    """How many kills struck a run at work, and whether it ended as an unbroken one does.

    Every fourth waits for a checkpoint to be half written.
    """
    words = ["train", target, "--algo", algo, "--steps", steps]
    words += [word for pair in QUICK + (more or []) for word in ("--set", pair)]
    assert start(*words, "--out", folder / "whole").wait() == 0
    seconds = json.loads((folder / "whole/summary.json").read_text())["phases"]
    rng, run, struck = random.Random(seed), folder / "broken", 0
    process, config, written = start(*words, "--out", run), run / "config.toml", 0
    for kill in range(kills):
        # Each sitting writes config.toml just before it starts to train.
        while process.poll() is None and not (
            config.exists() and config.stat().st_mtime_ns > written
        ):
            time.sleep(0.005)
        written = config.stat().st_mtime_ns
        time.sleep(rng.uniform(0, (seconds["env"] + seconds["act"] + seconds["learn"]) / kills))
        while kill % 4 == 3 and process.poll() is None and not any(run.glob("checkpoint/.*")):
            pass
        process.send_signal(SIGNALS[kill % 4])
        status = process.wait()
        assert status in (0, 130, -SIGNALS[kill % 4]), status
        struck += status != 0
        process = start("resume", run)
    assert process.wait() == 0
    return struck, outcome(run) == outcome(folder / "whole")


def all_cases(folder: Path) -> None:
    print("| Environment | Learner | Kills | Same weights and metrics |\n|---|---|---|---|")
    for number, case in enumerate(CASES):
        struck, same = survives(folder / str(number), *case, kills=5, seed=number)
        print(f"| {case[0]} | {case[1]} | {struck} | {'yes' if same else 'NO'} |", flush=True)
