"""The parts of a floating-point number, and its neighbours."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.comparisons import is_infinite, is_nan
from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.operands import WORDS, as_words, cast, promoted
from samebits._lowerings.table import lowers

# The bits of a fraction, and the exponent of the largest power of two.
_FORMATS = {torch.float32: (23, 127), torch.float64: (52, 1023)}


@Formula
def _made_normal(x: Value, bias: Value) -> tuple[Value, Value]:
    """The number or a normal multiple of it, and what turns that one's field into the exponent."""
    is_small = abs(x) < 1
    return x * where(is_small, 2.0**64, 1), where(is_small, -63, 1) - bias


def _is_ordinary(x: Value) -> Value:
    return ~(is_nan(x) | is_infinite(x) | x.equals(0))


_mantissa = Formula(lambda x, fraction: where(_is_ordinary(x), fraction.copysign(x), x * 1))
_exponent = Formula(lambda x, field, offset: where(_is_ordinary(x), field + offset, 0))


@lowers("frexp")
def _frexp(input: Tensor) -> tuple[Tensor, Tensor]:
    digits, bias = _FORMATS[input.dtype]
    normal, offset = _made_normal(input, bias)
    words = as_words(normal)
    fraction = (words & (1 << digits) - 1).bitwise_or_(bias - 1 << digits).view(input.dtype)
    field = (words >> digits).bitwise_and_(2 * bias + 1)
    return _mantissa(input, fraction), _exponent.using(None, torch.int32)(input, field, offset)


_times_power = Formula(lambda x, exponent: x * exponent.exp2())


@Formula
def _shifted(x: Value, exponent: Value, bias: Value) -> Value:
    """The power is three factors that fit. The greatest shift comes last, so one product rounds."""
    parts = []
    for _ in range(3):
        parts.append(exponent.maximum(1 - bias).minimum(bias))
        exponent -= parts[-1]
    return x * parts[2].exp2() * parts[1].exp2() * parts[0].exp2()


@lowers("ldexp")
def _ldexp(input: Tensor, exponent: Tensor) -> Any:
    if exponent.is_floating_point() or not input.is_floating_point():
        return _times_power(input, exponent)
    return _shifted(input, exponent, _FORMATS[input.dtype][1])


@Formula
def _departure(x: Value, goal: Value) -> Value:
    """A zero takes the sign of the goal."""
    return where(goal.equals(goal), x.copysign(where(x, x, goal)), math.nan)


# 1 if the magnitude must grow, −1 if it must shrink, and else 0.
_outward = Formula(lambda x, goal: ((x < goal) - (x > goal)) * Value("copysign", 1, x))


@lowers("nextafter", halves=True)
def _nextafter(input: Tensor, other: Tensor) -> Tensor:
    x, goal = promoted([input, other])
    result: Tensor = _departure(x, goal)
    as_words(result).add_(_outward.using(None, WORDS[x.dtype])(result, goal))
    return result


@lowers("hash_tensor", integers=True, halves=True)
def _hash(input: Tensor, dim: Sequence[int] = (), **options: Any) -> Any:
    """As in torch, that of the bits in float64."""
    return torch.ops.aten.hash_tensor(as_words(cast(input, torch.float64)), dim, **options)
