"""Softmax, the normalisations, and the gradient of an embedding."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.arithmetic import multiply
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.operands import cast
from samebits._lowerings.reductions import extreme, spread
from samebits._lowerings.table import lowers


def _softmaxes(name: str) -> None:
    lowers(f"_{name}")(lambda input, dim, half_to_float: raw[name](input, dim))
    lowers(f"_{name}_backward_data")(
        lambda grad, result, dim, input_dtype: raw[f"{name}_backward"](grad, result, dim)
    )


_softmaxes("softmax")
_softmaxes("log_softmax")


_unless_masked = Formula(lambda weight, top: where(top.equals(-math.inf), 0, weight))


@lowers("_safe_softmax")
def _safe_softmax(input: Tensor, dim: int, dtype: Any = None) -> Any:
    weights = raw["softmax"](cast(input, dtype), dim)
    if input.numel() == 0 or not input.is_floating_point():
        return weights
    return _unless_masked(weights, extreme("amax", input, [dim], True), into=weights)


@lowers("native_layer_norm")
def _layer_norm(input: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    return raw["_layer_norm"](input, shape, weight, bias, eps)


@lowers("native_layer_norm_backward")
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


_scale = Formula(lambda variance, eps: (variance + eps).rsqrt())
_standardised = Formula(lambda x, mean, scale, bias: (x - mean) * scale + bias)
_affine = Formula(lambda x, slope, offset: x * slope + offset)


@Formula
def _slope_and_offset(mean: Value, scale: Value, weight: Value, bias: Value) -> tuple[Value, Value]:
    slope = scale * weight
    return slope, -mean * slope + bias


@lowers("native_group_norm")
def _group_norm(
    input: Tensor,
    weight: Any,
    bias: Any,
    batch: int,
    channels: int,
    size: int,
    groups: int,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    if channels % groups:
        raise BadValueError(f"group_norm: {channels} channels do not make {groups} equal groups")
    x = input.reshape(batch, groups, channels // groups, size)
    variance, mean = spread("var", x, (2, 3), correction=0, keepdim=True)
    scale = _scale(variance, eps)
    # Adding −0 changes nothing.
    bias = -0.0 if bias is None else bias.reshape(*x.shape[1:3], 1)
    if weight is None:
        result = _standardised(x, mean, scale, bias)
    else:
        result = _affine(x, *_slope_and_offset(mean, scale, weight.reshape(*x.shape[1:3], 1), bias))
    moments = (each.view(batch, groups) for each in (mean, scale))
    return cast(result, input.dtype).reshape(input.shape), next(moments), next(moments)


@Formula
def _through_moments(
    of_products: Value, of_grads: Value, mean: Value, scale: Value, share: Value
) -> tuple[Value, Value]:
    """The slope in x and the offset of what reaches the input's gradient through its moments."""
    slope = (of_grads * mean - of_products) * scale * scale * scale * share
    return slope, -slope * mean - of_grads * scale * share


_input_gradient = Formula(lambda x, grad, direct, slope, offset: grad * direct + x * slope + offset)
_weight_terms = Formula(lambda products, grads, mean, scale: (products - grads * mean) * scale)


@lowers("native_group_norm_backward")
def _group_norm_backward(
    grad: Tensor,
    input: Tensor,
    mean: Tensor,
    scale: Tensor,
    weight: Any,
    batch: int,
    channels: int,
    size: int,
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Any, Any, Any]:
    shape = batch, groups, channels // groups, size
    grad, x = grad.reshape(shape), input.reshape(shape)
    mean, scale = (each.reshape(batch, groups, 1, 1) for each in (mean, scale))
    weight = 1 if weight is None else weight.reshape(*shape[1:3], 1)
    sums = multiply.sum(grad, x, dim=[3], keepdim=True), raw["sum"](grad, [3], True)
    of_input = of_weight = of_bias = None
    if wanted[0]:
        of_groups = (multiply.sum(each, weight, dim=[2], keepdim=True) for each in sums)
        line = _through_moments(*of_groups, mean, scale, 1 / max(math.prod(shape[2:]), 1))
        of_input = _input_gradient(x, grad, multiply(scale, weight), *line).reshape(input.shape)
    if wanted[1]:
        of_weight = _weight_terms.sum(*sums, mean, scale, dim=[0]).view(channels)
    if wanted[2]:
        of_bias = raw["sum"](sums[1], [0], False).view(channels)
    return of_input, of_weight, of_bias


@lowers("rms_norm", early=True)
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


@lowers("_weight_norm", early=True)
def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    return direction * (length / torch.norm_except_dim(direction, 2, dim))


@lowers("embedding_dense_backward")
def _embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool
) -> Any:
    return raw["embedding_backward"](
        grad, indices, rows, padding if padding >= 0 else None, by_frequency
    )
