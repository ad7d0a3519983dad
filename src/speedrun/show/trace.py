"""The figures behind each decision of an episode, and where in the game it was taken."""

from typing import Any

import numpy as np
from gymnasium import spaces

from speedrun.envs.games import RAM
from speedrun.envs.source import Env
from speedrun.run.agent import Agent
from speedrun.show.drawing import data_uri

Decision = dict[str, Any]


class Trace:
    """docs/watching.md gives the format of `table`."""

    def __init__(self, agent: Agent, env: Env) -> None:
        self._agent, self._game, self._interface = agent, env.unwrapped, agent.card.interface
        self.decisions: list[Decision] = []
        self.rooms: dict[int, str] = {}
        self.track: list[list[float]] = []
        self.names = self._action_names(env)

    def add(self, action: Any, score: float) -> None:
        """Call after the agent has decided, and before the environment steps."""
        game: Any = self._game
        decision = {"score": score, "action": _plain(action)} | _plain(self._agent.inspect())
        if places := RAM.get(self._interface.game):
            memory = game.ale.getRAM()
            decision |= {name: int(memory[places[name]]) for name in ("room", "x", "y", "dying")}
            # On the first step in a room, the screen may still show the last one.
            settled = self.decisions and self.decisions[-1]["room"] == decision["room"]
            if settled and decision["room"] not in self.rooms:
                self.rooms[decision["room"]] = data_uri(game.ale.getScreenRGB())
        elif self._interface.racing:
            (x, y), velocity = game.car.hull.position, game.car.hull.linearVelocity
            decision |= {"x": x, "y": y, "speed": float(np.hypot(*velocity))}
            self.track = self.track or [[float(x), float(y)] for *_, x, y in game.track]
        self.decisions.append(decision)

    def table(self) -> dict[str, Any]:
        return {
            "actions": self.names,
            "decisions": self.decisions,
            "rooms": {str(room): picture for room, picture in self.rooms.items()},
            "track": self.track,
        }

    def _action_names(self, env: Env) -> list[str]:
        """For each option of one choice, or for each number of a Box."""
        interface, space = self._interface, env.action_space
        game: Any = self._game
        if interface.atari:
            names = game.get_action_meanings()
            return [names[i].lower() for i in interface.action_subset or range(len(names))]
        if isinstance(space, spaces.Discrete):
            return [str(space.start + i) for i in range(space.n)]
        if isinstance(space, spaces.Box):
            numbered = [f"action {i}" for i in range(spaces.flatdim(space))]
            return ["steering", "gas", "brake"] if interface.racing else numbered
        return []


def _plain(value: Any) -> Any:
    """As JSON has it, with null for the value of an action that is masked."""
    if isinstance(value, dict):
        return {str(key): _plain(x) for key, x in value.items()}
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(x) for x in value]
    return None if value == -np.inf else value
