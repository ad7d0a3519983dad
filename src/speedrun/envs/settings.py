"""The `[env]` settings."""

import json
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from speedrun.core.settings import Auto, Settings, setting

Side = Annotated[int, Field(ge=1, le=1024)]


def _storable(kwargs: dict[str, Any]) -> Any:
    """Pass the environment exactly what a later `eval` or `resume` will read back."""

    def check(value: Any) -> None:
        if isinstance(value, dict) and all(isinstance(key, str) for key in value):
            value = list(value.values())
        if isinstance(value, list | tuple):
            for item in value:
                check(item)
        elif not isinstance(value, bool | int | float | str):
            raise ValueError(
                f"{value!r:.60} cannot be saved with the run. Give numbers, text, true/false,"
                " lists or tables, or pass it in a function that builds the environment."
            )

    check(kwargs)
    return json.loads(json.dumps(kwargs))


Kwargs = Annotated[dict[str, Any], AfterValidator(_storable)]


class ImageSettings(Settings):
    layout: Literal["auto", "none", "hw", "hwc", "chw"] = setting(
        "auto", "Axes of an image observation; none treats it as a flat vector."
    )
    shade: Literal["auto", "color", "grey", "grey-709", "luminance"] = setting(
        "auto", "Auto is grey for Atari, else color; luminance is the Atari palette's, stretched."
    )
    size: Auto | tuple[Side, Side] = setting(
        "auto", "Height and width after resizing; auto shrinks each to at most 84."
    )
    resize: Literal["area", "bilinear"] = setting("area", "How pixels are combined.")
    crop: tuple[NonNegativeInt, NonNegativeInt] = setting(
        (0, 0), "Rows dropped at the top and at the bottom, after resizing."
    )
    blank: tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt] = setting(
        (0, 0, 0, 0), "A box of the raw image to black out: top, bottom, left, right."
    )


class RacingSettings(Settings):
    simulator: Literal["auto", "ours", "stock"] = setting(
        "auto", "Where CarRacing-v3 is trained; auto is ours, unless it lacks an option in use."
    )
    patience: int = setting(
        0,
        "If not 0, training episodes stop after this many frames with no new tile.",
        ge=0,
        le=10**9,
    )
    cut_fails: bool = setting(False, "A training episode fails once the car has missed a tile.")
    lap_continues: bool = setting(False, "Learn as if the road went on after a finished lap.")
    centre_reward: float = setting(
        0.0,
        "Training reward lost each frame at the road's edge, and in proportion inside it.",
        ge=0,
    )
    round_rewards: bool = setting(False, "Learn from each frame's reward rounded to 0.1.")


class AtariSettings(Settings):
    frame_skip: Literal["auto", "random"] | PositiveInt = setting(
        "auto",
        "Frames for each decision; auto is the id's own, or else 4; random is two draws of 2 to 4.",
    )
    blend: Literal["max", "mean", "phosphor", "last"] = setting(
        "max", "How a decision's last two screens combine; phosphor is 77% of the brighter."
    )
    actions: tuple[NonNegativeInt, ...] = setting(
        (), "ALE action numbers to choose from; empty means all of the game's."
    )
    noop_max: Auto | NonNegativeInt = setting(
        "auto",
        "Games start after 1 to this many idle frames; auto is 30, or 0 with sticky actions.",
    )


class EnvSettings(Settings):
    id: str = setting("", "The environment: a Gymnasium id, `module:Id` or `file.py:Factory`.")
    kwargs: Kwargs = setting({}, "Keyword arguments for the environment.")
    workers: Auto | Annotated[int, Field(ge=0, le=256)] = setting(
        "auto", "Worker processes that step environments; auto goes by the cost of a step."
    )
    vectorize: bool = setting(True, "Train in the id's own vector environment, if it has one.")
    masks: bool = setting(True, "Obey the environment's action masks, if it gives any.")
    timeout: float = setting(
        60.0, "Seconds for one step or reset, after which the run fails.", gt=0, allow_inf_nan=True
    )
    costly: Auto | bool = setting(
        "auto", "Use the defaults that need the fewest steps; auto is from 2 ms a step."
    )
    single: bool = setting(False, "Make only one instance, for training and evaluation alike.")
    replay: int = setting(
        100_000, "Most steps of an episode that `resume` takes again to get back into it.", ge=0
    )
    stack: Auto | Annotated[int, Field(ge=1, le=256)] = setting(
        "auto", "Observations seen at once; auto is 4 for Atari, 2 for other images, else 1."
    )
    padding: Literal["repeat", "zeros"] = setting(
        "repeat", "What fills the stack before an episode's first observation."
    )
    repeat: int = setting(
        1, "Steps of the environment for each decision (Atari has its own).", ge=1
    )
    burst: int = setting(
        1, "How many of the last of those steps or frames make one observation.", ge=1
    )
    paired_actions: tuple[tuple[NonNegativeInt, NonNegativeInt], ...] = setting(
        (), "Pairs of Box actions on one axis: above zero drives the first, below it the second."
    )
    image: ImageSettings = ImageSettings()
    atari: AtariSettings = AtariSettings()
    racing: RacingSettings = RacingSettings()
