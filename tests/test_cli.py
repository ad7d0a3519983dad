import inspect
import io
import json
import os
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import probes
import pytest
from rich.console import Console
from rich.live import Live

import speedrun
from speedrun.cli.options import parse_settings
from speedrun.core.types import Status
from speedrun.show.terminal import Panel

COMMAND = [sys.executable, "-m", "speedrun"]


def call(*words, **options):
    return subprocess.run([*COMMAND, *words], capture_output=True, text=True, **options)


def test_json_is_alone_on_stdout():
    env = f"{probes.__file__}:Noisy"
    trained = json.loads(call("train", env, "--steps", "9.6e1", "--out", "a", "--json").stdout)
    assert (trained["run"], trained["steps"], trained["score"]["mean"]) == ("a", 96, 3)
    resumed = json.loads(call("resume", "a", "--steps", "192", "--env", env, "--json").stdout)
    assert resumed["steps"] == 192 and resumed["seconds"] > trained["seconds"]
    scored = json.loads(
        call("eval", "a", "--episodes", "7", "--stochastic", "--env", env, "--json").stdout
    )
    assert {"run", "steps", "seconds"} < scored.keys()
    assert (scored["score"]["episodes"], scored["score"]["std"]) == (7, 0)


@pytest.mark.parametrize(
    "words",
    [
        "train Pong-v9",
        "train pong --algo ppo --set policy=beta",
        "train cartpole --steps many",
        "train",
        "trian x",
        "train cartpole --set gamma",
        "recipes nope",
    ],
)
def test_wrong_input_exits_2_with_one_line(words):
    result = call(*words.split())
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)


def test_a_failed_run_exits_1():
    result = call("train", f"{probes.__file__}:Faulty", "--set", "env.kwargs.fault=reward")
    assert result.returncode == 1 and "NaN" in result.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_saves_the_run(number):
    words = ["train", "CartPole-v1", "--steps", "1e9", "--out", "a"]
    with subprocess.Popen(
        [*COMMAND, *words],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not Path("a/metrics.jsonl").exists():
            time.sleep(0.02)
        process.send_signal(number)
        output = process.stdout.read()
    assert process.returncode == 130
    assert "speedrun resume a" in output and "\x1b" not in output
    steps = speedrun.load("a", "last").card.steps
    assert speedrun.resume("a", steps=steps + 100, quiet=True).steps > steps >= 2000


def test_a_run_outlives_the_reader_of_its_output():
    words = ["train", "cartpole", "--steps", "64", "--out", "a"]
    with subprocess.Popen([*COMMAND, *words], stdout=subprocess.PIPE) as process:
        process.stdout.close()
    assert process.returncode == 0 and Path("a/summary.json").exists()


def test_help_and_recipes_need_no_heavy_import():
    for words, expected in ((["--help"], "resume"), (["recipes"], "pong-nature-dqn")):
        result = call(*words, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
        assert result.returncode == 0 and expected in result.stdout
        assert "torch" not in result.stderr and "numba" not in result.stderr


def test_values_as_people_type_them():
    pairs = ["a=False", "b=true", "c=.5", "d=[1, 2]", "e=4x4", "f = 1e3", "g=inf", "h=x=y"]
    assert list(parse_settings(pairs).values()) == [
        False,
        True,
        0.5,
        [1, 2],
        "4x4",
        1000,
        float("inf"),
        "x=y",
    ]


def test_the_panel_shows_everything():
    console = Console(file=io.StringIO(), force_terminal=True, width=100)
    with Live(console=console, auto_refresh=False) as live:
        Panel(live).update(Status(5000, 61, 0.25, 183, 1234, 17.5, 20, {"env": 1, "learn": 3}))
        Panel(live).say("runs/[bold]:smile:")
    for text in ("25%", "5,000", "1,234/s", "3:03 left", "17.5", "learn 75%", "runs/[bold]:smile:"):
        assert text in console.file.getvalue()


def test_the_wheel_is_enough_to_train(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=Path(__file__).parents[1], check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall("site")
    program = "import speedrun; speedrun.train('cartpole', steps=64); print(speedrun.__file__)"
    output = subprocess.check_output([sys.executable, "-c", program], cwd="site", text=True)
    assert output.splitlines()[-1] == str(tmp_path / "site/speedrun/__init__.py")


def test_editors_can_read_every_public_signature():
    things = [getattr(speedrun, name) for name in speedrun.__all__]
    calls = [*things, *(x for _, x in inspect.getmembers(speedrun.Agent))]
    signatures = {x.__name__: inspect.signature(x) for x in calls if inspect.isfunction(x)}
    assert "until" in signatures["train"].parameters and "act" in signatures


@pytest.mark.parametrize("target", ["LunarLander-v3", "carracing"])
def test_without_box2d_nothing_starts_and_the_error_names_the_extra(monkeypatch, target):
    monkeypatch.setitem(sys.modules, "Box2D", None)
    with pytest.raises(speedrun.UserError, match=r"needs Box2D.*pip install '\.\[box2d\]'"):
        speedrun.train(target, steps=100, out="run", quiet=True)
    assert not Path("run").exists()
