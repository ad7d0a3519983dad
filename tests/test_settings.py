import runpy
from pathlib import Path

import pytest
from probes import Counter, OldGym, job_of

import speedrun
from speedrun.algos import LEARNERS
from speedrun.run.settings import ALGOS


@pytest.mark.parametrize(
    ("target", "options", "message"),
    [
        ("Cartpole-v1", {}, "Did you mean 'CartPole-v1'"),
        ("cartpol", {}, "Did you mean 'cartpole'"),
        ("ALE/Pong-v6", {}, "Did you mean 'ALE/Pong-v5'"),
        ("nowhere:Env-v0", {}, "Cannot import 'nowhere'"),
        ("absent.py:Env", {}, "no file"),
        ("env.py", {}, "env.py:MyClass"),
        (Counter(), {}, "not an instance"),
        (lambda: 3, {}, "not a gymnasium.Env"),
        (OldGym, {}, "4 values"),
        ("cartpole", {"algo": "pppo"}, "Did you mean 'ppo'"),
        ("cartpole", {"gama": 0.9}, "Did you mean 'gamma'"),
        ("cartpole", {"hidden": [3]}, "Did you mean 'network.hidden'"),
        ("cartpole", {"eval.episode": 3}, "Did you mean 'eval.episodes'"),
        ("cartpole", {"double": True}, "belongs to dqn"),
        ("cartpole", {"gamma": 1.5}, "gamma cannot be 1.5: expected less than or equal to 1"),
        ("cartpole", {"learning_rate": float("nan")}, "learning_rate cannot be nan"),
        ("cartpole", {"steps": 0}, "steps cannot be 0"),
        ("cartpole", {"seed": -1}, "seed cannot be -1"),
        ("cartpole", {"network.hidden": [64, 0]}, "network.hidden cannot be 0"),
        ("cartpole", {"network": 3}, "table"),
        ("cartpole", {"env": 3}, "table"),
        ("cartpole", {"device": "gpu"}, "'cpu'"),
        ("cartpole", {"env.kwargs.gravity": 3}, "gravity"),
        ("cartpole", {"env.kwargs.thing": object()}, "cannot be saved"),
        ("cartpole", {"env.atari.frame_skip": 2}, "Atari id"),
        ("cartpole", {"policy": "beta"}, "finite bounds"),
        ("cartpole", {"network.convolutions": "nature"}, "needs image"),
        ("cartpole-double-dqn", {"target_update": -1}, "target_update cannot be -1"),
        ("cartpole-double-dqn", {"capacity": 10**13}, "capacity needs"),
        ("cartpole", {"smoothness": 1}, "Box actions"),
        ("cartpole", {"env.racing.patience": 5}, "need CarRacing"),
        ("cartpole", {"env.burst": 2}, "burst cannot be above 1"),
        ("carracing", {"env.paired_actions": [[1, 3]]}, "different dimensions"),
        (
            "carracing",
            {"env.racing.simulator": "ours", "env.kwargs.domain_randomize": True},
            "lacks an option",
        ),
        ("Pendulum-v1", {"algo": "dqn"}, "DQN needs one Discrete action"),
        ("pong", {"env.kwargs.max_episode_steps": 50}, "max_num_frames_per_episode"),
        ("pong", {"env.image.size": [8, 8]}, "too small"),
        ("pong", {"env.atari.actions": [0, 2]}, "among this game's"),
    ],
)
def test_wrong_input_gets_one_line_before_any_work(target, options, message):
    with pytest.raises(speedrun.UserError, match=message) as caught:
        speedrun.train(target, settings=options)
    assert "\n" not in str(caught.value)
    assert not Path("runs").exists()


def test_precedence(tmp_path):
    file = tmp_path / "設定 file.toml"
    file.write_bytes(b"\xef\xbb\xbfgamma = 0.5\r\nepochs = 2\r\nsteps = 1e6\r\n")
    config = job_of("cartpole", file, {"epochs": 3}).config
    recipe = job_of("cartpole").config
    assert (config.learner.gamma, config.learner.epochs, config.run.steps) == (0.5, 3, 1_000_000)
    assert (
        config.learner.rollout == recipe.learner.rollout != job_of(Counter).config.learner.rollout
    )


def test_an_id_gets_its_tuned_recipe_and_keeps_its_protocol():
    assert job_of("CartPole-v1").config == job_of("cartpole").config
    sticky = job_of("ALE/Pong-v5")
    assert sticky.config.learner == job_of("pong").config.learner
    assert sticky.source.id == "ALE/Pong-v5"


@pytest.mark.parametrize("name", ["cartpole-reinforce", "carracing-beta-ppo"])
def test_a_printed_recipe_is_a_settings_file(tmp_path, name):
    (tmp_path / "mine.toml").write_text(speedrun.recipes(name))
    recipe = job_of(name)
    assert job_of(recipe.source.id, tmp_path / "mine.toml", {}).config == recipe.config


def test_the_example_in_the_python_page_runs(capsys):
    page = (Path(__file__).parents[1] / "docs/python.md").read_text()
    exec(page.split("```python")[1].split("```")[0].replace("20_000", "500"), {})
    assert "probabilities" in capsys.readouterr().out


def test_the_settings_page_is_current():
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs/settings.py"))
    assert script["PAGE"].read_text() == script["page"]()


def test_the_names_of_learners_are_all_listed():
    assert list(ALGOS) == list(LEARNERS)
