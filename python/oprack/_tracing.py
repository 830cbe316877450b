"""Records the operators that a function calls, as the steps of a graph."""

import json
import math
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, NoReturn

from oprack import _native, _values
from oprack._dtypes import Spec
from oprack._operator import Operator, operator
from oprack._schema import Attribute, python_name
from oprack._values import is_number


class Step(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, str]


class Program(NamedTuple):
    """What the extension needs to run a graph, for one kind of call."""

    graph: _native.Graph
    tensors: Sequence[str]  # the graph's names for the tensor arguments, then for `captured`
    outputs: Sequence[str]
    gives_tuple: bool
    parameters: dict[str, str]
    element_count: int
    captured: Sequence[object] = ()
    output_specs: Sequence[Spec] = ()  # if there are none, the core works out this and the next
    can_meet_bad_data: bool = False
    fixed_arguments: Sequence[object] = ()  # held, since the call's key may have their addresses


def value_text(value: Any, title: str, name: str, is_dtype: bool = False) -> str:
    """An attribute, a parameter or a number, as the core reads it from text."""
    if not isinstance(value, str | bool):
        value = _values.plain_attribute(value, is_dtype, title, name)
    return str(int(value) if isinstance(value, bool) else value)


class Trace:
    def __init__(self, title: str) -> None:
        self.title = title
        self.is_open = True
        self.steps: list[Step] = []
        self.constants: dict[str, str] = {}
        self.tensors: list[str] = []
        self.captured: dict[int, tuple[object, Traced]] = {}
        self.fixed_arguments: list[object] = []
        self.outputs: list[Traced] = []
        self.gives_tuple = False
        self.can_meet_bad_data = False
        self.element_count = 0
        self._names: set[str] = set()

    def _new_name(self, wanted: str) -> str:
        name = base = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        if name in self._names:
            name = f"{base}-{len(self._names)}"
        self._names.add(name)
        return name

    def _new_value(self, name: str, spec: Spec) -> "Traced":
        self.element_count += math.prod(spec.shape)
        return Traced(self, self._new_name(name), spec)

    def add_input(self, name: str, spec: Spec) -> "Traced":
        value = self._new_value(name, spec)
        self.tensors.append(value._name)
        return value

    def _own(self, tensor: object, title: str, name: str) -> "Traced":
        """A tensor from outside becomes an input, so that later changes to it are seen."""
        if not self.is_open or (isinstance(tensor, Traced) and tensor._trace is not self):
            raise TypeError(f"{title}: a traced value is used outside the call that it belongs to")
        if isinstance(tensor, Traced):
            return tensor
        if id(tensor) not in self.captured:
            spec = _values.spec_of(tensor, title, name)
            self.captured[id(tensor)] = tensor, self.add_input("captured", spec)
        return self.captured[id(tensor)][1]

    def _add_step(
        self, op: str, inputs: Iterable[str], specs: Iterable[Spec], attributes: dict[str, str]
    ) -> tuple["Traced", ...]:
        results = tuple(self._new_value(op.partition(".")[2], spec) for spec in specs)
        names = tuple(result._name for result in results)
        self.steps.append(Step(op, tuple(inputs), names, attributes))
        return results

    def view(
        self, op: str, of: "Traced", shape: Iterable[int], /, **attributes: object
    ) -> "Traced":
        texts = {name: str(value) for name, value in attributes.items()}
        inputs = [self._own(of, op, "x")._name]
        return self._add_step(op, inputs, [Spec(of.dtype, tuple(shape))], texts)[0]

    def record(self, op: Operator, arguments: dict[str, Any]) -> Any:
        schema = op.schema
        out = list(op.__signature__.parameters)[len(schema.inputs) + len(schema.attributes)]
        if arguments.pop(out, None) is not None:
            raise TypeError(f"{op.name}: out= has no meaning within {self.title}, which is fused")
        keywords = [python_name(operand.name) for operand in schema.inputs]
        tensors = {
            keyword: self._own(value, op.name, keyword)
            for keyword in keywords
            if (value := arguments.get(keyword)) is not None and not is_number(value)
        }
        specs = {keyword: tensor._spec for keyword, tensor in tensors.items()}
        input_specs, output_specs = op._inference(**{**arguments, **specs})

        inputs = []
        for keyword, spec in zip(keywords, input_specs):
            if keyword in tensors or spec is None:
                inputs.append(tensors[keyword]._name if spec else "")
            else:
                inputs.append(self._add_constant(arguments[keyword], spec[0]))
        while not inputs[-1]:
            inputs.pop()
        attributes = {
            attribute.name: _attribute_text(value, attribute, op.name)
            for attribute in schema.attributes
            if (value := arguments.get(python_name(attribute.name))) is not None
        }
        self.can_meet_bad_data |= schema.data_error
        results = self._add_step(op.name, inputs, (Spec(*one) for one in output_specs), attributes)
        return results[0] if len(results) == 1 else results

    def _add_constant(self, number: Any, dtype: str) -> str:
        if not dtype.startswith("c"):
            number = number.real
        name = self._new_name("constant")
        self.constants[name] = f"{value_text(number, self.title, name).strip('()')}:{dtype}"
        return name

    def finish(self, result: object) -> None:
        self.gives_tuple = isinstance(result, tuple | list)
        for value in result if isinstance(result, tuple | list) else [result]:
            output = self._own(value, self.title, "a result")
            # The graph copies a view, so each result has memory of its own.
            if output._name in self.tensors or any(output is other for other in self.outputs):
                output = output.permute(*range(output.ndim))
            self.outputs.append(output)
        if not self.outputs:
            raise TypeError(f"{self.title} must return a tensor, or a tuple of some")

    def program(self, options: str) -> Program:
        names = [output._name for output in self.outputs]
        return Program(
            graph=_native.Graph.from_steps(self.steps, self.constants, names, options),
            tensors=self.tensors,
            outputs=names,
            gives_tuple=self.gives_tuple,
            parameters={},
            element_count=self.element_count,
            captured=[tensor for tensor, _ in self.captured.values()],
            output_specs=[output._spec for output in self.outputs],
            can_meet_bad_data=self.can_meet_bad_data,
            fixed_arguments=self.fixed_arguments,
        )

    def toml(self, options: str, constants: dict[str, str]) -> str:
        def quoted(value: object) -> str:
            return json.dumps(value, ensure_ascii=False)

        lines = [f"options = {quoted(options)}"] if options else []
        lines.append(f"outputs = {quoted([output._name for output in self.outputs])}")
        if constants := {**self.constants, **constants}:
            lines += ["", "[constants]", *(f"{k} = {quoted(v)}" for k, v in constants.items())]
        for step in self.steps:
            lines += ["", "[[step]]", f"op = {quoted(step.op)}", f"inputs = {quoted(step.inputs)}"]
            if step.attributes:
                pairs = ", ".join(f"{k} = {quoted(v)}" for k, v in step.attributes.items())
                lines.append(f"attrs = {{ {pairs} }}")
            lines.append(f"outputs = {quoted(step.outputs)}")
        return "\n".join(lines) + "\n"


def _attribute_text(value: object, attribute: Attribute, title: str) -> str:
    if attribute.kind == "enum" and isinstance(value, bool):
        return str(value).lower()
    return value_text(value, title, attribute.name, attribute.kind == "dtype")


def _apply(name: str, *args: object) -> "Traced":
    result: Traced = operator(name)(*args)
    return result


def _binary(name: str, is_reflected: bool = False) -> Any:
    def method(self: "Traced", other: object) -> "Traced":
        return _apply(name, other, self) if is_reflected else _apply(name, self, other)

    return method


def _division(is_whole: bool, is_reflected: bool = False) -> Any:
    """elementwise.div rounds integer quotients down, so it is / for floats and // for integers."""
    divide = _binary("elementwise.div", is_reflected)

    def method(self: "Traced", other: object) -> Any:
        if (self.dtype[0] in "iu") != is_whole:
            raise TypeError(
                f"{'//' if is_whole else '/'} is not traced for {self.dtype}; "
                "/ takes floats and // takes integers, so cast first"
            )
        return divide(self, other)

    return method


def _logical(name: str) -> Any:
    def method(*operands: Any) -> "Traced":
        if operands[0].dtype != "bool":
            raise TypeError(f"& | ^ and ~ are traced for bool only, not for {operands[0].dtype}")
        return _apply(name, *operands)

    return method


class Traced(_values.Diverting):
    """Stands for a tensor while a fused function is traced. It has a dtype and a shape."""

    __slots__ = ("_name", "_spec", "_trace")
    # With this, array + traced comes to __radd__.
    __array_ufunc__ = None
    __hash__ = object.__hash__

    def __init__(self, trace: Trace, name: str, spec: Spec) -> None:
        self._trace = trace
        self._name = name
        self._spec = spec

    def _take_call(self, op: Operator, arguments: dict[str, Any]) -> Any:
        return self._trace.record(op, arguments)

    @property
    def dtype(self) -> str:
        return self._spec.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    __add__, __radd__ = _binary("elementwise.add"), _binary("elementwise.add", True)
    __sub__, __rsub__ = _binary("elementwise.sub"), _binary("elementwise.sub", True)
    __mul__, __rmul__ = _binary("elementwise.mul"), _binary("elementwise.mul", True)
    __matmul__, __rmatmul__ = _binary("blas.gemm"), _binary("blas.gemm", True)
    __truediv__, __rtruediv__ = _division(False), _division(False, True)
    __floordiv__, __rfloordiv__ = _division(True), _division(True, True)
    __rpow__ = _binary("math.pow", True)
    __eq__, __ne__ = _binary("elementwise.equal"), _binary("elementwise.not_equal")
    __lt__, __le__ = _binary("elementwise.less"), _binary("elementwise.less_equal")
    __gt__, __ge__ = _binary("elementwise.greater"), _binary("elementwise.greater_equal")
    __and__ = __rand__ = _logical("elementwise.logical_and")
    __or__ = __ror__ = _logical("elementwise.logical_or")
    __xor__ = __rxor__ = _logical("elementwise.logical_xor")
    __invert__ = _logical("elementwise.logical_not")

    def __pow__(self, exponent: object) -> "Traced":
        return _apply("math.pows" if is_number(exponent) else "math.pow", self, exponent)

    def __neg__(self) -> "Traced":
        return _apply("elementwise.neg", self)

    def __pos__(self) -> "Traced":
        return self

    def __abs__(self) -> "Traced":
        return _apply("elementwise.abs", self)

    def permute(self, *axes: int) -> "Traced":
        """Axis i of the view is axis axes[i] of this."""
        order = [axis + self.ndim if axis < 0 else axis for axis in axes]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{axes} is no order of {self.ndim} axes")
        return self._trace.view("view.transpose", self, (self.shape[a] for a in order), axes=order)

    @property
    def T(self) -> "Traced":
        return self.permute(*reversed(range(self.ndim)))

    @property
    def mT(self) -> "Traced":
        return self.permute(*range(self.ndim - 2), -1, -2)

    def reshape(self, *shape: Any) -> "Traced":
        """A view, so the call fails if the strides would need a copy. One extent may be -1."""
        extents = list(shape[0] if len(shape) == 1 and isinstance(shape[0], Iterable) else shape)
        count = math.prod(self.shape)
        if extents.count(-1) == 1 and (known := -math.prod(extents)) > 0:
            extents[extents.index(-1)] = count // known
        if math.prod(extents) != count or min(extents, default=0) < 0:
            raise ValueError(f"a tensor of shape {self.shape} cannot be reshaped to {shape}")
        return self._trace.view("view.reshape", self, extents, shape=[int(e) for e in extents])

    def __getitem__(self, index: Any) -> "Traced":
        parts = list(index) if isinstance(index, tuple) else [index]
        for at, part in enumerate(parts):
            if part is ...:
                parts[at : at + 1] = [slice(None)] * (self.ndim - len(parts) + 1)
                break
        if len(parts) > self.ndim or not all(isinstance(part, slice) for part in parts):
            raise TypeError(f"a traced value takes a slice for each of its axes, not {index!r}")
        view = self
        for axis, part in enumerate(parts):
            if part != slice(None):
                shape = list(view.shape)
                shape[axis] = len(range(shape[axis])[part])
                ends = {"start": part.start, "stop": part.stop, "step": part.step}
                given = {name: int(end) for name, end in ends.items() if end is not None}
                view = self._trace.view("view.slice", view, shape, axis=axis, **given)
        return view

    def _refuse_value(self, *args: object, **kwargs: object) -> NoReturn:
        raise TypeError(
            f"a traced value has no data while {self._trace.title} is traced, so only oprack's "
            "operators can take it; to choose between values, use elementwise.select"
        )

    __bool__ = __int__ = __float__ = __complex__ = __array__ = _refuse_value

    def __repr__(self) -> str:
        return f"Traced({self._name}, dtype={self.dtype!r}, shape={self.shape})"
