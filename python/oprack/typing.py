"""The types of tensor arguments, for annotations and for the stubs of packs."""

from typing import Any, Protocol, SupportsComplex, SupportsFloat

from oprack._traced import Traced


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Output = SupportsDLPack
Number = SupportsFloat | SupportsComplex | complex
Input = SupportsDLPack | Traced | Number
