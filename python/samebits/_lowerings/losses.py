"""Losses, and the operators that autograd calls for their gradients."""

import math
import re
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadIndexError, BadTypeError, BadValueError
from samebits._lowerings.activations import log_sigmoid
from samebits._lowerings.arithmetic import sign, weighed
from samebits._lowerings.comparisons import is_infinite
from samebits._lowerings.formulas import Formula, Value, identity, step, where
from samebits._lowerings.operands import arithmetic, as_words, cast, widened
from samebits._lowerings.table import lowers

NONE, MEAN = 0, 1  # Among ATen's reductions.


def reduce_loss(loss: Formula, reduction: int, *operands: Any) -> Any:
    """Each element's loss, or their sum or mean."""
    return loss(*operands) if reduction == NONE else loss.sum(*operands, mean=reduction == MEAN)


def _share(total: float, input: Tensor, reduction: int) -> float:
    """What each element gets of a factor."""
    return total / max(input.numel(), 1) if reduction == MEAN else total


@Formula
def _squared_error(x: Value, target: Value) -> Value:
    error = x - target
    return error * error


@lowers("mse_loss", halves=True)
def _mse_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Any:
    return reduce_loss(_squared_error, reduction, input, target)


_squared_error_gradient = Formula(lambda x, target, grad, share: (x - target) * share * grad)


@lowers("mse_loss_backward", halves=True)
def _mse_loss_backward(grad: Tensor, input: Tensor, target: Tensor, reduction: int) -> Any:
    return _squared_error_gradient(input, target, grad, _share(2, input, reduction))


@Formula
def _huber(x: Value, target: Value, delta: Value, half_delta: Value) -> Value:
    error = abs(x - target)
    return where(error < delta, 0.5 * error * error, delta * (error - half_delta))


@lowers("huber_loss", halves=True)
def _huber_loss(input: Tensor, target: Tensor, reduction: int = MEAN, delta: float = 1) -> Any:
    if not delta > 0:
        raise BadValueError(f"huber_loss: delta must be positive, got {delta}")
    return reduce_loss(_huber, reduction, input, target, delta, delta / 2)


@Formula
def _huber_gradient(x: Value, target: Value, grad: Value, share: Value, delta: Value) -> Value:
    error, limit = x - target, share * grad * delta
    return where(error < -delta, -limit, where(error > delta, limit, share * error * grad))


@lowers("huber_loss_backward", halves=True)
def _huber_loss_backward(
    grad: Tensor, input: Tensor, target: Tensor, reduction: int, delta: float
) -> Any:
    return _huber_gradient(input, target, grad, _share(1, input, reduction), delta)


@Formula
def _smooth_l1(x: Value, target: Value, beta: Value, half_beta: Value) -> Value:
    error = abs(x - target)
    return where(error < beta, 0.5 * (error * error) / beta, error - half_beta)


@lowers("smooth_l1_loss", halves=True)
def _smooth_l1_loss(input: Tensor, target: Tensor, reduction: int = MEAN, beta: float = 1) -> Any:
    if not beta >= 0:
        raise BadValueError(f"smooth_l1_loss: beta must be at least 0, got {beta}")
    return reduce_loss(_smooth_l1, reduction, input, target, beta, beta / 2)


@Formula
def _smooth_l1_gradient(x: Value, target: Value, grad: Value, share: Value, beta: Value) -> Value:
    error, each = x - target, share * grad
    return where(abs(error) >= beta, each * sign(error), each * error / beta)


@lowers("smooth_l1_loss_backward", halves=True)
def _smooth_l1_loss_backward(
    grad: Tensor, input: Tensor, target: Tensor, reduction: int, beta: float
) -> Any:
    return _smooth_l1_gradient(input, target, grad, _share(1, input, reduction), beta)


def _or_one(weight: Tensor | None) -> Any:
    return 1 if weight is None else weight


outside_unit = Formula(lambda x: ~((x >= 0) & (x <= 1)))


@Formula
def _entropy(x: Value, target: Value, weight: Value) -> Value:
    return ((target - 1) * (-x).log1p().maximum(-100) - target * x.log().maximum(-100)) * weight


@lowers("binary_cross_entropy", halves=True)
def _binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Any:
    for each in (input, target):
        outside_unit.refuse(
            each, because="binary_cross_entropy: input and target must lie in [0, 1]"
        )
    return reduce_loss(_entropy, reduction, input, target, _or_one(weight))


@Formula
def _entropy_gradient(x: Value, target: Value, grad: Value, weight: Value, count: Value) -> Value:
    return weighed(grad * (x - target) / (x * (1 - x)).maximum(1e-12), weight) / count


@lowers("binary_cross_entropy_backward", halves=True)
def _binary_cross_entropy_backward(
    grad: Tensor, input: Tensor, target: Tensor, weight: Any = None, reduction: int = MEAN
) -> Any:
    count = input.numel() if reduction == MEAN else 1
    return _entropy_gradient(input, target, grad, _or_one(weight), count)


def _with_limits(loss: Value, x: Value, target: Value, of_positives: Value) -> Value:
    """An infinite logit loses all on the share of the other label, and nothing on its own."""
    share = where(x > 0, 1 - target, of_positives)
    return where(is_infinite(x), where(share, share * math.inf, 0), loss)


@Formula
def _logistic(x: Value, target: Value, weight: Value) -> Value:
    return weighed(_with_limits((1 - target) * x - log_sigmoid(x), x, target, target), weight)


@Formula
def _tilted_logistic(x: Value, target: Value, weight: Value, pos_weight: Value) -> Value:
    loss = (1 - target) * x - ((pos_weight - 1) * target + 1) * log_sigmoid(x)
    return weighed(_with_limits(loss, x, target, target * pos_weight), weight)


@lowers("binary_cross_entropy_with_logits", halves=True)
def _binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Any = None,
    pos_weight: Any = None,
    reduction: int = MEAN,
) -> Any:
    loss = _logistic if pos_weight is None else _tilted_logistic
    operands = [input, target, _or_one(weight), *([] if pos_weight is None else [pos_weight])]
    if all(each is None or each.dtype is target.dtype for each in (input, weight, pos_weight)):
        return reduce_loss(loss, reduction, *operands)
    losses = cast(loss.stepwise(*map(widened, operands)), arithmetic(target.dtype))
    return cast(
        losses if reduction == NONE else reduce_loss(identity, reduction, losses), target.dtype
    )


def _at_classes(input: Tensor, dim: int, classes: Tensor) -> Tensor:
    """A gather. On a GPU, a bad class fails torch's assertion, so that no call has to wait."""
    try:
        return as_words(input).gather(dim, classes).view(input.dtype)
    except RuntimeError as error:
        if not (found := re.match(r"index (\S+) is out of bounds", str(error))):
            raise
        raise BadIndexError(
            f"nll_loss: target {found[1]} is out of bounds: it must lie in [0, {input.size(dim)}),"
            " or be ignore_index"
        ) from None


def _targets(input: Tensor, target: Tensor, weight: Any, ignored: int) -> tuple[int, Tensor, Any]:
    """The dim of the classes, each target's class, and then whether it counts and its weight."""
    if target.dtype not in (torch.int64, torch.uint8):
        raise BadTypeError(f"nll_loss: target must be int64, got {name_of(target.dtype)}")
    dim = min(1, input.dim() - 1)
    if input.dim() == 1 and target.numel() == 1:
        target = target.reshape(())
    if target.shape != input.shape[:dim] + input.shape[dim + 1 :]:
        raise BadValueError(
            f"nll_loss: target must have the shape of input {tuple(input.shape)} without its"
            f" classes, got {tuple(target.shape)}"
        )
    if weight is not None and weight.shape != (input.shape[dim],):
        raise BadValueError(
            f"nll_loss: weight must have shape ({input.shape[dim]},), got {tuple(weight.shape)}"
        )
    target = target.long()  # In a byte, `ignored` would wrap.
    counts = target != ignored
    classes = target * counts
    weights = 1 if weight is None else _at_classes(weight, 0, classes.flatten()).view_as(classes)
    return dim, classes.unsqueeze(dim), (counts, weights)


_weighed = Formula(lambda x, counts, weight: where(counts, weighed(x, -weight), 0))
_counted = Formula(lambda counts, weight: where(counts, weight, 0))


@lowers("nll_loss_forward nll_loss2d_forward", halves=True)
def _nll_loss(
    input: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    dim, classes, weights = _targets(input, target, weight, ignored)
    chosen = _at_classes(input, dim, classes).squeeze(dim)
    total = _counted.using(arithmetic(input.dtype)).sum(*weights)
    if reduction == NONE:
        return _weighed(chosen, *weights), total
    loss = _weighed.using(total.dtype).sum(chosen, *weights)
    return cast(step("divide", loss, total) if reduction == MEAN else loss, input.dtype), total


@lowers("nll_loss_backward nll_loss2d_backward", halves=True)
def _nll_loss_backward(
    grad: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Any,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    dim, classes, weights = _targets(input, target, weight, ignored)
    share = step("divide", grad, total) if reduction == MEAN else grad
    each = _weighed.using(input.dtype)(share, *weights)
    return input.new_zeros(input.shape).scatter_(dim, classes, each.unsqueeze(dim))
