"""Times and rates as text."""


def scaled(number: float, units: tuple[str, ...]) -> str:
    step = 0
    while number >= 999.5 and step + 1 < len(units):
        number /= 1000
        step += 1
    return f"{number:.3g} {units[step]}"


def time_text(seconds: float) -> str:
    return scaled(seconds * 1e9, ("ns", "µs", "ms", "s"))


def rate_text(flops: int | None, size: int | None, seconds: float) -> str:
    if flops:
        return scaled(flops / seconds / 1e9, ("GFLOP/s", "TFLOP/s"))
    return scaled(size / seconds / 1e9, ("GB/s", "TB/s")) if size else ""
