"""The derivatives of the blas pack, against finite differences."""

import pytest
from gradient_checks import COMPLEX, REAL, Cases, Input, check_case, choices

from oprack.ops import blas

CASES = Cases("blas")
add = CASES.add
ALPHA, BETA = 1.5 - 2j, -0.5 + 1j


def square(*batch):
    return Input((*batch, 3, 3), shift=4)


for op in (blas.asum, blas.nrm2, blas.copy):
    add(op, (2, 3))
add(blas.scal, (2, 3), alpha=ALPHA)
add(blas.axpy, (2, 1, 3), (2, 3), alpha=ALPHA)
add(blas.swap, (2, 3), (3,))
add(blas.rot, (3,), (2, 3), c=0.5, s=BETA)

for form in choices(blas.dot, "conj"):
    add(blas.dot, (2, 1, 3), (2, 3), **form)
    add(blas.ger, (2, 3), (4,), (3, 4), alpha=ALPHA, **form)
add(blas.ger, (3,), (2, 4))
for form in choices(blas.syr, "conj", "uplo"):
    add(blas.syr, (2, 3), (3, 3), alpha=1.5 if form["conj"] == "true" else ALPHA, **form)
    add(blas.syr2, (3,), (2, 3), (3, 3), alpha=ALPHA, **form)
add(blas.syr, (3,))
add(blas.syr, (3,), (3, 3), alpha=0, conj=True)
add(blas.syr2, (3,), (3,), (3, 3), alpha=0, conj=True)

for form in choices(blas.gemv, "trans"):
    a = (2, 3) if form["trans"] == "N" else (3, 2)
    add(blas.gemv, a, (4, 3), (2,), alpha=ALPHA, beta=BETA, **form)
add(blas.gemv, (2, 2, 3), (3,))

for form in choices(blas.gemm, "trans_a", "trans_b"):
    a = (2, 3) if form["trans_a"] == "N" else (3, 2)
    b = (3, 4) if form["trans_b"] == "N" else (4, 3)
    add(blas.gemm, a, (2, *b), (2, 4), alpha=ALPHA, beta=BETA, **form)
add(blas.gemm, (2, 1, 2, 3), (3, 3, 4), (1, 1, 2, 4), beta=1)
for form in ({"alpha": 0}, *choices(blas.gemm, "precision")):
    add(blas.gemm, (2, 3), (3, 2), only=REAL, **form)
for dtypes in ((REAL, COMPLEX, REAL), (COMPLEX, REAL, COMPLEX), (REAL, REAL, COMPLEX)):
    add(blas.gemm, *(Input((3, 3), dtype=x) for x in dtypes), only=COMPLEX, alpha=1j, beta=BETA)

for form in choices(blas.trmv, "uplo", "trans", "diag"):
    add(blas.trmv, (3, 3), (2, 3), **form)
for form in choices(blas.trmm, "side", "uplo", "trans", "diag"):
    b = (2, 3, 2) if form["side"] == "L" else (2, 2, 3)
    for op in (blas.trmm, blas.trsm):
        add(op, square(), b, alpha=ALPHA, **form)
add(blas.trmv, (2, 3, 3), (3,))
for op in (blas.trmm, blas.trsm):
    add(op, square(2), (3, 2))

for op in (blas.inverse, blas.inverse_ex):
    add(op, square(2))
for op in (blas.solve, blas.solve_ex):
    for a, b in (((2, 1), (3,)), ((), (2,)), ((2,), ()), ((), ())):
        add(op, square(*a), (*b, 3, 2))
for op in (blas.cholesky, blas.cholesky_ex):
    for form in choices(op, "uplo"):
        add(op, square(2), **form)


@pytest.mark.parametrize("case", CASES.parameters)
def test_gradcheck(case):
    check_case(case)


def test_every_differentiable_operator_has_a_case():
    assert not CASES.missing()
