"""Times contenders in turn, so that drift and idle threads favour none of them."""

import itertools
import math
import statistics
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

# A shared processor changes speed from second to second, so its turns are many and short.
LEAST_ROUNDS = {"cpu": 15, "cuda": 3}
SECONDS_PER_TURN = {"cpu": 0.008, "cuda": 0.03}
# For sleeping threads to wake and find cores of their own, and for caches to fill.
WARM_UP_SECONDS = 0.006
SHORTEST_SAMPLE = 200e-6
# A call that is this long needs no warming up.
LONG_CALL = 0.03
# After so many rounds, a peer stops if it is this much slower than another.
TRIAL_ROUNDS, OUTRUN = 3, 1.5
# Rounds go on while a ratio has a larger relative standard error than this, within that time.
WANTED_ERROR, LONGEST_SECONDS = 0.02, 6


@dataclass
class Contender:
    name: str
    call: Callable[[], object]  # returns its output
    # Runs untimed before each call, for a peer that destroys its input.
    reset: Callable[[], object] | None = None


def another_thread_runs() -> bool:
    for thread in Path("/proc/self/task").iterdir():
        if int(thread.name) != threading.get_native_id():
            with suppress(OSError):  # it has just ended
                if (thread / "stat").read_text().rpartition(") ")[2].startswith("R"):
                    return True
    return False


def settle() -> None:
    """Waits until no thread of this process spins, as BLAS and OpenMP workers do after a call."""
    deadline = time.perf_counter() + 1
    while another_thread_runs() and time.perf_counter() < deadline:
        pass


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


def samples_for(seconds: float, contender: Contender, device: str, batch: int) -> list[float]:
    deadline = time.perf_counter() + seconds
    samples = [sample(contender, device, batch)]
    while time.perf_counter() < deadline:
        samples.append(sample(contender, device, batch))
    return samples


def take_turn(contender: Contender, device: str) -> float:
    if device == "cpu":
        settle()
    warm_up = min(samples_for(WARM_UP_SECONDS, contender, device, 1))
    if device == "cpu" and warm_up > LONG_CALL:
        return warm_up
    batch = 1 if contender.reset else math.ceil(SHORTEST_SAMPLE / warm_up)
    return statistics.median(samples_for(SECONDS_PER_TURN[device], contender, device, batch))


def paired_times(by_round: Mapping[str, Sequence[float]]) -> dict[str, float]:
    """The first contender's median time; for the others, that times their median ratio to it.

    A ratio is of two turns in one round, so a change in the machine's speed cancels.
    """
    first = next(iter(by_round.values()))
    return {
        name: statistics.median(first)
        * statistics.median(other / own for other, own in zip(times, first, strict=False))
        for name, times in by_round.items()
    }


def standard_error(ours: Sequence[float], peer: Sequence[float]) -> float:
    """That of the median ratio of their turns, as a share of it."""
    ratios = [other / own for other, own in zip(peer, ours, strict=True)]
    low, median, high = statistics.quantiles(ratios)
    return (high - low) / median / math.sqrt(len(ratios))


def compare(turns: Mapping[str, Callable[[], float]], least_rounds: int) -> dict[str, float]:
    """Each of `turns` takes one, and gives its time. The first is ours, and the rest are peers."""
    by_round: dict[str, list[float]] = {name: [] for name in turns}
    ours, *peers = turns
    deadline = time.perf_counter() + LONGEST_SECONDS
    for number in itertools.count():
        if number >= least_rounds and (
            time.perf_counter() > deadline
            or all(standard_error(by_round[ours], by_round[name]) < WANTED_ERROR for name in peers)
        ):
            break
        if number == TRIAL_ROUNDS and peers:
            fastest = min(min(by_round[name]) for name in peers)
            peers = [name for name in peers if min(by_round[name]) < OUTRUN * fastest]
        for name in [ours, *peers][:: -1 if number % 2 else 1]:
            by_round[name].append(turns[name]())
    return paired_times(by_round)


def median_times(contenders: Sequence[Contender], device: str) -> dict[str, float]:
    turns = {contender.name: partial(take_turn, contender, device) for contender in contenders}
    return compare(turns, LEAST_ROUNDS[device])
