"""One file for each learner."""

from speedrun.algos.a2c import A2C
from speedrun.algos.a3c import A3C
from speedrun.algos.dqn import DQN
from speedrun.algos.learner import Learner
from speedrun.algos.ppo import PPO
from speedrun.algos.reinforce import Reinforce
from speedrun.algos.route import Follower

LEARNERS: dict[str, type[Learner]] = {
    "ppo": PPO,
    "dqn": DQN,
    "a2c": A2C,
    "a3c": A3C,
    "reinforce": Reinforce,
    "route": Follower,
}
