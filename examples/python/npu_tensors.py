"""Reaches an NPU from NumPy. With OPRACK_NPU_EMULATOR=1 it needs no hardware."""

import numpy as np

import oprack

a = oprack.Tensor(np.eye(3, dtype=np.float32)).to("npu")
product = oprack.ops.blas.gemm(a, a, alpha=2).numpy()

assert np.array_equal(product, 2 * np.eye(3))
print(a, product, sep="\n")
