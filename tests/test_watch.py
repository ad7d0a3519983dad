import itertools
import sys

import imageio_ffmpeg
import numpy as np
import pytest
from probes import Counter

import speedrun
from speedrun.show.video import write_video


@pytest.mark.parametrize(("name", "frames"), [("-a film:1.mp4", 13), ("動画.GIF", 4)])
def test_videos(train, tmp_path, name, frames):
    run = train("Pendulum-v1", {"eval.max_steps": 12}, steps=10)
    assert speedrun.watch(run, video=name) == pytest.approx(speedrun.evaluate(run, episodes=1).mean)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / name)[0] >= frames


def test_a_window(train, monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert speedrun.watch(train("CartPole-v1", {"eval.max_steps": 3}, steps=10)) == 3


def test_what_cannot_be_filmed_is_refused(train):
    run = train(Counter, steps=10)
    for options, message in (
        ({"video": "a.avi"}, "mp4 or .gif"),
        ({"video": "nowhere/a.mp4"}, "folder that exists"),
        ({"video": "a.mp4", "env": Counter}, "render_mode"),
    ):
        with pytest.raises(speedrun.UserError, match=message):
            speedrun.watch(run, **options)


def test_filming_without_a_screen_is_quiet_and_opens_no_window_later(train, monkeypatch, capfd):
    monkeypatch.setattr(sys, "platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    run = train("CartPole-v1", {"eval.max_steps": 3}, steps=10)
    capfd.readouterr()
    speedrun.watch(run, video="a.mp4")
    assert capfd.readouterr().err == ""
    with pytest.raises(speedrun.UserError, match="no display"):
        speedrun.watch(run)


def test_a_failed_encoder_leaves_the_old_film(tmp_path):
    (path := tmp_path / "a.mp4").write_text("old")
    frames = itertools.repeat(np.zeros((400, 400, 3), np.uint8))
    with pytest.raises(speedrun.RunError, match="encoder failed"):
        write_video(path, frames, rate=-1)
    assert path.read_text() == "old"


def test_a_film_that_breaks_off_is_not_kept(tmp_path):
    def frames():
        yield np.zeros((8, 8, 3), np.uint8)
        raise BrokenPipeError("the simulator has gone")

    with pytest.raises(speedrun.RunError, match="the simulator has gone"):
        write_video(tmp_path / "a.mp4", frames(), rate=30)
    assert not any(tmp_path.iterdir())
