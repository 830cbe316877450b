"""PyTorch's tensors, where the extension's quick path does not reach. Imported on first need."""

import sys
from typing import Any

import torch
import torch.autograd.forward_ad as forward_mode

from oprack import _native
from oprack._dtypes import LONG_DTYPE_NAMES, Spec
from oprack._values import Substitute, check_rank, checked_dtype

# torch_npu's formats whose memory is as the strides say: NCHW, NHWC, ND and NCDHW.
_PLAIN_NPU_FORMATS = (0, 1, 2, 30)


def introduce(exchange: object) -> None:
    """Tells the extension of PyTorch. `exchange` is DLPack's C interface, which old ones lack."""
    _native.use_pytorch(
        {
            "tensor_type": torch.Tensor,
            "parameter_type": torch.nn.Parameter,
            "is_conj": torch.Tensor.is_conj,
            "is_neg": torch.Tensor.is_neg,
            "empty_like": torch.empty_like,
            "to_dlpack": torch._C._to_dlpack,
            "is_grad_enabled": torch.is_grad_enabled,
            "dispatch_depth": torch._C._len_torch_dispatch_stack,
            "forward_mode": forward_mode,
            "increment_version": torch._C._increment_version,
            "dtypes": tuple(getattr(torch, name, None) for name in LONG_DTYPE_NAMES.values()),
            "exchange": exchange,
        }
    )


def _has_own_values(tensor: Any) -> bool:
    dispatch = getattr(type(tensor), "__torch_dispatch__", None)
    return not (
        tensor.is_meta
        or dispatch is not getattr(torch.Tensor, "__torch_dispatch__", None)
        or torch._C._functorch.is_functorch_wrapped_tensor(tensor)
        or torch._is_functional_tensor(tensor)
    )


def _needs_dispatcher(tensor: Any) -> bool:
    return bool(
        (tensor.requires_grad and torch.is_grad_enabled())
        or torch._C._len_torch_dispatch_stack() > 0
        or forward_mode.unpack_dual(tensor).tangent is not None
    )


def substitute(tensor: Any, label: str, is_direct: bool) -> Substitute | None:
    if not _has_own_values(tensor) or (not is_direct and _needs_dispatcher(tensor)):
        return None
    if tensor.layout != torch.strided or tensor.is_nested:
        raise TypeError(f"{label} must be dense, but is sparse, nested or in a private format")
    check_rank(tensor.ndim, label)
    checked_dtype(tensor.dtype, label)
    kind = tensor.device.type
    if kind not in ("cpu", "cuda", "npu"):
        raise ValueError(f"{label} is on {tensor.device}, which oprack cannot reach")
    if kind == "npu" and sys.modules["torch_npu"].get_npu_format(tensor) not in _PLAIN_NPU_FORMATS:
        raise ValueError(
            f"{label} is in one of the NPU's private formats; "
            "convert it with torch_npu.npu_format_cast(tensor, 2)"
        )
    # The memory of these does not hold the values that they show.
    if tensor.is_conj() or tensor.is_neg() or tensor._is_zerotensor():
        copy = tensor.detach().clone()
        return Substitute(copy, is_copy=True, capsule=capsule_of(copy))
    return Substitute(tensor, capsule=capsule_of(tensor))


def capsule_of(tensor: Any) -> object:
    if tensor.device.type == "npu":
        return tensor.detach().__dlpack__()
    return torch._C._to_dlpack(tensor)


def current_stream(tensor: Any) -> tuple[int, bool]:
    """The native stream, and whether it is one of PyTorch's own, which are never destroyed."""
    kind = tensor.device.type
    stream = getattr(torch, kind).current_stream(tensor.device.index)
    native = int(getattr(stream, f"{kind}_stream") or 0)
    # An external stream is known by its address.
    return native, native == 0 or stream.stream_id != native


def empty(spec: Spec, device: Any) -> Any:
    dtype = getattr(torch, LONG_DTYPE_NAMES[spec.dtype])
    return torch.empty(spec.shape, dtype=dtype, device=device)


introduce(getattr(torch.Tensor, "__dlpack_c_exchange_api__", None))
