"""Loading the code that a user names as `path/file.py:Name`."""

import sys
import traceback
import zlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from speedrun.core.errors import UserError, did_you_mean, one_line


def names_a_file(target: str) -> bool:
    return target.endswith(".py") or ".py:" in target


def name_of(thing: object) -> str:
    """How a saved file speaks of something that was passed from Python, or named as text."""
    if isinstance(thing, str):
        return thing
    if isinstance(thing, UserCode):
        return thing.typed
    return f"python:{getattr(thing, '__name__', type(thing).__name__)}"


@dataclass(frozen=True)
class UserCode:
    """The file's text is read once, so editing it during a run changes nothing, in any process."""

    typed: str
    path: Path
    name: str
    text: bytes

    @classmethod
    def read(cls, target: str) -> Self:
        file, _, name = target.rpartition(":")
        if not file.endswith(".py"):
            raise UserError(f"Name what to call in that file, as in {target}:MyClass.")
        path = Path(file).expanduser().resolve()
        if not path.is_file():
            raise UserError(f"There is no file {path}.")
        code = cls(target, path, name, path.read_bytes())
        found = {key for key, value in vars(code._module()).items() if callable(value)}
        if name not in found:
            raise UserError(f"{file} has no class or function {name!r}.{did_you_mean(name, found)}")
        return code

    @property
    def value(self) -> Any:
        return getattr(self._module(), self.name)

    def __call__(self, *arguments: Any, **kwargs: Any) -> Any:
        return self.value(*arguments, **kwargs)

    def _module(self) -> ModuleType:
        # Not the file's own name, which may be that of an installed module.
        name, file = f"_speedrun_{zlib.crc32(bytes(self.path) + self.text):x}", str(self.path)
        if name not in sys.modules:
            sys.modules[name] = module = ModuleType(name)
            module.__file__ = file
            sys.path.append(str(self.path.parent))  # so that it can import its neighbours
            try:
                exec(compile(self.text, file, "exec"), vars(module))
            except Exception as error:
                del sys.modules[name]
                frames = traceback.extract_tb(error.__traceback__)
                lines = "".join(f", line {f.lineno}" for f in frames[::-1] if f.filename == file)
                raise UserError(f"Cannot import {file}{lines}: {one_line(error)}") from error
        return sys.modules[name]
