"""Gradients against PyTorch's own, where finite differences cannot judge: kinks and half precision."""

from math import inf, nan

import pytest
import torch

from oprack.ops import blas, elementwise, math, signal

AROUND_ZERO = [-2.0, -0.0, 0.0, 1.0]
ROWS = [[2.0, 2.0, -1.0, -1.0], [0.0, 3.0, 3.0, 3.0], [0.0, 0.0, 5.0, 1.0], [0.0] * 4]
PAIRS = [1.0, 2.0, 0.0, 3.0], [1.0, 1.0, 0.0, 4.0]


def reduction(op):
    return lambda x: elementwise.reduce(x, op=op, modes="ab->a")


POINTS = {
    "abs": (elementwise.abs, torch.abs, AROUND_ZERO),
    "complex abs": (elementwise.abs, torch.abs, [0j, 3 + 4j, 1j]),
    "angle": (elementwise.angle, torch.angle, [0j, 3 + 4j, -1 + 0j]),
    "maximum": (elementwise.maximum, torch.maximum, *PAIRS),
    "minimum": (elementwise.minimum, torch.minimum, *PAIRS),
    "maximum of NaN": (elementwise.maximum, torch.maximum, [nan, 1.0], [1.0, nan]),
    "binary max": (lambda x, y: elementwise.binary(x, y, op="max"), torch.maximum, *PAIRS),
    "relu": (lambda x: elementwise.binary(x, 0, op_a="relu"), torch.relu, AROUND_ZERO),
    "amax": (reduction("max"), lambda x: x.amax(1), ROWS),
    "amin": (reduction("min"), lambda x: x.amin(1), ROWS),
    "prod": (reduction("product"), lambda x: x.prod(1), ROWS),
    "clamp": (
        elementwise.clamp,
        torch.clamp,
        [-1.0, 2.0, 0.5, 0.0, 3.0],
        [0.0, 0.0, 0.0, 2.0, 2.0],
        [1.0] * 5,
    ),
    "pow": (math.pow, torch.pow, [0.0, 0.0, 0.0, 0.0, 2.0], [0.0, 1.0, 2.0, 0.5, 0.0]),
    "pows 0": (lambda x: math.pows(x, 0), lambda x: x**0, AROUND_ZERO),
    "pows 1": (lambda x: math.pows(x, 1), lambda x: x**1, AROUND_ZERO),
    "pows 2": (lambda x: math.pows(x, 2), lambda x: x**2, AROUND_ZERO),
    "sqrt": (math.sqrt, torch.sqrt, [0.0, 4.0]),
    "atan2": (math.atan2, torch.atan2, [0.0, 0.0, 1.0], [0.0, -1.0, 0.0]),
    "sign": (math.sign, torch.sign, AROUND_ZERO),
    "sigmoid": (math.sigmoid, torch.sigmoid, [-inf, -200.0, 200.0, inf]),
    "nan_to_num": (math.nan_to_num, torch.nan_to_num, [nan, inf, -inf, 1.0]),
    "nrm2": (blas.nrm2, lambda x: torch.linalg.vector_norm(x, dim=1), ROWS),
    "asum": (blas.asum, lambda x: x.abs().sum(1), ROWS),
}


def gradients(function, inputs):
    inputs = [x.detach().requires_grad_() for x in inputs]
    result = function(*inputs)
    weights = (torch.arange(result.numel(), device=result.device) % 4 + 1).view_as(result)
    return torch.autograd.grad(result, inputs, weights.to(result.dtype))


@pytest.mark.parametrize("name", POINTS)
def test_at_a_special_point(name, device):
    ours, theirs, *values = POINTS[name]
    inputs = [torch.tensor(each, device=device) for each in values]
    torch.testing.assert_close(gradients(ours, inputs), gradients(theirs, inputs), equal_nan=True)


def test_a_value_at_a_bound_of_clamp_keeps_the_whole_gradient(device):
    # PyTorch 2.11 does the same, but 2.16 shares it with the bound.
    inputs = [torch.tensor(x, device=device) for x in ([0.0, 1.0], [0.0, 0.0], [1.0, 1.0])]
    of_x, of_low, of_high = gradients(elementwise.clamp, inputs)
    assert torch.equal(of_x, sum(gradients(torch.clamp, inputs)))
    assert not of_low.any() and not of_high.any()


NARROW = {
    "mul": (elementwise.mul, torch.mul, (5, 8), (8,)),
    "div": (elementwise.div, torch.div, (8,), (8,)),
    "exp": (math.exp, torch.exp, (8,)),
    "rsqrt": (math.rsqrt, torch.rsqrt, (8,)),
    "erf": (math.erf, torch.erf, (8,)),
    "pow": (math.pow, torch.pow, (8,), (8,)),
    "pows": (lambda x: math.pows(x, 2.5), lambda x: x**2.5, (8,)),
    "atan2": (math.atan2, torch.atan2, (8,), (8,)),
    "gelu": (lambda x: elementwise.binary(x, 0, op_a="gelu"), torch.nn.functional.gelu, (8,)),
    "cast": (lambda x: elementwise.cast(x, "f32"), lambda x: x.float(), (8,)),
    "prod": (reduction("product"), lambda x: x.prod(1), (2, 4)),
    "amax": (reduction("max"), lambda x: x.amax(1), (2, 4)),
    "gemm": (blas.gemm, torch.matmul, (2, 3, 4), (4, 5)),
    "fftshift": (signal.fftshift, torch.fft.fftshift, (7,)),
}


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", NARROW)
def test_in_half_precision(name, dtype, device):
    ours, theirs, *shapes = NARROW[name]
    generator = torch.Generator().manual_seed(0)
    inputs = [(torch.rand(x, generator=generator) + 0.5).to(device, dtype) for x in shapes]
    want = [x.to(dtype) for x in gradients(theirs, [x.double() for x in inputs])]
    # A rule may read the rounded result up to three times, and its own result is rounded too.
    bound = 3 * torch.finfo(dtype).eps
    torch.testing.assert_close(list(gradients(ours, inputs)), want, rtol=bound, atol=0)
