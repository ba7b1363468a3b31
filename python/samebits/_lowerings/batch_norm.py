"""Batch norm, which torch also makes instance norm of."""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formats import is_channels_last
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.moments import Limits, for_each_dtype
from samebits._lowerings.operands import require
from samebits._lowerings.table import lowers
from samebits._torch import private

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


@lowers("batch_norm", early=True, halves=True)
def _batch_norm(input: Tensor, *rest: Any) -> Any:
    """A GPU would hand it to cuDNN."""
    evaluates = not rest[4] and rest[2] is not None and rest[3] is not None
    if evaluates and input.numel() and not private.is_in_forward_mode():
        # The same, but that no derivative of it needs amending, which makes it cheaper to call.
        return private.evaluate_batch_norm(input, *rest[:4], *rest[5:7])[0]
    if input.numel():
        return torch.native_batch_norm(input, *rest[:7])[0]
    result = input.clone()
    for parameter in rest[:2]:  # Which must get gradients.
        result = result if parameter is None else result + parameter[:1].sum()
    return result


def _flat(tensor: Any) -> Any:
    return tensor if tensor is None or tensor.dim() == 1 else tensor.view(-1)


def along_channels(input: Tensor, *values: Any) -> list[Any]:
    """With each tensor shaped to broadcast along the input's channels."""
    shape = (1, -1, *[1] * (input.dim() - 2))
    return [each.reshape(shape) if isinstance(each, Tensor) else each for each in values]


def other_dims(input: Tensor) -> list[int]:
    """Those of the samples and the positions."""
    return [0, *range(2, input.dim())]


_slope = Formula(lambda variance, eps, weight: (variance + eps).rsqrt() * weight)
_mean = Formula(lambda total, terms: total / terms)
_corrected = Formula(lambda centre, total, terms: centre + total / terms)


@for_each_dtype
def _suspects(
    limits: Limits, mean: Value, squares: Value, terms: Value, eps: Value
) -> tuple[Value, Value]:
    variance = squares / terms
    # A channel with a larger mean and so small a variance is constant.
    too_small = (variance + eps < limits.smallest) & (abs(mean) < limits.epsilon)
    unit = limits.unit(~(variance + eps <= limits.largest), too_small)
    return (abs(mean) > _FAR * variance.sqrt()) | ~unit.equals(1), unit


@Formula
def _chosen(
    suspect: Value,
    mean: Value,
    squares: Value,
    centre: Value,
    total: Value,
    right: Value,
    terms: Value,
) -> tuple[Value, Value, Value]:
    """The mean in two parts and the variance, of the channel times its unit."""
    rest = total / terms
    variance = where(suspect, (right / terms - rest * rest).maximum(0), squares / terms)
    return where(suspect, centre, mean), rest, variance


def _moments(input: Tensor, last: bool, terms: int, eps: float) -> tuple[Tensor, ...]:
    """A unit for each channel, and what `_chosen` gives."""
    sums = functools.partial(raw["_channel_sums"], input, last)
    mean = _mean(sums()[0], terms)
    squares = sums(None, mean)[1]
    suspect, unit = _suspects[input.dtype](mean, squares, terms, eps)
    centre = _mean(sums(unit, None, None, suspect)[0], terms)
    centre = _corrected(centre, sums(unit, centre, None, suspect)[0], terms)
    return unit, *_chosen(suspect, mean, squares, centre, *sums(unit, centre, None, suspect), terms)


@for_each_dtype
def _line(
    limits: Limits,
    unit: Value,
    rest: Value,
    variance: Value,
    eps: Value,
    weight: Value,
    bias: Value,
) -> tuple[Value, Value, Value]:
    """The channel's own scale, and the slope and the offset for the channel times its unit."""
    total = variance + eps * unit * unit
    counts = limits.is_normal(total) | ~(variance >= 0)  # Or the variance is nothing beside eps.
    slope = where(counts, total.rsqrt(), eps.rsqrt() / unit.maximum(1)) * weight
    offset = where(rest.equals(0), bias, (-rest).multiply_add(slope, bias))
    return where(counts, total.rsqrt() * unit, eps.rsqrt()), slope, offset


_unscaled = Formula(lambda centre, variance, unit: (centre / unit, variance / unit / unit))


@Formula
def _followed(running: Value, value: Value, momentum: Value, terms: Value, freedom: Value) -> Value:
    return (value * (terms / freedom)).multiply_add(momentum, running * (1 - momentum))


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
    dtype, last = require(input.dtype), is_channels_last(input)
    weight, bias, running_mean, running_var = map(_flat, (weight, bias, running_mean, running_var))
    weight = 1 if weight is None else weight
    if not training:
        line = running_mean, _slope(running_var, eps, weight), bias
        return (
            raw["_channel_lines"](input, last, None, *line),
            input.new_empty(0),
            input.new_empty(0),
        )
    if not input.numel():
        raise BadValueError(f"batch_norm: input must not be empty, got shape {tuple(input.shape)}")

    terms = input.numel() // input.shape[1]
    unit, centre, rest, variance = _moments(input, last, terms, eps)
    scale, *affine = _line[dtype](unit, rest, variance, eps, weight, -0.0 if bias is None else bias)
    result = raw["_channel_lines"](input, last, unit, centre, *affine)
    mean, variance = _unscaled(centre, variance, unit)
    if running_mean is not None:
        _followed(running_mean, mean, momentum, 1, 1, into=running_mean)
        _followed(running_var, variance, momentum, terms, terms - 1, into=running_var)
    return result, mean, scale


@lowers("_native_batch_norm_legit")
def _declared(input: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    """Traced programs call these, with running statistics or none."""
    padded: list[Any] = [None, None, *rest]
    return _native(input, weight, bias, *padded[-5:])


@lowers("_native_batch_norm_legit_functional")
def _functional(input: Tensor, weight: Any, bias: Any, *rest: Any) -> Any:
    running = rest[0].clone(), rest[1].clone()
    return *_native(input, weight, bias, *[*running, *rest[2:]]), *running


@lowers("_native_batch_norm_legit_no_training")
def _declared_evaluation(input: Tensor, *rest: Any) -> Any:
    return _native(input, *[*rest[:4], False, *rest[4:]])


def _with_reserve(name: str, training: bool) -> None:
    @lowers(name)
    def run(input: Tensor, *rest: Any) -> Any:
        results = _native(input, *[*rest[:4], training, *rest[4:]])
        return *results, input.new_empty(0, dtype=torch.uint8)


_with_reserve("_batch_norm_with_update", True)
_with_reserve("_batch_norm_no_update", False)


@for_each_dtype
def _frame(limits: Limits, mean: Value, scale: Value) -> tuple[Value, Value, Value]:
    """The gradients are those of x · unit − centre, whose scale has a square that is in range."""
    too_small = (scale > limits.power(3 / 8)) & (abs(mean) < 1)
    unit = limits.unit(scale < limits.power(-3 / 8), too_small, 5 / 8)
    return abs(mean * scale) > _FAR, unit, mean * unit


_times = Formula(lambda a, b: a * b)


@Formula
def _through_moments(
    products: Value,
    grads: Value,
    total: Value,
    scale: Value,
    unit: Value,
    weight: Value,
    terms: Value,
) -> tuple[Value, Value, Value, Value]:
    """The weight's gradient, and the terms of the input's."""
    rest = total / terms
    of_weight = where(rest.equals(0), products, products - rest * grads) * (scale / unit)
    slope = -(of_weight / terms * (scale / unit))
    return of_weight, slope, -(grads / terms) - rest * slope, scale * weight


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
    last, weight = is_channels_last(input), 1 if weight is None else _flat(weight)
    sums = functools.partial(raw["_channel_sums"], input, last)
    of_input = of_weight = of_bias = None
    if training:
        is_far, unit, centre = _frame[require(input.dtype)](mean, scale)
        of_bias, products = sums(unit, centre, grad)
        terms, total = input.numel() // max(input.shape[1], 1), sums(unit, centre, None, is_far)[0]
        of_weight, *line, factor = _through_moments(
            products, of_bias, total, scale, unit, weight, terms
        )
        if wanted[0]:
            of_input = raw["_channel_lines"](input, last, unit, centre, *line, grad, factor)
    else:
        scale = _slope(_flat(running_var), eps, 1)
        if wanted[0]:
            # The line through zero, with an offset of −0, is the product alone.
            slope = _times(scale, weight)
            of_input = raw["_channel_lines"](grad, last, None, torch.zeros_like(slope), slope)
        if wanted[1] or wanted[2]:
            of_bias, products = sums(None, _flat(running_mean), grad)
            of_weight = _times(products, scale)
    return of_input, of_weight if wanted[1] else None, of_bias if wanted[2] else None


lowers("batch_norm_backward")(lambda *args: _backward(*args[:-1]))  # The last is cuDNN's reserve.
