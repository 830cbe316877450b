"""inverse, solve, cholesky and trsm beside LAPACK, on ill-conditioned, graded and scaled matrices.

A batch of one and a batch of sixteen reach different kernels. tests/ops/blas_accuracy.cpp forces
each kernel by name.
"""

import numpy as np
import pytest
import scipy.linalg
import torch

import oprack

blas = oprack.ops.blas
DTYPES = [np.float32, np.float64, np.complex64, np.complex128]
SIZES = [
    3,
    8,
    11,
    29,
    40,
    128,
    *(pytest.param(n, marks=pytest.mark.slow) for n in (260, 520, 1100)),
]
FACTOR = 30  # docs/blas.md allows this many times LAPACK's error


def call(op, device, *arrays, **attributes):
    """The results of the call alone, and of the same call as the last of a batch."""
    for count in (1, 16) if len(arrays[0]) <= 64 else (1,):
        tensors = [torch.tensor(np.stack([array] * count), device=device) for array in arrays]
        yield op(*tensors, **attributes)[-1].cpu().numpy()


def normal(rng, dtype, *shape):
    values = rng.normal(size=shape)
    return values + 1j * rng.normal(size=shape) if np.dtype(dtype).kind == "c" else values


def hard_matrices(dtype, n):
    """Yields a name, a matrix, and whether the matrix is positive definite."""
    rng = np.random.default_rng(n)
    u, v = (np.linalg.qr(normal(rng, dtype, n, n))[0] for _ in range(2))
    is_single = np.finfo(dtype).bits == 32
    least, extreme = (1e-4, 2.0**90) if is_single else (1e-10, 2.0**900)
    graded = np.geomspace(1, least, n)
    loaded = np.where(np.arange(n) <= n // 8, 1, least)
    covariance = u * loaded @ u.conj().T
    definite = {
        "Hilbert": scipy.linalg.hilbert(n) + (least if is_single else 1e-12) * np.eye(n),
        "covariance": covariance,
        "huge": covariance * extreme,
        "tiny": covariance / extreme,
        "graded on both sides": graded[:, None] * (np.eye(n) + covariance) * graded,
    }
    general = {
        "graded spectrum": u * graded @ v,
        "one small singular value": u * np.append(np.ones(n - 1), least) @ v,
        "graded rows": graded[::-1, None] * v,
        "graded columns": v * graded,
    }
    for name, a in definite.items():
        yield name, ((a + a.conj().T) / 2).astype(dtype), True
    for name, a in general.items():
        yield name, a.astype(dtype), False


def wide(a):
    return a.astype(np.promote_types(a.dtype, np.float64))


def lapack_inverses(a):
    getrf, getri, gesv = scipy.linalg.get_lapack_funcs(("getrf", "getri", "gesv"), (a,))
    return getri(*getrf(a)[:2])[0], gesv(a, np.eye(len(a), dtype=a.dtype))[2]


def assert_residual_is_like_lapacks(ours, lapacks, want, name):
    """Each of `ours` and `lapacks` is a pair of factors whose product should be `want`."""

    def residual(pair):
        return abs(wide(pair[0]) @ wide(pair[1]) - want).max()

    # Rounding the exact answer may leave this much, so LAPACK can do better only by luck.
    left, right = lapacks[0]
    floor = np.finfo(left.dtype).eps / 4 * (abs(wide(left)) @ abs(wide(right))).max()
    assert residual(ours) <= FACTOR * max(floor, *map(residual, lapacks)), name


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_both_residuals_of_inverse(dtype, n, device):
    for name, a, _ in hard_matrices(dtype, n):
        theirs = lapack_inverses(a)
        for x in call(blas.inverse, device, a):
            assert_residual_is_like_lapacks((a, x), [(a, y) for y in theirs], np.eye(n), name)
            assert_residual_is_like_lapacks((x, a), [(y, a) for y in theirs], np.eye(n), name)


@pytest.mark.parametrize("n", SIZES)
@pytest.mark.parametrize("dtype", DTYPES)
def test_residuals_of_solve_cholesky_and_trsm(dtype, n, device):
    rng = np.random.default_rng(0)
    for name, a, is_definite in hard_matrices(dtype, n):
        gesv, potrf = scipy.linalg.get_lapack_funcs(("gesv", "potrf"), (a,))
        trsm = scipy.linalg.get_blas_funcs("trsm", (a,))
        # These right-hand sides have small solutions, which hide no error behind a large |x|.
        solutions = [normal(rng, dtype, n, width) for width in (1, 9)]
        for b in ((a @ x).astype(dtype) for x in solutions):
            for x in call(blas.solve, device, a, b):
                assert_residual_is_like_lapacks((a, x), [(a, gesv(a, b)[2])], b, name)
        if not is_definite:
            continue
        lower = potrf(a, lower=True)[0]
        for x in call(blas.cholesky, device, a):
            assert_residual_is_like_lapacks((x, x.conj().T), [(lower, lower.conj().T)], a, name)
        for uplo, t in (("L", lower), ("U", lower.conj().T)):
            for b in ((t @ x).astype(dtype) for x in solutions):
                theirs = trsm(1, t, b, lower=uplo == "L")
                for x in call(blas.trsm, device, t, b, uplo=uplo):
                    assert_residual_is_like_lapacks((t, x), [(t, theirs)], b, name)


def test_the_forward_error_with_one_small_singular_value(device):
    n = 520
    rng = np.random.default_rng(0)
    u, v = (np.linalg.qr(rng.normal(size=(n, n)))[0] for _ in range(2))
    # One matrix would not do, as LAPACK's error on any single one may be small by luck.
    matrices = [(u * np.where(np.arange(n) == i, 1e-5, 1) @ v).astype(np.float32) for i in range(3)]
    ours, theirs = [], []
    for a in matrices:
        want = np.linalg.inv(wide(a))
        ours += [abs(x - want).max() for x in call(blas.inverse, device, a)]
        theirs += [abs(x - want).max() for x in lapack_inverses(a)]
    assert np.max(ours) <= FACTOR * max(theirs)


def test_fewer_singular_matrices_are_missed_than_by_lapack(device):
    rng = np.random.default_rng(0)
    a = (rng.integers(-9, 10, (1000, 3, 2)) @ rng.integers(-9, 10, (1000, 2, 3))).astype(float)
    missed_by_lapack = sum(scipy.linalg.lapack.dgetrf(matrix)[2] == 0 for matrix in a)
    tensor = torch.tensor(a, device=device)
    for _, info in (blas.inverse_ex(tensor), blas.solve_ex(tensor, tensor)):
        assert (info == 0).sum() < min(missed_by_lapack, 80)
