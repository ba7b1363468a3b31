"""One policy for `torch.autocast`, on every device: CUDA's in torch 2.13.

Its kernels lie at a dispatch key just above torch's own for autocast. A thread includes that key
only while autocast is on inside a block, so no other call pays for them.
"""

import functools
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from samebits._core import native
from samebits._core.errors import Error
from samebits._lowerings.operands import HALVES
from samebits._mode.overloads import Overload
from samebits._mode.state import in_force
from samebits._torch import private
from samebits._torch.calls import SAVED_TYPES

# Each name stands for the overloads that are not in place and have no `out`.
POLICY = {
    "half precision": """
        addbmm addmm addmv addr baddbmm bmm chain_matmul conv1d conv2d conv3d conv_tbc
        conv_transpose1d conv_transpose2d conv_transpose3d convolution _convolution einsum gru
        gru_cell linalg_multi_dot linalg_vecdot linear lstm lstm_cell matmul mm mv prelu rnn_relu
        rnn_relu_cell rnn_tanh rnn_tanh_cell scaled_dot_product_attention
    """,
    "float32": """
        acos asin binary_cross_entropy_with_logits cdist cosh cosine_embedding_loss
        cosine_similarity cross_entropy_loss dist erfinv exp expm1 frobenius_norm group_norm
        hinge_embedding_loss huber_loss kl_div l1_loss layer_norm log log10 log1p log2 logsumexp
        margin_ranking_loss mse_loss multi_margin_loss multilabel_margin_loss native_layer_norm
        nll_loss nll_loss2d nuclear_norm pdist poisson_nll_loss pow reciprocal renorm rms_norm rsqrt
        sinh smooth_l1_loss soft_margin_loss softplus tan triplet_margin_loss upsample_bicubic2d
        _upsample_bicubic2d_aa upsample_bilinear2d _upsample_bilinear2d_aa upsample_linear1d
        upsample_nearest1d upsample_nearest2d upsample_nearest3d _upsample_nearest_exact1d
        _upsample_nearest_exact2d _upsample_nearest_exact3d upsample_trilinear3d
    """,
    "float32, unless a dtype is given": """
        cumprod cumsum linalg_matrix_norm linalg_vector_norm log_softmax norm prod softmax sum
    """,
    "the widest of the operands": """
        addcdiv addcmul atan2 bilinear cross dot grid_sampler index_put scatter_add tensordot vdot
    """,
    "refused": "binary_cross_entropy",
}
_HALF, _SINGLE, _ACCUMULATED, _WIDEST, _REFUSED = POLICY
_KINDS = {f"aten.{name}": kind for kind, names in POLICY.items() for name in names.split()}

_KEY, _UPPER = map(private.key_named, (private.AUTOCAST, private.UPPER))
_TORCHS = {device: private.key_named(f"Autocast{device.upper()}") for device in ("cpu", "cuda")}


class _Thread(threading.local):
    def __init__(self) -> None:
        self.weights: Any = WeakIdKeyDictionary()


_THREAD = _Thread()


def forget_weights() -> None:
    """Drops this thread's copies in half precision."""
    _THREAD.weights.clear()


def follow() -> None:
    """Makes this thread's calls reach the policy if they should. It must follow every change."""
    is_inside = private.is_key_included(_UPPER)
    private.include_key(_KEY, is_inside and private.is_autocasting())
    if not is_inside and _THREAD.weights:
        forget_weights()


class _Narrowed(torch.autograd.Function):
    """One use of a weight's copy. Unlike in torch, the uses' gradients meet in float32."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, copy: list[Tensor]) -> Tensor:
        return copy[0].detach()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Any:
        return grad.float(), None


def _converted(tensor: Tensor, dtype: torch.dtype) -> Any:
    """A weight is narrowed once for a whole region, which changes no bit."""
    if not (
        tensor.requires_grad
        and tensor.is_leaf
        and tensor.dtype is torch.float32
        and dtype in HALVES
        and type(tensor) in SAVED_TYPES
        and tensor.layout is torch.strided
        and torch.is_autocast_cache_enabled()
        and not (tensor.is_inference() or private.is_in_forward_mode())
        and not (private.are_transforms_active() or private.is_tracing())
    ):
        return tensor.to(dtype)
    stamp = dtype, private.version_of(tensor), tensor.data_ptr(), torch.is_inference_mode_enabled()
    known = _THREAD.weights.get(tensor)
    if known is None or known[0] != stamp:
        known = _THREAD.weights[tensor] = stamp, tensor.detach().to(dtype)
    return _Narrowed.apply(tensor, [known[1]]) if torch.is_grad_enabled() else known[1]  # type: ignore[no-untyped-call]


def _is_eligible(value: Any) -> bool:
    return (
        isinstance(value, Tensor)
        and value.is_floating_point()
        and value.dtype is not torch.float64
        and (value.is_cpu or value.is_cuda)
        and torch.is_autocast_enabled("cpu" if value.is_cpu else "cuda")
    )


def _cast(value: Any, dtype: torch.dtype | None) -> Any:
    """To the region's own dtype, if none is given."""
    if isinstance(value, list | tuple):
        return [_cast(each, dtype) for each in value]
    if not _is_eligible(value):
        return value
    dtype = dtype or torch.get_autocast_dtype("cpu" if value.is_cpu else "cuda")
    return value if value.dtype is dtype else _converted(value, dtype)


def _arguments(overload: Overload, args: Any, kwargs: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Those that the policy gives a call."""
    kind = _KINDS.get(overload.name)
    dtype = None if kind == _HALF else torch.float32
    if kind == _REFUSED and _is_eligible(args[0]):
        raise Error(
            f"{overload.title}: it is unsafe under autocast, as on a GPU; use"
            " binary_cross_entropy_with_logits"
        )
    if kind == _ACCUMULATED and "dtype" in overload.parameters:
        given = dict(zip(overload.parameters, args, strict=False)) | kwargs
        widens = given.get("dtype") is None and _is_eligible(args[0])
        return args, kwargs | {"dtype": dtype} if widens else kwargs
    if kind == _WIDEST:
        dtypes = {each.dtype for each in args if _is_eligible(each)}
        kind = kind if len(dtypes) > 1 else None
    if kind is None:
        return args, kwargs
    return _cast(args, dtype), {key: _cast(each, dtype) for key, each in kwargs.items()}


@functools.cache
def _without_autocast() -> Any:
    keys = tuple(map(int, _TORCHS.values()))
    return native.module().suspended(keys, lambda function, args, kwargs: function(*args, **kwargs))


def apply(overload: Overload, function: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Calls a function on an operator's arguments as the policy has them, with autocast off."""
    return _without_autocast()(function, *_arguments(overload, args, kwargs))


def concerns(name: str) -> bool:
    """Whether an overload, such as "aten::sum.dim_IntList", is in our lists or in torch's."""
    return name.startswith("aten::") and (
        name.partition(".")[0].replace("::", ".") in _KINDS
        or any(private.has_kernel_for(name, f"Autocast{each.upper()}") for each in _TORCHS)
    )


def kernel(overload: Overload) -> Callable[..., Any]:
    """It takes the call's dispatch keys first."""
    is_listed = overload.name in _KINDS and not overload.outs

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        keys = keys.remove(_KEY).remove(_UPPER)  # Which is back, if a compiler is tracing.
        # An inference_mode has put a stale key back, or another thread has ended the mode.
        if not private.is_key_included(_UPPER) or in_force() is None:
            return overload.op.redispatch(keys, *args, **kwargs)
        for key in _TORCHS.values():
            keys = keys.remove(key)
        if not is_listed:
            return overload.op.redispatch(keys, *args, **kwargs)
        return apply(overload, functools.partial(overload.op.redispatch, keys), args, kwargs)

    return run
