"""One file for each learner. Your own learner is a subclass of one of these."""

from speedrun.algos.a2c import A2C
from speedrun.algos.a3c import A3C, A3CSettings
from speedrun.algos.dqn import DQN, DQNSettings
from speedrun.algos.learner import Learner
from speedrun.algos.on_policy import OnPolicySettings, Samples
from speedrun.algos.ppo import PPO, PPOSettings
from speedrun.algos.reinforce import Reinforce, ReinforceSettings
from speedrun.algos.route import Follower, RouteSettings
from speedrun.algos.sac import SAC, SACSettings
from speedrun.core.settings import setting
from speedrun.nets.view import View

__all__ = [
    "A2C",
    "A3C",
    "DQN",
    "LEARNERS",
    "PPO",
    "SAC",
    "A3CSettings",
    "DQNSettings",
    "Follower",
    "OnPolicySettings",
    "PPOSettings",
    "Reinforce",
    "ReinforceSettings",
    "RouteSettings",
    "SACSettings",
    "Samples",
    "View",
    "setting",
]

LEARNERS: dict[str, type[Learner]] = {
    "ppo": PPO,
    "dqn": DQN,
    "sac": SAC,
    "a2c": A2C,
    "a3c": A3C,
    "reinforce": Reinforce,
    "route": Follower,
}
