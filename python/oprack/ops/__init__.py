"""Every pack is a module here, and its operators are that module's functions."""

# Only private names are defined here, because a public one would hide a pack of that name.
import typing as _typing

from oprack import _packs


def __getattr__(pack: str) -> _typing.Any:
    return _packs.module_of(pack)


def __dir__() -> list[str]:
    return _packs.names_with_operators()
