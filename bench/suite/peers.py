"""The peers that PyTorch and NumPy do not reach: OpenBLAS, cuBLAS and ONNX Runtime."""

import ctypes
import functools
import importlib
import importlib.util
import os
from collections.abc import Callable
from ctypes import byref, c_int32, c_int64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import torch

from suite.timing import Contender

LARGEST_MATINV = 32


def address(tensor: torch.Tensor) -> c_void_p:
    return c_void_p(tensor.data_ptr())


@dataclass(frozen=True)
class OpenBlas:
    path: Path
    suffix: str  # The symbol suffix: "64_" for the ILP64 interface.

    def symbol(self, name: str) -> str:
        return f"scipy_{name}{self.suffix}"

    def version(self) -> str:
        get_config = ctypes.CDLL(str(self.path))[self.symbol("openblas_get_config")]
        get_config.restype = ctypes.c_char_p
        return " ".join(get_config().decode().split()[1:])

    def gemm(self, a: torch.Tensor, b: torch.Tensor, out: torch.Tensor) -> Contender:
        """For square, row-major matrices of f32 or c64."""
        name = self.symbol("cblas_cgemm" if a.is_complex() else "cblas_sgemm")
        function = ctypes.CDLL(str(self.path))[name]
        n = c_int64(len(a)) if self.suffix else c_int32(len(a))
        pair = ctypes.c_float * 2
        one, zero = (pair(x, 0) if a.is_complex() else ctypes.c_float(x) for x in (1, 0))
        row_major, as_it_is = 101, 111
        arguments = (row_major, as_it_is, as_it_is, n, n, n, one)
        operands = (address(a), n, address(b), n, zero, address(out), n)

        def call() -> torch.Tensor:
            function(*arguments, *operands)
            return out

        return Contender("OpenBLAS", call)


@functools.cache
def find_openblas() -> OpenBlas | None:
    """Finds the library in the scipy-openblas32 wheel, or else in NumPy's wheel."""
    for module, pattern, suffix in (
        ("scipy_openblas32", "lib/libscipy_openblas*.so", ""),
        ("numpy", "../numpy.libs/libscipy_openblas64_*.so", "64_"),
    ):
        spec = importlib.util.find_spec(module)
        if spec and spec.origin:
            for path in Path(spec.origin).parent.glob(pattern):
                return OpenBlas(path.resolve(), suffix)
    return None


def check_cublas(status: int) -> None:
    if status != 0:
        raise RuntimeError(f"cuBLAS failed with status {status}")


@functools.cache
def open_cublas() -> tuple[ctypes.CDLL, c_void_p]:
    """Returns the cuBLAS library that PyTorch has loaded, and a handle on the default stream."""
    ones = torch.ones(8, 8, device="cuda")
    torch.matmul(ones, ones)
    mapped = Path("/proc/self/maps").read_text().splitlines()
    paths = [line[line.index("/") :] for line in mapped if "/libcublas.so" in line]
    if not paths:
        raise RuntimeError("PyTorch has loaded no libcublas.so")
    library = ctypes.CDLL(paths[0])
    handle = c_void_p()
    check_cublas(library.cublasCreate_v2(byref(handle)))
    return library, handle


def matrix_addresses(matrices: torch.Tensor) -> torch.Tensor:
    indices = torch.arange(len(matrices), dtype=torch.int64, device=matrices.device)
    return indices * matrices[0].nbytes + matrices.data_ptr()


def cublas_inverse(a: torch.Tensor, out: torch.Tensor) -> Contender:
    """cuBLAS reads each c64 matrix as its transpose, and so writes the transpose of the inverse."""
    library, handle = open_cublas()
    batch, n, _ = a.shape
    factors = torch.empty_like(a)
    factor_pointers, out_pointers = matrix_addresses(factors), matrix_addresses(out)
    pivots = torch.empty(batch, n, dtype=torch.int32, device=a.device)
    info = torch.empty(batch, dtype=torch.int32, device=a.device)

    def call() -> torch.Tensor:
        common = (handle, n, address(factor_pointers), n, address(pivots))
        check_cublas(library.cublasCgetrfBatched(*common, address(info), batch))
        check_cublas(
            library.cublasCgetriBatched(*common, address(out_pointers), n, address(info), batch)
        )
        return out

    return Contender("cuBLAS", call, reset=lambda: factors.copy_(a))


def cublas_matinv(a: torch.Tensor, out: torch.Tensor) -> Contender:
    library, handle = open_cublas()
    batch, n, _ = a.shape
    pointers, out_pointers = matrix_addresses(a), matrix_addresses(out)
    info = torch.empty(batch, dtype=torch.int32, device=a.device)

    def call() -> torch.Tensor:
        operands = (address(pointers), n, address(out_pointers), n, address(info))
        check_cublas(library.cublasCmatinvBatched(handle, n, *operands, batch))
        return out

    return Contender("cuBLAS matinv", call)


def cuda_graph(call: Callable[[torch.Tensor], torch.Tensor], out: torch.Tensor) -> Contender:
    """PyTorch's own launches, captured once and replayed."""
    call(out)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = call(out)

    def replay() -> torch.Tensor:
        graph.replay()
        return result

    return Contender("CUDA graph", replay)


ONNX_BODIES = {
    "is_inf": "out = IsInf(x)",
    "is_finite": "i = IsInf(x) n = IsNaN(x) either = Or(i, n) out = Not(either)",
}


def onnx_predicate(name: str, x: torch.Tensor, out: torch.Tensor) -> Contender:
    """For a vector of f16 on the CPU."""
    parser = importlib.import_module("onnx.parser")
    onnxruntime = importlib.import_module("onnxruntime")
    onnxruntime.disable_telemetry_events()
    model = parser.parse_model(
        '<ir_version: 9, opset_import: ["" : 20]>'
        f"predicate (float16[N] x) => (bool[N] out) {{ {ONNX_BODIES[name]} }}"
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    binding = session.io_binding()
    binding.bind_cpu_input("x", x.numpy())
    binding.bind_output("out", "cpu", 0, out.numpy().dtype, tuple(out.shape), out.data_ptr())

    def call() -> torch.Tensor:
        session.run_with_iobinding(binding)
        return out

    return Contender("ONNX Runtime", call)
