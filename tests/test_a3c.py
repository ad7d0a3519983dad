"""A3C, and what Iizuka added to it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from probes import Counter, Cue, job_of
from pytest import approx

import speedrun
from speedrun.algos import A3C
from speedrun.core.types import FACTS, Step
from speedrun.explore.nudges import NudgeSettings, nudge
from speedrun.memory.highscores import Highscores, HighscoreSettings, history_length
from speedrun.memory.history import History
from speedrun.run.files import read_tensors


def tick(reward=0.0, lives=5, first=False, over=False):
    facts = np.zeros(1, FACTS)
    facts["lives"] = lives
    flags = (np.array([flag]) for flag in (over, False, first, not first))
    return Step(np.zeros((1, 1), np.float32), np.array([reward], float), *flags, np.zeros(1), facts)


def played(ticks, **settings):
    """A learner that has seen these ticks, and holds every state to be worth 10."""
    job = job_of(Counter, settings={"algo": "a3c", "num_envs": 1, "gamma": 0.5} | settings)
    model = job.config.learner.blueprint().build(job.interface)
    model.critic.dense.bias.data.fill_(10)
    learner, history = (
        A3C(job.config.learner, model, job.interface, 0),
        History(model, job.interface),
    )
    action = np.zeros((1, 1), int)
    for step in [tick(first=True), *ticks]:
        learner.observe(action, step, history.push(step.observation, step.first))
        with torch.no_grad():
            action = learner.act(history.view, 0)
    return learner


def first_return(learner):
    """R of the first step, from the gradient of w (R - V)^2 / 2 over ever shorter stretches."""
    last, bias = learner.timeline.ticks, learner.model.critic.dense.bias
    whole, rest = (
        torch.autograd.grad(learner.loss(np.arange(start, last), np.array([0]))[0], bias)[0].item()
        for start in (0, 1)
    )
    return 10 - (whole - rest) / learner.settings.value_weight


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, 3 + 0.5 * (4 + 0.5 * 10)),
        ({"clip_rewards": True}, 1 + 0.5 * (1 + 0.5 * 10)),
        ({"life.reward": -1, "life.weight": 1}, 3 + 0.5 * (-1 + 0.5 * 10 * 4 / 5)),
        ({"life.reward": 0, "life.ratio": 0}, 3),
    ],
)
def test_returns_around_a_life_lost_on_a_rollouts_last_step(settings, expected):
    assert first_return(played([tick(3), tick(4, lives=4)], **settings)) == approx(expected)


def test_the_income_starts_after_a_scoreless_spell():
    learner = played(
        [tick(), tick(), tick(), tick(1), tick()], **{"nudge.after": 2, "nudge.income": 0.25}
    )
    assert learner.timeline.reward[1:6, 0].tolist() == [0, 0, 0.25, 1, 0]


def test_a_reward_can_end_a_rollout_early():
    assert not played([tick(), tick(1)]).ready()
    assert played([tick(), tick(1)], stop_at_reward=True).ready()


def test_a_forced_action_counts_by_the_chance_that_the_policy_gave_it():
    def pull(**settings):
        learner = played([tick(100)], entropy_weight=0, **{"network.zero_output": True}, **settings)
        loss, _ = learner.loss(np.arange(2), np.array([0]))
        return torch.autograd.grad(loss, learner.model.head.bias)[0].abs().max().item()

    assert pull(**{"nudge.repeat": 1}) == approx(pull() / 2)


def test_history_lengths_by_lives():
    assert [history_length(30, lives, 5) for lives in range(5, 0, -1)] == [300, 120, 90, 60, 30]


@pytest.mark.parametrize(
    ("ticks", "settings", "histories"),
    [
        ([tick()] * 9 + [tick(1)], {}, [4]),
        ([tick()] * 9 + [tick(1)], {"history": 0}, []),
        ([tick(), tick(1), tick(1)], {}, [2, 1]),
        ([tick(), tick(1), tick(1)], {"clear": False}, [2, 3]),
        ([tick(), tick(lives=4), tick(1, lives=4)], {}, [1]),
        ([tick(2), tick(-2), tick(1)], {}, [1]),
        ([tick(), tick(1, over=True)], {}, []),
        ([tick(5, over=True), tick(first=True), tick(1), tick(4)], {}, [2]),
    ],
)
def test_what_counts_as_a_high_score(ticks, settings, histories):
    highscores, found, lives = (
        Highscores(HighscoreSettings(**{"history": 4} | settings), range(1)),
        [],
        5,
    )
    for step in [tick(first=True), *ticks]:
        found += highscores.add(step, step.facts["lives"] < lives).values()
        lives = step.facts["lives"]
    assert [event["history"] for event in found] == histories


def test_a_high_score_is_learned_from_its_whole_history(monkeypatch):
    learner, stretches = played([tick()] * 19 + [tick(1)], **{"highscore.history": 12}), []
    loss = learner.loss
    monkeypatch.setattr(learner, "loss", lambda *x: stretches.append(x[0].tolist()) or loss(*x))
    learner.learn(0)
    assert stretches == [list(range(8, 21))]


def test_nudges():
    policy, last = np.array([[1.0, 0, 0, 0]] * 2), np.array([1, 1])
    forced = nudge(policy, last, np.zeros(2), NudgeSettings(random=0.04, repeat=0.25))
    assert forced[0] == approx([0.76, 0.22, 0.01, 0.01])
    bored = nudge(policy, last, np.array([225, 225 + 1125]), NudgeSettings(rise=1 / 4500))
    assert bored == approx(np.array([[1, 0, 0, 0], [0.625, 0.125, 0.125, 0.125]]))


def test_two_processes_learn_one_network_and_end_with_the_run(train):
    settings = {"processes": 2, "rollout": 2, "learning_rate": 5e-3, "recurrent": True}
    run = train(Cue, settings | {"eval.final_episodes": 20}, algo="a3c", steps=3000)
    assert run.score.mean == 1 and not psutil.Process().children()


def test_resume_can_switch_on_high_scores_and_share_the_first_counts(train):
    maze = f"{Path(__file__).parents[1] / 'examples/maze.py'}:Maze"

    def counts(run):
        _, values = read_tensors(run.path / "checkpoint/state.safetensors", "checkpoint")
        return values["collector.states"][0][0]["learner.bonus.measure.counts"]

    run = train(
        maze, {"bonus.kind": "counts", "num_envs": 2, "processes": 1}, algo="a3c", steps=200
    )
    own = counts(run)
    assert (own[0] != own[1]).any()
    shared = counts(speedrun.resume(run, env=maze, settings={"bonus.restore": "first"}, quiet=True))
    assert (shared == own[0]).all()

    run = train(Counter, {"num_envs": 2, "processes": 1}, algo="a3c", steps=60)
    assert not (run.path / "events.jsonl").exists()
    speedrun.resume(
        run,
        env=Counter,
        steps=120,
        settings={"highscore.history": 5, "highscore.rank": 0.5, "env.kwargs.length": 9},
        quiet=True,
    )
    assert (
        json.loads((run.path / "events.jsonl").read_text().splitlines()[0])["event"] == "highscore"
    )


@pytest.mark.parametrize("victim", ["worker", "parent"])
def test_a_death_is_reported_and_leaves_no_process(victim):
    words = ["train", "CartPole-v1", "--algo", "a3c", "--steps", "1e9", "--set", "processes=2"]
    command = [sys.executable, "-m", "speedrun", *words, "--out", "a"]
    with psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as run:
        while run.poll() is None and not Path("a/metrics.jsonl").exists():
            time.sleep(0.02)
        workers = run.children()
        os.kill(workers[1].pid if victim == "worker" else run.pid, 9)
        errors = run.stderr.read()  # which ends only when all who hold it have
    assert len(workers) == 2
    if victim == "worker":
        assert run.returncode == 1 and "A3C worker process 1 died (status -9)" in errors
    else:
        assert run.returncode == -9 and not errors
