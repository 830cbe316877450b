"""Inverts a batch of matrices chunk by chunk, on the worker processes of a Dask cluster."""

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import oprack


def worst_residual(count: int, n: int, chunk: int) -> float:
    """The largest entry of a a^-1 - I, over random matrices that no one process holds."""
    # A chunk holds whole matrices: only the batch axis is split.
    noise = da.random.default_rng(0).standard_normal((count, n, n), chunks=(chunk, n, n))
    a = noise + n * np.eye(n)
    # An operator pickles as its name, and each worker runs it with its own runtime.
    inverses = da.map_blocks(oprack.ops.blas.inverse, a, dtype=a.dtype)
    products = da.map_blocks(oprack.ops.blas.gemm, a, inverses, dtype=a.dtype)
    return float(abs(products - np.eye(n)).max().compute())


def main() -> None:
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        # Dask spreads the work, so more threads in a worker would only compete with it.
        env={"OPRACK_NUM_THREADS": "1"},
    )
    with cluster, Client(cluster):
        residual = worst_residual(count=4000, n=16, chunk=512)
    print(f"largest residual: {residual:.1e}")
    if not residual < 1e-12:
        raise SystemExit("that is too large")


if __name__ == "__main__":
    main()
