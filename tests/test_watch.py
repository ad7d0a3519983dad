import imageio_ffmpeg
import pytest
from probes import Counter

import speedrun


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
