"""Fuses operators into one kernel, saves the graph, runs the file, and updates an array."""

from typing import Any

import numpy as np

import oprack


@oprack.fuse
def stays_finite(x: Any, y: Any) -> Any:
    return oprack.ops.math.is_finite(x**y * 2 + x)


x = np.array([2, 300], np.float16)
y = np.array([2, 2], np.float16)
ok = stays_finite(x, y)

stays_finite.save("stays_finite.toml", x, y)
same = oprack.Graph("stays_finite.toml")(x, y=y)

assert ok.tolist() == same.tolist() == [True, False]
print(ok)


@oprack.fuse
def descend(weights: Any, gradient: Any) -> None:
    weights -= 0.1 * gradient


weights = np.ones(2)
descend(weights, np.array([10.0, 5.0]))
assert weights.tolist() == [0, 0.5]
