"""A few rows for each group of operators beyond the main ones."""

from collections.abc import Callable, Iterator
from functools import partial

from suite import family_cases as cases
from suite.cases import Case
from suite.rows import DTYPES, Row, Size, shape_text

LEAST_RATIO = 0.9


def row(name: str, make_case: Callable[..., Case], **arguments: object) -> Row:
    return Size.STATED.row(name, LEAST_RATIO, partial(make_case, **arguments))


def vector_row(name: str, make_case: Callable[..., Case], power: int, **arguments: object) -> Row:
    return Size.STATED.vector_row(name, partial(make_case, **arguments), power, LEAST_RATIO)


def blas_rows(on_gpu: bool) -> Iterator[Row]:
    power, wide, cubic, batch = (28, 16384, 4096, 65536) if on_gpu else (24, 4096, 1024, 4096)
    for make_case in (cases.dot, cases.nrm2, cases.axpy):
        yield vector_row(f"{make_case.__name__} f32", make_case, power)
    for trans in "NT":
        yield row(f"gemv f32 {wide} {trans}", cases.gemv, n=wide, trans=trans)
    yield row(f"ger f32 {wide}", cases.ger, n=wide)
    yield row(f"trmm f32 {cubic}", cases.triangular, n=cubic, solves=False)
    yield row(f"trsm f32 {cubic}", cases.triangular, n=cubic, solves=True)
    for dtype, shape in (("f32", (cubic, cubic)), ("c64", (batch, 8, 8)), ("c64", (256, 96, 96))):
        text, common = f"{dtype} {shape_text(shape)}", {"dtype": DTYPES[dtype], "shape": shape}
        yield row(f"solve {text}, 4 columns", cases.solve, columns=4, **common)
        yield row(f"cholesky {text}", cases.cholesky, **common)


def elementwise_rows(on_gpu: bool) -> Iterator[Row]:
    power, n = (27, 16384) if on_gpu else (24, 4096)
    yield vector_row("less f32", cases.less, power)
    yield vector_row("select f32", cases.select, power)
    yield vector_row("abs c64", cases.magnitude, power)
    for op, kept in (("sum", ""), ("sum", "a"), ("sum", "b"), ("max", "a")):
        yield row(f"reduce {op} f32 ab->{kept} {n}^2", cases.reduce, n=n, kept=kept, op=op)


def math_rows(on_gpu: bool) -> Iterator[Row]:
    single = ("exp", "log", "sqrt", "sin", "atan", "tanh", "erf", "round")
    for dtype, names in (("f32", single), ("f64", ("log", "sin")), ("c64", ("exp",))):
        for name in names:
            yield vector_row(
                f"{name} {dtype}",
                partial(cases.math_function, name=name, dtype=DTYPES[dtype]),
                26 if on_gpu else 22,
            )


def signal_rows(on_gpu: bool) -> Iterator[Row]:
    more = 16 if on_gpu else 1
    for name, dtype, shape, axes in (
        ("fft", "c64", (2048 * more, 1024), 1),
        ("fft", "c64", (1024 * more, 1009), 1),
        ("fft", "c64", (2 * more, 1024, 1024), 2),
        ("rfft", "f32", (1024 * more, 4096), 1),
    ):
        label = f"{name} {dtype} {shape_text(shape)}" + (", 2 axes" if axes == 2 else "")
        yield row(label, partial(cases.transform, name=name), shape=shape, axes=axes)
    batch, n = 32 * more, 65536
    for taps in (31, 2049):
        label = f"convolve f32 {batch}x{n}, {taps} taps"
        yield row(label, cases.convolve, batch=batch, n=n, taps=taps)


FAMILIES = {
    "blas": blas_rows,
    "elementwise": elementwise_rows,
    "math": math_rows,
    "signal": signal_rows,
}
