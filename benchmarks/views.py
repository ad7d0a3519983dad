"""The ready-trained agents, and how soon the page shows a very long run."""

import json
import shutil
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from measure import header, row, train

import speedrun
from speedrun.run.files import write_tensors

ROOT = Path(__file__).parents[1]
AGENTS = {
    "cartpole": ("--until 475", 100),
    "pong": ("--until 18", 30),
    "carracing": ("--minutes 3", 30),
    "montezuma": ("--minutes 30 --seed 4", 20),
}


def ship(name: str, run: str, flags: str, episodes: int) -> None:
    """Put a run's best agent into the package, in half precision, with the score that it has so."""
    agent, path = speedrun.load(run), ROOT / f"src/speedrun/agents/{name}.safetensors"
    tensors = {
        key: x.half() if x.numel() > 1000 else x for key, x in agent.model.state_dict().items()
    }
    write_tensors(path, "agent", tensors, agent.card.model_dump())
    score = speedrun.evaluate(path, episodes=episodes, seed=1)
    origin = (
        f"Made by `speedrun train {name} {flags}`. It scores {score.mean:.5g}"
        f" (std {score.std:.3g}) over {episodes} episodes of the stock {agent.env_id}."
    )
    write_tensors(path, "agent", tensors, agent.card.but(origin=origin).model_dump())
    row(name, f"`{flags}`", f"{path.stat().st_size / 1e6:.2f}", episodes, score.mean, score.std)


def agents(folder: Path) -> None:
    header("Agent", "Flags", "MB", "Episodes", "Stock mean", "Std")
    for name, (flags, episodes) in AGENTS.items():
        ship(name, train(folder, name, *flags.split())["run"], flags, episodes)


def long_run(folder: Path) -> Path:
    """A million lines of metrics, each as long as PPO's."""
    run, rng = (
        shutil.copytree(ROOT / "tests/format-1/ppo", folder / "long"),
        np.random.default_rng(0),
    )
    names = ("score", "explained_variance", "loss", "entropy", "kl", "value_loss", "dead_units")
    with (run / "metrics.jsonl").open("w") as file:
        for n, values in enumerate(rng.random((1_000_000, len(names))).tolist()):
            line = {"steps": 2000 * n, "episodes": 9 * n, "seconds": n / 10}
            line |= dict(zip(names, values, strict=True)) if n % 10 else {"eval_score": values[0]}
            file.write(json.dumps(line) + "\n")
    return Path(run)


def page(folder: Path) -> None:
    from playwright.sync_api import sync_playwright

    from speedrun.run.reading import RunReader
    from speedrun.show.curves import run_figures
    from speedrun.show.page.server import open_page

    run = long_run(folder)
    header("A million lines", "Seconds")

    def timed(name: str, work: Callable[[], object]) -> None:
        started = time.monotonic()
        work()
        row(name, f"{time.monotonic() - started:.3f}")

    reader = RunReader(run, "long")
    timed("Read, and make the figures", lambda: run_figures(reader.update(), "steps"))
    reader.folder.metrics.add({"steps": 2 * 10**9, "score": 1})
    timed("The same after one more line", lambda: run_figures(reader.update(), "steps"))
    timed(
        "`report`, without an episode",
        lambda: speedrun.report(run, out=folder / "a.html", play=False),
    )
    for turn in (1, 2, 3):
        for browser in ("a new Chromium", "one that shows the page already"):
            hidden = run.rename(folder / ".hidden")  # so that each server reads it afresh
            with open_page(folder, 0) as (server, address), sync_playwright() as playwright:
                threading.Thread(target=server.serve_forever, daemon=True).start()
                tab = playwright.chromium.launch(
                    executable_path=shutil.which("chromium")
                ).new_page()
                if "already" in browser:
                    tab.goto(address)
                    tab.wait_for_selector("main h2")
                hidden.rename(run)
                view = address.replace("/?", "/run?name=long&")
                timed(f"The run's view in {browser}, try {turn}", partial(_show, tab, view))
                server.shutdown()


def _show(tab: Any, address: str) -> None:
    """Until all seven figures have their curves."""
    tab.goto(address)
    tab.wait_for_selector(":nth-match(.scatterlayer .trace, 8)", state="attached")
