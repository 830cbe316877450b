"""Infers a call's outputs for fake tensors, whose extents may be symbolic.

The core checks the call and infers its outputs at the concrete sizes that are being traced. The
schema's named axes then tie each output extent to a symbolic input extent. That fails for an extent
that the schema leaves to its `infer` callback. FORMULAS covers those for the bundled packs; for any
other pack the compiled code is specialised to the traced sizes.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

import oprack
from oprack import Operator, Schema, Spec
from oprack.torch._arguments import attribute_values, core_axes, input_values, torch_dtype

Extent = Any  # an int or a torch.SymInt
Shape = list[Extent]


def example(value: Any) -> Any:
    """The concrete value of an argument in the traced call. Reading it adds no guard."""
    if isinstance(value, Tensor):
        return Spec(oprack.dtype_name(value.dtype), tuple(map(example, value.shape)))
    if isinstance(value, list | tuple):
        return [example(item) for item in value]
    if isinstance(value, torch.SymInt):
        # A data-dependent extent has no concrete value. Use 1, which broadcasts with anything.
        return 1 if value.node.hint is None else int(value.node.hint)
    return float(value) if isinstance(value, torch.SymFloat) else value


def mode_labels(modes: str) -> list[list[str]]:
    """The axis labels of each input, followed by those of the output."""
    return [
        list(part)
        for part in modes.replace(" ", "").replace("->", ",").replace(":", ",").split(",")
    ]


def named_extents(labelled: list[tuple[list[str], Shape]]) -> dict[str, Extent]:
    extents: dict[str, Extent] = {}
    for labels, shape in labelled:
        for label, extent in zip(labels, shape, strict=True):
            if label != "*":
                first = extents.setdefault(label, int(label) if label.isdigit() else extent)
                torch._check(first == extent)
    return extents


def loop_shape(loops: list[Shape], modes: str | None) -> Shape:
    *inputs, output = mode_labels(modes or "")
    if all(labels == output for labels in inputs):
        return list(torch.broadcast_shapes(*loops))
    extents = named_extents(list(zip(inputs, loops, strict=True)))
    return [extents[label] for label in output]


def gemm_axes(a: Shape, b: Shape, trans_a: str, trans_b: str, **_: Any) -> Shape:
    return [a[-2 if trans_a.upper() == "N" else -1], b[-1 if trans_b.upper() == "N" else -2]]


def gemv_axes(a: Shape, trans: str, **_: Any) -> Shape:
    return [a[-2 if trans.upper() == "N" else -1]]


def convolve_axes(x: Shape, y: Shape, mode: str, **_: Any) -> Shape:
    n, m = x[-1], y[-1]
    longer, shorter = torch.sym_max(n, m), torch.sym_min(n, m)
    return [{"full": n + m - 1, "same": longer, "valid": longer - shorter + 1}[mode.lower()]]


def transform_axes(kind: str, x: Shape, n: Shape | None, axes: Shape, **_: Any) -> Shape:
    shape, last = list(x), axes[-1]
    if kind == "irfft":
        shape[last] = 2 * (shape[last] - 1)
    for axis, length in zip(axes, n or (), strict=False):
        shape[axis] = length
    if kind == "rfft":
        shape[last] = shape[last] // 2 + 1
    return shape


def reduce_axes(x: Shape, modes: str | None, **_: Any) -> Shape:
    return loop_shape([x], modes) if modes else []


# Each maps the inputs' shapes and the attributes to the first output's extents after the batch axes.
FORMULAS: dict[str, Callable[..., Shape]] = {
    "blas.gemm": gemm_axes,
    "blas.gemv": gemv_axes,
    "elementwise.reduce": reduce_axes,
    "signal.convolve": convolve_axes,
    **{f"signal.{name}": lambda x, **_: x for name in ("fftshift", "ifftshift")},
    **{f"signal.{name}": lambda n, **_: [n] for name in ("hann", "kaiser")},
    **{
        f"signal.{kind}": functools.partial(transform_axes, kind)
        for kind in ("fft", "ifft", "rfft", "irfft")
    },
}


def fix(values: Sequence[Any]) -> None:
    """Adds guards that specialise the compiled code to these values."""
    for value in values:
        if isinstance(value, list | tuple):
            fix(value)
        elif isinstance(value, torch.SymInt):
            int(value)


def symbolic_shapes(schema: Schema, arguments: Sequence[Any], specs: Sequence[Spec]) -> list[Shape]:
    shapes = {name: list(x.shape) for name, x in input_values(schema, arguments).items()}
    attributes = attribute_values(schema, arguments)
    loops, cores, for_callback = [], [], list(attributes.values())
    for operand in (each for each in schema.inputs if each.name in shapes):
        shape, axes = shapes[operand.name], core_axes(operand)
        split = 0 if operand.axes is None else len(shape) - len(axes)
        for_callback.append(shape[split:])
        if operand.axes is not None:
            loops.append(shape[:split])
            cores.append((axes, shape[split:]))
    modes = [attributes[each.name] for each in schema.attributes if each.kind == "modes"]
    loop = loop_shape(loops, modes[0] if schema.aligns_by_modes else None)
    named = named_extents(cores)

    results = []
    for output, spec in zip(schema.outputs, specs, strict=True):
        axes = core_axes(output)
        leading = [] if output.axes is None else loop
        if output.axes is not None and all(axis in named or axis.isdigit() for axis in axes):
            trailing = [int(axis) if axis.isdigit() else named[axis] for axis in axes]
        elif schema.name in FORMULAS:
            trailing = FORMULAS[schema.name](**shapes, **attributes)
        else:
            fix([*for_callback, loop if output.axes is None else []])
            trailing = list(spec.shape[len(leading) :])
        results.append([*leading, *trailing])
    return results


def fake_outputs(
    op: Operator, arguments: Sequence[Any], device: torch.device | None
) -> list[Tensor]:
    specs = op.infer(*map(example, arguments))
    shapes = symbolic_shapes(op.schema, arguments, specs)
    return [
        torch.empty(shape, dtype=torch_dtype(spec.dtype), device=device)
        for spec, shape in zip(specs, shapes, strict=True)
    ]
