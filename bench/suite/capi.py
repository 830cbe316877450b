"""The part of oprack's C API that the benchmark needs, through ctypes."""

import ctypes
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from ctypes import (
    byref,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
    sizeof,
)
from pathlib import Path

import torch

NO_WORKSPACE_LIMIT = c_uint64(2**64 - 1)


class Dtype(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class Value(ctypes.Structure):
    _fields_ = (
        ("kind", c_int32),
        ("dtype", Dtype),
        ("real", c_double),
        ("imag", c_double),
        ("integer", c_int64),
        ("text", c_char_p),
        ("items", c_void_p),
        ("item_count", c_int64),
    )


class Options(ctypes.Structure):
    """The first fields of oprack_options; the rest read as zero."""

    _fields_ = (
        ("struct_size", c_uint32),
        ("flags", c_uint32),
        ("config_file", c_char_p),
        ("pack_paths", ctypes.POINTER(c_char_p)),
        ("pack_path_count", c_int32),
        ("num_threads", c_int32),
    )


class Catalog(ctypes.Structure):
    """The first fields of oprack_catalog."""

    _fields_ = (
        ("struct_size", c_uint32),
        ("folder_count", c_int32),
        ("pack_count", c_int32),
        ("operator_count", c_int32),
    )


class GraphStep(ctypes.Structure):
    """The first fields of oprack_graph_step."""

    _fields_ = (
        ("struct_size", c_uint32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("attribute_count", c_int32),
        ("op", c_char_p),
        ("inputs", ctypes.POINTER(c_char_p)),
        ("outputs", ctypes.POINTER(c_char_p)),
    )


class GraphCall(ctypes.Structure):
    """The first fields of oprack_graph_call."""

    _fields_ = (
        ("struct_size", c_uint32),
        ("input_count", c_int32),
        ("output_count", c_int32),
        ("parameter_count", c_int32),
        ("inputs", ctypes.POINTER(c_void_p)),
        ("outputs", ctypes.POINTER(c_void_p)),
    )


# An operator, the names of its inputs, and the name of its output.
Step = tuple[str, Sequence[str], str]


def array_of(addresses: Sequence[int | None]) -> "ctypes.Array[c_void_p]":
    return (c_void_p * len(addresses))(*addresses)


class Library:
    def __init__(self, build: Path) -> None:
        self.c = ctypes.CDLL(str(build.resolve() / "lib" / "liboprack.so"))
        for name in ("oprack_version", "oprack_last_error", "oprack_plan_kernel"):
            getattr(self.c, name).restype = c_char_p
        self.c.oprack_plan_workspace_bytes.restype = c_uint64
        self.c.oprack_value_text.restype = Value

    def check(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.c.oprack_last_error().decode(errors="replace"))

    @contextmanager
    def handle(self, kind: str, *arguments: object) -> Iterator[c_void_p]:
        """Calls oprack_KIND_create, and oprack_KIND_release at the end."""
        made = c_void_p()
        self.check(getattr(self.c, f"oprack_{kind}_create")(*arguments, byref(made)))
        try:
            yield made
        finally:
            getattr(self.c, f"oprack_{kind}_release")(made)


class Plan:
    """A planned call on PyTorch's buffers, on the default stream, which PyTorch shares."""

    def __init__(
        self,
        library: Library,
        handle: c_void_p,
        inputs: Sequence[torch.Tensor],
        output: torch.Tensor,
    ) -> None:
        self.kernel: str = library.c.oprack_plan_kernel(handle).decode()
        self._library = library
        self._inputs = inputs
        self._output = output
        # A workspace needs 256-byte alignment, which PyTorch's CPU memory lacks.
        self.workspace_bytes: int = library.c.oprack_plan_workspace_bytes(handle)
        self._workspace = torch.empty(
            self.workspace_bytes + 256, dtype=torch.uint8, device=output.device
        )
        self._arguments = (
            handle,
            array_of([tensor.data_ptr() for tensor in inputs]),
            array_of([output.data_ptr()]),
            None,
            c_void_p((self._workspace.data_ptr() + 255) // 256 * 256),
            None,
        )

    def __call__(self) -> torch.Tensor:
        self._library.check(self._library.c.oprack_plan_execute(*self._arguments))
        return self._output


class GraphPlan:
    """A compiled graph on PyTorch's buffers, with the same interface as Plan."""

    kernel = "graph"
    workspace_bytes = 0  # A compiled graph owns its workspace.

    def __init__(
        self, library: Library, handle: c_void_p, call: GraphCall, output: torch.Tensor
    ) -> None:
        self._library = library
        self._arguments = (handle, byref(call))
        self._output = output

    def __call__(self) -> torch.Tensor:
        self._library.check(self._library.c.oprack_compiled_graph_run(*self._arguments))
        return self._output


class Planner:
    """Makes plans on one device. They live until `owner` closes."""

    def __init__(self, library: Library, runtime: c_void_p, device: str, owner: ExitStack) -> None:
        self._library = library
        self._runtime = runtime
        self._owner = owner
        self._device = c_void_p()
        library.check(
            library.c.oprack_runtime_device(runtime, device.encode(), byref(self._device))
        )

    def plan(
        self,
        op: str,
        inputs: Sequence[torch.Tensor],
        output: torch.Tensor,
        attributes: Mapping[str, str],
    ) -> Plan:
        c = self._library.c
        operation = self._make(
            "operation",
            self._runtime,
            op.encode(),
            array_of([self._descriptor(tensor).value for tensor in inputs]),
            len(inputs),
            array_of([self._descriptor(output).value]),
            1,
        )
        for name, value in attributes.items():
            text = value.encode()
            self._library.check(
                c.oprack_operation_set_attribute(
                    operation, name.encode(), c.oprack_value_text(text)
                )
            )
        handle = self._make("plan", operation, self._device, None, NO_WORKSPACE_LIMIT)
        return Plan(self._library, handle, inputs, output)

    def plan_graph(
        self, steps: Sequence[Step], inputs: Sequence[torch.Tensor], output: torch.Tensor
    ) -> GraphPlan:
        """`inputs` are in the order in which the steps first name them."""
        c, check = self._library.c, self._library.check
        graph = self._make("graph", self._runtime)
        for op, reads, result in steps:
            names = (c_char_p * len(reads))(*(name.encode() for name in reads))
            results = (c_char_p * 1)(result.encode())
            step = GraphStep(sizeof(GraphStep), len(reads), 1, 0, op.encode(), names, results)
            check(c.oprack_graph_add_step(graph, byref(step)))
        check(c.oprack_graph_add_output(graph, steps[-1][2].encode()))
        compiled = c_void_p()
        check(c.oprack_graph_compile(graph, self._device, byref(compiled)))
        self._owner.callback(c.oprack_compiled_graph_release, compiled)
        given = array_of([self._wrap(tensor).value for tensor in inputs])
        wanted = array_of([self._wrap(output).value])
        call = GraphCall(sizeof(GraphCall), len(inputs), 1, 0, given, wanted)
        return GraphPlan(self._library, compiled, call, output)

    def _make(self, kind: str, *arguments: object) -> c_void_p:
        return self._owner.enter_context(self._library.handle(kind, *arguments))

    def _layout(self, tensor: torch.Tensor) -> tuple[object, ...]:
        dtype = Dtype()
        name = str(tensor.dtype).removeprefix("torch.").encode()
        self._library.check(self._library.c.oprack_dtype_parse(name, byref(dtype)))
        extents = c_int64 * tensor.ndim
        return dtype, tensor.ndim, extents(*tensor.shape), extents(*tensor.stride())

    def _descriptor(self, tensor: torch.Tensor) -> c_void_p:
        address = tensor.data_ptr()
        return self._make("descriptor", *self._layout(tensor), min(address & -address, 256))

    def _wrap(self, tensor: torch.Tensor) -> c_void_p:
        c, made = self._library.c, c_void_p()
        data = c_void_p(tensor.data_ptr())
        self._library.check(
            c.oprack_tensor_wrap(self._device, data, *self._layout(tensor), None, None, byref(made))
        )
        self._owner.callback(c.oprack_tensor_release, made)
        return made
