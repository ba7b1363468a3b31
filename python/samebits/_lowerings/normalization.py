"""Softmax, the normalisations, and the gradient of an embedding."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.arithmetic import multiply
from samebits._lowerings.formulas import Formula, Value, step, where
from samebits._lowerings.moments import (
    FAR,
    LIMITS,
    Limits,
    deviation,
    drift,
    for_each_dtype,
    moments,
    refined,
)
from samebits._lowerings.operands import HALVES, arithmetic, cast, require, widened
from samebits._lowerings.reductions import extreme
from samebits._lowerings.table import lowers
from samebits._torch import private
from samebits._torch.calls import RECORDING, SAVED_TYPES, needs_grad
from samebits._torch.shapes import reduced


def _softmaxes(name: str) -> None:
    """On a GPU, torch has them convert from float16 too, and back."""

    @lowers(f"_{name}", halves=True)
    def forward(input: Tensor, dim: int, half_to_float: bool) -> Any:
        return raw[name](widened(input) if half_to_float else input, dim)

    @lowers(f"_{name}_backward_data", halves=True)
    def backward(grad: Tensor, result: Tensor, dim: int, input_dtype: torch.dtype) -> Any:
        return cast(raw[f"{name}_backward"](grad, result, dim), input_dtype)


_softmaxes("softmax")
_softmaxes("log_softmax")


_unless_masked = Formula(lambda weight, top: where(top.equals(-math.inf), 0, weight))


@lowers("_safe_softmax", halves=True)
def _safe_softmax(input: Tensor, dim: int, dtype: Any = None) -> Any:
    weights = raw["softmax"](cast(input, dtype), dim)
    if input.numel() == 0 or not input.is_floating_point():
        return weights
    return _unless_masked(weights, extreme("amax", input, [dim], True), into=weights)


@lowers("native_layer_norm", halves=True)
def _layer_norm(input: Tensor, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    return raw["_layer_norm"](input, shape, weight, bias, eps)


@lowers("native_layer_norm_backward", halves=True)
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


_rounded_moments = Formula(lambda mean, squares, terms: (mean, squares / terms))


@for_each_dtype
def _scale_if_in_range(limits: Limits, variance: Value, eps: Value) -> tuple[Value, Value]:
    return (variance + eps).rsqrt(), limits.is_normal(variance + eps)


@for_each_dtype
def _right_scale(
    limits: Limits,
    in_range: Value,
    unit: Value,
    centre: Value,
    squares: Value,
    terms: Value,
    eps: Value,
) -> tuple[Value, Value, Value]:
    """Whether the plain formula is wrong, the scale of a group times the unit, and its own."""
    variance = squares / terms
    wrong = where(in_range, abs(centre) > FAR * variance.sqrt(), variance >= 0)
    total = variance + eps * unit * unit
    counts = limits.is_normal(total)  # Or the variance is zero, or is nothing beside eps.
    factor = where(counts, total.rsqrt(), eps.rsqrt() / unit.maximum(1))
    return wrong, factor, where(counts, total.rsqrt() * unit, eps.rsqrt())


@Formula
def _chosen_moments(
    wrong: Value, mean: Value, scale: Value, unit: Value, centre: Value, right_scale: Value
) -> tuple[Value, Value, Value]:
    unit = where(wrong, unit, 1)
    return where(wrong, centre / unit, mean), where(wrong, right_scale, scale), unit


def _line(
    is_weighted: bool,
    wrong: Value,
    mean: Value,
    scale: Value,
    rest: Value,
    factor: Value,
    weight: Value,
    bias: Value,
) -> tuple[Value, Value]:
    """The slope and the offset. A weighted group has its whole mean in the offset, if it can."""
    slope = where(wrong, factor, scale) * weight
    return slope, where(wrong, -rest * slope + bias, -mean * slope + bias if is_weighted else bias)


_LINES = {each: Formula(functools.partial(_line, each)) for each in (False, True)}
_affine = Formula(lambda x, unit, centre, a, b: deviation(x, unit, centre) * a + b)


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
    if not input.is_floating_point():
        raise BadTypeError(f"group_norm: input must be floating, got {name_of(input.dtype)}")
    x = input.reshape(batch, groups, channels // groups, size)
    plain, dtype = moments(x, (2, 3)), require(x.dtype)
    mean, variance = _rounded_moments.using(torch.float64, dtype)(*plain)
    scale, in_range = _scale_if_in_range[dtype](variance, eps)
    unit, centre, rest, squares = refined(x, (2, 3), plain)
    wrong, factor, right = _right_scale[dtype].using(torch.float64, dtype)(
        in_range, unit, centre, squares, plain.terms, eps
    )
    is_weighted = weight is not None
    weight = weight.reshape(*x.shape[1:3], 1) if is_weighted else 1
    # Adding −0 changes nothing.
    bias = -0.0 if bias is None else bias.reshape(*x.shape[1:3], 1)
    line = _LINES[is_weighted](wrong, mean, scale, cast(rest, dtype), factor, weight, bias)
    origin = step("where", wrong, centre, 0 if is_weighted else mean)
    mean, scale, unit = _chosen_moments.using(dtype)(wrong, mean, scale, unit, centre, right)
    result = cast(_affine(x, unit, origin, *line), dtype).reshape(input.shape)
    return result, mean.view(batch, groups), scale.view(batch, groups)


@for_each_dtype
def _frame(limits: Limits, mean: Value, scale: Value) -> tuple[Value, Value, Value, Value]:
    """The gradients are those of x · unit − centre, whose scale has a square that is in range."""
    too_small = (scale > limits.power(3 / 8)) & (abs(mean) < 1)
    unit = limits.unit(scale < limits.power(-3 / 8), too_small, 5 / 8)
    is_far = abs(mean * scale) > FAR
    return is_far, unit, where(is_far, mean * unit, 0), scale / unit


_mean_in_frame = Formula(lambda is_far, rest, mean, unit: where(is_far, rest, mean * unit))
_products = Formula(lambda grad, x, unit, centre: grad * deviation(x, unit, centre))


@Formula
def _through_moments(
    of_products: Value, of_grads: Value, mean: Value, scale: Value, share: Value
) -> tuple[Value, Value]:
    """The slope in x and the offset of what reaches the input's gradient through its moments."""
    slope = (of_grads * mean - of_products) * scale * scale * scale * share
    return slope, -slope * mean - of_grads * scale * share


@Formula
def _input_gradient(
    x: Value, unit: Value, centre: Value, grad: Value, direct: Value, slope: Value, offset: Value
) -> Value:
    return (grad * direct + deviation(x, unit, centre) * slope + offset) * unit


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
    is_far, unit, centre, scale = _frame[require(scale.dtype)](mean, scale)
    mean = _mean_in_frame(is_far, drift(is_far, x, (2, 3), unit, centre), mean, unit)
    sums = _products.sum(grad, x, unit, centre, dim=[3], keepdim=True), raw["sum"](grad, [3], True)
    of_input = of_weight = of_bias = None
    if wanted[0]:
        of_groups = (multiply.sum(each, weight, dim=[2], keepdim=True) for each in sums)
        line = _through_moments(*of_groups, mean, scale, 1 / max(math.prod(shape[2:]), 1))
        of_input = _input_gradient(x, unit, centre, grad, multiply(scale, weight), *line)
        of_input = of_input.reshape(input.shape)
    if wanted[1]:
        of_weight = _weight_terms.sum(*sums, mean, scale, dim=[0]).view(channels)
    if wanted[2]:
        of_bias = raw["sum"](sums[1], [0], False).view(channels)
    return of_input, of_weight, of_bias


_square = Formula(lambda x: x * x)
_scaled_square = Formula(lambda x, unit: (x * unit) * (x * unit))


@for_each_dtype
def _unit_of_squares(limits: Limits, mean: Value, eps: Value) -> tuple[Value, Value]:
    unit = limits.unit(mean + eps > limits.largest, abs(mean + eps) < limits.smallest)
    return ~unit.equals(1), unit


@for_each_dtype
def _reciprocal_root(
    limits: Limits, wrong: Value, mean: Value, right: Value, unit: Value, eps: Value
) -> tuple[Value, Value]:
    """And a unit for the derivative, which needs the cube of root / unit to be in range."""
    root = (where(wrong, right, mean) + eps * unit * unit).rsqrt() * unit
    is_moderate = (root > limits.power(-5 / 16)) & (root < limits.power(5 / 16))
    return root, where(is_moderate | root.equals(0) | ~(root <= limits.largest), 1, root)


def rms_scale(x: Tensor, dims: list[int], eps: float) -> Any:
    """What `_RmsScale` gives, and a unit for its derivative."""
    dtype = arithmetic(x.dtype)
    mean = _square.using(dtype).sum(x, dim=dims, keepdim=True, mean=True)
    wrong, unit = _unit_of_squares[dtype](mean, eps)
    right = _scaled_square.sum_where(wrong, x, unit, dim=dims, mean=True)
    return _reciprocal_root[dtype](wrong, mean, right, unit, eps)


# The same as one operator, for the graphs of our own compiler.
_TRACED_RMS_SCALE = torch.library.custom_op(
    "samebits::rms_scale",
    rms_scale,
    mutates_args=(),
    schema="(Tensor x, int[] dims, float eps) -> (Tensor, Tensor)",
)
_TRACED_RMS_SCALE.register_fake(
    lambda x, dims, _: tuple(x.new_empty(reduced(x.shape, dims, True)) for _ in range(2))
)

_scaled_and_weighed = Formula(lambda x, scale, weight: x * scale * weight)


def _is_plain_inference(*tensors: Tensor | None) -> bool:
    if RECORDING.recorder is not None:
        return True
    is_watched = private.is_in_forward_mode() or any(each() for each in private.WATCHERS)
    return SAVED_TYPES.issuperset(map(type, tensors)) and not (is_watched or needs_grad(tensors))


def _through_root(grad: Tensor, scale: Tensor, unit: Tensor) -> Tensor:
    return -0.5 * grad * (scale / unit) ** 3


class _RmsScale(torch.autograd.Function):
    """1/√(mean(x²) + eps), from x times a power of two that is 1 for an ordinary row.

    Its derivatives take the steps that torch's would, and use x and the result as often. So they
    are added in the same order.
    """

    @staticmethod
    def forward(x: Tensor, dims: list[int], eps: float) -> Any:
        return tuple((_TRACED_RMS_SCALE if RECORDING.is_tracing else rms_scale)(x, dims, eps))

    @staticmethod
    def setup_context(ctx: Any, inputs: Sequence[Any], output: Sequence[Tensor]) -> None:
        x, ctx.dims, _ = inputs
        ctx.mark_non_differentiable(output[1])
        ctx.save_for_backward(x, *output)
        ctx.save_for_forward(x, *output)

    @staticmethod
    def vmap(_: Any, in_dims: Sequence[Any], x: Tensor, *rest: Any) -> Any:
        return private.apply_function(_RmsScale, x.movedim(in_dims[0], 0), *rest), 0

    @staticmethod
    def backward(ctx: Any, grad: Tensor, *_: Any) -> Any:
        x, scale, unit = ctx.saved_tensors
        terms = math.prod(x.shape[dim] for dim in ctx.dims)
        of_mean = _through_root(grad * unit, scale, unit) * unit
        return of_mean.expand(x.shape) / terms * (x * (2 * unit)), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: Any) -> Any:
        x, scale, unit = ctx.saved_tensors
        with private.forward_grad(True):  # For the transforms around this one.
            x = private.unpack_dual(x, 0)[0]
            of_mean = (tangent * unit * (x * (2 * unit))).mean(ctx.dims, keepdim=True)
            return _through_root(of_mean, scale, unit) * unit, None


@lowers("rms_norm", early=True, halves=True)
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
    dtype = input.dtype
    eps = torch.finfo(arithmetic(dtype)).eps if eps is None else eps
    if dtype in HALVES:
        if _is_plain_inference(input, weight) and getattr(weight, "itemsize", 2) <= 4:
            factors = rms_scale(input, dims, eps)[0], 1 if weight is None else weight
            rounded: Tensor = _scaled_and_weighed.using(dtype)(input, *factors)
            return rounded.contiguous()
        input = input.float()  # In which the gradients of its two uses then meet.
    is_recorded = RECORDING.is_tracing or RECORDING.recorder is not None
    if (type(input) in SAVED_TYPES or is_recorded) and input.dtype in LIMITS:
        scale = private.apply_function(_RmsScale, input, dims, eps)[0]
    else:  # A subclass must see each step.
        scale = torch.rsqrt(input.square().mean(dims, keepdim=True) + eps)
    result: Tensor = input * scale
    if weight is not None:
        result = result * (weight.float() if weight.dtype in HALVES else weight)
    return result.to(dtype).contiguous()


@torch.no_grad()
def _mend_slope(ratio: Tensor, norm: Tensor, found: Sequence[Any], given: Sequence[Any]) -> None:
    """Torch multiplies the ratio's gradient by ratio / norm, which can leave the range alone."""
    if found[1] is not None and ratio.shape == norm.shape:
        fits = LIMITS[ratio.dtype].is_normal((ratio / norm).abs()) | (ratio == 0)
        found[1].copy_(torch.where(fits, found[1], -given[0] * ratio / norm))


@lowers("_weight_norm", early=True)
def _weight_norm(direction: Tensor, length: Tensor, dim: int = 0) -> Tensor:
    norm = torch.norm_except_dim(direction, 2, dim)
    ratio = length / norm
    if norm.requires_grad and ratio.grad_fn is not None and ratio.dtype in LIMITS:
        ratio.grad_fn.register_hook(functools.partial(_mend_slope, ratio.detach(), norm.detach()))
    return direction * ratio


@lowers("embedding_dense_backward", halves=True)
def _embedding_backward(
    grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool
) -> Any:
    return raw["embedding_backward"](
        grad, indices, rows, padding if padding >= 0 else None, by_frequency
    )
