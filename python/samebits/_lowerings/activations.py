"""Activations, and the operators that autograd calls for their derivatives."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError, Error
from samebits._core.native import raw
from samebits._lowerings.arithmetic import clamp
from samebits._lowerings.comparisons import is_infinite, is_nan
from samebits._lowerings.formulas import Formula, Target, Value, single, step, where
from samebits._lowerings.operands import cast
from samebits._lowerings.table import lowers

lowers("relu", integers=True)(Formula(lambda x: x.maximum(0)))
lowers("silu")(single("silu", 1))
lowers("silu_backward")(single("silu_backward", 2))
lowers("tanh_backward")(single("tanh_backward", 2))
lowers("sigmoid_backward")(single("sigmoid_backward", 2))
lowers("threshold_backward")(single("threshold_backward", 3))

_threshold = Formula(lambda x, threshold, value: where(x <= threshold, value, x))


@lowers("threshold", integers=True, halves=True)
def _thresholded(input: Tensor, threshold: Any, value: Any) -> Any:
    if not input.is_floating_point():  # A floating number must not round the integers.
        return torch.ops.aten.threshold(input, threshold, value)
    return _threshold(input, threshold, value)


@lowers("hardtanh", halves=True)
def _hardtanh(input: Tensor, low: Any = -1, high: Any = 1, *, into: Target = None) -> Any:
    if not input.is_floating_point():
        return torch.ops.aten.hardtanh(input, low, high)
    return clamp(input, low, high, into=into)


@lowers("hardtanh_backward")
@Formula
def _hardtanh_backward(grad: Value, x: Value, low: Value, high: Value) -> Value:
    return where((x <= low) | (x >= high), 0, grad)


_hard_shrunk = Formula(lambda x, limit: where(abs(x) <= limit, 0, x))
_soft_shrunk = Formula(lambda x, limit: where(abs(x) <= limit, 0, x - limit.copysign(x)))
lowers("hardshrink", halves=True)(lambda input, limit=0.5: _hard_shrunk(input, limit))
lowers("hardshrink_backward softshrink_backward")(
    Formula(lambda grad, x, limit: where(abs(x) <= limit, 0, grad))
)


@lowers("softshrink", halves=True)
def _softshrink(input: Tensor, limit: Any = 0.5) -> Any:
    largest = torch.finfo(input.dtype).max
    if not 0 <= limit <= largest:
        raise BadValueError(f"softshrink: lambd must lie in [0, {largest}], got {limit}")
    return _soft_shrunk(input, limit)


def _ramp(x: Value) -> Value:
    return (x + 3).maximum(0).minimum(6)


lowers("hardsigmoid")(Formula(lambda x: _ramp(x) / 6))
lowers("hardsigmoid_backward")(Formula(lambda grad, x: where(abs(x) < 3, grad * (1 / 6), 0)))
lowers("hardswish")(Formula(lambda x: x.maximum(-3) * _ramp(x) / 6))


@lowers("hardswish_backward")
@Formula
def _hardswish_backward(grad: Value, x: Value) -> Value:
    return where(x <= -3, 0, where(x < 3, grad * (x / 3 + 0.5), grad))


def _gelu_named(approximate: str) -> str:
    if approximate not in ("none", "tanh"):
        raise BadValueError(f"gelu: approximate must be 'none' or 'tanh', got {approximate!r}")
    return "gelu" if approximate == "none" else "gelu_tanh"


@lowers("gelu", halves=True)
def _gelu(input: Tensor, *, approximate: str = "none") -> Tensor:
    return step(_gelu_named(approximate), input)


@lowers("gelu_backward", halves=True)
def _gelu_backward(grad: Tensor, input: Tensor, *, approximate: str = "none") -> Tensor:
    return step(f"{_gelu_named(approximate)}_backward", grad, input)


@lowers("_prelu_kernel")
@Formula
def _prelu(x: Value, slope: Value) -> Value:
    # A slope of 0 gives 0 at −∞ too.
    return where(x > 0, x, where(slope, x, x.maximum(-1)) * slope)


def _check_invertible(name: str, **numbers: Any) -> None:
    """In place, backward has only the result, whose sign must then be that of the input."""
    for key, number in numbers.items():
        if number < 0:
            raise Error(
                f"{name}_: the gradient needs {key} to be at least 0, got {number}; call {name}"
                " without inplace"
            )


_leaky = Formula(lambda x, slope: where(x > 0, x, x * slope))
_leaky_gradient = Formula(lambda x, grad, slope: where(x > 0, grad, grad * slope))


@lowers("leaky_relu", halves=True)
def leaky_relu(input: Tensor, slope: Any = 0.01, *, into: Target = None) -> Any:
    """The input, times the slope where it is not positive."""
    return (_leaky if slope else _prelu)(input, slope, into=into)


@lowers("leaky_relu_backward", halves=True)
def leaky_relu_backward(grad: Tensor, kept: Tensor, slope: Any, is_result: bool) -> Any:
    """Its gradient, from the input or from the result."""
    if is_result:
        _check_invertible("leaky_relu", negative_slope=slope)
    return _leaky_gradient(kept, grad, slope)


@lowers("_prelu_kernel_backward")
@Formula
def _prelu_backward(grad: Value, x: Value, slope: Value) -> tuple[Value, Value]:
    rises = x > 0
    return where(rises, grad, grad * slope), where(rises, 0, x * grad)


@Formula
def _scaled_elu(x: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
    return where(x > 0, x, (x * input_scale).expm1() * alpha) * scale


@lowers("elu", halves=True)
def _elu(input: Tensor, alpha: Any = 1, scale: Any = 1, input_scale: Any = 1) -> Any:
    return _scaled_elu(input, alpha, scale, input_scale)


def _elu_gradient(is_result: bool) -> Formula:
    def gradient(grad: Value, kept: Value, alpha: Value, scale: Value, input_scale: Value) -> Value:
        slope = kept / scale + alpha if is_result else (kept * input_scale).exp() * alpha
        return where(kept > 0, grad, grad * slope * input_scale) * scale

    return Formula(gradient)


_ELU_GRADIENTS = _elu_gradient(False), _elu_gradient(True)


@lowers("elu_backward", halves=True)
def _elu_backward(
    grad: Tensor, alpha: Any, scale: Any, input_scale: Any, is_result: bool, kept: Tensor
) -> Any:
    if is_result:
        _check_invertible("elu", alpha=alpha, scale=scale, input_scale=input_scale)
    return _ELU_GRADIENTS[is_result](grad, kept, alpha, scale, input_scale)


_continuous_elu = Formula(lambda x, alpha: where(x > 0, x, (x / alpha).expm1() * alpha))


@lowers("celu", halves=True)
def _celu(input: Tensor, alpha: Any = 1) -> Any:
    if alpha == 0:
        raise BadValueError("celu: alpha must not be 0")
    return _continuous_elu(input, alpha)


@Formula
def _smooth_relu(x: Value, beta: Value, threshold: Value) -> Value:
    scaled = x * beta
    odds = scaled.exp()
    return where((scaled > threshold) | odds.equals(math.inf), x, odds.log1p() / beta)


@lowers("softplus", halves=True)
def _softplus(input: Tensor, beta: Any = 1, threshold: Any = 20) -> Any:
    return _smooth_relu(input, beta, threshold)


@lowers("softplus_backward")
@Formula
def _softplus_backward(grad: Value, x: Value, beta: Value, threshold: Value) -> Value:
    scaled = x * beta
    odds = scaled.exp()
    return where((scaled > threshold) | odds.equals(math.inf), grad, grad * odds / (odds + 1))


def _mish_gate(x: Value) -> Value:
    """The tanh of softplus. It is 1 long before the power overflows, and stays so."""
    return x.exp().log1p().tanh()


# Beyond this the gate is flat, and an infinite x would make NaN of a product that is 0.
_FAR = 1024

lowers("mish")(Formula(lambda x: x.maximum(-_FAR) * _mish_gate(x)))


@lowers("mish_backward")
@Formula
def _mish_backward(grad: Value, x: Value) -> Value:
    gate = _mish_gate(x)
    return grad * (gate + x.maximum(-_FAR).minimum(_FAR) * x.sigmoid() * (1 - gate * gate))


def log_sigmoid(x: Value) -> Value:
    """The logarithm of the sigmoid."""
    return Value("minimum", 0, x) - (-abs(x)).exp().log1p()


_log_sigmoid = Formula(log_sigmoid)
# The second result is a buffer for backward, which ours does without.
lowers("log_sigmoid_forward", halves=True)(lambda x: (_log_sigmoid(x.contiguous()), x.new_empty(0)))


@Formula
def _log_sigmoid_gradient(grad: Value, x: Value) -> Value:
    odds = (-abs(x)).exp()
    share = odds / (odds + 1)
    return grad * where(x < 0, 1 - share, share)


lowers("log_sigmoid_backward", halves=True)(
    lambda grad, input, buffer: _log_sigmoid_gradient(grad, input)
)

_gated = Formula(lambda x, gate: x * gate.sigmoid())


@Formula
def _gated_gradients(grad: Value, x: Value, gate: Value) -> tuple[Value, Value]:
    share = gate.sigmoid()
    return share * grad, (1 - share) * share * x * grad


def _halves(input: Tensor, dim: int) -> tuple[Tensor, ...]:
    if not input.dim() or input.size(dim) % 2:
        raise BadValueError(
            f"glu: dim {dim} must have an even size, got shape {tuple(input.shape)}"
        )
    return input.tensor_split(2, dim)


@lowers("glu", halves=True)
def _glu(input: Tensor, dim: int = -1) -> Any:
    return _gated(*_halves(input, dim))


@lowers("glu_backward", halves=True)
def _glu_backward(grad: Tensor, input: Tensor, dim: int) -> Tensor:
    return torch.cat(_gated_gradients(grad, *_halves(input, dim)), dim)


@Formula
def _gated_tangent(x: Value, gate: Value, of_x: Value, of_gate: Value) -> Value:
    share = gate.sigmoid()
    return share * (of_x + (1 - share) * x * of_gate)


@lowers("glu_jvp", halves=True)
def _glu_jvp(result: Tensor, input: Tensor, tangent: Tensor, dim: int) -> Any:
    return _gated_tangent(*_halves(input, dim), *_halves(tangent, dim))


@Formula
def _tangents_of_gated_gradients(
    grad: Value, of_grad: Value, x: Value, gate: Value, of_x: Value, of_gate: Value
) -> tuple[Value, Value]:
    share = gate.sigmoid()
    slope = (1 - share) * share
    rest = x * of_grad + grad * (of_x + (1 - share * 2) * x * of_gate)
    return share * of_grad + slope * of_gate * grad, slope * rest


@lowers("glu_backward_jvp", halves=True)
def _glu_backward_jvp(
    result: Tensor, grad: Tensor, input: Tensor, of_grad: Tensor, tangent: Tensor, dim: int
) -> Tensor:
    halves = *_halves(input, dim), *_halves(tangent, dim)
    return torch.cat(_tangents_of_gated_gradients(grad, of_grad, *halves), dim)


def _with_out(name: str) -> None:
    """Torch breaks the other overloads up, into `_softmax` or `_log_softmax`."""
    lowers(name, halves=True)(lambda input, dim, dtype=None: raw[name](cast(input, dtype), dim))


_with_out("softmax")
_with_out("log_softmax")


@Formula
def _log_odds(x: Value, low: Value, high: Value) -> Value:
    x = where(x < low, low, where(x > high, high, x))
    return (x / (1 - x)).log()


@lowers("logit", halves=True)
def _logit(input: Tensor, eps: float | None = None) -> Any:
    return _log_odds(input, *((-1, 2) if eps is None else (eps, 1 - eps)))


@Formula
def _log_odds_gradient(grad: Value, x: Value, low: Value, high: Value, outside: Value) -> Value:
    return where((x < low) | (x > high), outside, grad / (x * (1 - x)))


@lowers("logit_backward", halves=True)
def _logit_backward(grad: Tensor, input: Tensor, eps: float | None = None) -> Any:
    return _log_odds_gradient(
        grad, input, *((0, 1, math.nan) if eps is None else (eps, 1 - eps, 0))
    )


def logaddexp(a: Value, b: Value) -> Value:
    """The logarithm of the sum of their exponentials."""
    in_order = a >= b
    larger, smaller = where(in_order, a, b), where(in_order, b, a)
    return where(is_infinite(a) & a.equals(b), a, larger + (smaller - larger).exp().log1p())


lowers("logaddexp")(Formula(logaddexp))
lowers("xlogy")(Formula(lambda x, y: where(is_nan(y), math.nan, where(x, x * y.log(), 0))))


@Formula
def _made_finite(x: Value, nan: Value, highest: Value, lowest: Value) -> Value:
    return where(is_nan(x), nan, where(is_infinite(x), where(x > 0, highest, lowest), x))


@lowers("nan_to_num", integers=True, halves=True)
def _nan_to_num(input: Tensor, nan: Any = None, posinf: Any = None, neginf: Any = None) -> Any:
    if not input.is_floating_point():
        return input.clone()
    limits = torch.finfo(input.dtype)
    pairs = zip((nan, posinf, neginf), (0, limits.max, limits.min), strict=True)
    return _made_finite(input, *(default if given is None else given for given, default in pairs))
