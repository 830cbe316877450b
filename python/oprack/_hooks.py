"""What the extension leaves to Python: everything that is rare, or met for the first time."""

import enum
import itertools
import numbers
import operator
import sys
from collections.abc import Iterable
from typing import Any, NamedTuple

from oprack import _native, _runtime, _tensor
from oprack._dtypes import Spec, dtype_name, is_instance
from oprack._dtypes import numpy_dtype as numpy_dtype  # noqa: PLC0414
from oprack._tensor import Tensor

MAX_RANK = 16
MAX_LIST_LENGTH = 1 << 16
DLPACK_CUDA_TYPES = (_tensor.DLPACK_CUDA, 13)  # the second is managed memory

start_runtime = _runtime.start
drop_plans_at_exit = _runtime.drop_plans_at_exit
tensor_of = Tensor._of


class Substitute(NamedTuple):
    """What stands in for an argument that the extension cannot read as it is."""

    value: object
    is_copy: bool = False
    is_foreign: bool = False  # it belongs to a library whose streams are unknown
    capsule: object = None  # describes a PyTorch tensor
    dtype: str | None = None  # of a number that has one


class Diverting:
    """The base of arguments that hand a call over to Python."""

    __slots__ = ()


def check_rank(rank: int, label: str) -> None:
    if rank > MAX_RANK:
        raise ValueError(f"{label} has rank {rank}, but the limit is {MAX_RANK}")


def checked_dtype(dtype: Any, label: str) -> str:
    try:
        return dtype_name(dtype)
    except TypeError as error:
        raise TypeError(f"{label}: {error}") from None


def substitute(value: Any, label: str, is_written: bool, is_direct: bool) -> Substitute | None:
    """None hands the whole call to the callee's `_divert`. `label` begins each message."""
    if isinstance(value, Diverting):
        return None
    if is_instance(value, "numpy", "ndarray"):
        return _for_array(value, label, is_written)
    if is_instance(value, "torch", "Tensor"):
        from oprack import _pytorch

        return _pytorch.substitute(value, label, is_direct)
    if is_instance(value, "numpy", "generic"):
        return Substitute(_plain_number(value), dtype=checked_dtype(value.dtype, label))
    if isinstance(value, numbers.Complex):
        return Substitute(_plain_number(value))
    if is_instance(value, "torch", "SymInt") or is_instance(value, "torch", "SymFloat"):
        return None
    if hasattr(value, "__dlpack__"):
        return Substitute(_borrow(value, is_written), is_foreign=True)
    hint = "; numpy.asarray converts it" if isinstance(value, list | tuple) else ""
    raise TypeError(
        f"{label} must be an array, a tensor or a number, not {type(value).__name__}{hint}"
    )


def _for_array(value: Any, label: str, is_written: bool) -> Substitute:
    _native.use_numpy()
    if is_instance(value, "numpy.ma", "MaskedArray"):
        raise TypeError(f"{label} is a masked array, whose mask would be lost; use its .filled()")
    array = sys.modules["numpy"].asarray(value)
    check_rank(array.ndim, label)
    checked_dtype(array.dtype, label)
    steps_by_elements = all(stride % array.itemsize == 0 for stride in array.strides)
    if array.dtype.isnative and array.flags.aligned and steps_by_elements:
        return Substitute(array)
    if is_written and not array.flags.writeable:
        raise ValueError(f"{label} is read-only")
    return Substitute(array.astype(array.dtype.newbyteorder("="), order="C"), is_copy=True)


def _borrow(producer: Any, is_written: bool) -> Tensor:
    # oprack's default stream is ordered with CUDA's legacy one.
    is_on_cuda = producer.__dlpack_device__()[0] in DLPACK_CUDA_TYPES
    stream = {"stream": _tensor.LEGACY_STREAM} if is_on_cuda else {}
    no_copy = {"copy": False} if is_written else {}
    try:
        capsule = producer.__dlpack__(max_version=(1, 0), **stream, **no_copy)
    except TypeError:
        capsule = producer.__dlpack__(**stream)
    return tensor_of(_native.Handle.share_capsule(capsule))


def _plain_number(value: Any) -> Any:
    if is_instance(value, "numpy", "generic"):
        return value.item()
    if isinstance(value, numbers.Integral):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else complex(value)


def plain_attribute(value: Any, is_dtype: bool, title: str, name: str) -> object:
    """A number, text or a list of integers, if the value stands for one; else the value."""
    if is_dtype:
        return checked_dtype(value, f"{title}: {name}")
    if isinstance(value, Diverting) or getattr(value, "requires_grad", False):
        raise TypeError(
            f"{title}: {name} is an attribute, so it can neither be traced nor have a gradient"
        )
    if hasattr(value, "tolist"):
        rank = getattr(value, "ndim", 0)
        if rank > 1:
            return value
        value = (value[: MAX_LIST_LENGTH + 1] if rank else value).tolist()
    if isinstance(value, numbers.Complex) and not isinstance(value, bool):
        return _plain_number(value)
    if not isinstance(value, Iterable) or isinstance(value, str | bytes):
        return value
    try:
        items = [operator.index(item) for item in itertools.islice(value, MAX_LIST_LENGTH + 1)]
    except TypeError:
        return value
    if len(items) > MAX_LIST_LENGTH:
        raise ValueError(f"{title}: {name} has more than {MAX_LIST_LENGTH} items")
    return items


def plain_spec(spec: tuple[Any, ...], title: str, name: str) -> Spec:
    label = f"{title}: {name}"
    if len(spec) != 2 or not isinstance(spec[1], Iterable):
        raise TypeError(f"{label} must be a Spec(dtype, shape), not {spec!r}")
    shape = tuple(operator.index(extent) for extent in spec[1])
    check_rank(len(shape), label)
    return Spec(checked_dtype(spec[0], label), shape)


def spec_of(tensor: object, title: str, name: str) -> Spec:
    if tensor is None:
        raise TypeError(f"{title}: {name} is not a tensor")
    return Spec(*_native.spec_of(tensor, title, name))


def fixed_argument(value: object) -> str | None:
    """Text that tells this argument of a fused function from any other; None for a tensor."""
    if isinstance(value, type | enum.Enum):
        # A class that is defined again, as in a notebook, has the old one's name.
        return f"at {id(value)}"
    if is_instance(value, "numpy", "generic"):
        return f"{type(value).__name__} {_plain_number(value)!r}"
    if value is None or isinstance(value, str | numbers.Number | range):
        return f"{type(value).__name__} {value!r}"
    if isinstance(value, tuple | list):
        items = [fixed_argument(item) or "" for item in value]
        return f"{type(value).__name__} [{', '.join(items)}]" if all(items) else None
    is_dtype = is_instance(value, "numpy", "dtype") or is_instance(value, "torch", "dtype")
    return repr(value) if is_dtype else None


def pytorch_capsule(tensor: Any) -> object:
    return sys.modules["oprack._pytorch"].capsule_of(tensor)


def pytorch_stream(tensor: Any) -> object:
    return sys.modules["oprack._pytorch"].current_stream(tensor)
