"""Fused functions and graph files. A repeated call finds its graph without running Python code."""

import functools
import inspect
import math
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, overload

from oprack import _native, _tracing, _values
from oprack._dtypes import Spec
from oprack._tensor import Tensor
from oprack._tracing import Program, Trace

DEFAULT_CACHE_SIZE = 64


class Fused(_native.Callable):
    """A function that runs as a graph; see `fuse`."""

    __name__: str
    __qualname__: str

    def __init__(
        self, function: Callable[..., Any], options: str = "", cache_size: int = DEFAULT_CACHE_SIZE
    ) -> None:
        if cache_size < 1:
            raise ValueError(f"cache_size must be at least 1, not {cache_size}")
        self.__name__ = self.__qualname__ = "a fused function"
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._options = options
        self._capacity = cache_size
        parameters = inspect.signature(function).parameters
        if "out" in parameters:
            raise TypeError(f"{self.__name__} has a parameter 'out', which fuse needs for itself")
        self._positional = tuple(
            name
            for name, parameter in parameters.items()
            if parameter.kind <= parameter.POSITIONAL_OR_KEYWORD
        )
        self._attach()

    def _attach(self) -> None:
        _native.attach_fused(self, self.__name__, self._positional, self._capacity)

    @property
    def cached(self) -> int:
        """How many traces it holds."""
        return _native.cache_size(self)

    def clear_cache(self) -> None:
        """Forgets the traces, with their workspaces and the tensors that they captured."""
        self._attach()

    def save(self, path: str | os.PathLike[str], /, *args: Any, **kwargs: Any) -> None:
        """Writes the graph for these arguments, whose tensors may be Specs, as a graph file.

        Each captured tensor goes into a .bin file beside it.
        """
        path = Path(path)
        trace = self._record(args, kwargs)
        trace.program(self._options)  # so that the core checks what is to be written
        files = {}
        for tensor, value in trace.captured.values():
            # A colon would begin a dtype.
            files[value._name] = name = f"{path.stem.replace(':', '_')}.{value._name}.bin"
            plain = tensor.detach() if hasattr(tensor, "detach") else tensor
            Tensor(plain).save(path.with_name(name))
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            draft.write_text(trace.toml(self._options, files), encoding="utf-8")
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)

    def _record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Trace:
        trace = Trace(self.__name__)

        def stand_in(name: str, value: object) -> object:
            if isinstance(value, Spec):
                return trace.add_input(name, _values.plain_spec(value, self.__name__, name))
            if _values.fixed_argument(value) is not None:
                trace.fixed_arguments.append(value)
                return value
            return trace.add_input(name, _values.spec_of(value, self.__name__, name))

        names = [*self._positional, *(f"x{i}" for i in range(len(self._positional), len(args)))]
        try:
            traced_args = list(map(stand_in, names, args))
            traced_kwargs = {name: stand_in(name, value) for name, value in kwargs.items()}
            trace.finish(self._function(*traced_args, **traced_kwargs))
        finally:
            trace.is_open = False
        return trace

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        kwargs.pop("out", None)
        if any(isinstance(value, Spec) for value in (*args, *kwargs.values())):
            raise TypeError(f"{self.__name__}: a Spec has no values; only save() takes one")
        return self._record(args, kwargs).program(self._options)

    def _divert(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Within another trace, or for PyTorch's sake, the operators are called one by one."""
        if kwargs.pop("out", None) is not None:
            raise TypeError(
                f"{self.__name__}: out= cannot be used with traced values or with gradients"
            )
        result = self._function(*args, **kwargs)
        return tuple(result) if isinstance(result, list) else result

    def __reduce__(self) -> str | tuple[Any, ...]:
        found: object = sys.modules.get(self.__module__)
        for part in self.__qualname__.split("."):
            found = getattr(found, part, None)
        if found is self:
            if self.__module__ != "__main__":
                return self.__qualname__
            # This object has taken the function's name. Under its new one pickle finds it, and
            # cloudpickle sends it by value, as another process needs.
            self._function.__qualname__ = f"{self.__qualname__}.__wrapped__"
        return Fused, (self._function, self._options, self._capacity)

    def __repr__(self) -> str:
        return f"<oprack fused function {self.__name__}>"


@overload
def fuse(function: Callable[..., Any], /, *, options: str = "", cache_size: int = ...) -> Fused: ...
@overload
def fuse(*, options: str = "", cache_size: int = ...) -> Callable[[Callable[..., Any]], Fused]: ...
def fuse(
    function: Callable[..., Any] | None = None,
    /,
    *,
    options: str = "",
    cache_size: int = DEFAULT_CACHE_SIZE,
) -> Fused | Callable[[Callable[..., Any]], Fused]:
    """Runs a function as one graph, whose elementwise steps become one kernel.

    The function is traced once for each set of dtypes and shapes, and of values of the arguments
    that are no tensors. The `cache_size` latest traces are kept. `options` are those of a graph
    file. A call also takes `out=`.
    """
    decorate = functools.partial(Fused, options=options, cache_size=cache_size)
    return decorate if function is None else decorate(function)


class _GraphRunner(_native.Callable):
    """Takes a graph file's inputs in order, and then the text of each parameter."""

    def __init__(self, path: Path) -> None:
        self.title = os.fsencode(path.name).decode(errors="replace")
        self._path = os.fsencode(path)
        self._take_calls(_native.Graph.from_file(self._path))

    def _attach(self) -> None:
        """A graph keeps the packs that it was read with, so after a rescan it is read again."""
        old, new = self.graph, _native.Graph.from_file(self._path)
        if (new.inputs, new.outputs, new.parameters) != (old.inputs, old.outputs, old.parameters):
            raise RuntimeError(
                f"{self.title} now has other inputs, outputs or parameters; make a new Graph of it"
            )
        self._take_calls(new)

    def _take_calls(self, graph: _native.Graph) -> None:
        self.graph = graph
        _native.attach_fused(self, self.title, tuple(graph.inputs), DEFAULT_CACHE_SIZE)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Program:
        inputs, outputs = self.graph.inputs, self.graph.outputs
        specs = [_values.spec_of(value, self.title, name) for name, value in zip(inputs, args)]
        return Program(
            graph=self.graph,
            tensors=inputs,
            outputs=outputs,
            gives_tuple=len(outputs) > 1,
            parameters=dict(zip(self.graph.parameters, args[len(inputs) :])),
            element_count=sum(math.prod(shape) for _, shape in specs),
        )

    def _divert(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise TypeError(
            f"{self.title}: a graph file has no gradients and cannot be traced; "
            "give it plain tensors, such as x.detach()"
        )


class Graph:
    """A graph file. Call it with its inputs, by position or name, and its parameters by name."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).absolute()
        self._runner = _GraphRunner(self.path)
        self.inputs = tuple(self._runner.graph.inputs)
        self.outputs = tuple(self._runner.graph.outputs)
        self.parameters = tuple(self._runner.graph.parameters)

    def __call__(self, /, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        title = self._runner.title
        by_name = (*self.inputs[len(args) :], *self.parameters)
        if len(args) > len(self.inputs) or kwargs.keys() != set(by_name):
            raise TypeError(
                f"{title} takes the inputs ({', '.join(self.inputs)}) and the parameters "
                f"({', '.join(self.parameters)}), but was given {len(args)} by position and "
                f"({', '.join(kwargs)}) by name"
            )
        inputs = (kwargs[name] for name in self.inputs[len(args) :])
        texts = (_tracing.value_text(kwargs[name], title, name) for name in self.parameters)
        return self._runner(*args, *inputs, *texts, out=out)

    def __reduce__(self) -> tuple[Any, ...]:
        return Graph, (self.path,)

    def __repr__(self) -> str:
        return f"oprack.Graph({str(self.path)!r})"
