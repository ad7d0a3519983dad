"""Estimates of the memory and the disk that a run will need, so that it is refused at once."""

import math
import shutil
from pathlib import Path

from speedrun.algos.learner import Learner
from speedrun.core.errors import UserError
from speedrun.core.machine import require_memory
from speedrun.envs.batch import table_type
from speedrun.envs.interface import Interface
from speedrun.nets.encoders import BYTES_PER_WEIGHT
from speedrun.run.settings import RunSettings

_WORKER, _PROCESS = 5e7, 3e8  # bytes, without torch and with it
_TURNS_OVER = 2e9  # bytes


def require_room(learner: Learner, run: RunSettings, interface: Interface) -> None:
    """In memory."""
    settings, model, timeline = learner.settings, learner.model, learner.timeline
    numbers = math.prod(model.input.shape) + model.convolutions.size + sum(settings.network.hidden)
    batch_setting, batch = learner.largest_batch()
    needs = {
        "network.hidden": BYTES_PER_WEIGHT * len(learner.weights.vector),
        "num_envs": settings.num_envs * (table_type(interface, 1).itemsize + 8 * numbers),
        "env.workers": _WORKER * int(run.env.workers),
        "processes": _PROCESS * getattr(settings, "processes", 1),
    }
    for name, size in ((timeline.setting, timeline.nbytes), (batch_setting, 12 * batch * numbers)):
        needs[name] = needs.get(name, 0) + size
    require_memory(sum(needs.values()), "This run", f"lower {max(needs, key=needs.__getitem__)}")


def require_disk(learner: Learner, run: RunSettings, folder: Path) -> None:
    """For two checkpoints and the agents, less what `folder` already holds."""
    timeline = learner.timeline
    # A ring that turns over between checkpoints is there three times, as the third is written.
    filled = min(
        3 if timeline.nbytes < _TURNS_OVER else 1.5,
        (run.steps or math.inf) / (timeline.length * timeline.width),
    )
    needs = {
        timeline.setting: 1.1 * filled * timeline.nbytes,
        "network.hidden": 2 * BYTES_PER_WEIGHT * len(learner.weights.vector),
    }
    place = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    free = shutil.disk_usage(place).free
    free += sum(file.stat().st_size for file in folder.glob("**/*.safetensors"))
    if (need := sum(needs.values())) > free:
        raise UserError(
            f"This run needs {need / 1e6:,.0f} MB of disk and {place} has {free / 1e6:,.0f}: make"
            f" room, choose another --out, or lower {max(needs, key=needs.__getitem__)}."
        )
