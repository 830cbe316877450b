"""Runs a fused function's trace, or a graph file, when a PyTorch tensor needs a gradient."""

from collections.abc import Callable, Sequence
from typing import Any

from oprack import _native, _values
from oprack._computation import Backward, Computation, Names
from oprack._operator import operator, pytorch_plugin
from oprack._program import Program, Recording
from oprack._schema import is_elementwise

_Passes = tuple[Computation, Backward]


def _traced_passes(title: str, program: Program, recording: Recording, needing: Names) -> _Passes:
    """The backward pass computes elementwise results again, which costs less than storing them."""
    assert program.graph
    offered = tuple(
        name
        for step in recording.steps
        if not step.op.startswith("view.") and not is_elementwise(operator(step.op).schema)
        for name in filter(None, step.outputs)
    )
    forward = Computation(title, program.graph, recording.specs)
    backward = Backward(forward, needing, offered)
    if backward.results == forward.outputs:
        return forward, backward
    steps, constants, options = recording.steps, recording.constants, recording.options
    graph = _native.Graph.from_steps(steps, constants, backward.results, options)
    return Computation(title, graph, recording.specs), backward


def _call(program: Program, tensors: Sequence[Any], build: Callable[[Names], _Passes]) -> Any:
    plugin = pytorch_plugin()
    if not plugin.can_record(tensors):
        return None
    by_name = dict(zip(program.tensors, tensors, strict=True))
    needing = tuple(name for name, x in by_name.items() if x.requires_grad)
    if needing not in program.passes:
        program.passes[needing] = build(needing)
    forward, backward = program.passes[needing]
    # Autograd refuses to save an inference tensor, which the plain function may not have saved.
    for name in backward.saved:
        if name in by_name and by_name[name].is_inference():
            by_name[name] = by_name[name].clone()
    results = plugin.FusedGraph.apply(forward, backward, *map(by_name.get, forward.inputs))
    return results[: len(program.outputs)] if program.gives_tuple else results[0]


def call_traced(title: str, program: Program, tensors: Sequence[Any]) -> Any:
    """Returns None if the plain function must run."""
    if (recording := program.recording) is None:
        return None
    return _call(program, tensors, lambda names: _traced_passes(title, program, recording, names))


def call_file(title: str, program: Program, tensors: Sequence[Any], run: Callable[..., Any]) -> Any:
    """`run` calls the graph without gradients, which is how its outputs' specs are learnt."""

    def build(needing: Names) -> _Passes:
        assert program.graph
        results = run(*(x.detach() for x in tensors))
        values = (*tensors, *(results if program.gives_tuple else [results]))
        pairs = zip((*program.tensors, *program.outputs), values, strict=True)
        specs = {name: _values.spec_of(x, title, name) for name, x in pairs}
        forward = Computation(title, program.graph, specs, program.parameters)
        offered = tuple(name for name in forward.outputs if name not in forward.inputs)
        return forward, Backward(forward, needing, offered)

    return _call(program, tensors, build)
