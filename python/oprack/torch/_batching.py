"""The torch.vmap rule for operators that broadcast: the mapped axis becomes a batch axis."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from oprack import Operator, Schema, Spec
from oprack.torch._arguments import as_tuple, core_axes
from oprack.torch._shapes import TERM, example


def broadcasts(schema: Schema) -> bool:
    """Whether the rule applies. PyTorch maps any other operator with a loop."""
    has_loop = all(operand.axes is not None for operand in (*schema.inputs, *schema.outputs))
    return has_loop and bool(schema.inputs) and not schema.aligns_by_modes


def counts_from_front(op: Operator, mapped_axes: Sequence[Any], arguments: Sequence[Any]) -> bool:
    """Whether an extent such as x[0] occurs, whose meaning a new batch axis would change."""
    texts = [operand.axes for operand in op.schema.inputs]
    if any(operand.axes for operand in op.schema.outputs):
        items = example(arguments)
        for i, axis in enumerate(mapped_axes):
            if isinstance(axis, int):
                dtype, shape = items[i]
                items[i] = Spec(dtype, shape[:axis] + shape[axis + 1 :])
        texts += op._inference(*items)[2]
    terms = (term for text in texts for term in TERM.finditer(text or ""))
    return any(term[3] and int(term[3]) >= 0 and term[2][0] != "$" for term in terms)


def looped(overload: Any, count: int, mapped_axes: Sequence[Any], arguments: Sequence[Any]) -> Any:
    def item(index: int) -> tuple[Tensor, ...]:
        pairs = zip(arguments, mapped_axes, strict=True)
        return as_tuple(
            overload(*(x.select(a, index) if isinstance(a, int) else x for x, a in pairs))
        )

    if count == 0:
        raise ValueError(f"{overload} cannot be mapped over an empty axis")
    results = tuple(map(torch.stack, zip(*map(item, range(count)), strict=True)))
    return results[0] if len(results) == 1 else results


def batching_rule(op: Operator, overload: Any) -> Callable[..., Any]:
    schema = op.schema

    def rule(info: Any, mapped_axes: Sequence[int | None], *arguments: Any) -> Any:
        loop_ranks = {
            i: x.dim() - (mapped_axes[i] is not None) - len(core_axes(schema.inputs[i]))
            for i, x in enumerate(arguments)
            if isinstance(x, Tensor)
        }
        lined_up = list(arguments)
        for i, rank in loop_ranks.items():
            if rank < 0:
                name = schema.inputs[i].name
                raise ValueError(f"{schema.name}: {name} has too few axes beside the mapped one")
            if mapped_axes[i] is not None:
                new_axes = (None,) * (max(loop_ranks.values()) - rank)
                lined_up[i] = arguments[i].movedim(mapped_axes[i], 0)[(slice(None), *new_axes)]
        if counts_from_front(op, mapped_axes, arguments):
            return looped(overload, info.batch_size, mapped_axes, arguments), 0
        return overload(*lined_up), 0

    return rule
