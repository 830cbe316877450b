"""Makes the module oprack.ops.PACK for each pack, and keeps it up to date."""

import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NoReturn

from oprack import _native, _runtime
from oprack._operator import LOAD_ERRORS, operator, operators, refresh_operators
from oprack._schema import python_name

_PARENT = "oprack.ops"

_modules: dict[str, ModuleType] = {}  # by the pack's own name


def _packs_in_use() -> dict[str, tuple[str, str | None]]:
    """Maps each loaded pack's Python name to its own name and its summary."""
    return {
        python_name(name): (name, summary)
        for name, summary, skipped in _native.packs()
        if not skipped
    }


def _fill(pack: str, module: ModuleType) -> None:
    found, problems = {}, {}
    for name in operators():
        if name.startswith(f"{pack}."):
            attribute = python_name(name.partition(".")[2])
            try:
                found[attribute] = operator(name)
            except LOAD_ERRORS as error:
                problems[attribute] = str(error)

    def explain(name: str) -> NoReturn:
        absent = f"module {module.__name__!r} has no attribute {name!r}"
        raise AttributeError(problems.get(name, absent))

    contents = vars(module)
    for gone in {*contents.get("__all__", ()), "__getattr__"} - set(found):
        contents.pop(gone, None)
    contents.update(found, __all__=list(found))
    # A module's __getattr__ slows every lookup in it, so add one only if an operator failed to load.
    if problems:
        contents["__getattr__"] = explain


class _PackImporter:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        parent, _, pack = name.rpartition(".")
        if parent != _PARENT or pack not in _packs_in_use():
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        pack, module.__doc__ = _packs_in_use()[module.__name__.rpartition(".")[2]]
        _modules[pack] = module
        _fill(pack, module)


def names_with_operators() -> list[str]:
    return sorted({python_name(name.partition(".")[0]) for name in operators()})


def module_of(pack: str) -> ModuleType:
    if pack.startswith("_"):
        raise AttributeError(f"module {_PARENT!r} has no attribute {pack!r}")
    if pack in _packs_in_use():
        return importlib.import_module(f"{_PARENT}.{pack}")
    reasons = [skipped for name, _, skipped in _native.packs() if python_name(name) == pack]
    if reasons:
        raise AttributeError(f"there is no pack {pack!r} (it was passed over: {reasons[0]})")
    known = ", ".join(names_with_operators())
    raise AttributeError(f"there is no pack {pack!r} (there are {known})")


def rescan() -> None:
    """Searches the pack path again, so that later calls run packs that were added or rebuilt."""
    _native.rescan()
    refresh_operators()
    _runtime.clear_caches()
    for pack, module in list(_modules.items()):
        _fill(pack, module)


sys.meta_path.append(_PackImporter())
