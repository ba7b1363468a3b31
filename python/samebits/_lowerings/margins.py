"""Losses that ask for a margin between the right classes and the others."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.activations import log_sigmoid
from samebits._lowerings.comparisons import is_outside
from samebits._lowerings.formulas import Formula, Value, identity, step, where
from samebits._lowerings.losses import MEAN, NONE, reduce_loss
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import lowers

_soft_margin = Formula(lambda x, target: 0 - log_sigmoid(x * target))
_soft_margin_gradient = Formula(lambda x, y, grad, count: -y * (-x * y).sigmoid() * (grad / count))


def _count(losses: int, reduction: int) -> int:
    return losses if reduction == MEAN else 1


@lowers("soft_margin_loss", halves=True)
def _soft_margin_loss(input: Tensor, target: Tensor, reduction: int = MEAN) -> Any:
    return reduce_loss(_soft_margin.using(input.dtype), reduction, input, target.expand_as(input))


@lowers("soft_margin_loss_backward", halves=True)
def _soft_margin_loss_backward(grad: Tensor, input: Tensor, target: Tensor, reduction: int) -> Any:
    count = _count(input.numel(), reduction)
    return _soft_margin_gradient.using(input.dtype)(input, target, grad, count)


def _rows(name: str, input: Tensor, target: Tensor, least: int) -> Tensor:
    """The input as (batch, classes), once the targets are known to lie from `least` to those."""
    if input.dim() > 2 or input.shape[-1:] == (0,):
        raise BadValueError(
            f"{name}: input must be (batch, classes) or (classes,), with a class at least, got"
            f" shape {tuple(input.shape)}"
        )
    if target.dtype is not torch.int64:
        raise BadTypeError(f"{name}: target must be int64, got {name_of(target.dtype)}")
    rows = input if input.dim() == 2 else input.reshape(1, -1)
    because = f"{name}: target must lie in [{least}, {rows.size(1)})"
    is_outside.refuse(target, least, rows.size(1), because=because)
    return rows


def _total(losses: Tensor, reduction: int, shape: Any) -> Any:
    return losses.view(shape) if reduction == NONE else reduce_loss(identity, reduction, losses)


def _shortfall(x: Value, right: Value, is_other: Value, margin: Value) -> Value:
    return where(is_other, (margin - right + x).maximum(0), 0)


def _squared_shortfall(x: Value, right: Value, is_other: Value, margin: Value) -> Value:
    shortfall = _shortfall(x, right, is_other, margin)
    return shortfall * shortfall


_HINGES = {1: Formula(_shortfall), 2: Formula(_squared_shortfall)}
_SLOPES = {
    1: Formula(
        lambda x, right, other, margin, g: where(_shortfall(x, right, other, margin) > 0, g, 0)
    ),
    2: Formula(lambda x, right, other, margin, g: _shortfall(x, right, other, margin) * (2 * g)),
}
_weighed = Formula(lambda x, weight, classes, count: x * weight / classes / count)


def _one_label(input: Tensor, target: Tensor, p: Any, margin: Any, weight: Any) -> Any:
    """The operands of a hinge, each row's class, and the weight of that."""
    rows = _rows("multi_margin_loss", input, target, 0)
    if p not in _HINGES:
        raise BadValueError(f"multi_margin_loss: p must be 1 or 2, got {p}")
    if target.dim() > 1 or target.numel() != len(rows):
        raise BadValueError(
            f"multi_margin_loss: target must have a class for each of {len(rows)} rows, got shape"
            f" {tuple(target.shape)}"
        )
    if weight is not None and (weight.dim() > 1 or weight.numel() != rows.size(1)):
        raise BadValueError(
            f"multi_margin_loss: weight must have shape ({rows.size(1)},), got"
            f" {tuple(weight.shape)}"
        )
    classes = target.reshape(-1, 1)
    is_other = rows.new_ones(rows.shape, dtype=torch.bool).scatter_(1, classes, False)
    weights = 1 if weight is None else weight.flatten()[classes]
    return (rows, rows.gather(1, classes), is_other, margin), classes, weights


@lowers("multi_margin_loss")
def _multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: Any = 1,
    margin: Any = 1,
    weight: Any = None,
    reduction: int = MEAN,
) -> Any:
    operands, _, weights = _one_label(input, target, p, margin, weight)
    sums = _HINGES[p].sum(*operands, dim=(1,), keepdim=True)
    return _total(_weighed(sums, weights, operands[0].size(1), 1), reduction, target.shape)


@lowers("multi_margin_loss_backward")
def _multi_margin_loss_backward(
    grad: Tensor,
    input: Tensor,
    target: Tensor,
    p: Any,
    margin: Any,
    weight: Any = None,
    reduction: int = MEAN,
) -> Any:
    operands, classes, weights = _one_label(input, target, p, margin, weight)
    count = _count(len(classes), reduction)
    slopes = _SLOPES[p](
        *operands, _weighed(grad.reshape(-1, 1), weights, operands[0].size(1), count)
    )
    own = step("subtract", 0, raw["sum"](slopes, (1,), True))
    return slopes.scatter_(1, classes, own).view(input.shape)


def _many_labels(input: Tensor, target: Tensor) -> Any:
    """The operands of the hinges in (row, label, class), and the labels with a spare class."""
    rows = _rows("multilabel_margin_loss", input, target, -1)
    if target.numel() != input.numel() or target.shape[:-1] != input.shape[:-1]:
        raise BadValueError(
            f"multilabel_margin_loss: target must have the shape of input {tuple(input.shape)}, got"
            f" {tuple(target.shape)}"
        )
    labels, classes = target.reshape(rows.shape), rows.size(1)
    # A row's labels end at its first −1.
    least, first = raw["_select_one"](labels, (1,), True, False, "multilabel_margin_loss")
    counts = first.masked_fill_(least >= 0, classes)
    most = int(counts.max()) if len(rows) else 0
    is_label = torch.arange(most, device=input.device) < counts
    labels = labels[:, :most].masked_fill(~is_label, classes)
    is_other = is_label.new_ones(len(rows), classes + 1).scatter_(1, labels, False)[:, :-1]
    right = rows.gather(1, labels * is_label)
    return (rows[:, None], right[..., None], is_other[:, None], is_label[..., None]), labels


def _label_shortfall(x: Value, right: Value, is_other: Value, is_label: Value) -> Value:
    return where(is_label & is_other, (1 - right + x).maximum(0), 0)


_label_hinge = Formula(_label_shortfall)
_label_slope = Formula(lambda x, right, other, label: _label_shortfall(x, right, other, label) > 0)
_opposite = Formula(lambda is_other, like: 1 - is_other)


@lowers("multilabel_margin_loss_forward")
def _multilabel_margin_loss(input: Tensor, target: Tensor, reduction: int) -> tuple[Any, Tensor]:
    operands, _ = _many_labels(input, target)
    sums = raw["sum"](_label_hinge.sum(*operands, dim=(2,)), (1,), False)
    losses = step("divide", sums, operands[0].size(2))
    is_target = _opposite(operands[2], operands[0]).reshape(target.shape)
    return _total(losses, reduction, input.shape[:-1]), is_target


@lowers("multilabel_margin_loss_backward")
def _multilabel_margin_loss_backward(
    grad: Tensor, input: Tensor, target: Tensor, reduction: int, is_target: Tensor
) -> Any:
    operands, labels = _many_labels(input, target)
    counts, of_labels = (_label_slope.sum(*operands, dim=(dim,)) for dim in (1, 2))
    batch, classes = counts.shape
    # The spare class stands for no label, which has no count.
    write_at(
        "multilabel_margin_loss", counts, 1, labels % classes, of_labels, "sum", counts, scale=-1
    )
    return _weighed(counts, grad.reshape(-1, 1), classes, _count(batch, reduction)).view(
        input.shape
    )
