"""Memory that belongs to another library, and the streams on which such libraries work."""

import contextlib
import sys
from typing import Any

from oprack import _native
from oprack._dtypes import is_instance

DLPACK_CPU = 1
DLPACK_CUDA = 2
DLPACK_CUDA_MANAGED = 13
# Values of DLPack's `stream` argument. NO_STREAM leaves all ordering to the consumer.
NO_STREAM = -1
LEGACY_STREAM = 1


def needing_events(cuda_streams: list[int]) -> list[int]:
    """Leaves out CUDA's legacy stream, the only one that the driver orders with oprack's own."""
    return [stream for stream in cuda_streams if stream > LEGACY_STREAM]


def current_streams(kind: str, index: int) -> list[int]:
    """The current streams of PyTorch and CuPy on a device, if those libraries are in use."""
    streams = []
    backend = getattr(sys.modules.get("torch"), kind, None) if kind in ("cuda", "npu") else None
    if backend and backend.is_initialized():
        streams.append(int(getattr(backend.current_stream(index), f"{kind}_stream") or 0))
    if kind != "cuda":
        return streams
    if cupy_cuda := sys.modules.get("cupy.cuda"):
        streams.append(cupy_cuda.get_current_stream(index).ptr)
    return needing_events(streams)


class Lender:
    """Keeps another library's memory alive. The extension calls these methods as it uses it."""

    # Whether the memory came in a capsule from before DLPack 1.0, which has no read-only flag.
    is_unversioned = False

    def is_read_only(self) -> bool:
        return False

    def address(self) -> int | None:
        """The present address of the first element, or None if the memory cannot move."""
        return None

    def prepare(self) -> bool:
        """Runs before work on an accelerator. Returns True if the host must wait for that work."""
        return False

    def note_write(self) -> None:
        """Runs before an operator writes to the memory."""

    def note_export(self) -> None:
        """Runs before the address is given to a consumer that keeps it."""


class DlpackLender(Lender):
    """An array that is reached through DLPack.

    CuPy's stream is among `current_streams`. Any other library's stream is unknown: exporting the
    array orders our work after that library's, and only waiting can order its later work after ours.
    """

    def __init__(self, array: Any, label: str, is_written: bool) -> None:
        self._array = array
        self._has_known_stream = is_instance(array, "cupy", "ndarray")
        self._is_export_fresh = True  # The first `prepare` follows this export at once.
        self._stream: dict[str, int] = {}
        device_type, index = array.__dlpack_device__()
        if self._has_known_stream:
            self._stream["stream"] = NO_STREAM
        elif device_type in (DLPACK_CUDA, DLPACK_CUDA_MANAGED):
            # The export makes the legacy stream wait, which would invalidate a graph capture.
            _native.check_no_capture(f"cuda:{index}", label)
            self._stream["stream"] = LEGACY_STREAM
        self.capsule = self._export({"copy": False} if is_written else {})
        self.is_unversioned = not _native.is_versioned_capsule(self.capsule)
        if is_written and self.is_read_only():
            raise ValueError(f"{label} is read-only, or its library cannot say that it is writable")

    def _export(self, options: dict[str, bool]) -> object:
        try:
            return self._array.__dlpack__(max_version=(1, 0), **self._stream, **options)
        except TypeError:
            return self._array.__dlpack__(**self._stream)

    def is_read_only(self) -> bool:
        """The array interfaces speak for a capsule that has no flags, as older CuPy's has none."""
        if not self.is_unversioned:
            return False  # The extension reads the capsule's own flag.
        for interface in ("__cuda_array_interface__", "__array_interface__"):
            with contextlib.suppress(AttributeError, LookupError, RuntimeError, TypeError):
                return bool(getattr(self._array, interface)["data"][1])
        return True

    def prepare(self) -> bool:
        if self._has_known_stream:
            return False
        if not self._is_export_fresh:
            self._export({})
        self._is_export_fresh = False
        return True
