"""People's own environments, learners and encoders."""

import re
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces
from probes import Counter, Cue, Gate, Recall, box, inspect_at, job_of, metrics, weights

import speedrun
from speedrun import UserError
from speedrun.algos import PPO
from speedrun.core import neighbours
from speedrun.run.tables import read_table

ROOT = Path(__file__).parents[1]
PICTURE = box(20, 20, 3, low=0, high=255, dtype=np.uint8)


def giving(space=None, reset=None, step=None, **attributes):
    """An environment whose reset and step return just what they are given."""
    fields = {"observation_space": space or box(1), "action_space": spaces.Discrete(2)}
    fields["reset"] = lambda self, seed=None, options=None: reset or ([0], {})
    fields["step"] = lambda self, action: step or ([0], 0, True, False, {})
    return type("Mine", (gymnasium.Env,), fields | attributes)


SHARED = Counter()


@pytest.mark.parametrize(
    ("factory", "message"),
    [
        (
            giving(reset=([0, 0], {})),
            "reset: the observation has 2 numbers, not 1.*observation_space",
        ),
        (giving(reset=[0]), "old gym API"),
        (giving(reset=([np.nan], {})), "reset: observation holds NaN"),
        (giving(step=([0], None, True, False, {})), "None for `reward`: return one finite"),
        (giving(step=([0], [1, 2], True, False, {})), "for `reward`"),
        (giving(step=([0], 0, None, False, {})), "`terminated`: return True or False"),
        (giving(step=([0], 0, True, False, None)), "`info`: return a dict"),
        (giving(spaces.Discrete(2), (2, {})), r"observation 2 is outside Discrete\(2\)"),
        (giving(spaces.Dict(a=box(1)), ({"b": [0]}, {})), r"observation\['a'\] is missing"),
        (giving(spaces.Dict(words=spaces.Text(5))), r"space\['words'\] is a Text.*Filter"),
        (giving(action_space=spaces.Sequence(box(1))), "action_space is a Sequence"),
        (giving(PICTURE, (np.full((20, 20, 3), 0.5), {})), "image of 0 to 1, not 0 to 255"),
        (
            giving(box(20, 20, low=0, high=1), (np.full((20, 20), 99), {})),
            "spans 99 to 99, not 0 to 1",
        ),
        (giving(reset=([0], {"action_mask": [1]})), "mask has 1 entries, not 2"),
        (giving(reset=([0], {"action_mask": [0, 0]})), "mask allows nothing"),
        (giving(reset=([0], {"action_mask": [0, -1e9]})), "only 1 for allowed"),
        (giving(step=([0], 0, False, False, {"action_mask": [1, 0]})), "none from reset"),
        (giving(spaces.Discrete(10**10)), "10,000,000,000 numbers needs"),
        (lambda: SHARED, "same instance each time.*env.single"),
    ],
)
def test_the_check_names_the_fault_and_the_fix(factory, message):
    with pytest.raises(UserError, match=message):
        speedrun.train(factory, steps=10)
    assert not Path("runs").exists()


def test_an_unseeded_env_is_remarked_on(capsys):
    rng = np.random.default_rng(0)
    speedrun.train(giving(), steps=10)
    assert "same seed" not in capsys.readouterr().out
    careless = type("Careless", (giving(),), {"reset": lambda self, **_: ([rng.random()], {})})
    speedrun.train(careless, steps=10)
    assert "super().reset(seed=seed)" in capsys.readouterr().out


def test_a_later_nan_names_its_part(train):
    class Drifting(Counter):
        observation_space = spaces.Dict(a=spaces.Discrete(3), b=box(1))

        def reset(self, **options):
            return {"a": 0, "b": super().reset(**options)[0]}, {}

        def step(self, action):
            array, *rest = super().step(action)
            return {"a": 0, "b": array * (np.nan if self.count == 40 else 1)}, *rest

    with pytest.raises(speedrun.RunError, match=r"step 40\): the observation\['b'\] holds NaN"):
        train(lambda: Drifting(50), steps=1000)


def test_a_masked_agent_never_acts_without_its_mask(train):
    with pytest.raises(UserError, match=r"mask=env\.action_masks\(\)"):
        speedrun.load(train(Recall, steps=10)).act(0, {})


@pytest.mark.parametrize("workers", [0, 1])
def test_final_info_reaches_the_metrics_and_the_callback(train, workers):
    lines = []
    run = train(
        Recall, {"log_every": 200, "env.workers": workers}, steps=600, callback=lines.append
    )
    assert lines == metrics(run.path)
    assert lines[0]["info.is_success"] == lines[0]["score"] > 0
    assert lines[-1]["eval_info.is_success"] == lines[-1]["eval_score"]
    assert "info.note" not in lines[0]


def test_the_guide_runs(tmp_path, monkeypatch):
    """Its files are written, and its commands and programs run, with fewer steps."""
    page = (ROOT / "docs/own-environment.md").read_text().replace("20000", "600")
    shutil.copytree(ROOT / "examples", "examples")
    monkeypatch.syspath_prepend(tmp_path)
    done = 0
    for language, text in re.findall(r"```(\w+)\n(.*?)```", page, re.S):
        if named := re.match(r"# (\w+\.py)\n", text):
            Path(named[1]).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.splitlines():
                words = shlex.split(line, comments=True)
                program = ["-m", *words] if words[0] == "speedrun" else words[1:]
                result = subprocess.run([sys.executable, *program], capture_output=True, text=True)
                assert result.returncode == 0, result.stderr
                done += 1
    assert done >= 4 and any("pull" in line for line in metrics(Path("runs/anchored")))


VARIANT = f"{ROOT / 'examples/variant.py'}:Learner"


def test_an_own_learner_has_its_settings_and_metrics_and_resumes(train):
    run = train("CartPole-v1", {"logit_weight": 0.5}, algo=VARIANT, steps=1500)
    assert metrics(run.path)[-2]["logit_size"] > 0
    assert weights(run) != weights(
        train("CartPole-v1", {"logit_weight": 0}, algo=VARIANT, steps=1500)
    )
    assert speedrun.evaluate(run, episodes=2).mean > 0  # the agent needs none of it
    with pytest.raises(UserError, match=r"--algo \S+variant.py:Learner"):
        speedrun.resume(run, steps=2000)
    with pytest.raises(UserError, match="names code"):
        speedrun.train("CartPole-v1", config=run.path / "config.toml")
    assert speedrun.resume(run, steps=2000, algo=VARIANT, quiet=True).steps >= 2000
    assert read_table(run.path / "config.toml")["logit_weight"] == 0.5
    with pytest.raises(UserError, match="subclass"):
        speedrun.train("CartPole-v1", algo=Counter)


class Encoder(torch.nn.Sequential):
    def __init__(self, shape):
        frozen = torch.nn.Conv2d(shape[0], 4, 5, 5).requires_grad_(False)
        super().__init__(frozen, torch.nn.ReLU(), torch.nn.Conv2d(4, 4, 2), torch.nn.Dropout())


@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_an_own_encoder_learns_and_must_be_named_again(train, algo):
    settings = {"rollout": 8} if algo == "ppo" else {"warmup": 50, "update_every": 8}
    run = train(
        lambda: Cue(PICTURE), settings | {"env.stack": 1}, algo=algo, steps=1000, encoder=Encoder
    )
    assert run.score.mean == 1
    with pytest.raises(UserError, match=r"--encoder FILE\.py:Encoder"):
        speedrun.load(run)
    again = {"env": lambda: Cue(PICTURE), "encoder": Encoder((3,))}
    assert speedrun.evaluate(run, **again).mean == 1
    assert speedrun.resume(run, steps=1100, quiet=True, **again).steps >= 1100
    with pytest.raises(UserError, match="takes a batch of that shape"):
        train(Counter, encoder=Encoder)


def test_a_run_can_start_from_an_agent_of_a_related_env(train, capsys):
    first = train(Cue, {"network.hidden": [24], "rollout": 8}, steps=2000)
    same = train(Cue, {"start_from": first.path}, steps=16, seed=1)
    assert metrics(same.path)[0]["steps"] == 0 and same.score.mean == 1
    wider = speedrun.train(
        lambda: Cue(action_space=spaces.Discrete(3)), steps=16, settings={"start_from": first.path}
    )
    assert "are new: head." in capsys.readouterr().out
    layer = "hidden.layers.0.weight"
    assert weights(wider)[layer] == weights(first, "best")[layer]
    with pytest.raises(UserError, match="no run or agent"):
        train(Cue, {"start_from": "nowhere"})


def test_another_game_keeps_its_own_actions_and_another_learner_its_own_values(train):
    pong = train("pong-nature-dqn", {"eval.max_steps": 1, "network.hidden": [8]}, steps=1).path
    games = ("ALE/Pong-v5", "ALE/Breakout-v5")
    assert [job_of(x, settings={"start_from": pong}).interface.actions.choices for x in games] == [
        (3,),
        (4,),
    ]
    dqn = train(lambda: Counter(1, reward=1000), {"warmup": 10}, algo="dqn", steps=100).path
    run = train(
        lambda: Counter(1, reward=1000), {"start_from": dqn, "rollout": 2}, algo="ppo", steps=200
    )
    assert inspect_at(run, [0])["value"] == pytest.approx(1000, rel=0.1)


def test_state_that_cannot_be_saved_is_refused_before_training(train):
    class Keeper(PPO):
        saved, notes = (*PPO.saved, "notes"), frozenset()

    with pytest.raises(UserError, match="notes is a frozenset"):
        train(Counter, algo=Keeper)


class Slow(Counter):
    def step(self, action):
        time.sleep(0.003)
        return super().step(action)


def test_costly_steps_get_more_learning_each():
    slow, quick = job_of(Slow).config, job_of(Slow, settings={"env.costly": False}).config
    assert slow.run.env.costly is True and slow.run.steps < quick.run.steps
    assert (
        slow.learner.epochs / slow.learner.batch_size
        > 4 * quick.learner.epochs / quick.learner.batch_size
    )


def test_evaluation_keeps_to_its_share(train):
    run = train(lambda: Counter(50), {"eval.every": 1, "eval.share": 0.1}, steps=4000)
    assert sum("eval_score" in line for line in metrics(run.path)) * 100 == pytest.approx(
        500, abs=100
    )


def test_scores_come_from_the_evaluation_env(train):
    assert train(Counter, {"eval.kwargs.length": 7}, steps=100).score.mean == 7
    run = train(Counter, {"log_every": 50}, steps=100, eval_env=lambda: Counter(5))
    assert (metrics(run.path)[0]["score"], run.score.mean) == (3, 5)
    with pytest.raises(UserError, match="--eval-env"):
        speedrun.resume(run, env=Counter)
    with pytest.raises(UserError, match="spaces of the evaluation"):
        train(Counter, eval_env=Gate)


@pytest.mark.parametrize("algo", ["ppo", "dqn", "reinforce"])
def test_one_instance_serves_training_and_evaluation(train, algo):
    events = []

    class Robot(Counter):
        def __init__(self):
            super().__init__(length=7)
            events.append("made")

        def step(self, action):
            assert self.count < 7 and events[-1] == "made"
            return super().step(action)

        def close(self):
            events.append("closed")

    run = train(
        Robot, {"env.single": True, "eval.every": 30, "log_every": 20}, algo=algo, steps=200
    )
    assert events == ["made", "closed"]
    lines = metrics(run.path)
    assert {line.get("score", line.get("eval_score", 7)) for line in lines} == {7}
    assert sum("eval_score" in line for line in lines) > 3


def test_runs_that_start_together_share_the_cores(monkeypatch, tmp_path):
    monkeypatch.setattr(neighbours, "usable_cores", lambda: 8)
    monkeypatch.setattr(neighbours, "_folder", lambda: tmp_path)
    (tmp_path / "left by a kill").touch()
    with ExitStack() as stack:
        shares = [
            stack.enter_context(neighbours.announced()) or neighbours.fair_cores() for _ in range(9)
        ]
    assert shares == [8, 4, 2, 2, 1, 1, 1, 1, 1] and not list(tmp_path.iterdir())


def test_a_run_that_would_fill_the_disk_is_refused(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(UserError, match=r"MB of disk.*lower capacity"):
        speedrun.train(lambda: Cue(PICTURE), algo="dqn")
    assert not Path("runs").exists()
