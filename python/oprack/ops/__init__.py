"""Every pack is a module here, and its operators are that module's functions."""

import importlib
import importlib.machinery
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from oprack import _native, _operator
from oprack._schema import python_name


def _packs() -> dict[str, str]:
    return {name: summary or "" for name, summary, skipped in _native.packs() if not skipped}


def _fill(module: ModuleType) -> None:
    prefix = module.__name__.rpartition(".")[2] + "."
    found = {
        python_name(name.removeprefix(prefix)): _operator.operator(name)
        for name in _operator.operators()
        if name.startswith(prefix)
    }
    for gone in set(getattr(module, "__all__", ())) - set(found):
        delattr(module, gone)
    vars(module).update(found, __all__=list(found))


def _refill() -> None:
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{__name__}."):
            _fill(module)


class _PackImporter:
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        parent, _, pack = name.rpartition(".")
        if parent != __name__ or pack not in _packs():
            return None
        loader: Any = self
        return importlib.machinery.ModuleSpec(name, loader)

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__doc__ = _packs()[module.__name__.rpartition(".")[2]]
        _fill(module)


sys.meta_path.append(_PackImporter())


def __getattr__(pack: str) -> Any:
    if pack.startswith("_"):
        raise AttributeError(f"module {__name__!r} has no attribute {pack!r}")
    if pack in _packs():
        return importlib.import_module(f"{__name__}.{pack}")
    reasons = [skipped for name, _, skipped in _native.packs() if name == pack and skipped]
    why = f"it was passed over: {reasons[0]}" if reasons else f"there are {', '.join(__dir__())}"
    raise AttributeError(f"there is no pack {pack!r} ({why})")


def __dir__() -> list[str]:
    return sorted({name.partition(".")[0] for name in _operator.operators()})
