"""torch's operators under `vmap`, where each sample must have the bits that it has alone.

Most of torch's rules only rearrange a batch and call the same operator, and those stay. These
operators' rules have formulas of their own, or mistake a batch for another argument.
"""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import Error
from samebits._lowerings.losses import MEAN, NONE
from samebits._lowerings.operands import WORDS
from samebits._mode.overloads import overload_named
from samebits._mode.state import THREAD
from samebits._torch import batching, private
from samebits._torch.batching import Flags, Rule
from samebits._torch.higher import is_half

_BATCHED, _VMAP_MODE = map(private.key_named, (private.BATCHED, private.VMAP_MODE))


def _layer_norm(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    return NotImplemented if any(batched[1:]) else op(*args)


def _layer_norm_backward(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    if any(batched[5:]) or any(args[-1][1:]):
        return NotImplemented
    return op(*batching.with_batch(args, batched, 5))


def _convolution(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    if any(batched[1:]):
        return NotImplemented
    return op(args[0].flatten(0, 1), *args[1:]).unflatten(0, args[0].shape[:2])


def _convolution_backward(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    if batched[2] or list(args[-1]) != [True, False, False]:
        return NotImplemented
    grad, input, *rest = batching.with_batch(args, batched, 2)
    return op(grad.flatten(0, 1), input.flatten(0, 1), *rest)[0].view_as(input), None, None


def _batch_norm(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    is_shared = any(args[i] is not None and not batched[i] for i in (3, 4))
    if args[5] and is_shared:
        raise Error(
            "batch_norm: under vmap, each sample would update the same running statistics. Use"
            " track_running_stats=False, eval() or GroupNorm"
        )
    return NotImplemented


def _solve(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    a, b = batching.with_batch(args, batched, 2)[:2]
    if a.dim() != 3 or b.dim() not in (2, 3):
        return NotImplemented
    x, *rest = op(a, b[..., None] if b.dim() == 2 else b)
    return x[..., 0] if b.dim() == 2 else x, *rest


def _qr(op: Callable[..., Any], args: list[Any], _: Flags) -> Any:
    return NotImplemented if "r" in args[1:] or args[0].dim() < 3 else op(*args)


def _has_one_target(input: Tensor, target: Tensor) -> bool:
    """Then a sample's reduction is of one term, and the batch needs none."""
    is_single = input.shape[1:-1] == target.shape[1:] and target.shape[1:] in ((), (1,))
    return is_single and input.dim() > 1 and input.dtype in WORDS


def _nll_loss(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    input, target, weight, reduction, ignored = batching.with_batch(args, batched, 2)
    if batched[2] or not _has_one_target(input, target):
        return NotImplemented
    rows, rest = input.flatten(0, -2), (target.flatten(), weight, NONE, ignored)
    losses, totals = op(rows, *rest)[0], op(torch.full_like(rows, -1), *rest)[0]
    if reduction == NONE:
        return losses.view(target.shape), totals
    return (losses + 0) / totals if reduction == MEAN else losses + 0, totals


def _nll_loss_backward(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    grad, input, target, weight, reduction, ignored, total = batching.with_batch(args, batched, 3)
    if batched[3] or not _has_one_target(input, target):
        return NotImplemented
    shares = grad / total if reduction == MEAN else grad.flatten()
    rest = target.flatten(), weight, NONE, ignored, total.new_zeros(())
    return op(shares, input.flatten(0, -2), *rest).view(input.shape)


_ONE_BY_ONE = """
    addbmm addmm addmv addr baddbmm binary_cross_entropy_with_logits huber_loss_backward
    linalg_lstsq mse_loss_backward native_batch_norm_backward native_group_norm
    native_group_norm_backward nll_loss2d_backward nll_loss2d_forward smooth_l1_loss_backward
    _native_batch_norm_legit.no_stats _native_batch_norm_legit_no_training
"""
# The rules of these would only round a step to half precision.
_IN_HALF = (
    "binary_cross_entropy binary_cross_entropy_backward dist huber_loss mse_loss smooth_l1_loss"
)

_RULES: dict[str, Rule | None] = {
    **dict.fromkeys((_ONE_BY_ONE + _IN_HALF).split()),
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    "linalg_qr": _qr,
    "_linalg_solve_ex": _solve,
    "nll_loss_forward": _nll_loss,
    "nll_loss_backward": _nll_loss_backward,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _layer_norm_backward,
    "_neg_view": batching.elementwise,  # Which has no rule, and is part of a complex gradient.
}


def _kernel(op: Any, rule: Rule | None, only_in_half: bool) -> Any:
    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        is_ours = THREAD.blocks and keys.has(_BATCHED)
        if is_ours and (not only_in_half or any(map(is_half, args))):
            return batching.apply(functools.partial(op, **kwargs), args, rule)
        return op.redispatch(keys.remove(_VMAP_MODE), *args, **kwargs)

    return private.uncompiled(run)


def kernels() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    """Each with its operator and its dispatch key, which only calls under vmap reach."""
    for short, rule in _RULES.items():
        op = overload_named(f"aten::{short}").op
        yield op.name(), private.VMAP_MODE, _kernel(op, rule, short in _IN_HALF.split())
