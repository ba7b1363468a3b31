"""Softmax, normalisation, embeddings and the negative log-likelihood."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.table import replaces

_NONE, _MEAN = 0, 1  # Among ATen's reductions.


def _softmaxes(name: str) -> None:
    replaces(f"_{name}")(lambda input, dim, half_to_float: raw[name](input, dim))
    replaces(f"_{name}_backward_data")(
        lambda grad, result, dim, input_dtype: raw[f"{name}_backward"](grad, result, dim)
    )


_softmaxes("softmax")
_softmaxes("log_softmax")


@replaces("native_layer_norm")
def _layer_norm(input: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    return raw["_layer_norm"](input, shape, weight, bias, eps)


@replaces("native_layer_norm_backward")
def _layer_norm_backward(
    grad: Tensor,
    input: Tensor,
    shape: Sequence[int],
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    bias: Any,
    wanted: Sequence[bool],
) -> Any:
    found = raw["_layer_norm_backward"](grad, input, shape, mean, scale, weight, *wanted[1:])
    return found[0] if wanted[0] else None, *found[1:]


@replaces("rms_norm", early=True)
def _rms_norm(
    input: Tensor, shape: Sequence[int], weight: Any = None, eps: float | None = None
) -> Tensor:
    dims = list(range(-len(shape), 0))
    if (
        not shape
        or list(input.shape[-len(shape) :]) != shape
        or (weight is not None and list(weight.shape) != shape)
    ):
        raise BadValueError(
            f"rms_norm: normalized_shape {tuple(shape)} must be the weight's shape and end the"
            f" input's, which is {tuple(input.shape)}"
        )
    eps = torch.finfo(input.dtype).eps if eps is None else eps
    result = input * torch.rsqrt(input.square().mean(dims, keepdim=True) + eps)
    return result if weight is None else (result * weight).to(input.dtype)


@replaces("_weight_norm", early=True)
def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))


@replaces("embedding_dense_backward")
def _embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool
) -> Any:
    return raw["embedding_backward"](
        grad, indices, rows, padding if padding >= 0 else None, by_frequency
    )


def _targets(
    input: Tensor, target: Tensor, weight: Any, ignored: int
) -> tuple[int, Tensor, Tensor, Tensor]:
    """The dim of the classes, each target's class, whether it counts, and its weight."""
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
    counts = target != ignored
    classes = (target * counts).long()
    weights = (
        counts.to(input.dtype) if weight is None else weight.take(classes).masked_fill(~counts, 0)
    )
    return dim, classes.unsqueeze(dim), counts, weights


@replaces("nll_loss_forward nll_loss2d_forward", composed=True)
def _nll_loss(
    input: Tensor, target: Tensor, weight: Any, reduction: int, ignored: int
) -> tuple[Tensor, Tensor]:
    dim, classes, counts, weights = _targets(input, target, weight, ignored)
    losses = (input.gather(dim, classes).squeeze(dim) * -weights).masked_fill(~counts, 0)
    total = weights.sum()
    if reduction == _NONE:
        return losses, total
    return losses.sum() / total if reduction == _MEAN else losses.sum(), total


@replaces("nll_loss_backward nll_loss2d_backward", composed=True)
def _nll_loss_backward(
    grad: Tensor,
    input: Tensor,
    target: Tensor,
    weight: Any,
    reduction: int,
    ignored: int,
    total: Tensor,
) -> Tensor:
    dim, classes, counts, weights = _targets(input, target, weight, ignored)
    each = ((grad / total if reduction == _MEAN else grad) * -weights).masked_fill(~counts, 0)
    return input.new_zeros(input.shape).scatter_(dim, classes, each.unsqueeze(dim))
