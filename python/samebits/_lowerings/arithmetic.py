"""Elementwise arithmetic, elementary functions and comparisons."""

import functools
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.operands import as_words, cast, pointwise, promoted
from samebits._lowerings.table import NotCoveredError, replaces

Target = Tensor | None


def direct(names: str, ours: str, **traits: bool) -> None:
    """Enters an operator of the core that has the same operands as torch's."""
    replaces(names, **traits)(functools.partial(pointwise, ours))


for _name in ("exp", "expm1", "log", "sqrt", "erf", "tanh", "sigmoid"):
    direct(_name, _name)
for _name in ("log1p", "log2", "log10", "rsqrt", "sin", "cos", "erfinv", "copysign", "lerp"):
    direct(_name, f"_{_name}")
direct("mul", "multiply", integers=True)
direct("floor", "_floor", integers=True)
direct("maximum clamp_min", "_maximum", integers=True)
direct("minimum clamp_max", "_minimum", integers=True)


@replaces("add", integers=True)
def add(input: Any, other: Any, alpha: Any = 1, *, into: Target = None) -> Tensor:
    """Input + alpha · other, rounded once."""
    if alpha == 1:
        return pointwise("add", input, other, into=into)
    return pointwise("_multiply_add", other, alpha, input, into=into)


@replaces("sub", integers=True)
def _sub(input: Any, other: Any, alpha: Any = 1, *, into: Target = None) -> Tensor:
    if alpha == 1:
        return pointwise("_subtract", input, other, into=into)
    return add(input, other, -alpha, into=into)


@replaces("rsub", integers=True)
def _rsub(input: Any, other: Any, alpha: Any = 1) -> Tensor:
    return _sub(other, input, alpha)


@replaces("div")
def _div(
    input: Any, other: Any, *, rounding_mode: str | None = None, into: Target = None
) -> Tensor:
    if rounding_mode is None:
        return pointwise("divide", input, other, into=into)
    if not torch.result_type(input, other).is_floating_point:
        return torch.div(input, other, rounding_mode=rounding_mode)
    if rounding_mode != "trunc":
        raise NotCoveredError(f"with rounding_mode={rounding_mode!r}")
    return _trunc(pointwise("divide", input, other))


@replaces("addcmul", integers=True)
def _addcmul(
    input: Tensor, first: Tensor, second: Tensor, *, value: Any = 1, into: Target = None
) -> Tensor:
    _, first, second = promoted([input, first, second])
    return add(input, pointwise("multiply", first, second), value, into=into)


@replaces("addcdiv")
def _addcdiv(
    input: Tensor, first: Tensor, second: Tensor, *, value: Any = 1, into: Target = None
) -> Tensor:
    _, first, second = promoted([input, first, second])
    return add(input, pointwise("divide", first, second), value, into=into)


@replaces("neg", integers=True)
def _neg(input: Tensor) -> Tensor:
    return pointwise("multiply", input, -1)


@replaces("abs", integers=True)
def _abs(input: Tensor) -> Tensor:
    return pointwise("_copysign", input, 1)


@replaces("reciprocal")
def _reciprocal(input: Tensor) -> Tensor:
    return pointwise("divide", 1, input)


@replaces("sign sgn", integers=True)
def _sign(input: Tensor) -> Tensor:
    return _sub(pointwise("_less", 0, input), pointwise("_less", input, 0))


@replaces("round", integers=True)
def _round(input: Tensor, *, decimals: int = 0) -> Tensor:
    if decimals == 0:
        return pointwise("_round", input)
    if abs(decimals) > 18:
        raise NotCoveredError("with more than 18 decimals")
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    scale = 10 ** abs(decimals)
    return pointwise(back, _round(pointwise(there, input, scale)), scale)


@replaces("ceil", integers=True)
def _ceil(input: Tensor) -> Tensor:
    return _neg(pointwise("_floor", _neg(input)))


@replaces("trunc", integers=True)
def _trunc(input: Tensor) -> Tensor:
    return pointwise("_copysign", pointwise("_floor", _abs(input)), input)


@replaces("frac")
def _frac(input: Tensor) -> Tensor:
    return _sub(input, _trunc(input))


@replaces("clamp", integers=True)
def clamp(input: Tensor, min: Any = None, max: Any = None) -> Tensor:
    """NaN where the input or a limit is."""
    if min is None and max is None:
        raise BadValueError("clamp: at least one of min and max must be given")
    input, min, max = promoted([input, min, max])
    input = input if min is None else pointwise("_maximum", input, min)
    return input if max is None else pointwise("_minimum", input, max)


@replaces("pow", integers=True)
def _pow(input: Any, exponent: Any) -> Tensor:
    # torch, too, takes a shorter way for these numbers.
    match None if isinstance(exponent, Tensor) else exponent:
        case 1:
            return pointwise("multiply", input, 1)
        case 2:
            return pointwise("multiply", input, input)
        case 3:
            square = _pow(input, 2)
            return pointwise("multiply", square, input, into=square)
        case 0.5:
            return pointwise("sqrt", input)
        case -0.5:
            return pointwise("_rsqrt", input)
        case -1:
            return _reciprocal(input)
        case -2:
            return _reciprocal(_pow(input, 2))
    return pointwise("_pow", input, exponent)


@replaces("exp2")
def _exp2(input: Tensor) -> Tensor:
    return pointwise("_pow", 2, input)


@replaces("tan")
def _tan(input: Tensor) -> Tensor:
    return pointwise("divide", pointwise("_sin", input), pointwise("_cos", input))


def _comparison(name: str, ours: str, swapped: bool = False, negated: bool = False) -> None:
    @replaces(name, integers=True)
    def compare(input: Any, other: Any) -> Tensor:
        ones = pointwise(ours, other, input) if swapped else pointwise(ours, input, other)
        return as_words(ones) == 0 if negated else as_words(ones) != 0


_comparison("lt", "_less")
_comparison("le", "_less_or_equal")
_comparison("gt", "_less", swapped=True)
_comparison("ge", "_less_or_equal", swapped=True)
_comparison("eq", "_equal")
_comparison("ne", "_equal", negated=True)


@replaces("isnan", integers=True, composed=True)
def _isnan(input: Tensor) -> Tensor:
    return input != input


replaces("isinf", integers=True, composed=True)(lambda input: input.abs() == torch.inf)
replaces("isposinf", integers=True, composed=True)(lambda input: input == torch.inf)
replaces("isneginf", integers=True, composed=True)(lambda input: input == -torch.inf)
replaces("signbit", integers=True)(lambda input: as_words(input) < 0)


@replaces("equal", integers=True, composed=True)
def _equal(input: Tensor, other: Tensor) -> bool:
    return input.shape == other.shape and bool((input == other).all())


@replaces("allclose")
def _allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    return raw["allclose"](input, other, rtol, atol, equal_nan)


def _on_truth(name: str, operands: int) -> None:
    """Enters an operator that asks of its leading operands only whether they are zero."""

    @replaces(name, integers=True)
    def run(*args: Any, **kwargs: Any) -> Any:
        truths = (cast(each, torch.bool) for each in args[:operands])
        return getattr(torch.ops.aten, name)(*truths, *args[operands:], **kwargs)


for _name in ("all", "any", "count_nonzero", "logical_not", "nonzero"):
    _on_truth(_name, 1)
for _name in ("logical_and", "logical_or", "logical_xor"):
    _on_truth(_name, 2)
