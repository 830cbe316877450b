"""The derivatives of the signal pack, against finite differences."""

import pytest
from gradient_checks import COMPLEX, REAL, Cases, Input, check_case, choices

from oprack.ops import signal

CASES = Cases("signal")
add = CASES.add

for op in (signal.fft, signal.ifft, signal.rfft, signal.irfft):
    add(op, (4, 2, 5), n=[3, 8], axes=[0, -1])
    add(op, (4, 2, 5), n=[6, 3], axes=[2, 0], norm="ortho")
    add(op, (3, 4), axes=[1, 0])
    add(op, (2, 3), n=9)
    add(op, (2, 3), n=1)
    for form in choices(op, "norm"):
        add(op, (2, 5), **form)
for op in (signal.fftshift, signal.ifftshift):
    add(op, (3, 5))
    add(op, (3, 4, 5), axes=[0, -2])
for form in choices(signal.convolve, "mode"):
    for n, m in ((6, 3), (4, 7), (5, 2), (3, 3)):
        add(signal.convolve, (2, n), (m,), **form)
add(signal.convolve, (2, 1, 4), Input((2, 3), dtype=REAL), only=COMPLEX)
add(signal.convolve, Input((4,), dtype=REAL), (2, 3), only=COMPLEX, precision="fast")


@pytest.mark.parametrize("case", CASES.parameters)
def test_gradcheck(case):
    check_case(case)


def test_every_differentiable_operator_has_a_case():
    assert not CASES.missing()
