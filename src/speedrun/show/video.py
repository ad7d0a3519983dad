"""MP4 and GIF files. Frames stream to the encoder, so memory does not grow with their number."""

import itertools
import math
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import imageio_ffmpeg
import numpy as np

from speedrun.core.errors import RunError, UserError
from speedrun.core.files import replacing
from speedrun.core.types import Array

_GIF_RATE, _GIF_WIDTH, _GIF_COLORS = 17, 360, 48  # most frames a second; pixels; palette size


def write_video(path: Path, frames: Iterator[Array], rate: float) -> None:
    first = np.asarray(next(frames))
    if first.ndim != 3 or first.shape[2] != 3:
        raise UserError(f"render() must give an [H, W, 3] picture, not one of shape {first.shape}.")
    frames, (height, width, _) = itertools.chain([first], frames), first.shape
    raw = f"-f rawvideo -pix_fmt rgb24 -s {width}x{height} -r {rate} -i -".split()
    with replacing(path) as draft, tempfile.TemporaryDirectory() as folder:
        target = f"file:{draft.resolve()}"  # so that no name is taken for an option or a URL
        if path.suffix.lower() == ".mp4":
            even = "-vf pad=ceil(iw/2)*2:ceil(ih/2)*2 -pix_fmt yuv420p -preset veryfast -f mp4"
            even += " -movflags +faststart"  # so that a browser can start before it has all
            _ffmpeg([*raw, *even.split(), target], frames)
            return
        # A GIF needs its palette first, so the frames wait in a lossless file.
        film, palette = str(Path(folder, "film.mkv")), str(Path(folder, "palette.png"))
        thinned = rate / math.ceil(rate / _GIF_RATE)
        small = f"fps={thinned},scale={min(width, _GIF_WIDTH)}:-1:flags=neighbor"
        _ffmpeg([*raw, "-vf", small, "-c:v", "ffv1", film], frames)
        _ffmpeg(["-i", film, "-vf", f"palettegen=max_colors={_GIF_COLORS}", palette], iter(()))
        _ffmpeg(
            ["-i", film, "-i", palette, "-lavfi", "paletteuse=dither=none", "-f", "gif", target],
            iter(()),
        )


def _ffmpeg(arguments: list[str], frames: Iterator[Array]) -> None:
    command = [imageio_ffmpeg.get_ffmpeg_exe(), "-y", "-loglevel", "error", *arguments]
    process = subprocess.Popen(command, stdin=subprocess.PIPE)
    assert process.stdin is not None
    try:
        with process, ThreadPoolExecutor(1) as feeder:
            writing = feeder.submit(process.stdin.write, b"")
            for frame in frames:  # each is drawn while the encoder reads the one before
                data = np.asarray(frame, np.uint8).tobytes()
                writing.result()
                writing = feeder.submit(process.stdin.write, data)
    except BrokenPipeError:
        if not process.returncode:  # then the pipe was one of the environment's own
            raise
    if process.returncode:
        raise RunError(f"The video encoder failed with status {process.returncode}.")
