"""The reference workloads, against PyTorch in double precision."""

import os

import numpy as np
import pytest
import torch

import oprack

blas, elementwise, math = oprack.ops.blas, oprack.ops.elementwise, oprack.ops.math


def noise(random, shape):
    """Variance 1 in each part. NumPy draws it, so it is the same for every PyTorch and device."""
    return torch.view_as_complex(torch.from_numpy(random.standard_normal((*shape, 2), np.float32)))


def wide(x):
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


@pytest.mark.parametrize("order", ["column-major", "row-major"])
def test_complex_gemm(order, device):
    random = np.random.default_rng(1)

    def matrix(rows, columns, trans="N"):
        """Returns the matrix as it is stored, and op(matrix)."""
        shape = (rows, columns) if trans == "N" else (columns, rows)
        x = noise(random, shape) if order == "row-major" else noise(random, shape[::-1]).mT
        x = x.to(device)
        return x, wide({"N": x, "T": x.mT, "C": x.mH}[trans])

    def scalar():
        real, imag = random.uniform(-2, 2, 2).tolist()
        return complex(real, imag) if random.random() < 0.5 else real

    for _ in range(100):
        m, n, k = random.integers(1, 65, 3).tolist()
        trans_a, trans_b = random.choice(list("NTC"), 2).tolist()
        (a, op_a), (b, op_b), (c, old_c) = (
            matrix(m, k, trans_a),
            matrix(k, n, trans_b),
            matrix(m, n),
        )
        alpha, beta = scalar(), scalar()
        blas.gemm(a, b, c, alpha=alpha, beta=beta, trans_a=trans_a, trans_b=trans_b, out=c)
        want = alpha * torch.matmul(op_a, op_b) + beta * old_c
        torch.testing.assert_close(wide(c), want, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("dtype", "count", "n", "tolerance"),
    [
        (torch.complex64, 3, 8, 2e-3),
        (torch.complex64, 128, 256, 2e-3),
        (torch.complex32, 3, 8, 1e-2),
        (torch.complex32, 300, 256, 1e-2),
    ],
)
def test_batched_complex_inverse(dtype, count, n, tolerance, device):
    if device == "cpu" and not os.environ.get("OPRACK_TEST_SLOW"):
        count = min(count, 6)
    a = (noise(np.random.default_rng(2), (count, n, n)) + 5 * torch.eye(n)).to(device).to(dtype)
    got = blas.inverse(a)
    assert (got.dtype, got.device) == (dtype, a.device)
    a, got = wide(a), wide(got)
    torch.testing.assert_close(got, torch.linalg.inv(a), rtol=tolerance, atol=tolerance)

    # LAPACK's test of an inverse, whose threshold is 30, and the rounding of the stored result.
    residual = torch.matmul(got, a) - torch.eye(n, device=device)
    norms = [torch.linalg.matrix_norm(x, 1) for x in (residual, a, got)]
    bound = 30 * n * torch.finfo(torch.float32).eps / 2 + torch.finfo(dtype).eps
    assert (norms[0] <= bound * norms[1] * norms[2]).all()


def test_elementwise_with_mode_labels(device):
    generator = torch.Generator().manual_seed(3)
    a, b, c = (
        torch.randn(shape, generator=generator).to(device)
        for shape in ((48, 33, 20), (33,), (20, 33, 48))
    )
    permuted = a.permute(2, 1, 0)
    assert torch.equal(elementwise.binary(a, c, "cba,abc->abc"), permuted + c)
    got = elementwise.trinary(a, b, c, "cba,b,abc->abc", op_ab="mul", op_abc="max")
    assert torch.equal(got, torch.maximum(permuted * b[:, None], c))


def test_math_alone_and_as_one_kernel(device):
    generator = torch.Generator().manual_seed(4)
    x = (300 * torch.rand(1024, generator=generator)).half().to(device)
    y = (6 * torch.rand(1024, generator=generator) - 3).half().to(device)
    x[:4] = torch.tensor([0, torch.inf, -torch.inf, torch.nan])

    def steps(x, y):
        power = math.pow(x, y)
        square = math.pows(power, 2)
        return power, square, math.is_inf(square), math.is_finite(square)

    power, square, is_inf, is_finite = alone = steps(x, y)
    within_an_ulp = {"rtol": 2**-10, "atol": 2**-24, "equal_nan": True}
    torch.testing.assert_close(power, torch.pow(wide(x), wide(y)).half(), **within_an_ulp)
    torch.testing.assert_close(square, torch.pow(wide(power), 2).half(), **within_an_ulp)
    assert torch.equal(is_inf, square.isinf()) and is_inf.any()
    assert torch.equal(is_finite, square.isfinite()) and is_finite.any()
    torch.testing.assert_close(oprack.fuse(steps)(x, y), alone, rtol=0, atol=0, equal_nan=True)
