"""Makes the module oprack.ops.PACK for each pack, and keeps it up to date."""

import contextlib
import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from oprack import _native
from oprack._operator import LOAD_ERRORS, Operator, operator, operators, refresh_operators
from oprack._schema import python_name

_PARENT = "oprack.ops"

_modules: dict[str, ModuleType] = {}  # by the pack's own name


def _packs_in_use() -> dict[str, tuple[str, str | None]]:
    """The name and summary of each, by its name in Python."""
    return {
        python_name(name): (name, summary)
        for name, summary, skipped in _native.packs()
        if not skipped
    }


def _fill(pack: str, module: ModuleType) -> None:
    found = {}
    for name in operators():
        if name.startswith(f"{pack}."):
            with contextlib.suppress(*LOAD_ERRORS):
                found[python_name(name.partition(".")[2])] = operator(name)
    for gone in set(vars(module).get("__all__", ())) - set(found):
        delattr(module, gone)
    vars(module).update(found, __all__=list(found))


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

        def find_or_explain(name: str) -> Operator:
            if name.startswith("_"):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            try:
                return operator(f"{pack}.{name}")
            except LOAD_ERRORS as error:
                raise AttributeError(str(error)) from None

        vars(module)["__getattr__"] = find_or_explain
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
    for pack, module in list(_modules.items()):
        _fill(pack, module)


sys.meta_path.append(_PackImporter())
