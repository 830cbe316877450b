"""Calls operators on NumPy arrays."""

import numpy as np

import oprack

a = np.array([[1, 2j], [3, 4]], np.complex64)
c = np.ones((2, 2), np.complex64)

oprack.ops.blas.gemm(a, a, c, alpha=2j, beta=1, trans_a="C", out=c)
inverse, info = oprack.ops.blas.inverse_ex(a)
halves = oprack.ops.elementwise.mul(a.T, 0.5)

assert np.array_equal(c, 2j * a.conj().T @ a + 1)
assert info == 0
assert np.allclose(inverse @ a, np.eye(2), atol=1e-5)
assert np.array_equal(halves, a.T / 2)
print(c)
