"""Finds the dtype in which a Python operator such as + computes, by the operands' own library."""

import enum
import operator
import sys
from collections.abc import Callable
from typing import Any

from oprack._dtypes import LONG_DTYPE_NAMES, Spec, dtype_name, is_instance, numpy_dtype
from oprack._tensor import Tensor

COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_REAL_PARTS = {"c32": "f16", "c64": "f32", "c128": "f64"}
_NOT_IN_NUMPY = {"bf16", "c32"}


class Library(enum.IntEnum):
    """Whose rules a value follows. A result follows the highest-numbered of its operands."""

    NUMPY = 0
    OPRACK = 1  # oprack.Tensor promotes as NumPy does.
    OTHER = 2  # Its rules are unknown, so nothing is promoted. CuPy is an example.
    IMMUTABLE = 3  # Like OTHER, but `x += y` makes a new array, as in JAX.
    TORCH = 4


def library_of(tensor: object) -> Library:
    if isinstance(tensor, Spec):
        return Library.OPRACK if tensor.dtype in _NOT_IN_NUMPY else Library.NUMPY
    if is_instance(tensor, "numpy", "ndarray"):
        return Library.NUMPY
    if is_instance(tensor, "torch", "Tensor"):
        return Library.TORCH
    if isinstance(tensor, Tensor):
        return Library.OPRACK
    return Library.OTHER if hasattr(tensor, "__iadd__") else Library.IMMUTABLE


def may_have_attribute(library: Library, name: str) -> bool:
    """Whether the library's arrays have the attribute. Those of an unknown library may have any."""
    if library is Library.OPRACK:
        return hasattr(Tensor, name)
    if library is Library.TORCH:
        return hasattr(sys.modules["torch"].Tensor, name)
    import numpy

    return library is not Library.NUMPY or hasattr(numpy.ndarray, name)


def is_whole(dtype: str) -> bool:
    return dtype == "bool" or dtype[0] in "iu"


def real_part(dtype: str) -> str:
    return _REAL_PARTS.get(dtype, dtype)


def native_dtype(dtype: str, library: Library) -> Any:
    """The object that an array of this library has as its `dtype`."""
    if library is Library.TORCH:
        return getattr(sys.modules["torch"], LONG_DTYPE_NAMES[dtype])
    if library is Library.OPRACK or (library is not Library.NUMPY and dtype in _NOT_IN_NUMPY):
        return dtype
    return numpy_dtype(dtype, "a fused function", "a value")


def working_dtype(function: Callable[[Any, Any], Any], library: Library, *operands: Any) -> str:
    """The dtype to which `function` converts its two operands, which are Specs or numbers."""
    if library is Library.TORCH:
        return _in_pytorch(function, operands)
    dtypes = [operand.dtype for operand in operands if isinstance(operand, Spec)]
    if library is not Library.NUMPY and _NOT_IN_NUMPY.intersection(dtypes):
        if len(set(map(real_part, dtypes))) > 1:
            raise TypeError(f"there is no promotion of {' with '.join(dtypes)}; cast one first")
        return max(dtypes)
    return _in_numpy(function, operands)


def _in_numpy(function: Callable[[Any, Any], Any], operands: tuple[Any, ...]) -> str:
    """Applies the operator to empty arrays, so that the rules are the installed version's."""
    import numpy

    samples = [
        numpy.empty((0, 0), native_dtype(x.dtype, Library.NUMPY)) if isinstance(x, Spec) else x
        for x in operands
    ]
    is_comparison = function in COMPARISONS
    dtype = dtype_name((operator.mul if is_comparison else function)(*samples).dtype)
    if is_comparison and dtype == "f64" and all(numpy.result_type(x).kind in "iu" for x in samples):
        raise TypeError("no dtype holds both u64 and a signed integer; cast one to compare them")
    return dtype


def _in_pytorch(function: Callable[[Any, Any], Any], operands: tuple[Any, ...]) -> str:
    torch = sys.modules["torch"]

    def sample(spec: Spec) -> Any:
        dtype = native_dtype(spec.dtype, Library.TORCH)
        # A tensor of rank 0 counts for less in PyTorch's promotion.
        return torch.empty((0,) if spec.shape else (), dtype=dtype, device="cpu")

    dtype = dtype_name(torch.result_type(*(sample(x) if type(x) is Spec else x for x in operands)))
    if function is operator.truediv and is_whole(dtype):
        return dtype_name(torch.get_default_dtype())
    return dtype


def can_store(result: str, target: str, library: Library) -> bool:
    """Whether an in-place operator may convert its result to the target's dtype."""

    def kind(dtype: str) -> int:
        # NumPy ranks signed integers above unsigned ones, and PyTorch ranks them equal.
        is_signed = dtype[0] == "i" and library is not Library.TORCH
        if is_whole(dtype):
            return (dtype != "bool") + is_signed
        return 4 if dtype in _REAL_PARTS else 3

    return kind(result) <= kind(target)
