"""Tiny environments that each test one ability, and helpers around them."""

import json
import os
import time
from contextlib import ExitStack

import gymnasium
import numpy as np
from gymnasium import spaces

import speedrun
from speedrun.envs.interface import Interface
from speedrun.envs.settings import EnvSettings
from speedrun.envs.source import Source


def box(*shape, low=-np.inf, high=np.inf, dtype=np.float32):
    return spaces.Box(low, high, shape, dtype)


class Counter(gymnasium.Env):
    """Shows its step count, in one array that it changes in place, and pays `reward` a step."""

    observation_space = box(1)
    action_space = spaces.Discrete(2)

    def __init__(self, length=3, ending="terminated", reward=1.0, shown=True):
        self.length, self.ending, self.reward, self.shown = length, ending, reward, shown
        self.array = np.zeros(1, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.count = self.array[0] = 0
        return self.array, {}

    def step(self, action):
        self.count += 1
        self.array[0] = self.count * self.shown
        over = self.count == self.length
        flags = over and self.ending != "truncated", over and self.ending != "terminated"
        return self.array, self.reward, *flags, {}


class Cue(gymnasium.Env):
    """One step: shows one of two observations, and pays for the action that goes with it."""

    def __init__(self, observation_space=None, action_space=None, reward=1.0, cues=None):
        self.observation_space = observation_space or spaces.Discrete(2)
        self.action_space = action_space or spaces.Discrete(2)
        self.reward = reward
        self.cues = cues or two_samples(self.observation_space)
        self.answers = two_samples(self.action_space)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = int(self.np_random.integers(2))
        return self.cues[self.which], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        right, wrong, taken = (
            spaces.flatten(self.action_space, x).astype(float)
            for x in (self.answers[self.which], self.answers[1 - self.which], action)
        )
        share = 1 - np.abs(taken - right).sum() / np.abs(wrong - right).sum()
        return self.cues[self.which], self.reward * share, True, False, {}


class Recall(gymnasium.Env):
    """Shows a cue, and `wait` blank steps later pays for naming it. Action 2 is never allowed."""

    observation_space, action_space = spaces.Discrete(3), spaces.Discrete(3)

    def __init__(self, wait=3):
        self.wait = wait

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = int(self.np_random.integers(2)), 0
        return self.cue, {}

    def step(self, action):
        assert action != 2
        self.time += 1
        won = self.time > self.wait and action == self.cue
        return 2, float(won), self.time > self.wait, False, {"is_success": won, "note": "text"}

    def action_masks(self):
        return [True, True, False]


class Gate(gymnasium.Env):
    """One step. The higher action pays more, but only some are allowed, and only `info` says."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(4, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.mask = np.int8([1, *self.np_random.integers(2, size=3)])
        return 0, {"action_mask": self.mask}

    def step(self, action):
        assert self.mask[action - 1]
        info = {
            "action_mask": np.zeros(4, np.int8),
            "best": action == self.mask.nonzero()[0][-1] + 1,
        }
        return 0, float(action), True, False, info


class Variety(Counter):
    """Pays for each change of action, and shows nothing: only chance scores here."""

    def __init__(self):
        super().__init__(length=40, shown=False)
        self.previous = 0

    def step(self, action):
        self.reward, self.previous = float(self.count > 0 and action != self.previous), action
        return super().step(action)


class SeedEcho(gymnasium.Env):
    """Scores its seed. Odd seeds take longer."""

    observation_space = box(1)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.seed_, self.left = seed, 1 + 9 * (seed % 2)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.left -= 1
        return np.zeros(1, np.float32), self.seed_ * (not self.left), not self.left, False, {}


class Faulty(Counter):
    """Goes wrong on step 30, which is after the trial steps."""

    def __init__(self, fault):
        super().__init__(length=50)
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.count < 30:
            return observation, reward, *rest
        if self.fault == "raise":
            raise KeyError("the simulator's own words")
        if self.fault == "hang":
            time.sleep(60)
        if self.fault == "die":
            os._exit(7)
        observation = {"nan": observation * np.nan, "shape": np.zeros(2)}.get(
            self.fault, observation
        )
        return observation, np.inf if self.fault == "reward" else reward, *rest


class Noisy(Counter):
    def step(self, action):
        print("chatter")
        os.write(1, b"chatter from C\n")
        return super().step(action)


class OldGym(Counter):
    def step(self, action):
        return self.array, 0.0, False, {}


def two_samples(space):
    space.seed(0)
    first = space.sample()
    while np.array_equal(
        spaces.flatten(space, second := space.sample()), spaces.flatten(space, first)
    ):
        pass
    return first, second


def open_env(target, **settings):
    source = Source.find(target)
    return source, Interface.of(source, EnvSettings.parse(settings))


def job_of(target, file=None, settings=None):
    # Here, so that workers which import this file need no torch.
    from speedrun.run.job import new_job
    from speedrun.run.tables import nest, read_settings

    with ExitStack() as stack:
        return new_job(target, read_settings(file) if file else {}, nest(settings or {}), stack)


def inspect_at(run, observation):
    agent = speedrun.load(run, "last")
    agent.act(observation)
    return agent.inspect()


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def weights(run, which="last"):
    return {name: x.tolist() for name, x in speedrun.load(run, which).model.state_dict().items()}
