"""The state of PyTorch on which a trace depends: gradients, autocast and the default dtype."""

import sys
from collections.abc import Iterable
from functools import partial
from typing import Any

from oprack._dtypes import is_instance
from oprack._guards import Guard
from oprack._tracing import Trace


def needs_gradient(tensors: Iterable[Any]) -> bool:
    needs = any(is_instance(x, "torch", "Tensor") and x.requires_grad for x in tensors)
    return needs and bool(sys.modules["torch"].is_grad_enabled())


def gradient_guards(tensors: Iterable[Any]) -> list[Guard]:
    """Only leaves are watched, since holding any other tensor would hold its autograd graph."""
    leaves = (x for x in tensors if is_instance(x, "torch", "Tensor") and x.is_leaf)
    return [Guard(partial(getattr, x, "requires_grad"), x.requires_grad) for x in leaves]


def mode_guards(trace: Trace[Any]) -> list[Guard]:
    if not trace.pytorch_device_type:
        return []
    torch = sys.modules["torch"]
    getters = [torch.get_default_dtype]
    if trace.depends_on_autocast:
        getters.append(partial(torch.is_autocast_enabled, trace.pytorch_device_type))
    return [Guard(getter, getter()) for getter in getters]
