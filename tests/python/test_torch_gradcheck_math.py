"""The derivatives of the math pack, against finite differences."""

import pytest
from gradient_checks import COMPLEX, REAL, Cases, Input, check_case

from oprack.ops import math

CASES = Cases("math")
add = CASES.add
POSITIVE, WIDE = Input((6,), 0.2, 3), Input((6,), -3, 3)
SMOOTH = "exp exp2 expm1 cbrt sin cos tan atan sinh cosh tanh asinh erf erfc sigmoid"

for name in SMOOTH.split():
    add(getattr(math, name), WIDE)
for op in (math.floor, math.ceil, math.trunc, math.round, math.sign, math.nan_to_num):
    add(op, WIDE)
for op, real in (
    *(
        (op, POSITIVE)
        for op in (math.log, math.log2, math.log10, math.log1p, math.sqrt, math.rsqrt)
    ),
    *((op, Input((6,), -0.9, 0.9)) for op in (math.asin, math.acos, math.atanh)),
    (math.acosh, Input((6,), 1.2, 3)),
):
    add(op, real, only=REAL)
    if "complex" in op.schema.inputs[0].dtypes:
        add(op, Input((12,), -3, 3), only=COMPLEX)  # Every quadrant, for the branch cuts.
add(math.atan2, (2, 4), (4,))
add(math.pow, POSITIVE, (2, 1))
add(math.pow, WIDE, (6,), only=COMPLEX)
for exponent in (1.5 - 0.5j, 0, 1, 2, 3, -1, 0.5, -0.5):
    add(math.pows, POSITIVE if complex(exponent).real % 1 else WIDE, exponent=exponent)


@pytest.mark.parametrize("case", CASES.parameters)
def test_gradcheck(case):
    check_case(case)


def test_every_differentiable_operator_has_a_case():
    assert not CASES.missing()
