"""Importing this registers each operator with PyTorch, as torch.ops.oprack_PACK.OPERATOR.

`oprack.ops` uses those whenever PyTorch must see a call: for gradients, and under torch.compile.
"""

from oprack.torch._calls import call
from oprack.torch._fused import make_traceable
from oprack.torch._library import register

__all__ = ["call", "register"]

make_traceable()
register()
