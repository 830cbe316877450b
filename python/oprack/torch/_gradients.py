"""The derivatives of gemm, inverse and solve, written with operators that have derivatives too."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

Values = dict[str, Any]


class Derivative(NamedTuple):
    """The derivative of an operator's first output.

    Both formulas receive `values`, which maps names to the attributes and to the inputs and outputs
    that `saved` lists.
    """

    saved: tuple[str, ...]
    # Maps the values, the output's gradient and the names of the wanted inputs to those inputs'
    # gradients. A gradient may keep the output's batch axes, and may be complex for a real input.
    backward: Callable[[Values, Tensor, set[str]], dict[str, Tensor]]
    # Maps the values and the inputs' tangents to the output's tangent.
    forward: Callable[[Values, dict[str, Tensor]], Tensor]


def gemm(a: Tensor, b: Tensor, c: Tensor | None = None, **attributes: Any) -> Tensor:
    return torch.ops.oprack_blas.gemm(a, b, c, **attributes)


def nan_where_failed(x: Tensor, info: Tensor | None) -> Tensor:
    """Fills with NaN each matrix whose `info` is not 0, as its values are otherwise arbitrary."""
    if info is None:
        return x
    # A product makes both parts NaN. PyTorch 2.11 cannot compile a complex NaN constant.
    return torch.where((info != 0)[..., None, None], x.detach() * torch.nan, x)


def solve(a: Tensor, b: Tensor, values: Values) -> Tensor:
    """Does not wait for the device. A matrix that is singular here or in the forward pass gives NaN."""
    x, info = torch.ops.oprack_blas.solve_ex(a, b)
    return nan_where_failed(x, info | values["info"] if "info" in values else info)


def transposed(x: Tensor, trans: str) -> Tensor:
    """gemm's op(x). Each of the three is its own inverse and its own adjoint."""
    return {"N": x, "T": x.mT, "C": x.mH}[trans.upper()]


def factor_gradient(left: Tensor, right: Tensor, rank: int, **attributes: Any) -> Tensor:
    """Computes left^H right as the gradient of an input of the given rank.

    If that input is a single matrix, its gradient is a sum over the batch. One long product gives
    that sum without a product for each batch item, which could need far more memory.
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
        # This is the transpose of grad op(b)^H.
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
    out = nan_where_failed(values["out"], values.get("info"))
    return {"a": gemm(gemm(out, grad, trans_a="C"), out, alpha=-1, trans_b="C")}


def inverse_forward(values: Values, tangents: dict[str, Tensor]) -> Tensor:
    out = nan_where_failed(values["out"], values.get("info"))
    return gemm(gemm(out, tangents["a"]), out, alpha=-1)


def solve_backward(values: Values, grad: Tensor, wanted: set[str]) -> dict[str, Tensor]:
    a = values["a"]
    grads = {"b": solve(a.mH, grad, values)}
    if "a" in wanted:
        grads["a"] = factor_gradient(values["out"].mT, grads["b"].mT, a.dim(), alpha=-1).mT
    return grads


def solve_forward(values: Values, tangents: dict[str, Tensor]) -> Tensor:
    residual = gemm(tangents["a"], values["out"], tangents["b"], alpha=-1, beta=1)
    return solve(values["a"], residual, values)


INVERSE = Derivative(("out",), inverse_backward, inverse_forward)
SOLVE = Derivative(("a", "out"), solve_backward, solve_forward)
DERIVATIVES = {
    "blas.gemm": Derivative(("a", "b"), gemm_backward, gemm_forward),
    "blas.inverse": INVERSE,
    "blas.inverse_ex": INVERSE._replace(saved=("out", "info")),
    "blas.solve": SOLVE,
    "blas.solve_ex": SOLVE._replace(saved=("a", "out", "info")),
}
