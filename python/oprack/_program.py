"""Describes a graph, and how to run it for one kind of call, to the extension."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from oprack import _native
from oprack._dtypes import Spec
from oprack._guards import Guard
from oprack._operator import operator
from oprack._tracing import Step, Trace


@dataclass
class References:
    """A Program's references to the user's objects.

    The Fused owns these, because the garbage collector cannot see cycles through the extension.
    """

    guards: list[Guard]
    arguments: object  # The key holds the addresses of these objects, so none may be reused.


class Recording(NamedTuple):
    """What differentiating a trace needs."""

    steps: Sequence[Step]
    constants: dict[str, str]
    specs: dict[str, Spec]
    options: str


@dataclass(eq=False)
class Program:
    """What the extension needs to run one kind of call; see python/src/fusion.cpp."""

    graph: _native.Graph | None  # None if the plain function must run.
    tensors: Sequence[str] = ()  # The graph's names for the tensor arguments, then for `captured`.
    outputs: Sequence[str] = ()  # Names for messages: the results, then the updated arguments.
    gives_tuple: bool = False
    parameters: dict[str, str] = field(default_factory=dict)
    element_count: int = 0
    captured: Sequence[tuple[object, Spec]] = ()
    owns_captured: bool = False  # The function built those tensors, as with np.eye.
    output_specs: Sequence[Spec] = ()  # If empty, the core finds them.
    updated: Sequence[int] = ()  # Positions in `tensors`.
    # Stores an update, if the graph might read the argument after writing to it directly.
    write_back: Callable[[Any, Any], object] | None = None
    references: Callable[[], References | None] = lambda: None
    # Set if each call needs a trace. An equal structure lets the new trace reuse `graph`.
    structure: object = None
    # None for a graph file, and if only the plain function gives the right gradients.
    recording: Recording | None = None
    # The forward and backward passes, by the names of the tensors that need gradients.
    passes: dict[tuple[str, ...], Any] = field(default_factory=dict)


def _write_back(value: object, argument: object) -> object:
    return operator("elementwise.permute")(value, out=argument)


def program_of(trace: Trace[Any], options: str, previous: Program | None = None) -> Program:
    """Builds the trace's graph, unless `previous` has the same one."""
    names = [output._name for output in trace.outputs]
    structure = trace.steps, trace.constants, names
    if previous and previous.structure == structure:
        graph = previous.graph
    else:
        graph = _native.Graph.from_steps(*structure, options)
    tensors = [name for name, _ in trace.inputs]
    result_count = len(names) - len(trace.updated)
    is_one_loop = len(trace.loop_shapes) == 1 and None not in trace.loop_shapes
    recording = Recording(trace.steps, trace.constants, trace.specs, options)
    return Program(
        graph=graph,
        tensors=tensors,
        outputs=[*names[:result_count], *(tensors[at] for at in trace.updated)],
        gives_tuple=trace.gives_tuple,
        element_count=trace.element_count,
        captured=[(tensor, value._spec) for tensor, value, _ in trace.captured.values()],
        output_specs=[output._spec for output in trace.outputs],
        updated=trace.updated,
        write_back=None if is_one_loop else _write_back,
        structure=structure,
        recording=None if trace.updated or trace.stops_gradients else recording,
    )
