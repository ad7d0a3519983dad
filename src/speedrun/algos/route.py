"""PPO on the routes that a search finds, with self-imitation of rescues (after Oh et al., 2018).

`run/expedition.py` alternates the search with this learner.
"""

from collections.abc import Callable
from typing import ClassVar

from torch import Tensor

from speedrun.algos.on_policy import Samples
from speedrun.algos.ppo import PPO, PPOSettings
from speedrun.core.settings import setting
from speedrun.core.types import Array
from speedrun.explore.course import FollowSettings
from speedrun.explore.search import SearchSettings
from speedrun.nets.view import View


class RouteSettings(PPOSettings):
    fixed: ClassVar[tuple[str, ...]] = (
        *PPOSettings.fixed,
        *(f"search.{name}" for name in ("cells", "frame", "levels", "capacity")),
    )

    imitation: float = setting(0.2, "Weight of imitating rescues, where they are needed.", ge=0)
    search: SearchSettings = SearchSettings()
    follow: FollowSettings = FollowSettings()


class Follower(PPO):
    settings_type = RouteSettings
    settings: RouteSettings
    recordable = False
    examples: Callable[[int], tuple[Array, Array, float] | None]
    """Set by whoever makes the episodes: see `Syllabus.examples`."""

    def loss(self, view: View, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        loss, parts = super().loss(view, samples)
        if self.settings.imitation and (found := self.examples(self.settings.batch_size // 8 + 1)):
            observations, actions, need = found
            frames = self.model.input.pack(self.timeline.tensor(observations).flatten(0, 1))
            output, _ = self.model.forward(View(frames.unflatten(0, (len(actions), -1))))
            log_prob, _ = self.model.distribution.judge(output, self.timeline.tensor(actions))
            parts["imitation_loss"] = -log_prob.mean()
            loss = loss + self.settings.imitation * need * parts["imitation_loss"]
        return loss, parts
