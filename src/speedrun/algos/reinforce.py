"""REINFORCE (Williams, 1992): one step for each round of whole episodes."""

from speedrun.algos.on_policy import OnPolicy, OnPolicySettings
from speedrun.core.settings import setting
from speedrun.core.types import Array, Step
from speedrun.envs.interface import Interface
from speedrun.memory.rollout import Rollout
from speedrun.nets.models import ActorCritic, Blueprint
from speedrun.nets.view import View


class ReinforceSettings(OnPolicySettings):
    rollout: int = setting(10_000, "Longest training episode; longer ones are cut.", ge=1)
    gae_lambda: float = setting(1.0, "Below 1, returns mix in the critic's values.", ge=0, le=1)
    critic: bool = setting(True, "Learn values, only to complete returns that a time limit cut.")

    def blueprint(self) -> Blueprint:
        return super().blueprint().but(critic=self.critic)


class Reinforce(OnPolicy):
    settings_type = ReinforceSettings
    recordable = False  # every batch has another size

    def __init__(
        self, settings: ReinforceSettings, model: ActorCritic, interface: Interface, seed: int
    ) -> None:
        super().__init__(settings, model, interface, seed)
        self.whole_episodes = settings.rollout
        self._playing = True
        self._typical = min(settings.rollout, interface.time_limit or 1000)

    def observe(self, action: Array, step: Step, view: View) -> None:
        super().observe(action, step, view)
        self._playing = bool((step.first | (step.acted & ~step.terminated & ~step.truncated)).any())

    def largest_batch(self) -> tuple[str, int]:
        return "num_envs", self.settings.num_envs * self._typical

    def ready(self) -> bool:
        return not self._playing

    def advantages(self, rollout: Rollout, value: Array) -> tuple[Array, Array]:
        """Actions are weighed by the discounted returns themselves."""
        _, returns = super().advantages(rollout, value)
        return returns, returns
