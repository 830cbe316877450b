"""The autograd Function of a fused function or a graph file: one graph forward, and one backward."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from oprack._computation import Backward, Computation
from oprack.torch._replay import backward_call, evaluate


class FusedGraph(torch.autograd.Function):  # type: ignore[misc]
    """The kept results are outputs too, so that a higher order can pass gradients through them."""

    @staticmethod
    def forward(ctx: Any, graph: Computation, backward: Backward, *tensors: Tensor) -> Any:
        results = graph(*tensors)
        values = dict(zip(graph.inputs + graph.outputs, tensors + results, strict=True))
        constant = (name for name in graph.outputs if name not in backward.differentiable)
        ctx.mark_non_differentiable(*map(values.get, constant))
        ctx.save_for_backward(*map(values.get, backward.saved))
        ctx.set_materialize_grads(False)
        ctx.graph, ctx.plan = graph, backward
        return results

    @staticmethod
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        by_name = dict(zip(ctx.graph.outputs, gradients, strict=True))
        found = {}
        if call := backward_call(ctx.plan, by_name, ctx.saved_tensors):
            graph, tensors, _, wanted = call
            found = dict(zip(wanted, evaluate(graph, tensors), strict=True))
        return None, None, *map(found.get, ctx.graph.inputs)


def can_record(tensors: Sequence[object]) -> bool:
    are_all_tensors = all(isinstance(x, Tensor) for x in tensors)
    return are_all_tensors and not torch._C._are_functorch_transforms_active()
