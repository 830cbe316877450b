"""Finds the operators that may wait to report bad data, which a CUDA graph cannot capture."""

import functools

import oprack
from oprack import _native, _runtime


@_runtime.dropped_with_plans
@functools.cache
def composites_on_cuda() -> set[str]:
    return {name for name, devices in _native.composites().items() if "cuda" not in devices}


def may_wait(op: str) -> bool:
    """The steps of a composite depend on the call, so any of them might have a data error."""
    if op.startswith("view."):
        return False
    return oprack.operator(op).schema.data_error or op in composites_on_cuda()
