"""The torch.vmap rule for operators that broadcast: the mapped axis becomes a batch axis."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from oprack import Schema
from oprack.torch._arguments import core_axes


def broadcasts(schema: Schema) -> bool:
    """Whether the rule applies. PyTorch maps any other operator with a loop."""
    has_loop = all(operand.axes is not None for operand in (*schema.inputs, *schema.outputs))
    return has_loop and bool(schema.inputs) and not schema.aligns_by_modes


def batching_rule(schema: Schema, overload: Any) -> Callable[..., Any]:
    def rule(_: Any, mapped_axes: Sequence[int | None], *arguments: Any) -> Any:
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
        return overload(*lined_up), 0

    return rule
