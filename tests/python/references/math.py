"""The math pack, from NumPy and scipy.special."""

import numpy as np
import scipy.special
import torch

from references.draw import Case, Result, is_inexact, real_dtype, torch_dtype

# The greatest bounds that the docs state for any function. NumPy works in long double here.
REAL_ULPS, COMPLEX_ULPS = 4, 10


def extended(x):
    return x.astype(np.clongdouble if np.iscomplexobj(x) else np.longdouble)


def function(evaluate, low=-8, high=8, ulps=lambda x, y: 0):
    """`ulps(x, y)` widens the bound, where the schema states more or the reference is inexact."""

    def reference(draw):
        x = draw.values(draw.shape(), low, high, special=not draw.is_complex)
        y = evaluate(extended(x))
        bound = (COMPLEX_ULPS if draw.is_complex else REAL_ULPS) + ulps(x, y)
        return Case([x], [Result(y, bound * abs(y))])

    return reference


def in_double(evaluate):
    return lambda x: evaluate(x.astype(np.float64))


def sigmoid(x):
    return 1 / (1 + np.exp(-x)) if np.iscomplexobj(x) else scipy.special.expit(x)


def exact(evaluate, dtype=None):
    def reference(draw):
        x = draw.values(draw.shape(), special=True)
        return Case([x], [Result(evaluate(x), dtype=dtype)])

    return reference


def rounding(evaluate):
    return exact(lambda x: evaluate(x) if x.dtype.kind == "f" else x)


def atan2(draw):
    shape = draw.shape()
    y, x = (draw.values(draw.narrowed(shape), special=True) for _ in "yx")
    angle = np.arctan2(extended(y), extended(x))
    return Case([y, x], [Result(angle, REAL_ULPS * abs(angle))])


def power_ulps(x, y):
    return 6 * (1 + abs(y) + abs(y * np.log(x + 0j)))


def power(draw, x, y):
    if not is_inexact(draw.dtype):
        return Result(np.power(x, y))
    result = np.power(extended(x), y)
    return Result(result, (power_ulps(x, y) if draw.is_complex else REAL_ULPS) * abs(result))


def pow_(draw):
    shape = draw.shape()
    x, y = (draw.values(draw.narrowed(shape), -2, 2, special=not draw.is_complex) for _ in "xy")
    if not is_inexact(draw.dtype):
        y = y % 70  # NumPy refuses negative integer exponents.
    return Case([x, y], [power(draw, x, y)])


def pows(draw):
    x = draw.values(draw.shape(), -2, 2)
    exponent = draw.pick(0, 1, 2, 3, 7)
    if is_inexact(draw.dtype):
        exponent = draw.pick(exponent, -1, 0.5, -0.5, draw.scalar())
    return Case([x], [power(draw, x, exponent)], {"exponent": exponent})


def nan_to_num(draw):
    x = draw.values(draw.shape(), special=True)
    given = {name: draw.scalar(real=True) for name in ("nan", "posinf", "neginf")}
    given = {name: value for name, value in given.items() if draw.sometimes(0.5)}
    if not is_inexact(draw.dtype):
        return Case([x], [Result(np.nan_to_num(x))])
    largest = torch.finfo(torch_dtype(real_dtype(draw.dtype))).max
    result = np.nan_to_num(x, **{"posinf": largest, "neginf": -largest, **given})
    return Case([x], [Result(result)], given)


def from_numpy(names, make=lambda evaluate: evaluate, *options):
    """For operators that have NumPy's names."""
    return {name: make(getattr(np, name), *options) for name in names.split()}


REFERENCES = {
    **from_numpy("exp exp2 expm1 cbrt sinh cosh tanh sin cos tan atan asinh", function),
    **from_numpy("log log2 log10 sqrt acosh", function, -1, 30),
    **from_numpy("asin acos atanh log1p", function, -1.1, 1.1),
    **from_numpy("floor ceil trunc round", rounding),
    "rsqrt": function(lambda x: 1 / np.sqrt(x), -1, 30),
    # SciPy's results are within a few ULP, except that erfc rounds x^2 inside exp(-x^2).
    "erf": function(in_double(scipy.special.erf), -4, 4, lambda x, y: 3),
    "erfc": function(in_double(scipy.special.erfc), -4, 8, lambda x, y: 8 + x * x),
    "sigmoid": function(sigmoid, ulps=lambda x, y: 6 * abs(y) * np.iscomplexobj(x)),
    "sign": exact(np.sign),
    "is_inf": exact(np.isinf, "bool"),
    "is_finite": exact(np.isfinite, "bool"),
    "is_nan": exact(np.isnan, "bool"),
    "atan2": atan2,
    "pow": pow_,
    "pows": pows,
    "nan_to_num": nan_to_num,
}
