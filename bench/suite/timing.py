"""Times contenders in turn, so that drift and idle threads favour none of them."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch

# A shared processor changes speed from second to second, so its turns are many and short.
ROUNDS = {"cpu": 7, "cuda": 3}
SECONDS_PER_TURN = {"cpu": 0.03, "cuda": 0.03}
SHORTEST_SAMPLE = 200e-6


@dataclass
class Contender:
    name: str
    call: Callable[[], object]  # returns its output
    # Runs untimed before each call, for a peer that destroys its input.
    reset: Callable[[], object] | None = None


def settle() -> None:
    """Waits until no thread of this process spins, as BLAS and OpenMP workers do after a call."""
    window = 0.01
    for _ in range(100):
        before = time.process_time()
        time.sleep(window)
        if time.process_time() - before < window / 10:
            return


def cpu_sample(contender: Contender, batch: int) -> float:
    start = time.perf_counter()
    for _ in range(batch):
        contender.call()
    return (time.perf_counter() - start) / batch


def cuda_sample(contender: Contender, batch: int) -> float:
    start = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
    end = torch.cuda.Event(enable_timing=True)  # type: ignore[no-untyped-call, unused-ignore]
    # The GPU is kept busy while the calls are queued, so Python's own time does not count.
    cycles_per_launch = 60_000
    torch.cuda._sleep(cycles_per_launch * (batch + 2))  # type: ignore[no-untyped-call, unused-ignore]
    start.record()
    for _ in range(batch):
        contender.call()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1000 / batch


def sample(contender: Contender, device: str, batch: int) -> float:
    if contender.reset:
        contender.reset()
    return cuda_sample(contender, batch) if device == "cuda" else cpu_sample(contender, batch)


def take_turn(contender: Contender, device: str) -> list[float]:
    if device == "cpu":
        settle()
    first = sample(contender, device, 1)
    # The first call wakes threads and fills caches, which only a long call can ignore.
    if device == "cpu" and first > SECONDS_PER_TURN[device]:
        return [first]
    batch = 1 if contender.reset else math.ceil(SHORTEST_SAMPLE / sample(contender, device, 1))
    deadline = time.perf_counter() + SECONDS_PER_TURN[device]
    samples: list[float] = []
    while len(samples) < 2 or time.perf_counter() < deadline:
        samples.append(sample(contender, device, batch))
    return samples


def median_times(contenders: Sequence[Contender], device: str) -> dict[str, float]:
    samples: dict[str, list[float]] = {contender.name: [] for contender in contenders}
    for _ in range(ROUNDS[device]):
        for contender in contenders:
            samples[contender.name] += take_turn(contender, device)
    return {name: statistics.median(times) for name, times in samples.items()}
