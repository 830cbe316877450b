"""Lets Dynamo follow a fused function to its body."""

from typing import Any

import torch

from oprack import Fused, _native


def call_fused(self: Fused, /, *args: Any, **kwargs: Any) -> Any:
    if torch.compiler.is_dynamo_compiling():
        return self._divert(args, kwargs)
    return _native.Callable.__call__(self, *args, **kwargs)


def make_traceable() -> None:
    """PyTorch 2.11 follows only a __call__ that is written in Python, and takes no substitute."""
    Fused.__call__ = call_fused  # type: ignore[method-assign,assignment]
