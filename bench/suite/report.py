"""A row's outcome, as a line of the table and as JSON."""

from dataclasses import asdict, dataclass

from suite.measure import US, Measurement
from suite.rows import Row

LINE = "{:<31} {:>8} {:>13} {:>8} {:>7} {:>9} {:<6} {}"
HEADING = LINE.format("row", US, "rate", "error", "ratio", "target", "", "peers (error)")


def scaled(number: float, units: tuple[str, ...]) -> str:
    step = 0
    while number >= 999.5 and step + 1 < len(units):
        number /= 1000
        step += 1
    return f"{number:.3g} {units[step]}"


def time_text(seconds: float) -> str:
    return scaled(seconds * 1e9, ("ns", "us", "ms", "s"))


@dataclass
class Outcome:
    row: Row
    measurement: Measurement

    @property
    def ratio(self) -> float | None:
        """Our speed over the fastest peer's."""
        times = self.measurement.peer_seconds.values()
        return min(times) / self.measurement.seconds if times and self.row.least_ratio else None

    @property
    def meets_target(self) -> bool:
        if self.row.most_extra_seconds is not None:
            baseline = min(self.measurement.peer_seconds.values(), default=0)
            return self.measurement.seconds - baseline < self.row.most_extra_seconds
        return self.ratio is not None and self.ratio >= (self.row.least_ratio or 0)

    def _target_text(self) -> str:
        if self.row.most_extra_seconds is None:
            return f"{self.row.least_ratio:g}x"
        sign = "+" if self.measurement.peer_seconds else ""
        return f"< {sign}{time_text(self.row.most_extra_seconds)}"

    def _rate_text(self) -> str:
        measured = self.measurement
        if measured.flops:
            return scaled(measured.flops / measured.seconds / 1e9, ("GFLOP/s", "TFLOP/s"))
        if measured.operand_bytes:
            return scaled(measured.operand_bytes / measured.seconds / 1e9, ("GB/s", "TB/s"))
        return ""

    def text(self) -> str:
        measured = self.measurement
        errors = measured.errors
        peers = ", ".join(
            f"{name} {time_text(seconds)}" + (f" ({errors[name]:.2g})" if errors.get(name) else "")
            for name, seconds in sorted(measured.peer_seconds.items(), key=lambda peer: peer[1])
        )
        line = LINE.format(
            self.row.name,
            time_text(measured.seconds),
            self._rate_text(),
            f"{errors[US]:.2g}" if US in errors else "",
            f"{self.ratio:.2f}x" if self.ratio else "",
            self._target_text(),
            "met" if self.meets_target else "missed",
            peers,
        )
        return "\n    ".join([line.rstrip(), *measured.notes])

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.row.name,
            **asdict(self.measurement),
            "ratio": self.ratio,
            "target_ratio": self.row.least_ratio,
            "target_extra_seconds": self.row.most_extra_seconds,
            "meets_target": self.meets_target,
        }
