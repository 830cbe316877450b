"""Python's operators and methods on traced values.

Each gives what it would give on the array that the value stands for, or raises an error. Operators
have strict dtype rules, so promotion inserts casts.
"""

import functools
import math
import operator
import sys
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar, cast

from oprack import _operator, _promotion, _refusals, _values
from oprack._dtypes import is_instance
from oprack._promotion import Library, is_whole, real_part
from oprack._tracing import Value

_Function = Callable[[Any, Any], Any]
_Method = TypeVar("_Method", bound=Callable[..., Any])

_OPERATORS: dict[_Function, str] = {
    operator.add: "elementwise.add",
    operator.sub: "elementwise.sub",
    operator.mul: "elementwise.mul",
    operator.truediv: "elementwise.div",
    operator.floordiv: "elementwise.div",
    operator.pow: "math.pow",
    operator.matmul: "blas.gemm",
    operator.eq: "elementwise.equal",
    operator.ne: "elementwise.not_equal",
    operator.lt: "elementwise.less",
    operator.le: "elementwise.less_equal",
    operator.gt: "elementwise.greater",
    operator.ge: "elementwise.greater_equal",
    operator.and_: "elementwise.logical_and",
    operator.or_: "elementwise.logical_or",
    operator.xor: "elementwise.logical_xor",
}
_LOGICAL = (operator.and_, operator.or_, operator.xor)
_SCALING = (operator.mul, operator.truediv)
_NORMAL_F16 = (2.0**-14, 65504.0)


def _refusing(method: _Method) -> _Method:
    """Makes the method's errors fail the trace, since the real array might not raise them."""

    @functools.wraps(method)
    def wrapper(self: Value, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return method(self, *args, **kwargs)
        except Exception as error:
            self._trace.refuse(error)
            raise

    return cast(_Method, wrapper)


def _apply(name: str, *args: Any) -> "Traced":
    op = _operator.operator(name)
    trace = next(value._trace for value in args if isinstance(value, Value))
    result: Traced = trace.record(op, dict(zip(op.__signature__.parameters, args)))
    # NumPy's arithmetic gives a scalar where the result has rank 0.
    result._is_scalar = result._library is Library.NUMPY and not result.shape
    return result


def _cast(value: "Traced", dtype: str) -> "Traced":
    return value if value._spec.dtype == dtype else _apply("elementwise.cast", value, dtype)


def _converted(operand: Any, dtype: str, may_stay_real: bool) -> Any:
    """The operand in the working dtype, or in its real part if the operator can mix the two."""
    if isinstance(operand, Traced):
        is_real = real_part(operand._spec.dtype) == operand._spec.dtype
        return _cast(operand, real_part(dtype) if is_real and may_stay_real else dtype)
    if is_whole(dtype):
        return bool(operand) if dtype == "bool" else int(operand)
    number = _values.plain_number(operand)
    return number if isinstance(number, complex) else float(number)


def _power_of_number(base: "Traced", exponent: Any) -> "Traced":
    dtype, library = base._spec.dtype, base._library
    if is_whole(dtype) and exponent < 0:
        raise ValueError(f"{base._trace.title}: an integer cannot be raised to a negative integer")
    # NumPy and PyTorch take these as roots, which differ from pow at -0 and -inf.
    if exponent == 0.5:
        return _apply("math.sqrt", base)
    if exponent == -0.5 and library is Library.TORCH and real_part(dtype) == dtype:
        return _apply("math.rsqrt", base)
    if library is Library.NUMPY and dtype == "f16":
        exponent = float(base.dtype.type(exponent))
    return _apply("math.pows", base, exponent)


def _needs_f32(function: _Function, operands: list[Any], title: str) -> bool:
    """PyTorch scales f16 by a number without first narrowing the number to f16's range."""
    if function not in _SCALING:
        return False
    if any(isinstance(x, Traced) and not x.shape and x._spec.dtype != "f16" for x in operands):
        raise TypeError(f"{title}: cast a tensor of rank 0 to f16 before it scales an f16 tensor")
    low, high = _NORMAL_F16
    return any(_values.is_number(x) and x != 0 and not low <= abs(x) <= high for x in operands)


def _combine(function: _Function, left: Any, right: Any) -> "Traced":
    trace = (left if isinstance(left, Value) else right)._trace

    def read(operand: Any) -> Any:
        if is_instance(operand, "numpy", "generic") or type(operand) is bool:
            return operand
        if _values.is_number(operand):
            return _values.plain_number(operand)
        return trace.read(operand, f"an operand of {function.__name__}")

    operands = [read(left), read(right)]
    tensors = [x for x in operands if isinstance(x, Traced)]
    libraries = {tensor._library for tensor in tensors}
    library = max(libraries)
    described = (x._spec if isinstance(x, Traced) else x for x in operands)
    dtype = _promotion.working_dtype(function, library, *described)

    has_rules = library <= Library.OPRACK or libraries == {Library.TORCH}
    if not has_rules and any(real_part(x._spec.dtype) != real_part(dtype) for x in tensors):
        raise TypeError(
            f"{trace.title}: {function.__name__} would promote an operand to {dtype}, but the "
            "rules for these kinds of array are unknown; use elementwise.cast"
        )
    if function in _LOGICAL and dtype != "bool":
        raise TypeError(f"{trace.title}: & | ^ and ~ are traced for bool only, not for {dtype}")
    if function is operator.floordiv and not is_whole(dtype):
        raise TypeError(f"{trace.title}: // is traced for integers only, not for {dtype}")
    if library is Library.TORCH:
        is_reciprocal = function is operator.truediv and not isinstance(operands[0], Traced)
        if is_reciprocal or function in (operator.matmul, operator.pow):
            trace.depends_on_autocast = True
            if sys.modules["torch"].is_autocast_enabled(trace.pytorch_device_type):
                trace.unfollowed_mode = "torch.autocast"
        if dtype == "f16" and _needs_f32(function, operands, trace.title):
            wide = (_converted(x, "f32", False) for x in operands)
            return _cast(_apply(_OPERATORS[function], *wide), dtype)

    left, right = (_converted(x, dtype, function is not operator.pow) for x in operands)
    if function is operator.pow and not isinstance(right, Traced):
        return _power_of_number(left, right)
    return _apply(_OPERATORS[function], left, right)


def _update(function: _Function, target: "Traced", other: object) -> "Traced":
    result, library, title = _combine(function, target, other), target._library, target._trace.title
    lacks_operator = library is Library.TORCH and function is operator.matmul
    if target._is_scalar or library is Library.IMMUTABLE or lacks_operator:
        return result
    have, want = result._spec, target._spec
    if have.shape != want.shape:
        raise ValueError(f"{title}: cannot update shape {want.shape} in place with {have.shape}")
    if not _promotion.can_store(have.dtype, want.dtype, library):
        raise TypeError(f"{title}: cannot update {want.dtype} in place with {have.dtype}")
    target._trace.update(target, _cast(result, want.dtype))
    return target


def _methods(function: _Function) -> Any:
    """The forward, reflected and in-place methods for a binary operator."""
    return (
        _refusing(lambda self, other: _combine(function, self, other)),
        _refusing(lambda self, other: _combine(function, other, self)),
        _refusing(lambda self, other: _update(function, self, other)),
    )


class Traced(Value):
    """Stands for a tensor while a fused function is traced. It has a dtype and a shape."""

    __slots__ = ()
    # This sends `array + traced` to __radd__.
    __array_ufunc__ = None
    __hash__ = object.__hash__

    @property
    def dtype(self) -> Any:
        """The dtype in the form that the array's own library gives it."""
        return _promotion.native_dtype(self._spec.dtype, self._library)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor of rank 0 has no length")
        return self.shape[0]

    __add__, __radd__, __iadd__ = _methods(operator.add)
    __sub__, __rsub__, __isub__ = _methods(operator.sub)
    __mul__, __rmul__, __imul__ = _methods(operator.mul)
    __truediv__, __rtruediv__, __itruediv__ = _methods(operator.truediv)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _methods(operator.floordiv)
    __pow__, __rpow__, __ipow__ = _methods(operator.pow)
    __matmul__, __rmatmul__, __imatmul__ = _methods(operator.matmul)
    __and__, __rand__, __iand__ = _methods(operator.and_)
    __or__, __ror__, __ior__ = _methods(operator.or_)
    __xor__, __rxor__, __ixor__ = _methods(operator.xor)
    __eq__, __ne__, __lt__, __le__, __gt__, __ge__ = (
        _methods(comparison)[0] for comparison in _promotion.COMPARISONS
    )

    @_refusing
    def __invert__(self) -> "Traced":
        if self._spec.dtype != "bool":
            raise TypeError(f"{self._trace.title}: ~ is traced for bool only, not {self.dtype}")
        return _apply("elementwise.logical_not", self)

    @_refusing
    def __neg__(self) -> "Traced":
        return _apply("elementwise.neg", self)

    @_refusing
    def __pos__(self) -> "Traced":
        if self._library is Library.TORCH:
            return self
        copy: Traced = self._trace.copy(self)
        copy._is_scalar = self._library is Library.NUMPY and not self.shape
        return copy

    @_refusing
    def __abs__(self) -> "Traced":
        return _apply("elementwise.abs", self)

    def _view(self, op: str, shape: Iterable[int], /, **attributes: object) -> "Traced":
        view: Traced = self._trace.view(op, self, shape, **attributes)
        view._is_scalar = self._is_scalar and not view.shape
        return view

    @_refusing
    def permute(self, *axes: int) -> "Traced":
        """Axis i of the view is axis axes[i] of this value."""
        order = [axis + self.ndim if axis < 0 else axis for axis in axes]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{axes} is not a permutation of {self.ndim} axes")
        return self._view("view.transpose", (self.shape[axis] for axis in order), axes=order)

    @property
    def T(self) -> "Traced":
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> "Traced":
        return self.permute(*range(self.ndim - 2), -1, -2)

    @_refusing
    def reshape(self, *shape: Any) -> "Traced":
        """Counts as a view, though it copies if the strides need that. One extent may be -1."""
        extents = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Iterable) else shape)
        extents = list(map(operator.index, extents))
        count = math.prod(self.shape)
        if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0:
            extents[extents.index(-1)] = count // known
        if math.prod(extents) != count or min(extents, default=0) < 0:
            raise ValueError(f"a tensor of shape {self.shape} cannot be reshaped to {shape}")
        return self._view("view.reshape", extents, shape=extents)

    @_refusing
    def __getitem__(self, index: Any) -> "Traced":
        parts = list(index) if isinstance(index, tuple) else [index]
        for at, part in enumerate(parts):
            if part is ...:
                parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
                break
        if len(parts) > self.ndim or not all(isinstance(part, slice) for part in parts):
            raise TypeError(f"a traced value takes a slice for each of its axes, not {index!r}")
        view = self
        for axis, part in enumerate(parts):
            if part != slice(None):
                shape = list(view.shape)
                shape[axis] = len(range(shape[axis])[part])
                ends = {"start": part.start, "stop": part.stop, "step": part.step}
                given = {name: int(end) for name, end in ends.items() if end is not None}
                view = view._view("view.slice", shape, axis=axis, **given)
        return view

    @_refusing
    def __setitem__(self, index: object, value: object) -> NoReturn:
        raise TypeError(f"{self._trace.title}: assignment to a slice cannot be traced")

    @_refusing
    def _refuse_value(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"a traced value has no data while {self._trace.title} is traced, so only oprack's "
            "operators can take it; to choose between values, use elementwise.select"
        )

    __bool__ = __int__ = __float__ = __complex__ = __array__ = __iter__ = _refuse_value

    def __getattr__(self, name: str) -> NoReturn:
        """An AttributeError would make `hasattr` deny what the real array has."""
        caller = sys._getframe(1)
        # Libraries probe for private names, so those are refused only if the user spells them out.
        spelled = (*caller.f_code.co_names, *caller.f_code.co_consts)
        is_asked = not name.startswith("_") or (
            _refusals.is_users_frame(caller) and name in spelled
        )
        if is_asked and _promotion.may_have_attribute(self._library, name):
            message = f"{self._trace.title}: .{name} cannot be traced; use oprack.ops"
            raise self._trace.refuse(TypeError(message))
        raise AttributeError(f"a traced value has no attribute {name!r}")

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` reads this before it answers False, which is wrong for an array class."""
        caller = sys._getframe(1)
        is_ours = caller.f_globals.get("__package__") in ("oprack", "oprack.torch")
        if not is_ours and _refusals.asks_for_array(caller.f_code, "isinstance", "__class__"):
            raise self._trace.refuse(_refusals.misleading(self._trace.title, "isinstance"))
        return Traced

    @classmethod
    def __torch_function__(cls, function: Any, *args: object, **kwargs: object) -> Any:
        """Declining `tensor += traced` would make Python rebind the name and lose the update."""
        name = getattr(function, "__name__", "")
        if name.startswith("__i") or (name.endswith("_") and not name.endswith("__")):
            raise RuntimeError(
                "a fused function can update in place only its arguments and values computed "
                "from them; pass this tensor as an argument, or write y = y + x in place of y += x"
            )
        return NotImplemented

    def __repr__(self) -> str:
        return f"Traced({self._name}, dtype={self._spec.dtype!r}, shape={self.shape})"
