"""Everything that stands between a stock environment and a network. It is saved in the agent."""

from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from gymnasium import spaces

from speedrun.core.errors import UserError
from speedrun.core.settings import Settings
from speedrun.core.types import Array
from speedrun.core.watchdog import Hung, watchdog
from speedrun.envs.actions import Actions
from speedrun.envs.observations import Observations, Vectors, find_pictures, settle_image
from speedrun.envs.settings import AtariSettings, EnvSettings, ImageSettings, RacingSettings
from speedrun.envs.source import Env, Source
from speedrun.envs.spaces import Path, SpaceData, dump_space, leaves, load_space
from speedrun.envs.stock import checked_reset, explain, mask_of

if TYPE_CHECKING:
    from speedrun.envs.images import Images

_SCORE_DIGITS = (84, 96, 0, 12)
_SPACES = ("observation_space", "action_space")


class Interface(Settings):
    """An environment's spaces, with settings in which the preprocessing is no longer "auto"."""

    env: EnvSettings
    make_kwargs: dict[str, Any]
    """`env.kwargs`, with `frameskip=1` where we skip frames ourselves."""
    observation_space: SpaceData
    action_space: SpaceData
    action_subset: tuple[int, ...] = ()
    pictures: tuple[Path, ...] = ()
    """The parts of an observation that are images."""
    masked: bool = False
    atari: bool = False
    """Whether the emulator is driven directly."""
    racing: bool = False
    """Whether it is Gymnasium's CarRacing."""
    time_limit: int | None = None
    game: str = ""
    """The name of the Atari ROM."""
    stickiness: float = 0.0
    """The chance that an Atari frame keeps the action of the one before."""
    scoring: bool = False

    @classmethod
    def of(cls, source: Source, settings: EnvSettings) -> Self:
        """Look at one instance of the environment."""
        with closing(source.make(settings.kwargs)) as env:
            for name in _SPACES:
                if not hasattr(env, name):
                    raise UserError(f"{source.id} has no {name}: set it in __init__.")
            time_limit = env.spec.max_episode_steps if env.spec else None
            atari = source.is_atari and _is_screen_and_joystick(env)
            if atari and time_limit:
                raise UserError("Limit an Atari game with env.kwargs.max_num_frames_per_episode.")
            described: dict[str, Any] = {
                name: dump_space(getattr(env, name), f"{source.id}'s {name}") for name in _SPACES
            }
            pictures = find_pictures(env.observation_space, settings.image.layout)
            image = settings.image.but(layout="none")
            if pictures:
                image = settle_image(pictures[0][1], settings.image, atari)
            atari = atari and image.layout != "none"
            stack = 4 if atari else 1 if image.layout == "none" else 2
            settings = settings.but(
                id=source.id,
                image=image,
                stack=stack if settings.stack == "auto" else settings.stack,
            )
            if source.is_racing:
                settings = _settle_racing(env, settings)
            elif settings.racing != RacingSettings():
                raise UserError(f"env.racing settings need CarRacing-v3, not {source.id}.")
            fields: dict[str, Any] = {"env": settings, "make_kwargs": settings.kwargs}
            if atari:
                fields = _atari_fields(env, settings)
            elif settings.atari != AtariSettings():
                raise UserError(
                    f"env.atari settings need an Atari id with a screen, not {source.id}."
                )
            interface = cls(
                pictures=tuple(path for path, _ in pictures),
                masked=not (source.is_atari or source.is_racing) and _has_masks(env, settings),
                **described,
                atari=atari,
                racing=source.is_racing,
                time_limit=time_limit,
                **fields,
            )
        if settings.burst > interface.repeat:
            raise UserError(
                f"env.burst cannot be above {interface.repeat}, the frames in one decision."
            )
        if interface.masked and settings.repeat > 1:
            raise UserError("env.repeat would hold an action after its mask forbids it: use 1.")
        if settings.single and (interface.atari or interface.racing):
            raise UserError(f"env.single is for your own environments, not {source.id}.")
        return interface

    @cached_property
    def space(self) -> spaces.Space[Any]:
        """Of raw observations."""
        return load_space(self.observation_space)

    @cached_property
    def observations(self) -> Observations:
        if not self.has_images:
            return Vectors(self.space)
        from speedrun.envs.images import Images, Pictures  # Numba takes 0.2 s to import

        if isinstance(self.space, spaces.Box):
            return Images(self.space, self.env.image)
        parts = {path: leaf for path, leaf in leaves(self.space) if path in self.pictures}
        return Pictures(parts, self.env.image)

    @cached_property
    def extra(self) -> Vectors | None:
        """Reads the numbers that come beside pictures."""
        rest = Vectors(self.space, without=self.pictures) if self.has_images else None
        return rest if rest and rest.parts else None

    @cached_property
    def actions(self) -> Actions:
        return Actions(load_space(self.action_space), self.action_subset, self.env.paired_actions)

    @property
    def has_images(self) -> bool:
        return self.env.image.layout != "none"

    @property
    def stack(self) -> int:
        return int(self.env.stack)

    @property
    def repeat(self) -> int:
        """Steps of the stock environment for each decision; the fewest, if they are random."""
        skip = self.env.atari.frame_skip
        return self.env.repeat if not self.atari else 4 if skip == "random" else int(skip)

    def hold(self, rng: np.random.Generator) -> int:
        """Steps of the stock environment for the next decision."""
        if self.env.atari.frame_skip == "random":
            return int(rng.integers(2, 5) + rng.integers(2, 5))
        return self.repeat

    @property
    def screens_seen(self) -> int:
        """How many of those steps, counted from the last, a decision sees."""
        blends = self.atari and self.env.atari.blend != "last" and self.repeat > 1
        return self.env.burst if self.env.burst > 1 else 1 + blends

    def atari_frame(self, screens: list[Array]) -> Array:
        """What a decision sees of those screens, each as `Images.shade` gives it."""
        images, burst = cast("Images", self.observations), self.env.burst
        if burst > 1:
            return np.concatenate([images.shrink(x) for x in screens] * (burst // len(screens)))
        return images.shrink(images.blend(screens, self.env.atari.blend))

    @property
    def frame_shape(self) -> tuple[int, ...]:
        """Of what a decision sees: the observations of a burst, joined on the first axis."""
        first, *rest = self.observations.shape
        return (self.env.burst * first, *rest)

    @property
    def stands_in(self) -> bool:
        """Whether a simulator of ours takes the place of the stock environment."""
        return self.env.racing.simulator == "ours"

    @property
    def simulator(self) -> str:
        """Where a number comes from, in words."""
        return "our racing simulator" if self.stands_in else f"the stock {self.env.id}"

    def for_scoring(self, stock: bool) -> Self:
        """Without the rules that hold only in training, and with `stock`, without our simulator."""
        simulator = "stock" if stock else self.env.racing.simulator
        return self.but(env=self.env.but(racing=RacingSettings(simulator=simulator)), scoring=True)

    def fits(self, other: Interface) -> bool:
        """Whether a network made for this interface can play through the other."""

        def form(x: Interface) -> tuple[Any, ...]:
            sizes = x.observations.shape, x.extra and x.extra.shape
            return (*sizes, x.action_space, x.action_subset, x.atari, x.masked)

        return form(self) == form(other)

    def __str__(self) -> str:
        shape = "x".join(map(str, self.frame_shape))
        seen = (
            f"{self.env.image.layout} images as {shape}" if self.has_images else f"{shape} inputs"
        )
        seen += f", {self.stack} stacked" * (self.stack > 1)
        seen += f", {self.extra.shape[0]} more inputs" if self.extra else ""
        return f"{self.env.id} ({seen}{', action masks' * self.masked})"


def _has_masks(env: Env, settings: EnvSettings) -> bool:
    if not (settings.masks and Actions(env.action_space).choices):
        return False
    try:
        watchdog.begin(settings.timeout)
        return mask_of(env, checked_reset(env, settings.id, 2**30)[1]) is not None
    except (Exception, Hung) as error:
        raise explain(error, f"{settings.id} (reset)", settings.timeout) from None
    finally:
        watchdog.end()


def _is_screen_and_joystick(env: Env) -> bool:
    return (
        isinstance(env.action_space, spaces.Discrete) and len(env.observation_space.shape or ()) > 1
    )


def _settle_racing(env: Env, settings: EnvSettings) -> EnvSettings:
    assert env.spec is not None
    game: Any = env.unwrapped
    image, simulator = settings.image, settings.racing.simulator
    options = (
        game.continuous,
        game.domain_randomize,
        game.lap_complete_percent,
        env.spec.max_episode_steps,
    )
    modelled = options == (True, False, 0.95, 1000) and not env.spec.additional_wrappers
    modelled &= (image.layout, image.resize, image.crop) == ("hwc", "area", (0, 0))
    modelled &= image.blank in (_SCORE_DIGITS, ImageSettings().blank)
    if simulator == "ours" and not modelled:
        raise UserError(
            "Our racing simulator lacks an option in use: set env.racing.simulator=stock."
        )
    if simulator == "auto":
        simulator = "ours" if modelled else "stock"
    if image.layout == "hwc" and image.blank == ImageSettings().blank:
        image = image.but(blank=_SCORE_DIGITS)  # ours does not draw them
    return settings.but(image=image, racing=settings.racing.but(simulator=simulator))


def _atari_fields(env: Env, settings: EnvSettings) -> dict[str, Any]:
    import ale_py

    assert env.spec is not None and isinstance(env.unwrapped, ale_py.AtariEnv)
    if settings.repeat > 1:
        raise UserError("For Atari, set env.atari.frame_skip and not env.repeat.")
    own_skip, skip = env.spec.kwargs.get("frameskip", 4), settings.atari.frame_skip
    random_skip = isinstance(own_skip, tuple)  # the v0 and v4 ids draw it for each step
    if skip == "auto":
        skip = 1 if random_skip else 4 if own_skip == 1 else own_skip
    legal = [getattr(ale_py.Action, name).value for name in env.unwrapped.get_action_meanings()]
    if not set(settings.atari.actions) <= set(legal):
        raise UserError(f"env.atari.actions must be among this game's ALE actions, {legal}.")
    return {
        "env": settings.but(atari=settings.atari.but(frame_skip=skip)),
        "make_kwargs": settings.kwargs | ({} if random_skip and skip == 1 else {"frameskip": 1}),
        "action_subset": [legal.index(action) for action in settings.atari.actions],
        "game": env.spec.kwargs["game"],
        "stickiness": env.unwrapped.ale.getFloat("repeat_action_probability"),
    }
