"""Builds an operator's autograd kernel, which applies its derivative or raises if it has none.

torch.library.register_autograd would be shorter, but it silently drops forward-mode tangents and
does not work under torch.func. So this follows PyTorch's built-in kernels: it records one level of
differentiation, and redispatches for the other levels.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from oprack import Schema
from oprack.torch._arguments import as_tuple, attribute_values, input_values
from oprack.torch._gradients import DERIVATIVES, Values


def is_differentiable(x: Tensor) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def fitted(grad: Tensor, shape: torch.Size, is_complex: bool) -> Tensor:
    """Undoes an input's broadcast, and its promotion to complex."""
    return (grad if is_complex or not grad.is_complex() else grad.real).sum_to_size(shape)


def function_for(schema: Schema) -> Any:
    """Makes a Function whose last argument is a callable that runs the operator on the others."""
    derivative = DERIVATIVES.get(schema.name)
    saved = derivative.saved if derivative else ()
    names = [operand.name for operand in schema.inputs]
    refusal = (
        f"{schema.name} has no gradient, but an input needs one; detach the input, use "
        "torch.no_grad(), or call it from a torch.autograd.Function of your own"
    )

    def values_of(ctx: Any) -> Values:
        return {**ctx.attributes, **dict(zip(saved, ctx.saved_tensors, strict=True))}

    def forward(*arguments: Any) -> Any:
        return arguments[-1](*arguments[:-1])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        given, outputs = input_values(schema, inputs[:-1]), as_tuple(output)
        ctx.mark_non_differentiable(*(x for x in outputs if not is_differentiable(x)))
        ctx.has_tangent = any(map(is_differentiable, outputs))
        ctx.attributes = attribute_values(schema, inputs[:-1])
        ctx.layouts = {name: (x.shape, x.is_complex()) for name, x in given.items()}
        given.update(zip((operand.name for operand in schema.outputs), outputs, strict=True))
        tensors = [given[name] for name in saved]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)

    def backward(ctx: Any, grad: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
        if not derivative:
            raise NotImplementedError(refusal)
        wanted = {name for name, needs in zip(names, ctx.needs_input_grad, strict=False) if needs}
        grads = derivative.backward(values_of(ctx), grad, wanted)
        return tuple(
            fitted(grads[names[i]], *ctx.layouts[names[i]]) if needs else None
            for i, needs in enumerate(ctx.needs_input_grad)
        )

    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        if not ctx.has_tangent:
            return (None,) * len(schema.outputs)
        if not derivative:
            raise NotImplementedError(refusal)
        tangent = derivative.forward(values_of(ctx), input_values(schema, tangents))
        return (tangent, *(None for _ in schema.outputs[1:]))

    # Compiled autograd needs this method, which _SingleLevelFunction lacks.
    key = torch.autograd.Function._compiled_autograd_key
    functions: list[Any] = [forward, setup_context, backward, jvp, key]
    methods = {each.__name__: staticmethod(each) for each in functions}
    return type(f"oprack_{schema.name.replace('.', '_')}", (_SingleLevelFunction,), methods)


def autograd_kernel(schema: Schema, overload: Any) -> Callable[..., Any]:
    function = function_for(schema)

    def kernel(keys: Any, *arguments: Any, **options: Any) -> Any:
        def below_autograd(*arguments: Any) -> Any:
            with torch._C._AutoDispatchBelowAutograd():
                lower_keys = keys & torch._C._after_autograd_keyset
                return overload.redispatch(lower_keys, *arguments, **options)

        records, records_tangents = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()
        needs_gradient = records and torch._C._any_requires_grad(*arguments)
        if not needs_gradient and forward_ad._current_level < 0:
            return below_autograd(*arguments)

        # A Function turns recording off, but the outer levels of torch.func still need it.
        def with_recording(*arguments: Any) -> Any:
            with (
                torch.set_grad_enabled(records),
                forward_ad._set_fwd_grad_enabled(records_tangents),
            ):
                return below_autograd(*arguments)

        with enable_single_level_autograd_function():
            return function.apply(*arguments, with_recording)

    return kernel
