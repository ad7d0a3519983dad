"""Loading the code that a user names as `path/file.py:Name`."""

import importlib.util
import sys
import traceback
import zlib
from pathlib import Path
from types import ModuleType
from typing import Any

from speedrun.core.errors import UserError, did_you_mean, one_line


def names_a_file(target: str) -> bool:
    return target.endswith(".py") or ".py:" in target


def load_object(target: str) -> Any:
    """The callable `Name` of `path/file.py:Name`. The file can import its neighbours."""
    file, _, name = target.rpartition(":")
    if not file.endswith(".py"):
        raise UserError(f"Name what to call in that file, as in {target}:MyEnv.")
    module = _import(Path(file).expanduser().resolve())
    found = getattr(module, name, None)
    if not callable(found):
        hint = did_you_mean(name, (key for key, value in vars(module).items() if callable(value)))
        raise UserError(f"{file} has no class or function {name!r}.{hint}")
    return found


def _import(path: Path) -> ModuleType:
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    # Not the file's own name, which may be that of an installed module.
    name = f"_speedrun_{zlib.crc32(bytes(path) + path.read_bytes()):x}"
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None and spec.loader is not None
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    sys.path.append(str(path.parent))
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        frames = traceback.extract_tb(error.__traceback__)
        lines = "".join(f", line {f.lineno}" for f in frames[::-1] if f.filename == str(path))
        raise UserError(f"Cannot import {path}{lines}: {one_line(error)}") from error
    return module
