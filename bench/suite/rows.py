"""The rows of the benchmark, with their targets."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import torch

from suite import cases, measure
from suite.measure import Bench, Measurement

DTYPES = {"f16": torch.float16, "f32": torch.float32, "c64": torch.complex64}


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable[[Bench], Measurement]
    least_ratio: float | None = None  # of our speed to the fastest peer's
    most_extra_seconds: float | None = None  # over the peer's time, if there is one


def case_row(name: str, ratio: float, odd: bool, make_case: Callable[[str], cases.Case]) -> Row:
    """At an odd size the target is only to be no slower than the peers."""
    return Row(name, partial(measure.measure_case, make_case), min(ratio, 1) if odd else ratio)


def gemm(dtype: str, n: int, ratio: float, odd: bool, precision: str = "default") -> Row:
    n -= 5 * odd
    name = f"gemm {dtype} {n}" + (" fast" if precision == "fast" else "")
    make_case = partial(cases.gemm, dtype=DTYPES[dtype], n=n, precision=precision)
    return case_row(name, ratio, odd, make_case)


def inverse(batch: int, n: int, ratio: float, odd: bool) -> Row:
    batch, n = batch - 3 * odd, n - odd
    make_case = partial(cases.inverse, batch=batch, n=n)
    return case_row(f"inverse c64 {batch}x{n}x{n}", ratio, odd, make_case)


def permuted_sum(n: int, ratio: float, odd: bool) -> Row:
    n -= 3 * odd
    return case_row(f"binary f32 cba,abc->abc {n}^3", ratio, odd, partial(cases.permuted_sum, n=n))


def vector(
    name: str, make_case: Callable[..., cases.Case], power: int, ratio: float, odd: bool
) -> Row:
    size = f"2^{power}" + ("-1001" if odd else "")
    return case_row(f"{name} {size}", ratio, odd, partial(make_case, count=2**power - 1001 * odd))


def predicates(power: int, ratio: float, odd: bool) -> Iterator[Row]:
    for name in ("is_inf", "is_finite"):
        yield vector(f"{name} f16", partial(cases.predicate, name=name), power, ratio, odd)


def fused(dtype: str, last: str, power: int, ratio: float, odd: bool) -> Row:
    make_case = partial(cases.fused_chain, dtype=DTYPES[dtype], last=last)
    return vector(f"fused x**y*z+{last} {dtype}", make_case, power, ratio, odd)


def cpu_rows(odd: bool) -> Iterator[Row]:
    if not odd:
        yield Row("small gemm c64, planned", partial(measure.measure_small_gemms, "plan"), 1.6)
        yield Row(
            "small gemm c64, one-shot",
            partial(measure.measure_small_gemms, "one_shot"),
            1,
        )
        yield Row("prepared call", measure.measure_prepared_call, most_extra_seconds=50e-9)
        yield Row("start-up, 100 packs", partial(measure.measure_start_up, 100), None, 20e-3)
    sizes = (256, 512, 1024, 2048)
    yield from (gemm(dtype, n, 1, odd) for dtype in ("f32", "c64") for n in sizes)
    yield from (gemm("c64", n, 1.2, odd, "fast") for n in sizes)
    yield inverse(4096, 8, 15, odd)
    yield inverse(4096, 32, 8, odd)
    yield inverse(128, 256, 3, odd)
    yield vector("add f32", cases.add, 24, 1, odd)
    yield permuted_sum(256, 10, odd)
    yield from predicates(24, 5, odd)
    yield vector("pow f16", cases.power, 24, 2.5, odd)
    yield fused("f16", "w", 24, 5, odd)
    yield fused("f32", "w", 24, 2, odd)


def cuda_rows(odd: bool) -> Iterator[Row]:
    yield from (gemm("c64", n, 1, odd) for n in (64, 128, 256, 512, 1024))
    yield gemm("c64", 4096, 2, odd)
    yield gemm("c64", 8192, 2.5, odd)
    yield from (gemm("c64", n, 1.6, odd, "fast") for n in (4096, 8192))
    yield inverse(65536, 8, 4, odd)
    yield inverse(16384, 32, 3, odd)
    yield inverse(128, 256, 3, odd)
    yield inverse(300, 256, 3, odd)
    yield vector("add f32", cases.add, 28, 0.97, odd)
    yield permuted_sum(512, 3, odd)
    yield from predicates(28, 2, odd)
    yield fused("f16", "x", 28, 1.25, odd)
    if not odd:
        yield fused("f16", "x", 10, 1.7, odd)


def rows_for(device: str, with_odd_sizes: bool) -> list[Row]:
    rows = cuda_rows if device == "cuda" else cpu_rows
    return [*rows(False), *(rows(True) if with_odd_sizes else ())]
