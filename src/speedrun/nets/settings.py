"""The `[network]` settings."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from speedrun.core.settings import Settings, setting

Width = Annotated[int, Field(ge=1, le=16384)]
Convolution = tuple[Width, PositiveInt, PositiveInt]
Init = Literal["orthogonal", "glorot-normal", "glorot-uniform", "he-normal", "fan-in", "torch"]


class NetworkSettings(Settings):
    hidden: tuple[Width, ...] = setting((64, 64), "Widths of the dense layers.")
    activation: Literal["tanh", "relu", "elu"] = setting("tanh", "After each dense layer.")
    convolutions: Literal["auto", "small", "nature"] | tuple[Convolution, ...] = setting(
        "auto", "For images: a name, or a list of [channels, kernel, stride], each with ReLU."
    )
    encoder: str = setting(
        "",
        "Your own module in place of the convolutions, as `file.py:Name`: see own-environment.md.",
    )
    layer_norm: bool = setting(False, "Normalise each dense layer before its activation.")
    steady_inputs: int = setting(
        0,
        "With layer_norm, a first layer with more inputs than this (if not 0) starts larger in"
        " proportion, so that updates disturb it less.",
        ge=0,
    )
    normalize: bool = setting(
        True, "Centre and scale observations by running statistics; if off, pixels are over 255."
    )
    init: Init = setting(
        "orthogonal", "How weights start; torch is fan-in with random outputs too."
    )
    convolution_init: Literal["same", "glorot-relu"] = setting(
        "same", "As `init`, or Glorot uniform with gain sqrt(2) and biases of 0.1."
    )
    share: Literal["all", "convolutions"] = setting(
        "all",
        "The layers that an actor and its critic share on images. On vectors they share none.",
    )
    zero_output: bool = setting(False, "Start the output layer at zero.")
