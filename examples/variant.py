"""PPO with one more term in its loss, which keeps the policy's outputs small.

speedrun train CartPole-v1 --algo examples/variant.py:Learner --set logit_weight=0.01
"""

from torch import Tensor

from speedrun.algos import PPO, PPOSettings, Samples, View, setting


class Settings(PPOSettings):
    logit_weight: float = setting(0.001, "Weight of the penalty on large outputs.", ge=0)


class Learner(PPO):
    settings_type = Settings
    settings: Settings

    def loss(self, view: View, samples: Samples) -> tuple[Tensor, dict[str, Tensor]]:
        loss, figures = super().loss(view, samples)
        size = self.model.head(self.model.features(view)).square().mean()
        return loss + self.settings.logit_weight * size, figures | {"logit_size": size}
