"""Records the operators that a function calls, as the steps of a graph.

A graph assigns each name once, so an in-place update gives the traced value a new name. All views
of one tensor share a Memory, whose version tells a view that an update has left it out of date.
"""

import json
import math
import re
import sys
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from oprack import _values
from oprack._dtypes import Spec, is_instance
from oprack._operator import Operator
from oprack._promotion import Library, library_of
from oprack._schema import Attribute, is_elementwise, python_name


class Step(NamedTuple):
    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: dict[str, str]


@dataclass
class Memory:
    is_input: bool
    version: int = 0  # The number of in-place updates so far.


class Value(_values.Diverting):
    """The state of a traced value. The subclass Traced adds Python's operators."""

    __slots__ = (
        "_is_scalar",
        "_is_view",
        "_library",
        "_memory",
        "_name",
        "_spec",
        "_trace",
        "_version",
    )

    def __init__(self, trace: "Trace[Any]", name: str, spec: Spec, library: Library) -> None:
        self._trace = trace
        self._name = name
        self._spec = spec
        self._library = library
        self._memory = Memory(is_input=False)
        self._version = 0
        self._is_view = False
        self._is_scalar = False  # It stands for a NumPy scalar, which is immutable.

    def _take_call(self, op: Operator, arguments: dict[str, Any]) -> Any:
        return self._trace.record(op, arguments)


V = TypeVar("V", bound=Value)
E = TypeVar("E", bound=Exception)


class Captured(NamedTuple):
    tensor: Any
    value: Value
    fingerprint: int | None


def value_text(value: Any, title: str, name: str, is_dtype: bool = False) -> str:
    """An attribute, a parameter or a number, as text that the core can parse."""
    if not isinstance(value, str | bool):
        value = _values.plain_attribute(value, is_dtype, title, name)
    return str(int(value) if isinstance(value, bool) else value)


def _attribute_text(value: object, attribute: Attribute, title: str) -> str:
    if attribute.kind == "enum" and isinstance(value, bool):
        return str(value).lower()
    return value_text(value, title, attribute.name, attribute.kind == "dtype")


def _calling_site() -> tuple[int, int]:
    """The id of the innermost code object outside this package, and its current byte offset."""
    frame = sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame = frame.f_back
    return id(frame.f_code), frame.f_lasti


def _records_gradients() -> bool:
    return "torch" in sys.modules and bool(sys.modules["torch"].is_grad_enabled())


def _numpy_traps() -> set[str]:
    """The floating-point errors on which NumPy's arithmetic raises or calls a handler."""
    modes = sys.modules["numpy"].geterr() if "numpy" in sys.modules else {}
    return {error for error, mode in modes.items() if mode in ("raise", "call", "log")}


class Trace(Generic[V]):
    """`checks_arrays` detects writes to captured NumPy arrays, at the cost of reading them."""

    def __init__(self, title: str, value_type: type[V], checks_arrays: bool) -> None:
        self.title = title
        self.is_open = True
        self.steps: list[Step] = []
        self.constants: dict[str, str] = {}
        self.inputs: list[tuple[str, V]] = []  # The tensor arguments, then the captured tensors.
        self.captured: dict[int, Captured] = {}  # By the tensor's id.
        self.receipts: dict[tuple[int, int], list[int]] = {}  # Those ids, by calling site.
        self.outputs: list[V] = []  # The results, then the new values of updated arguments.
        self.updated: list[int] = []  # Positions in `inputs`.
        self.gives_tuple = False
        self.specs: dict[str, Spec] = {}  # Of every value but the constants, by name.
        # Some step ran with gradients off, though the caller's are on.
        self.stops_gradients = False
        self.has_tensor_attribute = False
        self.depends_on_autocast = False
        # Names a mode that was on at some step and that only the plain function can follow.
        self.unfollowed_mode = ""
        self.refusal: Exception | None = None  # The first error that only tracing causes.
        self.pytorch_device_type = ""  # Empty if no input is a PyTorch tensor.
        self.loop_shapes: set[tuple[int, ...] | None] = set()  # None for a step not elementwise.
        self.element_count = 0
        self._value_type = value_type
        self._checks_arrays = checks_arrays
        self._names: set[str] = set()
        self._caller_records_gradients = _records_gradients()
        self._caller_traps = _numpy_traps()

    def close(self) -> None:
        """Breaks the reference cycles with the values, so that tensors are freed at once."""
        self.is_open = False
        self.inputs, self.captured, self.outputs = [], {}, []
        self.refusal = None

    def refuse(self, error: E) -> E:
        """Returns the error, and makes the trace fail even if the function catches it."""
        if self.is_open and self.refusal is None:
            self.refusal = error
        return error

    @property
    def captured_tensors(self) -> list[Any]:
        return [each.tensor for each in self.captured.values()]

    def _new_name(self, wanted: str) -> str:
        name = base = re.sub(r"[^A-Za-z0-9_]", "_", wanted)
        if name in self._names:
            name = f"{base}-{len(self._names)}"
        self._names.add(name)
        return name

    def _new_value(self, name: str, spec: Spec, library: Library) -> V:
        self.element_count += math.prod(spec.shape)
        name = self._new_name(name)
        self.specs[name] = spec
        return self._value_type(self, name, spec, library)

    def add_input(self, name: str, tensor: Any, label: str) -> V:
        """Makes a traced value for a tensor or a Spec. Error messages call it `label`."""
        if is_instance(tensor, "numpy", "matrix"):
            raise self.refuse(
                TypeError(f"{self.title}: {label} is a numpy.matrix; numpy.asarray converts it")
            )
        if isinstance(tensor, Spec):
            spec = tensor = _values.plain_spec(tensor, self.title, label)
        else:
            spec = _values.spec_of(tensor, self.title, label)
        value = self._new_value(name, spec, library_of(tensor))
        value._memory.is_input = True
        if value._library is Library.TORCH:
            self.pytorch_device_type = tensor.device.type
        self.inputs.append((value._name, value))
        return value

    def _fingerprint(self, tensor: Any) -> int | None:
        """A number that changes when the tensor is written, where one can be had."""
        if is_instance(tensor, "torch", "Tensor"):
            return None if tensor.is_inference() else int(tensor._version)
        if self._checks_arrays and is_instance(tensor, "numpy", "ndarray"):
            return zlib.crc32(tensor.ravel("K").view("u1"))
        return None

    def read(self, tensor: Any, label: str) -> V:
        """The traced value for an operand. An outside tensor becomes an input of the graph."""
        is_traced = isinstance(tensor, Value)
        if not self.is_open or (is_traced and tensor._trace is not self):
            raise TypeError(f"{self.title}: a traced value is used outside the call that made it")
        if not is_traced:
            self.receipts.setdefault(_calling_site(), []).append(id(tensor))
            if id(tensor) not in self.captured:
                value = self.add_input("captured", tensor, label)
                self.captured[id(tensor)] = Captured(tensor, value, self._fingerprint(tensor))
            tensor = self.captured[id(tensor)].value
        if tensor._version != tensor._memory.version:
            message = (
                f"{self.title}: a value is read after its memory was updated through another "
                "view, which cannot be traced; write y = y + 1 in place of y += 1"
            )
            raise self.refuse(TypeError(message))
        result: V = tensor
        return result

    def _add_step(
        self,
        op: str,
        inputs: Iterable[str],
        specs: Iterable[Spec | None],
        attributes: dict[str, str],
        library: Library,
    ) -> tuple[Any, ...]:
        """Returns a value for each spec, and None for an output that is omitted."""
        if library is Library.NUMPY and _numpy_traps() - self._caller_traps:
            self.unfollowed_mode = "numpy.errstate"
        if library is Library.TORCH and _records_gradients() > self._caller_records_gradients:
            self.unfollowed_mode = "torch.enable_grad"
        self.stops_gradients |= _records_gradients() < self._caller_records_gradients
        stem = op.partition(".")[2]
        results = tuple(spec and self._new_value(stem, spec, library) for spec in specs)
        names = tuple("" if result is None else result._name for result in results)
        self.steps.append(Step(op, tuple(inputs), names, attributes))
        return results

    def view(self, op: str, of: V, shape: Iterable[int], /, **attributes: object) -> V:
        texts = {name: str(value) for name, value in attributes.items()}
        spec = Spec(of._spec.dtype, tuple(shape))
        view: V = self._add_step(op, [self.read(of, "x")._name], [spec], texts, of._library)[0]
        view._memory, view._version, view._is_view = of._memory, of._version, True
        self.loop_shapes.add(None)
        return view

    def capture_untransposed(self, key: int, tensor: Any, axes: list[int]) -> None:
        """Replaces a captured view, `tensor.permute(axes)`, with the tensor and a step."""
        view = self.captured[key].value
        at = [name for name, _ in self.inputs].index(view._name)
        value = self.add_input("captured", tensor, "a tensor")
        self.inputs[at] = self.inputs[-1]
        del self.inputs[-1]
        self.captured[key] = Captured(tensor, value, self._fingerprint(tensor))
        step = Step("view.transpose", (value._name,), (view._name,), {"axes": str(axes)})
        self.steps.insert(0, step)
        self.loop_shapes.add(None)

    def copy(self, of: V) -> V:
        """A value with memory of its own. It needs no step, as nothing overwrites a name."""
        if of._memory.is_input:
            # The copy may be read after an update, which must then not be written in place.
            self.loop_shapes.add(None)
        return self._value_type(self, self.read(of, "x")._name, of._spec, of._library)

    def update(self, target: V, result: V) -> None:
        """Records `target[...] = result`."""
        if target._memory.is_input and target._is_view:
            raise TypeError(
                f"{self.title}: an in-place update of a view of an argument cannot be traced; "
                "pass the view as the argument, or write y = y + 1 in place of y += 1"
            )
        target._name = result._name
        target._memory.version += 1
        target._version = target._memory.version

    def record(self, op: Operator, arguments: dict[str, Any]) -> Any:
        schema = op.schema
        out = list(op.__signature__.parameters)[len(schema.inputs) + len(schema.attributes)]
        outs = op._outs(arguments.pop(out, None))
        if any(entry is not None and entry is not _values.OMIT for entry in outs):
            message = f"{op.name}: out= has no meaning within {self.title}, which is fused"
            raise self.refuse(TypeError(message))
        keywords = [python_name(operand.name) for operand in schema.inputs]
        tensors = {
            keyword: self.read(value, f"{keyword} of {op.name}")
            for keyword in keywords
            if (value := arguments.get(keyword)) is not None and not _values.is_number(value)
        }
        specs = {keyword: tensor._spec for keyword, tensor in tensors.items()}
        input_specs, output_specs, _ = op._inference(**{**arguments, **specs})

        inputs = []
        for keyword, spec in zip(keywords, input_specs):
            if keyword in tensors or spec is None:
                inputs.append(tensors[keyword]._name if spec else "")
            else:
                inputs.append(self._add_constant(arguments[keyword], spec[0]))
        while not inputs[-1]:
            inputs.pop()
        attributes = {}
        for attribute in schema.attributes:
            if (value := arguments.get(python_name(attribute.name))) is not None:
                attributes[attribute.name] = _attribute_text(value, attribute, op.name)
                self.has_tensor_attribute |= _values.is_tensor(value)

        self.loop_shapes.add(
            output_specs[0][1] if is_elementwise(schema) and not schema.aligns_by_modes else None
        )
        library = max(tensor._library for tensor in tensors.values())
        outputs = (None if entry else Spec(*spec) for spec, entry in zip(output_specs, outs))
        results = self._add_step(op.name, inputs, outputs, attributes, library)
        return results[0] if len(results) == 1 else results

    def _add_constant(self, number: Any, dtype: str) -> str:
        if not dtype.startswith("c"):
            number = number.real
        name = self._new_name("constant")
        self.constants[name] = f"{value_text(number, self.title, name).strip('()')}:{dtype}"
        return name

    def finish(self, result: object) -> None:
        """Takes the function's result, which may be None if it has updated an argument."""
        if self.refusal:
            raise TypeError(
                f"{self.title} cannot be traced, as it would differ from the plain function "
                f"after this: {self.refusal}"
            ) from self.refusal
        self.updated = [at for at, (_, value) in enumerate(self.inputs) if value._version]
        self.gives_tuple = isinstance(result, tuple | list)
        results = list(result) if isinstance(result, tuple | list) else [result]
        if result is None and self.updated:
            results = []
        elif not results:
            raise TypeError(f"{self.title} must return a tensor, or a tuple of some")
        updates = [self.inputs[at][1] for at in self.updated]
        values = [self.read(value, "a result") for value in results]
        taken = {name for name, _ in self.inputs} | {value._name for value in updates}
        for value in values:
            if value._name in taken:
                # The graph copies an output that is a view, so each result gets its own memory.
                axes = list(range(len(value._spec.shape)))
                shapes = set(self.loop_shapes)
                value = self.view("view.transpose", value, value._spec.shape, axes=axes)
                if any(value._memory is update._memory for update in updates):
                    self.loop_shapes = shapes
            taken.add(value._name)
            self.outputs.append(value)
        self.outputs += updates
        for tensor, _, fingerprint in self.captured.values():
            if self._fingerprint(tensor) != fingerprint:
                raise TypeError(
                    f"{self.title} writes to a tensor after combining it with a traced value, "
                    "but the graph would read only its last values; write to a copy"
                )

    def toml(self, options: str, inputs: Sequence[str], constants: dict[str, str]) -> str:
        def quoted(value: object) -> str:
            return json.dumps(value, ensure_ascii=False)

        lines = [f"options = {quoted(options)}"] if options else []
        lines.append(f"inputs = {quoted(inputs)}")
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
