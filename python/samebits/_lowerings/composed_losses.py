"""New arguments for losses that torch composes, so that a term with weight 0 contributes 0.

Each function takes a loss's arguments and returns its positional ones, with a finite number in the
place of each infinity that would be multiplied by 0. It runs inside the mode, above autograd.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.operands import WORDS


def _lowest_where(condition: Tensor, logarithms: Tensor) -> Tensor:
    """The power of the lowest number is 0, as is that of −∞."""
    lowest = torch.finfo(logarithms.dtype).min
    if logarithms.dtype is torch.float16:  # Which taking away an ordinary logit would overflow.
        lowest /= 2
    return torch.where(condition, lowest, logarithms)


def _cross_entropy(input: Tensor, target: Tensor, *rest: Any) -> tuple[Any, ...]:
    weight, is_smoothed = rest[0] if rest else None, len(rest) > 3 and rest[3] > 0
    if is_smoothed and target.dtype is torch.uint8:
        target = target.long()  # In a byte, ignore_index would wrap.
    is_soft = target.shape == input.shape and target.dtype in WORDS
    if input.dtype not in WORDS or not input.dim() or not (is_soft or is_smoothed):
        return input, target, *rest
    idle = None if is_smoothed else target == 0
    if weight is not None and weight.shape == (input.shape[min(1, input.dim() - 1)],):
        of_classes = (weight == 0).view(-1, *[1] * (input.dim() - 2))
        idle = of_classes if idle is None else idle | of_classes
    return input if idle is None else _lowest_where(input.isneginf() & idle, input), target, *rest


def _kl_div(input: Tensor, target: Tensor, *rest: Any, log_target: bool = False) -> tuple[Any, ...]:
    if input.dtype not in WORDS or target.dtype not in WORDS or input.shape != target.shape:
        return input, target, *rest
    if log_target and target.requires_grad:
        # torch uses it twice, and a new node would reorder the sum of its gradients.
        return input, target, *rest
    idle = target.isneginf() if log_target else target == 0
    input = torch.where(idle & input.isinf(), 0, input)
    return input, _lowest_where(idle, target) if log_target else target, *rest


PREPARED: dict[str, Callable[..., tuple[Any, ...]]] = {
    "aten::cross_entropy_loss": _cross_entropy,
    "aten::kl_div": _kl_div,
}
