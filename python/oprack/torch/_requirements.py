"""Checks, before the other modules here are imported, that PyTorch has everything that they use."""

from oprack import _pytorch

_pytorch.require(
    "gradients, tracing and torch.compile",
    (2, 8),
    "torch.Tag.cudagraph_unsafe",
    "torch.Tag.flexible_layout",
    "torch.library.register_vmap",
    "torch.autograd.Function._compiled_autograd_key",
    "torch.autograd.function._SingleLevelFunction",
    "torch.autograd.forward_ad._set_fwd_grad_enabled",
    "torch._functorch.utils.enable_single_level_autograd_function",
    "torch._C._AutoDispatchBelowAutograd",
    "torch._C._after_autograd_keyset",
    "torch._C._any_requires_grad",
    "torch._C._is_fwd_grad_enabled",
    "torch._C._get_tracing_state",
    "torch._C._set_tracing_state",
)
