"""Batch norm, which torch also makes instance norm of."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formats import is_channels_last
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.moments import Limits, drift, for_each_dtype
from samebits._lowerings.operands import require
from samebits._lowerings.table import lowers

# A channel's mean is measured again if it is this many standard deviations from zero.
_FAR = 256

_NAMES = ("weight", "bias", "running_mean", "running_var")


def _check(input: Tensor, training: bool, *of_channels: Tensor | None) -> None:
    if input.dim() < 2:
        raise BadValueError(f"batch_norm: input must be (N, C, ...), got {tuple(input.shape)}")
    channels = input.shape[1]
    for name, each in zip(_NAMES, of_channels, strict=True):
        if each is None:
            continue
        if each.numel() != channels:
            raise BadValueError(
                f"batch_norm: {name} must have an element for each of {channels} channels, got"
                f" shape {tuple(each.shape)}"
            )
        if each.dtype is not input.dtype:
            raise BadTypeError(
                f"batch_norm: {name} must be {name_of(input.dtype)} as input is, got"
                f" {name_of(each.dtype)}"
            )
    if (of_channels[2] is None) != (of_channels[3] is None) or not (
        training or of_channels[2] is not None
    ):
        raise BadValueError(
            "batch_norm: running_mean and running_var go together, and evaluation needs them"
        )


@lowers("batch_norm", early=True)
def _batch_norm(input: Tensor, *rest: Any) -> Any:
    """A GPU would hand it to cuDNN."""
    if input.numel():
        return torch.native_batch_norm(input, *rest[:7])[0]
    result = input.clone()
    for parameter in rest[:2]:  # Which must get gradients.
        result = result if parameter is None else result + parameter[:1].sum()
    return result


def _target(input: Tensor) -> Tensor | None:
    """Memory with the strides of torch's result, unless a formula's would have those."""
    if input.is_contiguous():
        return None
    if not is_channels_last(input):
        return input.new_empty(input.shape)
    last = torch.channels_last if input.dim() == 4 else torch.channels_last_3d
    return (
        None
        if input.is_contiguous(memory_format=last)
        else torch.empty_like(input, memory_format=last)
    )


def along_channels(input: Tensor, *values: Any) -> list[Any]:
    """With each tensor shaped to broadcast along the input's channels."""
    shape = (1, -1, *[1] * (input.dim() - 2))
    return [each.reshape(shape) if isinstance(each, Tensor) else each for each in values]


def other_dims(input: Tensor) -> list[int]:
    """Those of the samples and the positions."""
    return [0, *range(2, input.dim())]


_slope = Formula(lambda variance, eps, weight: (variance + eps).rsqrt() * weight)
_evaluated = Formula(lambda x, mean, slope, bias: (x - mean).multiply_add(slope, bias))
_squared_deviation = Formula(lambda x, mean: (d := x - mean) * d)
_squared_rest = Formula(
    lambda x, unit, centre, rest: (d := x.multiply_add(unit, -centre) - rest) * d
)


@for_each_dtype
def _suspects(limits: Limits, mean: Value, variance: Value, eps: Value) -> tuple[Value, Value]:
    # A channel with a larger mean and so small a variance is constant.
    too_small = (variance + eps < limits.smallest) & (abs(mean) < limits.epsilon)
    unit = limits.unit(~(variance + eps <= limits.largest), too_small)
    return (abs(mean) > _FAR * variance.sqrt()) | ~unit.equals(1), unit


@Formula
def _chosen(
    suspect: Value, mean: Value, variance: Value, centre: Value, rest: Value, right: Value
) -> tuple[Value, Value, Value]:
    """The mean in two parts and the variance, of the channel times its unit."""
    nearest = centre + rest
    return where(suspect, nearest, mean), rest - (nearest - centre), where(suspect, right, variance)


@for_each_dtype
def _line(
    limits: Limits,
    unit: Value,
    centre: Value,
    rest: Value,
    variance: Value,
    eps: Value,
    weight: Value,
    bias: Value,
) -> tuple[Value, Value, Value, Value]:
    """The channel's own scale, and the shift, slope and offset for the channel times its unit."""
    total = variance + eps * unit * unit
    counts = limits.is_normal(total) | ~(variance >= 0)  # Or the variance is nothing beside eps.
    slope = where(counts, total.rsqrt(), eps.rsqrt() / unit.maximum(1)) * weight
    offset = where(rest.equals(0), bias, (-rest).multiply_add(slope, bias))
    return where(counts, total.rsqrt() * unit, eps.rsqrt()), -centre, slope, offset


_unscaled = Formula(lambda centre, variance, unit: (centre / unit, variance / unit / unit))
_trained = Formula(
    lambda x, unit, shift, slope, offset: x.multiply_add(unit, shift).multiply_add(slope, offset)
)
_followed = Formula(lambda running, kept, value, share: value.multiply_add(share, running * kept))


@lowers("native_batch_norm")
def _native(
    input: Tensor,
    weight: Any,
    bias: Any,
    running_mean: Any,
    running_var: Any,
    training: bool,
    momentum: float,
    eps: float,
) -> tuple[Tensor, Tensor, Tensor]:
    _check(input, training, weight, bias, running_mean, running_var)
    dtype = require(input.dtype)
    weight, bias = 1 if weight is None else weight, -0.0 if bias is None else bias
    if not training:
        line = along_channels(input, running_mean, _slope(running_var, eps, weight), bias)
        return _evaluated(input, *line, into=_target(input)), input.new_empty(0), input.new_empty(0)
    if not input.numel():
        raise BadValueError(f"batch_norm: input must not be empty, got shape {tuple(input.shape)}")

    dims, terms = other_dims(input), input.numel() // max(input.shape[1], 1)
    mean = raw["mean"](input, dims, True)
    variance = _squared_deviation.sum(input, mean, dim=dims, keepdim=True, mean=True)
    suspect, unit = _suspects[dtype](mean, variance, eps)
    centre = drift(suspect, input, dims, unit, 0)
    rest = drift(suspect, input, dims, unit, centre)
    right = _squared_rest.sum_where(suspect, input, unit, centre, rest, dim=dims, mean=True)
    centre, rest, variance = _chosen(suspect, mean, variance, centre, rest, right)
    affine = along_channels(input, weight, bias)
    scale, *line = _line[dtype](unit, centre, rest, variance, eps, *affine)
    result = _trained(input, unit, *line, into=_target(input))
    mean, variance = _unscaled(centre, variance, unit)
    if running_mean is not None:
        unbiased = momentum * terms / (terms - 1) if terms > 1 else math.nan
        for each, value, share in (running_mean, mean, momentum), (running_var, variance, unbiased):
            _followed(each, 1 - momentum, value.view(each.shape), share, into=each)
    return result, mean.view(-1), scale.view(-1)


@lowers("_native_batch_norm_legit")
def _declared(input: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    """Traced programs call these, with running statistics or none."""
    return _native(input, weight, bias, *[None, None, *rest][-5:])


@lowers("_native_batch_norm_legit_no_training")
def _declared_evaluation(input: Tensor, *rest: Any) -> Any:
    return _native(input, *[*rest[:4], False, *rest[4:]])


@for_each_dtype
def _frame(limits: Limits, mean: Value, scale: Value) -> tuple[Value, Value, Value, Value]:
    """The gradients are those of x · unit − centre, whose scale has a square that is in range."""
    too_small = (scale > limits.power(3 / 8)) & (abs(mean) < 1)
    unit = limits.unit(scale < limits.power(-3 / 8), too_small, 5 / 8)
    return abs(mean * scale) > _FAR, unit, mean * unit, -(mean * unit)


_products = Formula(lambda grad, x, unit, shift: grad * x.multiply_add(unit, shift))
_times = Formula(lambda a, b: a * b)


@Formula
def _through_moments(
    products: Value,
    grads: Value,
    rest: Value,
    scale: Value,
    unit: Value,
    weight: Value,
    terms: Value,
) -> tuple[Value, Value, Value, Value]:
    """The weight's gradient, and the terms of the input's."""
    of_weight = where(rest.equals(0), products, products - rest * grads) * (scale / unit)
    slope = -(of_weight / terms * (scale / unit))
    return of_weight, scale * weight, slope, -(grads / terms) - rest * slope


@Formula
def _input_gradient(
    x: Value, unit: Value, shift: Value, grad: Value, direct: Value, slope: Value, offset: Value
) -> Value:
    return (grad + x.multiply_add(unit, shift).multiply_add(slope, offset)) * direct


@lowers("native_batch_norm_backward")
def _backward(
    grad: Tensor,
    input: Tensor,
    weight: Any,
    running_mean: Any,
    running_var: Any,
    mean: Any,
    scale: Any,
    training: bool,
    eps: float,
    wanted: Sequence[bool],
) -> tuple[Any, Any, Any]:
    dims, terms = other_dims(input), input.numel() // max(input.shape[1], 1)
    if not training:
        mean, scale = running_mean, _slope(running_var, eps, 1)
    mean, scale, weight = along_channels(input, mean, scale, 1 if weight is None else weight)
    of_input = of_weight = None
    grads = raw["sum"](grad, dims, True) if training or wanted[2] else None
    if training:
        is_far, unit, centre, shift = _frame[require(input.dtype)](mean, scale)
        products = _products.sum(grad, input, unit, shift, dim=dims, keepdim=True)
        rest = drift(is_far, input, dims, unit, centre)
        of_weight, *line = _through_moments(products, grads, rest, scale, unit, weight, terms)
        if wanted[0]:
            of_input = _input_gradient(input, unit, shift, grad, *line, into=_target(input))
    else:
        if wanted[0]:
            of_input = _times(grad, _times(scale, weight))
        if wanted[1]:
            shift = _times(mean, -1)
            of_weight = _times(_products.sum(grad, input, 1, shift, dim=dims, keepdim=True), scale)
    of_channels = zip((of_weight, grads), wanted[1:], strict=True)
    return of_input, *(each.view(-1) if is_wanted else None for each, is_wanted in of_channels)
