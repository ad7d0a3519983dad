"""An object for another computer, with the user's own modules, which are not installed there."""

import contextlib
import sys
import sysconfig
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

_INSTALLED = {"site-packages", "dist-packages"}


class Parcel(NamedTuple):
    packed: bytes
    modules: dict[str, bytes]
    """Source texts, by the path at which an import finds them."""

    @contextlib.contextmanager
    def opened(self) -> Iterator[Path]:
        """Meanwhile the modules can be imported, here and in workers. Gives a scratch folder."""
        with tempfile.TemporaryDirectory(prefix="speedrun-", ignore_cleanup_errors=True) as folder:
            code = Path(folder, "code")
            for name, text in self.modules.items():
                (code / name).parent.mkdir(parents=True, exist_ok=True)
                (code / name).write_bytes(text)
            sys.path.append(str(code))
            try:
                yield Path(folder)
            finally:
                sys.path.remove(str(code))


def own_modules() -> dict[str, bytes]:
    """All that have been imported from outside Python's own folders."""
    found, library = {}, Path(sysconfig.get_path("stdlib"))
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if name.startswith(("speedrun.", "_speedrun_", "__")) or name == "speedrun":
            continue
        installed = _INSTALLED & {*file.parts} or file.is_relative_to(library)
        if file.suffix == ".py" and not installed and file.is_file():
            inside = "/__init__" * (file.stem == "__init__")
            found[f"{name.replace('.', '/')}{inside}.py"] = file.read_bytes()
    return found
