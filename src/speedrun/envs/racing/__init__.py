"""A compiled stand-in for Gymnasium's CarRacing-v3 (Oleg Klimov), from its rules and constants."""

import gymnasium

gymnasium.register("FastCarRacing-v0", "speedrun.envs.racing.env:FastCarRacing")
