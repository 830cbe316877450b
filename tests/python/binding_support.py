"""What the binding's tests share. Importing it turns the NPU emulator on."""

import os
import subprocess
import sys
import textwrap

import numpy as np

os.environ.setdefault("OPRACK_NPU_EMULATOR", "1")


def whole_numbers(*shape, dtype=np.float32, seed=0):
    """Small enough that sums of products are exact, so that results can be compared exactly."""
    parts = np.random.default_rng(seed).integers(-4, 5, (2, *shape))
    is_complex = np.dtype(dtype).kind == "c"
    return np.asarray(parts[0] + 1j * parts[1] if is_complex else parts[0]).astype(dtype)


def assert_same(got, want):
    np.testing.assert_array_equal(got, want, strict=True)


def run_python(source, *arguments, **environment):
    """Runs it in a new interpreter, which must end well and in silence on standard error."""
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)],
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, ""), f"status {done.returncode}\n{done.stderr}"
    return done.stdout


class Producer:
    """A library that speaks only DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()
