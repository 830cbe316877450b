"""Draws seeded random shapes, values and strides, and describes a test call made from them."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

import oprack

CLASSES = {
    "integer": ["u8", "u16", "u32", "u64", "i8", "i16", "i32", "i64"],
    "float": ["f16", "bf16", "f32", "f64"],
    "complex": ["c32", "c64", "c128"],
}
CLASSES["any"] = ["bool", *CLASSES["integer"], *CLASSES["float"], *CLASSES["complex"]]
REAL_DTYPES = {"c32": "f16", "c64": "f32", "c128": "f64"}
COMPLEX_DTYPES = {real: name for name, real in REAL_DTYPES.items()}
SPECIAL_VALUES = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, 2.5]


def expand_dtypes(text):
    return [name for word in text.split() for name in CLASSES.get(word, [word])]


def real_dtype(dtype):
    return REAL_DTYPES.get(dtype, dtype)


def is_inexact(dtype):
    return real_dtype(dtype) in CLASSES["float"]


def numpy_has(dtype):
    return dtype not in ("bf16", "c32")


def torch_dtype(dtype):
    return getattr(torch, oprack.LONG_DTYPE_NAMES[dtype])


def widened(tensor):
    """A result of any kind as a NumPy array, in double precision unless it holds integers."""
    if isinstance(tensor, torch.Tensor):
        tensor = tensor.cpu()
        if tensor.is_complex() or tensor.is_floating_point():
            tensor = tensor.to(torch.complex128 if tensor.is_complex() else torch.float64)
    array = np.asarray(tensor.numpy() if isinstance(tensor, torch.Tensor) else tensor)
    return array.astype({"f": np.float64, "c": np.complex128}.get(array.dtype.kind, array.dtype))


def rounded(values, dtype):
    """Rounds the values to the dtype."""
    values = np.asarray(values)
    with np.errstate(all="ignore"):
        if numpy_has(dtype):
            return widened(values.astype(oprack.LONG_DTYPE_NAMES[dtype]))
        single = values.astype(np.complex64 if dtype == "c32" else np.float32)
    return widened(torch.from_numpy(single).to(torch_dtype(dtype)))


class Result(NamedTuple):
    values: np.ndarray
    # The bound on each element's error before rounding for storage, in epsilons of the compute
    # type. None requires the correctly rounded value, and inf accepts any value.
    error: np.ndarray | float | None = None
    dtype: str | None = None  # Set if it differs from the drawn dtype.


@dataclass
class Case:
    inputs: list
    results: list[Result]
    attributes: dict = field(default_factory=dict)
    dtypes: list[str] | None = None  # The inputs' dtypes, if any differs from the drawn dtype.


class Draw:
    def __init__(self, seed, dtype, longest=None):
        self.random = np.random.default_rng(seed)
        self.dtype = dtype
        self.is_complex = dtype in REAL_DTYPES
        self.longest = longest

    def pick(self, *options):
        return options[self.random.integers(len(options))]

    def sometimes(self, share=0.25):
        return self.random.random() < share

    def extent(self, longest=150):
        """An extent from 1 to `longest`, drawn log-uniformly."""
        return int((min(longest, self.longest or longest) + 1) ** self.random.random())

    def shape(self, ranks=(0, 1, 2, 3, 4), size=20000):
        """A random shape, which sometimes has no elements."""
        rank = self.pick(*ranks)
        return tuple(
            0 if self.sometimes(0.03) else self.extent(int(size ** (1 / rank))) for _ in range(rank)
        )

    def batch(self):
        return self.shape((0, 1, 1, 2), size=24)

    def narrowed(self, shape):
        """A shape that broadcasts to `shape`."""
        kept = shape[self.random.integers(len(shape) + 1) :] if self.sometimes() else shape
        return tuple(1 if self.sometimes(0.15) else extent for extent in kept)

    def scalar(self, real=False):
        parts = (self.random.integers(-24, 25, 2) / 16).tolist()
        return complex(*parts) if self.is_complex and not real else parts[0]

    def beside(self):
        """A dtype for a second operand, for operators that mix real and complex operands."""
        return real_dtype(self.dtype) if self.sometimes() else self.dtype

    def values(self, shape, low=-4, high=4, dtype=None, special=False):
        """Integers span their dtype, and both parts of other numbers lie from low to high.

        Some axes have stride 0, which `placed` keeps.
        """
        dtype = dtype or self.dtype
        stored = tuple(min(extent, 1) if self.sometimes(0.08) else extent for extent in shape)
        if dtype == "bool":
            values = self.random.integers(2, size=stored)
        elif not is_inexact(dtype):
            limits = np.iinfo(oprack.LONG_DTYPE_NAMES[dtype])
            values = self.random.integers(limits.min, limits.max, stored, limits.dtype, True)
            values = values >> self.random.integers(limits.bits, size=stored, dtype=limits.dtype)
        else:
            parts = self.random.uniform(low, high, (*stored, 2))
            if special:
                chosen = self.random.random(parts.shape) < 0.1
                parts[chosen] = self.random.choice(SPECIAL_VALUES, chosen.sum())
            values = parts.view(np.complex128)[..., 0] if dtype in REAL_DTYPES else parts[..., 0]
        return np.broadcast_to(rounded(values, dtype), shape)

    def placed(self, values, dtype, device=None):
        """Lays the values out with their axes in a random order, and with NaN in the gaps.

        Returns a tensor on `device`, or else a NumPy array, whose strides may be negative.
        """
        is_repeated = [values.size > 0 and stride == 0 for stride in values.strides]
        stored = values[(*(slice(1 if repeats else None) for repeats in is_repeated), ...)]
        is_packed = self.sometimes(0.3)
        choices = (1,) if is_packed else (1, 1, 1, 2) if device else (1, 1, 2, -1, -2)
        order = np.arange(stored.ndim) if is_packed else self.random.permutation(stored.ndim)
        window, room = [], []
        for extent in stored.shape:
            step, margin = self.pick(*choices), 0 if is_packed else self.pick(0, 1)
            room.append(extent * abs(step) + margin)
            window.append(slice(margin, None, step) if step > 0 else slice(-1 - margin, None, step))
        memory = np.full([room[axis] for axis in order], np.nan if is_inexact(dtype) else 1)
        memory = memory.astype(values.dtype)
        back, window = np.argsort(order).tolist(), (*window, ...)
        memory.transpose(back)[window] = stored
        if device:
            tensor = torch.from_numpy(memory).to(torch_dtype(dtype)).to(device)
            return tensor.permute(back)[window].expand(values.shape)
        view = memory.astype(oprack.LONG_DTYPE_NAMES[dtype]).transpose(back)[window]
        return view if view.shape == values.shape else np.broadcast_to(view, values.shape)

    def inputs(self, case, device=None):
        return [
            None if values is None else self.placed(np.asarray(values), dtype, device)
            for values, dtype in zip(case.inputs, self.input_dtypes(case), strict=True)
        ]

    def input_dtypes(self, case):
        return case.dtypes or [self.dtype] * len(case.inputs)


def over_batch(function, core_shape, *operands, dtype=None):
    """Applies a function of single vectors or matrices to (array, its core rank) operands."""
    batch = np.broadcast_shapes(*(x.shape[: x.ndim - rank] for x, rank in operands))
    arrays = [np.broadcast_to(x, batch + x.shape[x.ndim - rank :]) for x, rank in operands]
    result = np.empty((*batch, *core_shape), dtype or np.result_type(*arrays))
    for index in np.ndindex(batch):
        # SciPy's BLAS wrappers may write to their arguments, so they get copies.
        result[index] = function(*(x[index].copy() for x in arrays))
    return result
