"""Turns a call of an operator in oprack.ops into one of its torch.library operator."""

from typing import Any

import torch
from torch import Tensor

from oprack import Operator, _values, dtype_name
from oprack.torch._arguments import as_tuple, torch_attribute, torch_dtype
from oprack.torch._library import overload_of
from oprack.torch._shapes import example


def as_tensors(op: Operator, inputs: list[Any], attributes: list[Any]) -> list[Tensor | None]:
    """Each number becomes a tensor, in the dtype that a plain call would give it."""
    tensors = [x for x in inputs if isinstance(x, Tensor)]
    if len(tensors) == sum(x is not None for x in inputs):
        return inputs
    for operand, x in zip(op.schema.inputs, inputs, strict=True):
        if not (x is None or isinstance(x, Tensor) or _values.is_number(example(x))):
            raise TypeError(
                f"{op.name}: PyTorch is following this call, so {operand.name} must be a "
                f"torch.Tensor or a number, not {type(x).__name__}"
            )
    specs, _ = op._inference(*map(example, inputs + attributes))
    device = tensors[0].device if tensors else None
    return [
        x
        if x is None or isinstance(x, Tensor)
        else torch.full((), x, dtype=torch_dtype(spec[0]), device=device)
        for x, spec in zip(inputs, specs, strict=True)
    ]


def copied(op: Operator, name: str, result: Tensor, out: Any) -> Tensor:
    """copy_ tells autograd and the compiler of the write, but it would also broadcast and cast."""
    if out is None:
        return result
    if not isinstance(out, Tensor):
        raise TypeError(f"{op.name}: {name} must be a torch.Tensor, not {type(out).__name__}")
    if (out.dtype, out.shape, out.device) != (result.dtype, result.shape, result.device):
        found, wanted = (
            f"{dtype_name(x.dtype)} {tuple(x.shape)} on {x.device}" for x in (out, result)
        )
        kind = ValueError if out.dtype == result.dtype else TypeError
        raise kind(f"{op.name}: {name} is {found}, but must be {wanted}")
    return out.copy_(result)


def call(op: Operator, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """As `op(*args, **kwargs)`, through PyTorch's dispatcher. The arguments have been bound once."""
    schema, names = op.schema, list(op.__signature__.parameters)
    given = dict(zip(names, args, strict=False), **kwargs)
    values = map(given.get, names)
    inputs = [next(values) for _ in schema.inputs]
    attributes = [torch_attribute(op.name, each, next(values)) for each in schema.attributes]
    out = next(values)
    outs = (None,) * len(schema.outputs) if out is None else as_tuple(out)

    # Without inputs, only its outputs can have brought a call here.
    placing = {} if inputs else {"device": next(x.device for x in outs if x is not None)}
    results = overload_of(op)(*as_tensors(op, inputs, attributes), *attributes, **placing)
    pairs = zip(schema.outputs, as_tuple(results), outs, strict=True)
    results = tuple(copied(op, output.name, result, x) for output, result, x in pairs)
    return results[0] if len(results) == 1 else results
