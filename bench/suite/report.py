"""A row's outcome, as a line of the table and as JSON."""

from dataclasses import asdict, dataclass

from suite.bench import US, Measurement
from suite.rows import Row
from suite.units import rate_text, time_text

NAME_WIDTH = 36
LINE = f"{{:<{NAME_WIDTH}}} " + "{:>8} {:>13} {:>5} {:>8} {:>7} {:>9} {:<6} {}"
HEADING = LINE.format("row", US, "rate", "limit", "error", "ratio", "target", "", "peers (error)")


def work_of(measurement: Measurement) -> int:
    return measurement.flops or measurement.operand_bytes or 1


@dataclass
class Outcome:
    row: Row
    measurement: Measurement
    tenth: Measurement | None = None  # The same workload at a tenth of the size.

    @property
    def ratio(self) -> float | None:
        """Our speed divided by the fastest peer's."""
        times = self.measurement.peer_seconds.values()
        return min(times) / self.measurement.seconds if times and self.row.least_ratio else None

    @property
    def share_of_limit(self) -> float | None:
        floor = self.measurement.floor
        return floor.seconds / self.measurement.seconds if floor else None

    @property
    def growth(self) -> float | None:
        """The growth in time divided by the growth in work; 1 means linear scaling."""
        if not self.tenth:
            return None
        more_work = work_of(self.measurement) / work_of(self.tenth)
        return self.measurement.seconds / self.tenth.seconds / more_work

    @property
    def meets_target(self) -> bool | None:
        if self.row.most_extra_seconds is not None:
            baseline = min(self.measurement.peer_seconds.values(), default=0)
            return self.measurement.seconds - baseline < self.row.most_extra_seconds
        return round(self.ratio, 2) >= (self.row.least_ratio or 0) if self.ratio else None

    @property
    def target(self) -> str:
        if self.row.most_extra_seconds is None:
            return f"{self.row.least_ratio:g}x" if self.row.least_ratio else ""
        sign = "+" if self.measurement.peer_seconds else ""
        return f"< {sign}{time_text(self.row.most_extra_seconds)}"

    def _last_column(self) -> str:
        measured = self.measurement
        if self.growth:
            extra = (measured.extra_bytes or 0) / (measured.operand_bytes or 1)
            return f"{self.growth:.2f}x the time for equal work; extra memory {extra:.2f}x operands"
        errors = measured.errors
        return ", ".join(
            f"{name} {time_text(seconds)}" + (f" ({errors[name]:.2g})" if errors.get(name) else "")
            for name, seconds in sorted(measured.peer_seconds.items(), key=lambda peer: peer[1])
        )

    def text(self) -> str:
        measured = self.measurement
        line = LINE.format(
            self.row.name,
            time_text(measured.seconds),
            rate_text(measured.flops, measured.operand_bytes, measured.seconds),
            f"{self.share_of_limit:.0%}" if self.share_of_limit else "",
            f"{measured.errors[US]:.2g}" if US in measured.errors else "",
            f"{self.ratio:.2f}x" if self.ratio else "",
            self.target,
            {True: "met", False: "missed", None: ""}[self.meets_target],
            self._last_column(),
        )
        return "\n    ".join([line.rstrip(), *measured.notes])

    def as_json(self) -> dict[str, object]:
        return {
            "name": self.row.name,
            "group": self.row.group,
            **asdict(self.measurement),
            "ratio": self.ratio,
            "share_of_limit": self.share_of_limit,
            "growth": self.growth,
            "target": self.target,
            "target_ratio": self.row.least_ratio,
            "meets_target": self.meets_target,
        }
