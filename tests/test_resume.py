"""A run survives anything, and goes on as if nothing had happened."""

import errno
import runpy
import shutil
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from gymnasium.wrappers import TimeLimit
from probes import Counter, Faulty, Recall, metrics, weights

import speedrun
from speedrun import RunError, UserError
from speedrun.run.files import read_tensors
from speedrun.run.folder import RunFolder

ROOT = Path(__file__).parents[1]
SMALL = {"network.hidden": [16], "log_every": 100, "eval.every": 400, "eval.max_steps": 30}
LEARNERS = {
    "ppo": {"rollout": 16, "epochs": 2},
    "a2c": {},
    "reinforce": {"rollout": 40},
    "dqn": {"warmup": 50, "capacity": 300, "batch_size": 8, "update_every": 16, "average": 5},
}


def outcome(run):
    lines = [{k: x for k, x in line.items() if k != "seconds"} for line in metrics(run.path)]
    return weights(run), weights(run, "best"), lines


def interrupting(at):
    """A callback that asks the run to stop, as Ctrl-C does, at the first line from step `at`."""

    def callback(line):
        if line["steps"] >= at and not asked:
            asked.append(signal.raise_signal(signal.SIGTERM))

    asked = []
    return callback


@pytest.fixture
def broken_and_unbroken(train, tmp_path):
    def compare(target, settings, steps, stops, algo="ppo", changes=None):
        whole = train(target, settings, algo=algo, steps=steps)
        with pytest.raises(KeyboardInterrupt):
            train(target, settings, algo=algo, steps=steps, callback=interrupting(stops[0]))
        folder, again = tmp_path / "run-1", {"env": target, "settings": changes, "quiet": True}
        for stop in stops[1:]:
            with pytest.raises(KeyboardInterrupt):
                speedrun.resume(folder, callback=interrupting(stop), **again)
        return outcome(speedrun.resume(folder, **again)), outcome(whole)

    return compare


@pytest.mark.parametrize("algo", LEARNERS)
@pytest.mark.parametrize(("target", "num_envs"), [("CartPole-v1", 6), ("LunarLander-v3", 3)])
def test_resuming_is_exact(broken_and_unbroken, algo, target, num_envs):
    settings = SMALL | LEARNERS[algo] | {"num_envs": num_envs}
    broken, whole = broken_and_unbroken(target, settings, 1200, [250, 400, 900], algo)
    assert broken == whole


@pytest.mark.parametrize(
    ("target", "algo", "settings"),
    [
        ("ALE/Pong-v5", "dqn", LEARNERS["dqn"] | {"bonus.kind": "counts"}),
        ("BreakoutNoFrameskip-v4", "ppo", LEARNERS["ppo"]),
        ("ALE/MsPacman-v5", "route", LEARNERS["ppo"] | {"search.first": 0.6, "eval.num_envs": 2}),
        ("carracing", "ppo", LEARNERS["ppo"] | {"eval.max_steps": 2, "eval.num_envs": 1}),
        ("MountainCar-v0", "ppo", LEARNERS["ppo"] | {"hold": 16}),
        ("Pendulum-v1", "sac", LEARNERS["dqn"]),
        ("Acrobot-v1", "dqn", LEARNERS["dqn"] | {"priority.power": 0.5, "noisy": 0.5, "atoms": 5}),
        ("Taxi-v4", "ppo", LEARNERS["ppo"] | {"recurrent": True, "bonus.kind": "rnd"}),
    ],
)
def test_resuming_is_exact_elsewhere(broken_and_unbroken, target, algo, settings):
    steps = 2400 if algo == "route" else 600
    settings = SMALL | {"num_envs": 2, "eval.final_episodes": 1} | settings
    broken, whole = broken_and_unbroken(target, settings, steps, [steps // 3, 0.8 * steps], algo)
    assert broken == whole


def test_the_number_of_workers_may_change(broken_and_unbroken):
    settings, again = SMALL | LEARNERS["ppo"] | {"num_envs": 3}, {"env.workers": 1}
    broken, whole = broken_and_unbroken("Acrobot-v1", settings, 600, [250], changes=again)
    assert broken == whole


class Unrepeatable(Counter):
    resets = 0

    def reset(self, *, seed=None, options=None):
        Unrepeatable.resets += 1
        self.shown = Unrepeatable.resets
        return super().reset(seed=seed)


class Restorable(Recall):
    def get_state(self):
        return {"cue": self.cue, "time": np.array(self.time)}

    def set_state(self, state):
        self.cue, self.time = state["cue"], int(state["time"])


def test_an_env_can_offer_its_own_state(broken_and_unbroken):
    settings = SMALL | LEARNERS["ppo"] | {"num_envs": 2, "env.replay": 0}
    broken, whole = broken_and_unbroken(lambda: TimeLimit(Restorable(99), 7), settings, 500, [150])
    assert broken == whole


@pytest.mark.parametrize(("factory", "replay"), [(Unrepeatable, 100), (Counter, 0), (Counter, 2)])
def test_an_episode_that_cannot_come_back_is_said_to_start_afresh(train, capsys, factory, replay):
    settings = {"env.kwargs.length": 9, "env.replay": replay, "num_envs": 2}
    run = train(factory, settings, steps=10)
    assert speedrun.resume(run, env=factory, steps=46).steps == 46
    assert "2 of the episodes under way cannot be brought back" in capsys.readouterr().out
    assert [line["score"] for line in metrics(run.path) if "score" in line] == [9]


@pytest.mark.parametrize("change", [{"env.kwargs.max_episode_steps": 7}, {"env.workers": 1}])
def test_a_vector_env_takes_up_changed_settings(train, change):
    run = train("CartPole-v1", {"env.kwargs.max_episode_steps": 5, "log_every": 400}, steps=400)
    lines = metrics(speedrun.resume(run, steps=1200, settings=change, quiet=True).path)
    scores = [line["score"] for line in lines if "score" in line]
    assert scores[-1] == change.get("env.kwargs.max_episode_steps", 5)


def test_reinforce_goes_on_after_losing_a_whole_round(train):
    run = train(Unrepeatable, {"num_envs": 4}, algo="reinforce", episodes=4)
    assert speedrun.resume(run, env=Unrepeatable, steps=60, quiet=True).steps == 60


class Curriculum(Counter):
    """Each episode pays more than the last."""

    def step(self, action):
        self.reward += self.count == 0
        return super().step(action)

    def get_state(self):
        return [self.count, self.reward]

    def set_state(self, state):
        self.count, self.reward = state


def test_an_envs_own_state_is_kept_between_episodes(train):
    run = train(Curriculum, {"num_envs": 1, "log_every": 3}, steps=6)
    lines = metrics(speedrun.resume(run, env=Curriculum, steps=9, quiet=True).path)
    assert [line["score"] for line in lines if "score" in line] == [6, 9, 12]


def test_another_name_for_the_same_code_changes_nothing(train):
    run = train(Counter, steps=96)
    lines = metrics(run.path)
    assert metrics(speedrun.resume(run, env=f"{ROOT / 'tests/probes.py'}:Counter").path) == lines


def test_random_kills_lose_nothing(tmp_path):
    kills = runpy.run_path(str(ROOT / "benchmarks/kills.py"))
    struck, same = kills["survives"](tmp_path, "CartPole-v1", "dqn", 12_000, kills=4, seed=0)
    assert struck and same


@pytest.fixture
def saved_twice(train):
    run = train("CartPole-v1", SMALL | LEARNERS["dqn"], algo="dqn", steps=200)
    speedrun.resume(run, steps=250, quiet=True)
    return RunFolder(run.path)


def test_replay_is_saved_piece_by_piece(train):
    run = train(Counter, LEARNERS["dqn"] | {"num_envs": 1}, algo="dqn", steps=30)

    def pieces():
        return {path.name: path.stat().st_mtime_ns for path in run.path.glob("checkpoint/learner*")}

    before = pieces()
    speedrun.resume(run, env=Counter, steps=45, quiet=True)
    (added,) = pieces().keys() - before.keys()
    assert before.items() < pieces().items()
    assert len(read_tensors(run.path / "checkpoint" / added, "rows")[0]["frames"]) == 20
    for steps in range(145, 846, 100):
        speedrun.resume(run, env=Counter, steps=steps, quiet=True)
    rows = (len(read_tensors(run.path / "checkpoint" / x, "rows")[0]["age"]) for x in pieces())
    assert sum(rows) < 301 + 2 * 134  # the ring, and what the previous checkpoint alone needs


@pytest.mark.parametrize("harm", ["cut", "flip", "empty"])
def test_a_damaged_checkpoint_gives_way_to_the_one_before(saved_twice, capsys, harm):
    data = bytearray(saved_twice.checkpoint.newest.read_bytes())
    data[-99] ^= 1
    saved_twice.checkpoint.newest.write_bytes({"cut": data[:-9], "flip": data, "empty": b""}[harm])
    assert speedrun.resume(saved_twice.path, steps=300).steps >= 300
    assert "state.safetensors is damaged" in capsys.readouterr().out


def test_without_a_usable_checkpoint_the_agents_remain(saved_twice):
    for file in (saved_twice.checkpoint.newest, saved_twice.checkpoint.previous):
        file.write_bytes(b"ruined")
    with pytest.raises(UserError, match=r"damaged.*start_from"):
        speedrun.resume(saved_twice.path, steps=300)
    shutil.rmtree(saved_twice.checkpoint.newest.parent)
    with pytest.raises(UserError, match="missing"):
        speedrun.resume(saved_twice.path, steps=300)
    assert speedrun.evaluate(saved_twice.path, episodes=1).mean > 0


def test_a_damaged_agent_is_refused_and_resume_replaces_it(saved_twice):
    data = bytearray(saved_twice.best.read_bytes())
    data[-9] ^= 1
    saved_twice.best.write_bytes(data)
    with pytest.raises(UserError, match="checksum"):
        speedrun.load(saved_twice.path)
    speedrun.resume(saved_twice.path, quiet=True)
    assert speedrun.load(saved_twice.path).card.steps >= 250


@pytest.mark.parametrize(
    "name", ["config.toml", "best.safetensors", "checkpoint/state.safetensors"]
)
def test_a_newer_format_is_refused_and_left_alone(saved_twice, name):
    file = saved_twice.path / name
    if name == "config.toml":
        file.write_text(file.read_text().replace("format = 1", "format = 2\nnovelty = 1"))
    else:
        safetensors.numpy.save_file({}, file, {"format": "2", "speedrun": "{}"})
    before = file.read_bytes()
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        speedrun.resume(saved_twice.path, steps=300)
    assert file.read_bytes() == before


@pytest.mark.parametrize("name", ["timeline", "state", "last"])
def test_a_full_disk_leaves_the_last_checkpoint(saved_twice, monkeypatch, name):
    save = safetensors.numpy.save_file

    def fill_up(arrays, path, metadata):
        if name not in path.name:
            return save(arrays, path, metadata)
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(safetensors.numpy, "save_file", fill_up)
        with pytest.raises(RunError, match=r"(?s)No space left.*speedrun resume"):
            speedrun.resume(saved_twice.path, steps=300, quiet=True)
    assert not list(saved_twice.path.rglob("*.part"))
    assert speedrun.resume(saved_twice.path, quiet=True).steps >= 300


class Deaf(Faulty):
    """Hangs where no signal reaches it."""

    def step(self, action):
        if self.count == 29:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            time.sleep(60)
        return super().step(action)


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raise", 0, "the simulator's own words"),
        ("nan", 0, "holds NaN"),
        ("hang", 0, r"step 30 of its episode\) has not answered in 0.5 s.*env.timeout.*sleep"),
        ("hang", 1, r"step 30 of its episode\) has not answered"),
    ],
)
def test_a_failing_env_leaves_the_last_checkpoint(train, tmp_path, fault, workers, message):
    settings = {"env.kwargs.fault": fault, "env.timeout": 0.5, "env.workers": workers}
    with pytest.raises(RunError, match=f"(?s){message}.*from step 29: speedrun resume"):
        train(Faulty, settings | {"num_envs": 1, "save_every": 0}, algo="dqn", steps=100)
    mended = {"env.kwargs.fault": "none", "save_every": 60, "env.workers": 0}
    assert speedrun.resume(tmp_path / "run-0", env=Faulty, settings=mended, quiet=True).steps == 100


def test_a_worker_that_hangs_beyond_reach_is_ended(train):
    settings = {"env.kwargs.fault": "none", "env.timeout": 0.25, "env.workers": 1, "num_envs": 1}
    with pytest.raises(RunError, match=r"worker process of python:Deaf has not answered"):
        train(Deaf, settings, algo="dqn", steps=100)


def test_an_error_in_a_callback_saves_the_run(train, tmp_path):
    with pytest.raises(ZeroDivisionError):
        train(Counter, {"log_every": 96}, steps=500, callback=lambda line: 1 / 0)
    assert speedrun.load(tmp_path / "run-0", "last").card.steps == 96


@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_a_run_of_format_1_loads_and_resumes(tmp_path, name):
    run = shutil.copytree(ROOT / "tests/format-1" / name, tmp_path / name)
    lines, agent = metrics(run), speedrun.load(run)
    best = max(line.get("eval_score", 0) for line in lines)
    assert agent.card.selection_score == best
    agent.act([0.01, -0.2, 0.03, 0.4])
    assert agent.inspect()["value"] == pytest.approx(
        float((run / "value.txt").read_text()), rel=1e-4
    )
    assert speedrun.resume(run, steps=1200, quiet=True).steps >= 1200
    assert metrics(run)[: len(lines)] == lines and metrics(run)[len(lines)]["steps"] > 600
