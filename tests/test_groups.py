"""Seeds, comparisons and tuning on this computer."""

import csv
import json
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
from gymnasium.envs.registration import EnvSpec
from hypothesis import given
from hypothesis import strategies as st
from probes import Counter, weights
from pytest import approx

import speedrun
from speedrun import RunError, UserError
from speedrun.algos import LEARNERS
from speedrun.core import machine
from speedrun.core.seeding import EpisodeSeeds
from speedrun.core.types import Run, Score
from speedrun.launch.mirror import Mirror, whole
from speedrun.launch.space import Space
from speedrun.launch.study import Study
from speedrun.ops.statistics import estimate_advantage, estimate_mean, interquartile_mean, p_value
from speedrun.run.config import Config
from speedrun.run.folder import RunFolder
from speedrun.run.own import OwnCode
from speedrun.run.tables import nest, read_table, value_at
from speedrun.show.terminal import Silent

SAMPLE = Path(__file__).with_name("format-1") / "ppo"
PROBES = Path(__file__).with_name("probes.py")
QUICK = {"threads": 1, "eval.episodes": 2, "eval.final_episodes": 4, "eval.max_steps": 50}
SETS = [f"--set={key}={value}" for key, value in QUICK.items()]
COMMAND = [sys.executable, "-m", "speedrun"]


def same_weights(one, other):
    return all(np.array_equal(x, weights(other)[name]) for name, x in weights(one).items())


def kill_once(condition, words, how):
    """Runs the command, signals it when the condition holds, and waits for all its processes."""
    process = psutil.Popen([*COMMAND, *words], stdout=subprocess.DEVNULL)
    while not condition():
        assert process.poll() is None
        time.sleep(0.01)
    children = process.children(recursive=True)
    process.send_signal(how)
    status, ends = process.wait(), time.monotonic() + 60
    while any(x.is_running() and x.status() != psutil.STATUS_ZOMBIE for x in children):
        assert time.monotonic() < ends
        time.sleep(0.05)
    return status


def test_a_seed_is_the_same_alone_and_in_a_group_that_is_stopped_and_run_again(train, tmp_path):
    words = ["train", "CartPole-v1", "--seeds=3", "--seed=4", "--steps=30000", *SETS]
    group = tmp_path / "runs/CartPole-v1-seeds-1"
    assert kill_once((group / "seed-4/metrics.jsonl").exists, words, signal.SIGTERM) == 130
    assert not (group / "seed-4/summary.json").exists()
    result = subprocess.run([*COMMAND, *words, "--json"], capture_output=True, check=True)
    report = json.loads(result.stdout)
    assert [Path(run["run"]).name for run in report["runs"]] == ["seed-4", "seed-5", "seed-6"]
    assert report["score"]["episodes"] == 12 and b"Too few seeds" in result.stderr
    written = (group / "seed-6/last.safetensors").stat().st_mtime_ns
    runs = speedrun.train("CartPole-v1", seeds=3, seed=4, steps=30000, settings=QUICK, quiet=True)
    assert runs[2].path.resolve() == group / "seed-6"
    assert (group / "seed-6/last.safetensors").stat().st_mtime_ns == written
    assert same_weights(train("CartPole-v1", QUICK, seed=4, steps=30000), runs[0])
    assert not same_weights(runs[0], runs[1])
    with pytest.raises(UserError, match="holds runs with another steps"):
        speedrun.train("CartPole-v1", seeds=3, seed=4, steps=10, settings=QUICK, out=group)


def test_neither_a_refused_group_nor_an_early_kill_blocks_its_folder(tmp_path):
    with pytest.raises(UserError, match="gamma"):
        speedrun.train(Counter, seeds=1, settings={"gamma": 2}, out="g", quiet=True)
    (tmp_path / "g/seed-0/checkpoint").mkdir(parents=True)  # as a kill at the start leaves it
    runs = speedrun.train(
        lambda: Counter(4), seeds=1, steps=50, settings=QUICK, out="g", quiet=True
    )
    assert runs[0].score.mean == 4


def test_other_code_never_gets_the_results_of_an_earlier_group(monkeypatch):
    def score(target):
        [run] = speedrun.train(target, seeds=1, steps=20, settings=QUICK, quiet=True)
        return run.score.mean

    assert [score(lambda length=length: Counter(length)) for length in (2, 3)] == [2, 3]
    for length in (4, 5):
        Path("mine.py").write_text(f"import probes\ndef make(): return probes.Counter({length})")
        assert score("mine.py:make") == length
    monkeypatch.setitem(gymnasium.registry, "Mine-v0", EnvSpec("Mine-v0", lambda: Counter(6)))
    assert score("Mine-v0") == 6


def test_runs_that_do_not_fit_in_memory_together_are_refused(monkeypatch):
    monkeypatch.setattr(machine, "_runs", [4])
    with pytest.raises(UserError, match=r"Each of 4 runs.*--jobs 2"):
        machine.require_memory(0.4 * machine.usable_memory(), "This run", "lower it")


def test_a_failed_seed_does_not_hold_up_the_others(tmp_path):

    class Fragile(Counter):
        def reset(self, *, seed=None, options=None):
            assert seed != EpisodeSeeds("train", 1).of(0), "fragile"
            return super().reset(seed=seed)

    with pytest.raises(RunError, match=r"(?s)1 of 3 seeds.*seed-1 failed.*fragile"):
        speedrun.train(Fragile, seeds=3, steps=50, settings=QUICK, out="g", quiet=True)
    assert sorted(path.parent.name for path in tmp_path.glob("g/*/summary.json")) == [
        "seed-0",
        "seed-2",
    ]
    for call in (speedrun.evaluate, speedrun.resume):
        with pytest.raises(UserError, match=r"It is a group.*such as g.seed-0"):
            call("g")


def test_a_mirror_can_be_resumed_at_any_moment(train, tmp_path):
    settings = QUICK | {"save_every": 0, "log_every": 100, "capacity": 300, "warmup": 50}
    mirror, copy, copies = Mirror(tmp_path / "run-0"), tmp_path / "copy", []

    def follow(line):
        for change in mirror.changes(ended=False):
            change.apply(copy)
            if 500 < line["steps"] < 650:
                copies.append(shutil.copytree(copy, tmp_path / f"copy-{len(copies)}"))

    run = train(Counter, settings, algo="dqn", steps=700, callback=follow)
    assert len(copies) > 10
    for path in copies[::4]:
        (path / "checkpoint").mkdir(exist_ok=True)
        resumed = speedrun.resume(path, env=Counter, settings={"save_every": 60}, quiet=True)
        assert same_weights(resumed, run)
    for change in mirror.changes(ended=True):
        change.apply(copy)
    assert set(whole(copy)) == {x for x in whole(run.path) if "previous" not in x.name}


def test_statistics_of_known_scores():
    rng, low, high = np.random.default_rng(0), np.arange(5.0), np.arange(5.0) + 10
    assert interquartile_mean(np.array([100, 1, 2, 3, 4, 5, 6, -100])) == 3.5
    assert estimate_advantage(np.array([1, 3]), np.array([1, 2]), rng).value == 0.625
    assert estimate_advantage(high, low, rng) == (1, 1, 1)
    assert p_value(high, low, rng) == approx(2 / 252, abs=0.003)
    assert p_value(low, low, rng) == 1
    mean = estimate_mean(rng.normal(size=400), rng)
    assert mean.high - mean.low == approx(2 * 1.96 * 1.09 / 20, rel=0.2)  # its deviation is 1.09


@given(*[st.lists(st.integers(-5, 5), min_size=1, max_size=9).map(np.array)] * 2)
def test_advantages_are_complementary(one, other):
    rng = np.random.default_rng(0)
    chances = (estimate_advantage(a, b, rng).value for a, b in ((one, other), (other, one)))
    assert sum(chances) == approx(1)


def group_of(path, scores):
    for seed, score in enumerate(scores):
        run = RunFolder(shutil.copytree(SAMPLE, path / f"seed-{seed}"))
        summary = json.loads(run.summary.read_text())
        run.summary.write_text(json.dumps(summary | {"score": summary["score"] | {"mean": score}}))
        run.config.write_text(run.config.read_text().replace("seed = 0", f"seed = {seed}"))
        lines = ({"steps": 100 * n, "seconds": n, "eval_score": score * n / 4} for n in range(5))
        run.metrics.path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path


def test_comparing(tmp_path):
    good = group_of(Path("=1+1<b>"), [40, 41, 42, 43, 1000])
    poor, few = group_of(Path("poor"), [18, 19, 20, 21, 22]), group_of(Path("few"), [50, 51, 0])
    (few / "seed-2/summary.json").unlink()
    result = speedrun.compare(good, poor, few, csv="a.csv", plot="a.html")
    assert [group.iqm for group in result.groups] == [42, 20, 50.5] and result.target == 20
    assert [(x.reached, x.steps, x.seconds) for x in result.groups[:2]] == [
        (5, 200, 2),
        (3, 400, 4),
    ]
    assert [(pair.probability, pair.verdict) for pair in result.pairs[:2]] == [
        (1, "=1+1<b> is better"),
        (0.2, "too few seeds to tell"),
    ]
    assert len(result.notes) == 2 and "seed-2" in result.notes[0]
    with open("a.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert rows[0]["group"] == "'=1+1<b>" and rows[1]["beats =1+1<b>"] == "0.0"
    assert "1+1<b>" not in Path("a.html").read_text()
    words = ["compare", poor, few, "--score=21.5", "--json"]
    report = json.loads(subprocess.run([*COMMAND, *words], capture_output=True).stdout)
    assert (report["groups"][0]["reached"], report["groups"][0]["steps"]) == (1, None)
    with pytest.raises(UserError, match="no finished run"):
        speedrun.compare("nowhere")


def test_a_killed_study_goes_on_and_finds_settings_that_learn(train, tmp_path):
    Path("space.toml").write_bytes(
        b"\xef\xbb\xbflearning_rate = { low = 1e-3, high = 1e-2, log = true }\r\n"
        b"[network]\r\nhidden = [[8], [8, 8]]\r\n"
    )
    study = tmp_path / "a study?%20"
    words = ["tune", f"{PROBES}:Cue", "--trials=5", "--space=space.toml", f"--out={study}"]
    words += ["--steps=1500", "--set=learning_rate=1e-9", "--set=eval.greedy=false"]
    words += ["--set=rollout=8", "--set=eval.episodes=2", "--set=eval.final_episodes=30"]
    kill_once((study / "trial-2/config.toml").exists, words, signal.SIGKILL)
    finished = {path: path.stat().st_mtime_ns for path in study.glob("*/summary.json")}
    report = json.loads(subprocess.run([*COMMAND, *words, "--json"], stdout=subprocess.PIPE).stdout)
    assert finished and all(path.stat().st_mtime_ns == then for path, then in finished.items())
    states = sqlite3.connect(study / "study.db").execute("select state from trials").fetchall()
    assert states == [("COMPLETE",)] * 5
    winner, *_, start = report["candidates"]
    assert start["name"] == "start" and winner["mean"] > start["mean"] + 0.15
    assert read_table(study / "best.toml")["learning_rate"] == winner["settings"]["learning_rate"]
    run = train(f"{PROBES}:Cue", config=study / "best.toml")
    assert (
        read_table(run.path / "config.toml")["network"]["hidden"]
        == winner["settings"]["network.hidden"]
    )


def test_poor_trials_are_pruned(tmp_path):

    class Fading:
        """Each trial is worse than the last. The sixth goes on until it is asked to stop."""

        slots = 1

        def perform(self, path, packed):
            folder, number = RunFolder(path), int(path.name.removeprefix("trial-"))
            folder.checkpoints.mkdir(parents=True)
            for steps in range(3):
                folder.metrics.add({"steps": steps, "eval_score": -number})
            for _ in range(3000 * (number == 5)):
                time.sleep(0.01)
                if folder.stop.exists():
                    return None
            return Run(path, 3, 1, 1, Score(-number, 0, 1, 0, 0, 0, 1), "steps")

    Study(tmp_path, Space.default("ppo"), 0, lambda *_: None, Fading(), Silent()).search(6)
    states = sqlite3.connect(tmp_path / "study.db").execute("select state from trials").fetchall()
    assert states == [("COMPLETE",)] * 5 + [("PRUNED",)]


@pytest.mark.parametrize("algo", LEARNERS)
def test_each_default_space_holds_valid_settings(algo):

    for changes in Space.default(algo).extremes():
        [(key, value)] = changes.items()
        assert (
            value_at(Config.parse(nest(changes | {"algo": algo}), OwnCode({})).table(), key)
            == value
        )


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({}, "empty"),
        ({"gamma": 0.9}, "list of choices"),
        ({"gamma": [0.9, 2]}, "gamma cannot be 2"),
        ({"gama": [0.9]}, "Did you mean 'gamma'"),
        ({"gamma": {"low": 0, "high": 1, "log": True}}, "above 0"),
        ({"gamma": {"low": 0.5}}, "gamma"),
        ({"algo": ["ppo", "mine.py:Learner"]}, "cannot be tuned"),
    ],
)
def test_a_wrong_space_is_refused_before_any_trial(tmp_path, space, message):
    with pytest.raises(UserError, match=message):
        speedrun.tune("cartpole", trials=2, space=space)
    assert not list(tmp_path.iterdir())
