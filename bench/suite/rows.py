"""A row of the benchmark, and the sizes at which each workload is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum
from functools import partial

import torch

from suite.bench import Bench, Measurement
from suite.cases import Case
from suite.measure import measure_case

DTYPES = {
    "f16": torch.float16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c32": torch.complex32,
    "c64": torch.complex64,
}


@dataclass(frozen=True)
class Row:
    name: str
    measure: Callable[[Bench], Measurement]
    least_ratio: float | None = None  # The target for our speed over the fastest peer's.
    most_extra_seconds: float | None = None  # The allowed excess over the peer's time, if any.
    group: str = ""
    tenth: str | None = None  # The name of the row with a tenth of the work.


class Size(Enum):
    STATED = "stated"
    ODD = "odd"
    TENFOLD = "tenfold"

    def extent(self, stated: int, less: int, power: int = 1) -> int:
        """The work grows as extent**power. With power 0, TENFOLD leaves this extent unchanged."""
        if self is Size.TENFOLD:
            return round(stated * 10 ** (1 / power)) if power else stated
        return stated - less if self is Size.ODD else stated

    def row(self, name: str, ratio: float, make_case: Callable[[str], Case]) -> Row:
        """At an odd size the target is only to be no slower than the peers."""
        measure = partial(measure_case, make_case, alone=self is Size.TENFOLD)
        targets = {Size.STATED: ratio, Size.ODD: min(ratio, 1), Size.TENFOLD: None}
        return Row(name, measure, targets[self])

    def vector_row(
        self, name: str, make_case: Callable[..., Case], power: int, ratio: float
    ) -> Row:
        count = {Size.STATED: "2^{}", Size.ODD: "2^{}-1001", Size.TENFOLD: "10x2^{}"}[self]
        make_sized = partial(make_case, count=self.extent(2**power, 1001))
        return self.row(f"{name} {count.format(power)}", ratio, make_sized)


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))
