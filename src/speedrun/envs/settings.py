"""The `[env]` settings."""

import json
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt, field_validator

from speedrun.core.settings import Auto, Settings, setting

Side = Annotated[int, Field(ge=1, le=1024)]


class ImageSettings(Settings):
    layout: Literal["auto", "none", "hw", "hwc", "chw"] = setting(
        "auto", "Axes of an image observation; none treats it as a flat vector."
    )
    shade: Literal["auto", "color", "grey", "luminance"] = setting(
        "auto", "Auto is grey for Atari, else color; luminance is the Atari palette's, stretched."
    )
    size: Auto | tuple[Side, Side] = setting(
        "auto", "Height and width after resizing; auto shrinks each to at most 84."
    )
    resize: Literal["area", "bilinear"] = setting("area", "How pixels are combined.")
    crop: tuple[NonNegativeInt, NonNegativeInt] = setting(
        (0, 0), "Rows dropped at the top and at the bottom, after resizing."
    )


class AtariSettings(Settings):
    frame_skip: Auto | PositiveInt = setting(
        "auto", "Frames for each decision; auto is the id's own, or 4 where the id skips none."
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
    kwargs: dict[str, Any] = setting({}, "Keyword arguments for the environment.")
    workers: Auto | Annotated[int, Field(ge=0, le=256)] = setting(
        "auto", "Worker processes that step environments; auto goes by the cost of a step."
    )
    vectorize: bool = setting(True, "Train in the id's own vector environment, if it has one.")
    stack: Auto | Annotated[int, Field(ge=1, le=256)] = setting(
        "auto", "Observations seen at once; auto is 4 for Atari, 2 for other images, else 1."
    )
    padding: Literal["repeat", "zeros"] = setting(
        "repeat", "What fills the stack before an episode's first observation."
    )
    image: ImageSettings = ImageSettings()
    atari: AtariSettings = AtariSettings()

    @field_validator("kwargs")
    @classmethod
    def _storable(cls, kwargs: dict[str, Any]) -> Any:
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
