"""What the calls other than `train` cost, from Python and as whole commands."""

import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median

import gymnasium
from measure import OURS, header, row, train

import speedrun

RUNS = {
    "LunarLander PPO": ["LunarLander-v3", "--steps", 20_000],
    "Pong DQN, full replay": ["pong", "--steps", 72_000, "--set", "warmup=71000"],
}


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def act(folder: Path) -> None:
    """Each call is timed between the steps of the stock environment, as in a user's loop."""
    header("Agent", "Median microseconds for a decision", "Slowest in a hundred")
    control = train(folder, "Pendulum-v1", "--steps", 2000)["run"]
    for name, label in (
        ("cartpole",) * 2,
        (control, "Pendulum"),
        ("pong",) * 2,
        ("montezuma",) * 2,
    ):
        agent = speedrun.load(name)
        env, times = gymnasium.make(agent.env_id, **agent.env_kwargs), []
        observation, _ = env.reset(seed=0)
        while len(times) < 2000:
            if not agent.steps_to_hold:  # a decision's cost includes the calls that repeat it
                times.append(0.0)
            started = time.perf_counter()
            action = agent.act(observation)
            times[-1] += time.perf_counter() - started
            observation, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                observation, _ = env.reset()
                agent.reset()
        row(label, 1e6 * median(times), 1e6 * sorted(times)[-20])


def others(folder: Path) -> None:
    header("Run", "Call", "Seconds in Python, after a first call", "As a command")
    for name, options in RUNS.items():
        run = train(folder, *options, "--set", "eval.final_episodes=2", "--set", "eval.episodes=2")
        _time_calls(name, run["run"], run["steps"], folder)


def _time_calls(name: str, run: str, steps: int, folder: Path) -> None:
    totals = iter(range(steps + 100, 10**9, 100))
    calls: dict[str, Callable[[], tuple[Callable[..., object], dict[str, object]]]] = {
        "load": lambda: (speedrun.load, {}),
        "eval": lambda: (speedrun.evaluate, {"episodes": 10}),
        "resume": lambda: (speedrun.resume, {"steps": next(totals)}),
        "export": lambda: (speedrun.export, {"onnx": folder / f"{next(totals)}.onnx"}),
        "report": lambda: (speedrun.report, {"out": folder / f"{next(totals)}.html"}),
    }
    for call, make in calls.items():

        def in_python(make: Callable = make, call: str = call) -> None:
            function, options = make()
            function(run, **options | ({"quiet": True} if call == "resume" else {}))

        words = [*OURS, call, run, *(f"--{key}={value}" for key, value in make()[1].items())]
        if call == "load":
            words = [OURS[0], "-c", f"import speedrun; speedrun.load({run!r})"]
        whole = seconds(lambda words=words: subprocess.run(words, check=True, capture_output=True))
        in_python()
        row(name, f"`{call}`", f"{seconds(in_python):.2f}", whole)
