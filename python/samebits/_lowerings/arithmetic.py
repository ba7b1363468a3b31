"""Elementwise arithmetic and the elementary functions."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError, Error
from samebits._lowerings.comparisons import is_nan
from samebits._lowerings.formulas import Formula, Target, Value, single, step, where
from samebits._lowerings.refusals import numbers_fit
from samebits._lowerings.table import NotCoveredError, lowers

for (
    _name
) in "cos erf erfinv exp exp2 expm1 log log10 log1p log2 rsqrt sigmoid sin sqrt tanh".split():  # noqa: SIM905
    lowers(_name)(single(_name, 1))
lowers("copysign")(single("copysign", 2))
lowers("lerp")(single("lerp", 3))
lowers("floor", integers=True)(single("floor", 1))
lowers("maximum clamp_min", integers=True)(single("maximum", 2))
lowers("minimum clamp_max", integers=True)(single("minimum", 2))
multiply = lowers("mul", integers=True)(single("multiply", 2))


def sign(x: Value) -> Value:
    """1, −1, or 0 for a zero or a NaN."""
    return (x > 0) - (x < 0)


def weighed(term: Value, weight: Value) -> Value:
    """Their product, but that a weight of 0 gives 0 for an infinite or NaN term too."""
    product = term * weight
    return where(weight, product, where(is_nan(product), 0, product))


def _truncated(x: Value) -> Value:
    return abs(x).floor().copysign(x)


lowers("neg", integers=True)(Formula(lambda x: -x))
magnitude = lowers("abs", integers=True)(Formula(abs))
lowers("sign sgn", integers=True)(Formula(sign))
lowers("ceil", integers=True)(Formula(lambda x: -(-x).floor()))
lowers("trunc", integers=True)(Formula(_truncated))
lowers("frac")(Formula(lambda x: x - _truncated(x)))
lowers("reciprocal")(Formula(lambda x: 1 / x))
lowers("tan")(Formula(lambda x: x.sin() / x.cos()))
lowers("deg2rad")(Formula(lambda x: x * (math.pi / 180)))
lowers("rad2deg")(Formula(lambda x: x * (180 / math.pi)))
lowers("heaviside", integers=True)(Formula(lambda x, at_zero: where(x, x > 0, at_zero)))


def _number_of(a: Value, b: Value) -> Value:
    return where(is_nan(a), b, a)


lowers("fmax", integers=True)(Formula(lambda a, b: _number_of(a, b).maximum(_number_of(b, a))))
lowers("fmin", integers=True)(Formula(lambda a, b: _number_of(a, b).minimum(_number_of(b, a))))

_add, _subtract = single("add", 2).run, single("subtract", 2).run
_add_times = Formula(lambda a, b, alpha: b.multiply_add(alpha, a))


def _check_alpha(name: str, input: Any, other: Any, alpha: Any) -> None:
    tensors = [each for each in (input, other) if isinstance(each, Tensor)]
    numbers_fit(name, (*tensors, alpha), {})
    if isinstance(alpha, bool):
        raise BadValueError(f"{name}: alpha must be a number, got {alpha}")
    if not any(map(Tensor.is_floating_point, tensors)) and float not in (type(input), type(other)):
        raise BadValueError(f"{name}: alpha must be an integer for integer tensors, got {alpha}")


@lowers("add", integers=True, halves=True)
def add(input: Any, other: Any, alpha: Any = 1, *, into: Target = None) -> Any:
    """Input + alpha · other, rounded once."""
    if alpha == 1 and type(alpha) is int:
        return _add(input, other, into=into)
    _check_alpha("add", input, other, alpha)
    return _add_times(input, other, alpha, into=into)


@lowers("sub", integers=True, halves=True)
def _sub(input: Any, other: Any, alpha: Any = 1, *, into: Target = None) -> Any:
    for each in (input, other):
        if type(each) is bool or getattr(each, "dtype", None) is torch.bool:
            # Not a TypeError, which Python's `-` would replace with its own.
            raise Error("sub: the operands must be numbers, got bool; `~mask` inverts a mask")
    if alpha == 1 and type(alpha) is int:
        return _subtract(input, other, into=into)
    _check_alpha("sub", input, other, alpha)
    return _add_times(input, other, -alpha, into=into)


@lowers("rsub", integers=True, halves=True)
def _rsub(input: Any, other: Any, alpha: Any = 1) -> Any:
    return _sub(other, input, alpha)


_divide_truncating = Formula(lambda a, b: _truncated(a / b))


def _truncates_upward(rest: Value, b: Value) -> Value:
    return ((rest < 0) & (b > 0)) | ((rest > 0) & (b < 0))


@Formula
def _modulo(a: Value, b: Value) -> Value:
    rest = a.fmod(b)
    return where(_truncates_upward(rest, b), rest + b, rest)


@Formula
def _divide_flooring(a: Value, b: Value) -> Value:
    """From the exact remainder, as `a / b` may round up to an integer."""
    rest = a.fmod(b)
    quotient = (a - rest) / b - _truncates_upward(rest, b)
    whole = quotient.floor()
    return where(b.equals(0), a / b, (whole + (quotient - whole > 0.5)).copysign(a / b))


lowers("fmod", integers=True)(single("fmod", 2))
lowers("remainder", integers=True)(_modulo)
lowers("floor_divide", integers=True)(_divide_flooring)


@lowers("div", halves=True)
def _div(input: Any, other: Any, *, rounding_mode: str | None = None, into: Target = None) -> Any:
    if rounding_mode is None:
        return step("divide", input, other, into=into)
    if not torch.result_type(input, other).is_floating_point:
        return torch.div(input, other, rounding_mode=rounding_mode)
    if rounding_mode not in ("trunc", "floor"):
        raise BadValueError(f"div: rounding_mode must be 'trunc' or 'floor', got {rounding_mode!r}")
    return (_divide_truncating if rounding_mode == "trunc" else _divide_flooring)(
        input, other, into=into
    )


def _adding(name: str, formula: Formula, **traits: bool) -> None:
    @lowers(name, halves=True, **traits)
    def run(input: Tensor, a: Tensor, b: Tensor, *, value: Any = 1, into: Target = None) -> Any:
        return formula(input, a, b, value, into=into)


_adding("addcmul", Formula(lambda x, a, b, value: (a * b).multiply_add(value, x)), integers=True)
_adding("addcdiv", Formula(lambda x, a, b, value: (a / b).multiply_add(value, x)))

_round_to_fraction = Formula(lambda x, scale: (x * scale).round() / scale)
_round_to_multiple = Formula(lambda x, scale: (x / scale).round() * scale)


@lowers("round", integers=True, halves=True)
def _round(input: Tensor, *, decimals: int = 0) -> Any:
    if decimals == 0:
        return step("round", input)
    if abs(decimals) > 18:
        raise NotCoveredError("with more than 18 decimals")
    return (_round_to_fraction if decimals > 0 else _round_to_multiple)(input, 10 ** abs(decimals))


_between = Formula(lambda x, low, high: x.maximum(low).minimum(high))


@lowers("clamp", integers=True, halves=True)
def clamp(input: Tensor, min: Any = None, max: Any = None, *, into: Target = None) -> Any:
    """NaN where the input or a limit is."""
    if min is None and max is None:
        raise BadValueError("clamp: at least one of min and max must be given")
    if min is None:
        return step("minimum", input, max, into=into)
    if max is None:
        return step("maximum", input, min, into=into)
    if type(min) in (int, float) and type(max) in (int, float) and min <= max:  # Neither is NaN.
        return step("clamp", input, min, max, into=into)
    return _between(input, min, max, into=into)


# torch, too, takes a shorter way for these exponents.
SHORT_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x * 1,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: lambda x: x.sqrt(),
    -0.5: lambda x: x.rsqrt(),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}
_SHORT_POWERS = {exponent: Formula(function) for exponent, function in SHORT_POWERS.items()}


_is_odd = Formula(lambda y: (y - (y / 2).floor() * 2).equals(1))


@Formula
def _signed_power(x: Value, y: Value, is_odd: Value) -> Value:
    power = x.pow(y)
    return where(is_odd & ~is_nan(x), power.copysign(x), power)


def _lost_oddness(input: Any, exponent: Any) -> Any:
    """Where the exponent is odd, if rounding it to the dtype of the power could make it even."""
    if not isinstance(exponent, Tensor):
        return True if abs(exponent) > 1 << 24 and exponent % 2 == 1 else None
    if exponent.dtype in (torch.int32, torch.int64):
        return exponent & 1
    narrows = exponent.dtype is torch.float64 and not exponent.dim()
    return _is_odd(exponent) if narrows else None


@lowers("pow", integers=True, halves=True)
def _pow(input: Any, exponent: Any, *, into: Target = None) -> Any:
    if not isinstance(exponent, Tensor) and exponent in _SHORT_POWERS:
        return _SHORT_POWERS[exponent](input, into=into)
    if not isinstance(input, Tensor):  # Torch's result is then contiguous.
        exponent = exponent.contiguous()
    if (is_odd := _lost_oddness(input, exponent)) is not None:
        return _signed_power(input, exponent, is_odd, into=into)
    return step("pow", input, exponent, into=into)
