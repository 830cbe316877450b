"""The types of tensor arguments, for annotations and for the stubs of packs."""

from typing import Any, Protocol, SupportsComplex, SupportsFloat

from oprack._traced import Traced
from oprack._values import Omit


class SupportsDLPack(Protocol):
    def __dlpack_device__(self) -> Any: ...


Output = SupportsDLPack | Omit
Number = SupportsFloat | SupportsComplex | complex
Input = SupportsDLPack | Traced | Number
