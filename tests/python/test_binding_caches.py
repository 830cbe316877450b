"""The memory that the binding's caches keep, and oprack.trim()."""

from pathlib import Path

import numpy as np
import pytest

import oprack
from oprack.ops import elementwise, signal

MEBIBYTE = 1 << 20


def resident_bytes():
    status = Path("/proc/self/status").read_text().split()
    return int(status[status.index("VmRSS:") + 1]) * 1024


def transforms():
    for length in range(100_000, 100_100):
        signal.rfft(np.ones(length))


def windows():
    for length in range(500_000, 500_100):
        signal.hann(n=length, dtype="f64")


@oprack.fuse
def doubled_sum(x):
    return elementwise.reduce(x * 2)


def fused_shapes():
    for length in range(1_500_000, 1_564_000, 1000):
        assert doubled_sum(np.broadcast_to(1.0, length)) == 2 * length


@oprack.fuse
def plus_ones(x):
    return x + np.ones(x.shape)


def fused_constants():
    for length in range(1_000_000, 1_064_000, 1000):
        assert plus_ones(np.broadcast_to(1.0, length))[-1] == 2


@pytest.mark.parametrize("calls", [transforms, windows, fused_shapes, fused_constants])
def test_ever_new_sizes_keep_bounded_memory_which_trim_gives_back(calls):
    oprack.trim()
    before = resident_bytes()
    calls()
    assert resident_bytes() - before < 256 * MEBIBYTE
    oprack.trim()
    assert resident_bytes() - before < 32 * MEBIBYTE


def test_a_shortage_of_memory_drops_the_plans_of_every_operator():
    signal.hann(n=1000)
    assert oprack._native.cache_size(signal.hann) > 0
    with pytest.raises(MemoryError):
        doubled_sum(np.broadcast_to(1.0, 1 << 48))
    assert oprack._native.cache_size(signal.hann) == 0
    assert signal.hann(n=3).tolist() == [0, 1, 0]
