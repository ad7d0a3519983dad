"""The settings of a run that do not belong to its learner or its environment."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from speedrun.core.settings import Auto, Settings, setting
from speedrun.envs.settings import EnvSettings, Kwargs

ALGOS = ("ppo", "dqn", "sac", "a2c", "a3c", "reinforce", "route")
LENGTHS = ("steps", "episodes", "minutes")
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class EvalSettings(Settings):
    every: int = setting(20_000, "Steps between the evaluations that pick the best agent.", ge=1)
    episodes: int = setting(10, "Episodes in each of those.", ge=1)
    final_episodes: int = setting(100, "Episodes in a closing score, `until` or `eval`.", ge=1)
    greedy: Auto | bool = setting(
        "auto", "Best actions or sampled ones; auto samples only where that scores more."
    )
    num_envs: int = setting(16, "Most episodes played side by side.", ge=1, le=16384)
    share: float = setting(
        0.5, "Evaluations are spaced out to take at most this share of all steps.", gt=0, lt=1
    )
    env: str = setting("", "Another environment to evaluate and score in, with the same spaces.")
    kwargs: Kwargs = setting({}, "Keyword arguments for that one, or else on top of env.kwargs.")
    patience: int = setting(
        0,
        "If not 0, episodes that only pick the best end after this many steps without reward.",
        ge=0,
    )
    max_steps: Auto | PositiveInt = setting(
        "auto", "Episodes are cut here; auto is the id's own limit, or else 10,000."
    )


class RecoverySettings(Settings):
    enabled: Auto | bool = setting(
        "auto",
        "Go back to the best state after a collapse; auto is on for all but DQN, SAC and A3C.",
    )
    patience: int = setting(3, "Poor evaluations in a row that make a collapse.", ge=1)
    tolerance: float = setting(
        0.1, "Share of the run's gain that an evaluation must lose to be poor.", ge=0
    )
    rate_share: float = setting(
        0.5, "Share of the learning rate that each recovery keeps.", gt=0, le=1
    )


class RunSettings(Settings):
    algo: str = setting("ppo", f"The learner: {', '.join(ALGOS)} or `file.py:Learner`.")
    seed: Seed = setting(0, "Decides every random choice.")
    steps: PositiveInt | None = setting(None, "Stop after this many steps.")
    episodes: PositiveInt | None = setting(None, "Stop after this many training episodes.")
    minutes: PositiveFloat | None = setting(None, "Stop training after this much wall-clock time.")
    until: float | None = setting(None, "Stop once fresh episodes confirm this mean score.")
    start_from: str = setting("", "A run or an agent file whose network this run starts with.")
    device: Literal["auto", "cpu", "cuda", "mps"] = setting(
        "auto", "Auto is CUDA, if present, for images, and otherwise the CPU."
    )
    precision: Literal["auto", "float32", "bfloat16"] = setting(
        "auto", "Of the layers that take pixels; auto is bfloat16 where the hardware has it."
    )
    threads: Auto | PositiveInt = setting(
        "auto", "Threads for learning; never more than the cores."
    )
    log_every: int = setting(2000, "Steps between lines of metrics.jsonl.", ge=1)
    save_every: Auto | NonNegativeFloat = setting(
        "auto", "Seconds between checkpoints; auto is 60, or 50 times what one takes."
    )
    video: bool = setting(False, "Film an episode at each new best score or room, into videos/.")
    published_score: float | None = setting(None, "Drawn as a line among the learning curves.")
    env: EnvSettings = EnvSettings()
    eval: EvalSettings = EvalSettings()
    recovery: RecoverySettings = RecoverySettings()
