"""Lets a package's `__init__.py` offer a name without loading its module until the name is used.

    if TYPE_CHECKING:
        from lrplan.render._reports import report_schedule
    else:
        __getattr__, __dir__ = lazy_door(__name__)

Type checkers, import-linter and the API pages read the imports under `TYPE_CHECKING`. `lazy_door`
reads the same imports at run time, so each name is listed once.
"""

from __future__ import annotations

import sys
from importlib import import_module

TYPE_CHECKING = False  # Importing `typing` for this would be most of the time of `import lrplan`.
if TYPE_CHECKING:
    from collections.abc import Callable
    from types import ModuleType
    from typing import Any


def lazy_door(name: str) -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return the `__getattr__` and the `__dir__` of the package with this name."""
    door = _Door(sys.modules[name])
    return door.load, door.names


class _Door:
    def __init__(self, package: ModuleType) -> None:
        self._package = package
        self._homes: dict[str, tuple[str, str]] | None = None

    def load(self, name: str) -> object:
        """Import an offered name, and keep it in the package for the next use."""
        # Python asks here for a private module before it imports one.
        if name.startswith("_") or name not in self._offered():
            raise AttributeError(f"module {self._package.__name__!r} has no attribute {name!r}")
        module, original = self._offered()[name]
        value = getattr(import_module(module), original)
        setattr(self._package, name, value)
        return value

    def names(self) -> list[str]:
        """List the package's names, loaded or not."""
        return sorted({*vars(self._package), *self._offered()})

    def _offered(self) -> dict[str, tuple[str, str]]:
        if self._homes is None:
            self._homes = _imports_of(self._package)
        return self._homes


def _imports_of(package: Any) -> dict[str, tuple[str, str]]:
    """Map each name that a `from` import binds to its module and to its name there.

    This reads the compiled code, as `modulefinder` does, since a bundled program has no source.
    """
    import dis

    homes = {}
    module = original = ""
    for instruction in dis.get_instructions(package.__spec__.loader.get_code(package.__name__)):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
        elif instruction.opname == "IMPORT_FROM":
            original = instruction.argval
        elif instruction.opname == "STORE_NAME" and original:
            homes[instruction.argval] = (module, original)
            original = ""
    return homes
