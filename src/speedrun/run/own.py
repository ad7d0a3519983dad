"""The user's own code in a run. Only the caller can name it: a saved file may come from anyone."""

import shlex
from collections.abc import Iterable
from typing import Any

from speedrun.core.errors import UserError
from speedrun.core.imports import UserCode, name_of, names_a_file
from speedrun.envs.source import Target, names_code
from speedrun.run.tables import Table, flatten, layer, nest, value_at

FLAGS = {"env.id": "env", "eval.env": "eval_env", "algo": "algo", "network.encoder": "encoder"}
"""The settings that can name code, and the argument that names each again."""


class OwnCode:
    """Takes the caller's flags, in which those settings may be objects as well as names."""

    def __init__(self, flags: Table) -> None:
        self._given = {key: x for key in FLAGS if (x := value_at(flags, key)) is not None}
        self.flags = layer(flags, nest({key: name_of(x) for key, x in self._given.items()}))
        for key in ("algo", "network.encoder"):
            if isinstance(name := self._given.get(key), str) and names_a_file(name):
                self._given[key] = UserCode.read(name)

    def for_workers(self) -> OwnCode:
        """Without the environments, which may not be able to travel."""
        lean = OwnCode({})
        lean._given = {key: x for key, x in self._given.items() if "env" not in key}
        return lean

    def get(self, key: str, otherwise: Any = None) -> Any:
        found = self._given.get(key, otherwise)
        return found.value if isinstance(found, UserCode) and "env" not in key else found

    def again(self, target: Target | None = None) -> Table:
        """The flags with which a run that began with these, and this target, is resumed."""
        own_env = target is not None and names_code(name_of(target))
        return nest(self._given | ({"env.id": target} if own_env else {}))

    def require_named(self, table: Table, keys: Iterable[str] = FLAGS) -> None:
        """Refuse a saved table that names code which the caller has not."""
        code = {key: str(x) for key in keys if (x := value_at(table, key)) and names_code(str(x))}
        if missing := [key for key in code if key not in self._given]:
            words = " ".join(
                f"--{FLAGS[key].replace('_', '-')} {shlex.quote(_as_typed(code[key]))}"
                for key in missing
            )
            arguments = ", ".join(f"{FLAGS[key]}=..." for key in missing)
            raise UserError(
                f"The saved {missing[0]} names code, which runs only if you name it too:"
                f" add {words} (in Python, pass {arguments})."
            )


def without_code(flags: Table) -> Table:
    return nest({key: value for key, value in flatten(flags).items() if key not in FLAGS})


def _as_typed(name: str) -> str:
    return "FILE.py:" + name.removeprefix("python:") if name.startswith("python:") else name
