"""Builds an operator's autograd kernel, which applies the derivative that the core builds.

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

from oprack import Schema, _native
from oprack.torch import _one_step
from oprack.torch._arguments import as_tuple
from oprack.torch._replay import backward_call, evaluate, output_tangents
from oprack.torch._shapes import fix


def is_differentiable(x: Tensor) -> bool:
    return bool(x.is_floating_point() or x.is_complex())


def is_first_order() -> bool:
    """Whether nothing will differentiate or map the backward pass that is running."""
    return not (
        torch.is_grad_enabled()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
    )


def function_for(schema: Schema) -> Any:
    """Makes a Function whose last argument is a callable that runs the operator on the others."""
    input_names = [_one_step.input_name(i) for i in range(len(schema.inputs))]

    def forward(*arguments: Any) -> Any:
        return arguments[-1](*arguments[:-1])

    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        arguments, outputs = inputs[:-1], as_tuple(output)
        ctx.mark_non_differentiable(*(x for x in outputs if not is_differentiable(x)))
        ctx.set_materialize_grads(False)
        ctx.call = _one_step.call_of(schema, arguments)
        # A fake tensor may be used outside its mode.
        ctx.may_be_symbolic = type(outputs[0]) is not Tensor or _native.is_pytorch_tracing()
        key = _one_step.concrete(ctx.call, ctx.may_be_symbolic)
        ctx.plan = _one_step.backward_of(key, ctx.needs_input_grad[: len(input_names)])
        graph = ctx.plan.forward
        values = dict(zip(input_names, arguments, strict=False))
        values.update(zip(graph.outputs, outputs, strict=True))
        ctx.save_for_backward(*map(values.get, ctx.plan.saved))
        if forward_ad._current_level >= 0:
            ctx.save_for_forward(*map(values.get, graph.inputs + graph.outputs))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def backward(ctx: Any, *gradients: Tensor | None) -> tuple[Tensor | None, ...]:
        by_name = dict(zip(ctx.plan.forward.outputs, gradients, strict=True))
        found = {}
        if call := backward_call(ctx.plan, by_name, ctx.saved_tensors):
            graph, tensors, _, wanted = call
            if not ctx.may_be_symbolic:
                results = evaluate(graph, tensors)
            elif is_first_order() and _native.is_pytorch_tracing():
                results = _one_step.opaque_backward(ctx.call, *call)
            else:
                fix(ctx.call)  # The graph's steps hold its shapes.
                results = evaluate(graph, tensors)
            found = dict(zip(wanted, results, strict=True))
        return tuple(found.get(_one_step.input_name(i)) for i in range(len(ctx.needs_input_grad)))

    def jvp(ctx: Any, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        graph = ctx.plan.forward
        given = {name: x for name, x in zip(input_names, tangents, strict=False) if x is not None}
        fix(ctx.call)
        # PyTorch turns forward mode off here, but the outer levels of torch.func still need it.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = (forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors)
            values = dict(zip(graph.inputs + graph.outputs, primals, strict=True))
            found = output_tangents(graph, given, values)
        return tuple(map(found.get, graph.outputs))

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
