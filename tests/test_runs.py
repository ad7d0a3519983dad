"""The run folder, scoring, limits and resuming."""

import json

import numpy as np
import pytest
import torch
from probes import Counter, Cue, SeedEcho, Variety, metrics, weights
from pytest import approx

import speedrun
from speedrun import UserError
from speedrun.core.seeding import EpisodeSeeds
from speedrun.envs.probe import StepCost
from speedrun.run.files import read_tensors
from speedrun.run.folder import RunFolder
from speedrun.run.tables import read_table


def checkpoint(run):
    return read_tensors(RunFolder(run.path).checkpoint.newest, "checkpoint")


def test_the_folder(train):
    run = train("CartPole-v1", steps=5000)
    names = {
        "config.toml",
        "metrics.jsonl",
        "summary.json",
        "best.safetensors",
        "last.safetensors",
        "checkpoint",
        "curve.png",
        "tensorboard",
    }
    assert {path.name for path in run.path.iterdir()} == names
    steps = [line["steps"] for line in metrics(run.path)]
    assert steps == sorted(steps) and steps[-1] == run.steps
    summary = json.loads((run.path / "summary.json").read_text())
    assert summary["score"]["mean"] == run.score.mean
    assert summary["versions"]["torch"].partition("+")[0] == torch.__version__.partition("+")[0]


@pytest.mark.parametrize("algo", ["ppo", "dqn", "a2c", "reinforce"])
def test_its_config_repeats_a_run(train, algo):
    first = train("CartPole-v1", {"gamma": 0.9}, algo=algo, steps=1500, seed=3)
    again = speedrun.train("CartPole-v1", config=first.path / "config.toml", quiet=True)
    assert (again.path / "config.toml").read_text() == (first.path / "config.toml").read_text()
    assert weights(again) == weights(first)
    assert weights(train("CartPole-v1", {"gamma": 0.9}, algo=algo, steps=1500, seed=4)) != weights(
        first
    )


def test_a_run_is_never_overwritten():
    first, second = (speedrun.train(Counter, steps=10, quiet=True) for _ in range(2))
    assert first.path != second.path
    with pytest.raises(UserError, match="already exists"):
        speedrun.train(Counter, steps=10, out=first.path)


def test_training_leaves_the_callers_torch_state_alone(train):
    state = torch.get_rng_state()
    train(Counter, {"threads": 2}, steps=10)
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == 1


def test_the_best_agent_is_the_best_evaluated_one(train):
    run = train("cartpole", {"eval.every": 500, "learning_rate": 0.3}, steps=6000)
    score, steps = max(
        (x["eval_score"], x["steps"]) for x in metrics(run.path) if "eval_score" in x
    )
    best = speedrun.load(run.path).card
    assert (best.selection_score, best.steps) == (score, steps)
    assert speedrun.load(run.path, which="last").card.steps == run.steps


def test_scores_come_from_their_own_seeds(train):
    run = train(SeedEcho, steps=50)
    assert run.score.min == EpisodeSeeds("confirm", 0).of(0)
    score = speedrun.evaluate(run, env=SeedEcho, episodes=41, seed=5)
    assert score.mean == EpisodeSeeds("test", 5).of(20)


def test_endless_episodes_are_capped_and_counted(train):
    score = train(lambda: Counter(-1), {"eval.max_steps": 7}, steps=10).score
    assert (score.mean, score.capped) == (7, 4)
    assert "4 cut short" in str(score)
    assert train(lambda: Counter(7, "truncated"), steps=10).score.capped == 0


def test_until_needs_confirming(train):
    assert train(Counter, {"eval.every": 100}, until=3, steps=5000).steps < 200
    missed = train(Counter, {"eval.every": 100}, until=3.1, steps=500)
    assert (missed.stopped, missed.score.mean) == ("steps", 3)


def test_minutes_replace_the_recipes_length(train):
    run = train("cartpole", minutes=0.005)
    assert run.stopped == "minutes"
    assert "steps" not in read_table(run.path / "config.toml")
    longer = speedrun.resume(run, minutes=0.01, quiet=True)
    assert longer.stopped == "minutes" and longer.steps > run.steps


def test_an_agent_samples_only_where_that_scores_more(train):
    run = train(Variety, steps=1000)
    assert run.score.mean > 10 and not speedrun.load(run).greedy
    assert speedrun.evaluate(run, env=Variety, greedy=True, episodes=2).mean == 0
    assert speedrun.load(train(Counter, steps=1000)).greedy


def test_greedy_or_sampling_is_saved(train):
    run = train(Cue, {"eval.greedy": False}, steps=10)
    agent = speedrun.load(run.path / "best.safetensors")
    agent.reset(seed=0)
    assert {agent.act(0) for _ in range(30)} == {0, 1}
    agent.greedy = True
    assert len({agent.act(0) for _ in range(30)}) == 1
    assert sum(agent.inspect()["probabilities"]) == approx(1)


@pytest.mark.parametrize("algo", ["ppo", "dqn", "a2c", "reinforce"])
def test_resume_restores_all_state_and_extends(train, algo):
    run = train("CartPole-v1", algo=algo, steps=1500)
    tensors, values = checkpoint(run)
    config, lines = (run.path / "config.toml").read_text(), metrics(run.path)
    assert speedrun.resume(run, quiet=True).steps == run.steps  # finished, so only saved again
    tensors_again, values_again = checkpoint(run)
    torch.testing.assert_close(tensors_again, tensors, rtol=0, atol=0)
    np.testing.assert_equal(
        values_again, values | {"progress.seconds": values_again["progress.seconds"]}
    )
    assert (run.path / "config.toml").read_text() == config

    with (run.path / "metrics.jsonl").open("a") as file:
        file.write('{"steps": 99999, "half a li')
    longer = speedrun.resume(run, steps=3000, settings={"learning_rate": 1e-4}, quiet=True)
    assert 3000 <= longer.steps < 3040
    assert metrics(run.path)[: len(lines)] == lines
    assert checkpoint(run)[1]["learner.updates"] > values["learner.updates"]
    assert read_table(run.path / "config.toml")["learning_rate"] == 1e-4


def test_extending_a_run_goes_past_its_target(train):
    run = train(Counter, {"eval.every": 100}, until=3, steps=5000)
    assert speedrun.resume(run, env=Counter, quiet=True).steps == run.steps
    assert speedrun.resume(run, env=Counter, steps=480, quiet=True).steps == 480


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"num_envs": 3}}, "num_envs cannot change"),
        ({"settings": {"network.hidden": [3]}}, "network cannot change"),
        ({"steps": 5}, "total"),
        ({"settings": {"steps": None}}, "needs a length"),
        ({"minutes": -1}, "minutes cannot be"),
        ({"env": "Acrobot-v1"}, "spaces of Acrobot-v1"),
    ],
)
def test_a_refused_resume_changes_nothing(train, options, message):
    run = train("CartPole-v1", steps=100)
    before = {path: path.read_bytes() for path in run.path.rglob("*.*")}
    with pytest.raises(UserError, match=message):
        speedrun.resume(run, **options)
    assert {path: path.read_bytes() for path in run.path.rglob("*.*")} == before


def test_a_changed_environment_gets_its_best_agent_afresh(train):
    run = train(Counter, {"eval.every": 100}, until=3, steps=500)
    changed = speedrun.resume(run, env=Counter, settings={"env.kwargs.reward": 0.5}, quiet=True)
    assert (changed.stopped, changed.score.mean) == ("steps", 1.5)
    assert speedrun.evaluate(run, env=Counter).mean == 1.5


@pytest.mark.parametrize("algo", ["ppo", "dqn", "a2c", "reinforce"])
def test_training_scores_are_those_of_single_episodes(train, algo):
    lines = metrics(train(Counter, {"log_every": 50}, algo=algo, steps=500).path)
    assert {line["score"] for line in lines if "score" in line} == {3}


def test_editing_the_env_file_does_not_reach_a_run(train, tmp_path):
    (tmp_path / "edited.py").write_text(
        "from probes import Counter\n"
        "def make():\n"
        "    open(__file__, 'w').write('half a li')\n"
        "    return Counter()\n"
    )
    assert train("edited.py:make", {"env.workers": 1}, steps=50).score.mean == 3


def test_slow_episodes_shorten_the_closing_evaluations(train, monkeypatch):
    monkeypatch.setattr("speedrun.run.evaluation.probe", lambda *_: StepCost(1.0, False))
    run = train(Counter, {"eval.final_episodes": 100}, steps=96)
    assert run.score.episodes == 6  # of 3 seconds each


def test_one_writer_at_a_time(train):
    run = train("CartPole-v1", steps=100)
    with RunFolder(run.path).locked(), pytest.raises(UserError, match="Another process"):
        speedrun.resume(run, steps=200)


def test_saved_files_never_import_code(train, tmp_path):
    marker = tmp_path / "imported"
    (tmp_path / "my env.py").write_text(f"from probes import Counter\nopen({str(marker)!r}, 'w')\n")
    run = train("my env.py:Counter", {"env.kwargs.length": 4}, steps=10)
    marker.unlink()
    with (tmp_path / "my env.py").open("a") as file:
        file.write("# changed, so that it would be imported again\n")
    assert speedrun.load(run).act([0]) in (0, 1)
    for call in (speedrun.evaluate, speedrun.resume):
        with pytest.raises(UserError, match=r"--env 'my env\.py:Counter'"):
            call(run)
    with pytest.raises(UserError, match="names code"):
        speedrun.train("cartpole", config=run.path / "config.toml")
    assert not marker.exists()
    assert speedrun.evaluate(run, env="my env.py:Counter").mean == 4


def test_act_refuses_a_wrong_observation(train):
    agent = speedrun.load(train("CartPole-v1", steps=10))
    with pytest.raises(UserError, match="3 numbers, not 4"):
        agent.act([0, 0, 0])
    with pytest.raises(UserError, match="NaN"):
        agent.act([0, 0, 0, float("nan")])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
@pytest.mark.parametrize("algo", ["ppo", "dqn"])
def test_cuda(train, algo):
    assert train(Cue, algo=algo, steps=10_000, device="cuda").score.mean == 1
