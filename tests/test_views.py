"""Reading run folders, and what is drawn from them."""

import itertools
import json
import re
import shutil
from pathlib import Path

import gymnasium
import imageio_ffmpeg
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from probes import Counter
from pytest import approx
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import speedrun
from speedrun.run import reading
from speedrun.run.folder import RunFolder
from speedrun.run.reading import Metrics, RunReader, Thinned
from speedrun.show.curves import run_figures
from speedrun.show.drawing import ticks
from speedrun.show.places import play_figures
from speedrun.show.pyramid import room_figures

SAMPLE = Path(__file__).with_name("format-1") / "ppo"


def sample(path, **logs):
    shutil.copytree(SAMPLE, path)
    for name, lines in logs.items():
        (path / f"{name}.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    return RunReader(path, "run").update()


def test_an_update_reads_only_whole_new_lines_and_notices_a_cut(tmp_path):
    path, batches = tmp_path / "metrics.jsonl", []

    class Spy(Metrics):
        def add(self, lines):
            batches.append(len(lines))
            super().add(lines)

    metrics = Spy(path)
    for text, steps in [
        ('{"steps": 1}\n{"steps": 2}\n{"ste', [1, 2]),
        ('{"steps": 1}\n{"steps": 2}\n{"steps": 3}\n', [1, 2, 3]),
        ('{"steps": 1}\n{"steps": 5}\n{"steps": 6}\n{"steps": 7}\n', [1, 5, 6, 7]),
    ]:
        path.write_text(text)
        metrics.update()
        metrics.update()
        assert [line["steps"] for line in metrics.training.lines()] == steps
    assert batches == [2, 1, 0, 4]


@given(st.lists(st.integers(0, 30), max_size=12))
def test_thinned_lines_are_evenly_spaced_however_they_arrive(sizes):
    thinned, numbers = Thinned(), itertools.count()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reading, "_MOST_LINES", 10)
        for size in sizes:
            thinned.add([b'{"steps": %d}' % next(numbers) for _ in range(size)])
    kept, every = [line["steps"] for line in thinned.lines()], range(sum(sizes))
    assert kept == sorted({*every[:: thinned.stride], *every[-1:]}) and len(kept) <= 11


@given(st.floats(-1e9, 1e9), st.floats(0, 1e9))
def test_ticks_enclose_the_range(low, span):
    low, span = round(low, 6), round(span, 6)
    marks, slack = ticks(low, low + span), 1e-9 * (abs(low) + span)
    assert 2 <= len(marks) <= 9 and marks[0] <= low + slack and marks[-1] >= low + span - slack


def test_states(tmp_path):
    run = sample(tmp_path / "run")
    assert (run.state, run.score) == (
        "finished",
        json.loads(run.folder.summary.read_text())["score"]["mean"],
    )
    run.folder.summary.unlink()
    with RunFolder(run.folder.path).locked():
        assert run.update().state == "running"
    assert run.update().state == "stopped"
    run.folder.summary.write_text("{")
    assert run.update().state == "broken" and "summary.json" in run.problem


def test_collapses_recoveries_and_the_published_score_are_marked(tmp_path):
    lines = [{"steps": 10 * n, "episodes": n, "score": 1, "kl": 0.1} for n in range(9)]
    lines += [{"steps": 50, "eval_score": 0, "fell_at": 20, "recoveries": 1}]
    run = sample(tmp_path / "run", metrics=lines)
    run.config["published_score"] = 7
    score, kl = run_figures(run, "episodes").values()
    band, mark, published = score["layout"]["shapes"]
    assert (band["x0"], band["x1"], mark["x0"], published["y0"]) == (2, 5, 5, 7)
    assert len(kl["layout"]["shapes"]) == 2


def test_the_nine_plots_and_the_pyramid(tmp_path):
    rooms = {"event": "rooms", "rooms": [1, 7], "visits": [9000, 1000], "deaths": [3, 4]}
    rooms |= {"bonus": [0.5, 0.25], "value": [1, 2]}
    high = {"event": "highscore", "room": 1, "score": 100, "lives": 5, "history": 60, "elapsed": 90}
    events = [{"steps": n, "event": "game", "score": n} for n in range(1, 201)]
    events += [{"steps": steps} | event for steps in (100, 200) for event in (rooms, high)]
    pyramid, games, *others = room_figures(sample(tmp_path / "run", events=events)).values()
    assert pyramid["data"][0]["text"][1][6] == "<b>7</b><br>2k<br>†8"
    assert games["data"][1]["y"][-1] == approx(np.mean(range(101, 201)))
    heights = [[line["y"][0] for line in plot["data"]] for plot in others]
    assert heights == [[9000, 1000], [1], [3, 4], [5], [60], [90], [0.5, 0.25], [1, 2]]


def test_a_room_shows_the_mean_value_and_way_of_each_cell():
    place = {"room": 1, "x": 77, "y": 235, "dying": 0}
    decisions = [place | {"value": v, "probabilities": p} for v, p in ((1, [1, 0]), (3, [0, 1]))]
    played = {
        "actions": ["up", "rightfire"],
        "decisions": decisions,
        "rooms": {"1": ""},
        "track": [],
    }
    marker = [*play_figures(played).values()][-1]["data"][0]["marker"]
    assert marker["color"] == [2] and marker["angle"] == [45]


def test_tensorboard_reads_each_line_once_after_a_resume(train, tmp_path):
    run = train("CartPole-v1", {"log_every": 200}, steps=1000)
    shutil.copytree(run.path / "checkpoint", tmp_path / "early")
    speedrun.resume(run, steps=2000, quiet=True)
    shutil.rmtree(run.path / "checkpoint")  # as if it had been killed before saving again
    shutil.copytree(tmp_path / "early", run.path / "checkpoint")
    speedrun.resume(run, steps=1600, quiet=True)
    events = EventAccumulator(str(run.path / "tensorboard")).Reload().Scalars("score")
    lines = [x for x in RunReader(run.path, "").update().metrics.training.lines() if "score" in x]
    assert [event.step for event in events] == [line["steps"] for line in lines]
    assert [event.value for event in events] == approx([line["score"] for line in lines])
    assert run._repr_png_() == (run.path / "curve.png").read_bytes()
    assert Image.open(run.path / "curve.png").size == (720, 400)


def test_a_report_is_one_file_with_an_episode(train, tmp_path):
    run = train("CartPole-v1", algo="dqn", steps=1200)
    page = speedrun.report(run, out="a report.html").read_text()
    markup = re.sub(r"(?s)<script>.*?</script>", "", page, count=1)
    assert "Mean Q-value" in markup and "Value through the episode" in markup
    assert [x[:14] for x in re.findall(r' (?:src|href)="([^"]*)', markup)] == ["data:video/mp4"]
    with pytest.raises(speedrun.UserError, match=r"\.html"):
        speedrun.report(run, out=run.path / "config.toml")


def test_a_report_imports_no_code_on_a_files_word(train, capsys):
    run = train(Counter, steps=10)
    assert "No episode is shown" in speedrun.report(run, out="a.html").read_text()
    assert "add --env" in capsys.readouterr().err
    assert "<video" in speedrun.report(run, out="a.html", env=Counter).read_text()
    with pytest.raises(speedrun.UserError, match=r"cannot be watched: with render_mode.*--inspect"):
        speedrun.watch(run, env=Counter, video="a.mp4")


@pytest.mark.parametrize(
    ("name", "keys"), [("carracing", {"speed"}), ("montezuma", {"room"}), ("pong", {"q_values"})]
)
def test_a_trace_has_each_decision_of_the_video(tmp_path, name, keys):
    speedrun.watch(name, video="a.mp4", inspect=True, trace="a.json", steps=12)
    played = json.loads((tmp_path / "a.json").read_text())
    assert len(played["decisions"]) == imageio_ffmpeg.count_frames_and_secs("a.mp4")[0] == 12
    assert played["decisions"][0].keys() >= keys | {"value", "action"}
    assert len(play_figures(played)) == 1 + (name != "pong")


def test_each_new_best_is_filmed(train):
    run = train("CartPole-v1", {"video": True, "eval.every": 600, "eval.max_steps": 30}, steps=2000)
    evaluations, best, wanted = (
        RunReader(run.path, "").update().metrics.evaluations.lines(),
        0,
        set(),
    )
    for line in evaluations:
        wanted |= {f"step-{line['steps']}-best.mp4"} if line["eval_score"] > best else set()
        best = max(best, line["eval_score"])
    assert {path.name for path in (run.path / "videos").iterdir()} == wanted != set()


def test_a_room_is_filmed_once(train):
    settings = {
        "video": True,
        "eval.every": 40,
        "eval.max_steps": 4,
        "num_envs": 2,
        "eval.num_envs": 1,
    }
    run = train("ALE/MontezumaRevenge-v5", settings, algo="a2c", steps=100)
    assert [path.name for path in (run.path / "videos").iterdir()] == ["step-40-best-room-1.mp4"]


def test_a_failed_video_does_not_end_training(capsys):
    assert speedrun.train(Counter, steps=100, settings={"video": True}).steps >= 100
    assert capsys.readouterr().out.count("without videos") == 1


@pytest.mark.parametrize("name", ["cartpole", "pong", "carracing", "montezuma"])
def test_ready_trained_agents_are_small_and_say_where_they_are_from(name):
    agent = speedrun.load(name)
    assert (Path(speedrun.__file__).parent / f"agents/{name}.safetensors").stat().st_size < 2e6
    assert f"speedrun train {name}" in agent.card.origin and agent.env_id in agent.card.origin
    env = gymnasium.make(agent.env_id, **agent.env_kwargs)
    assert env.action_space.contains(agent.act(*env.reset(seed=0)))


def test_the_ready_cartpole_agent_balances():
    assert speedrun.evaluate("cartpole", episodes=5).mean == 500
