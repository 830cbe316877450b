"""The derivatives of gemm, inverse and solve, written with operators that have derivatives too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

Values = dict[str, Any]


class Derivative(NamedTuple):
    """The formulas for an operator's first output, which is "out" among the values.

    The values are the attributes, with their defaults, and the `saved` tensors.
    """

    saved: tuple[str, ...]
    # From the values, the output's gradient and the inputs that want one, to their gradients. These
    # may keep the output's batch axes, and be complex for a real input.
    backward: Callable[[Values, Tensor, set[str]], dict[str, Tensor]]
    # From the values and the inputs' tangents, to the output's.
    forward: Callable[[Values, dict[str, Tensor]], Tensor]


def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **attributes: Any) -> Tensor:
    return torch.ops.oprack_blas.gemm(a, b, c, **attributes)


def solve(a: Tensor, b: Tensor) -> Tensor:
    # The forward pass has reported any singular matrix, so this need not wait for the device.
    return torch.ops.oprack_blas.solve_ex(a, b)[0]


def transposed(x: Tensor, trans: str) -> Tensor:
    """gemm's op(x). Each op is also its own inverse, and its own adjoint."""
    return {"N": x, "T": x.mT, "C": x.mH}[trans.upper()]


def factor_gradient(left: Tensor, right: Tensor, rank: int, **attributes: Any) -> Tensor:
    """left^H right, for an input of this rank.

    A single matrix gets the sum over the batch from one long product, rather than from a product
    for each member, which could take far more memory than the operands do.
    """
    if rank == 2:
        batch = torch.broadcast_shapes(left.shape[:-2], right.shape[:-2])
        left, right = (x.expand(*batch, -1, -1).flatten(0, -2) for x in (left, right))
    return gemm(left, right, trans_a="C", **attributes)


def gemm_backward(values: Values, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    trans_a, trans_b = values["trans_a"], values["trans_b"]
    scaling = {"alpha": values["alpha"].conjugate(), "precision": values["precision"]}
    grads = {}
    if "a" in wanted:
        # grad op(b)^H, transposed.
        b = transposed(values["b"], trans_b)
        product = factor_gradient(b.mT, grad.mT, values["a"].dim(), **scaling)
        grads["a"] = transposed(product.mT, trans_a)
    if "b" in wanted:
        a = transposed(values["a"], trans_a)
        grads["b"] = transposed(factor_gradient(a, grad, values["b"].dim(), **scaling), trans_b)
    if "c" in wanted:
        grads["c"] = grad * values["beta"].conjugate()
    return grads


def gemm_forward(values: Values, tangents: dict[str, Tensor]) -> Tensor:
    shared = {name: values[name] for name in ("alpha", "trans_a", "trans_b", "precision")}
    rest = gemm(tangents["a"], values["b"], tangents.get("c"), beta=values["beta"], **shared)
    return gemm(values["a"], tangents["b"], rest, beta=1, **shared)


def inverse_backward(values: Values, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    out = values["out"]
    return {"a": gemm(gemm(out, grad, trans_a="C"), out, alpha=-1, trans_b="C")}


def inverse_forward(values: Values, tangents: dict[str, Tensor]) -> Tensor:
    return gemm(gemm(values["out"], tangents["a"]), values["out"], alpha=-1)


def solve_backward(values: Values, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    a = values["a"]
    grads = {"b": solve(a.mH, grad)}
    if "a" in wanted:
        grads["a"] = factor_gradient(values["out"].mT, grads["b"].mT, a.dim(), alpha=-1).mT
    return grads


def solve_forward(values: Values, tangents: dict[str, Tensor]) -> Tensor:
    return solve(values["a"], gemm(tangents["a"], values["out"], tangents["b"], alpha=-1, beta=1))


INVERSE = Derivative(("out",), inverse_backward, inverse_forward)
SOLVE = Derivative(("a", "out"), solve_backward, solve_forward)
DERIVATIVES = {
    "blas.gemm": Derivative(("a", "b"), gemm_backward, gemm_forward),
    "blas.inverse": INVERSE,
    "blas.inverse_ex": INVERSE,
    "blas.solve": SOLVE,
    "blas.solve_ex": SOLVE,
}
