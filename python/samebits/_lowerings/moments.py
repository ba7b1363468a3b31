"""The means and squared deviations of rows, including rows that the plain formulas get wrong.

Those are rows whose sums leave the range, and rows whose mean is rounded by much of a deviation.
They are measured again times a unit, which is a power of two, and with the mean in two parts.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from samebits._lowerings.formulas import Formula, Value, identity, where

# A mean is suspect if it is this many standard deviations from zero.
FAR = 1024


class Limits(NamedTuple):
    """Those of a floating dtype."""

    smallest: float  # Of the normal numbers.
    largest: float
    epsilon: float

    def power(self, share: float) -> float:
        """The power of two that has this share of the exponent at which numbers overflow."""
        return math.ldexp(1, int(math.frexp(self.largest)[1] * share))

    def is_normal(self, x: Any) -> Any:
        """Whether a value or a tensor is positive, finite and not subnormal."""
        return (x >= self.smallest) & (x <= self.largest)

    def unit(self, too_large: Value, too_small: Value, share: float = 3 / 4) -> Value:
        """A factor that brings a row back into range, or 1."""
        return where(too_large, self.power(-share), where(too_small, self.power(share), 1))


LIMITS = {
    dtype: Limits(info.smallest_normal, info.max, info.eps)
    for dtype in (torch.float32, torch.float64)
    for info in [torch.finfo(dtype)]
}


def for_each_dtype(function: Callable[..., Any]) -> dict[torch.dtype, Formula]:
    """Formulas by dtype, from a function whose first parameter takes that dtype's limits."""
    return {dtype: Formula(functools.partial(function, each)) for dtype, each in LIMITS.items()}


class Moments(NamedTuple):
    """The plain ones, in float64 and with the reduced dims kept."""

    mean: Tensor
    squares: Tensor
    terms: int


class Refined(NamedTuple):
    """Those of a row times `unit`, whose mean is centre + rest. Only suspect rows need have any."""

    unit: Tensor
    centre: Tensor
    rest: Tensor
    squares: Tensor


def deviation(x: Value, unit: Value, centre: Value) -> Value:
    """Exactly x − centre if the unit is 1."""
    return x.multiply_add(unit, -centre)


def _square(x: Value) -> Value:
    return x * x


_squared_deviation = Formula(lambda x, mean: _square(x - mean), torch.float64)


def moments(input: Tensor, dim: Sequence[int]) -> Moments:
    """Two passes of float64, which are right for any float32 row."""
    mean = identity.using(torch.float64).sum(input, dim=dim, keepdim=True, mean=True)
    squares = _squared_deviation.sum(input, mean, dim=dim, keepdim=True)
    return Moments(mean, squares, input.numel() // max(mean.numel(), 1))


@for_each_dtype
def _suspects(limits: Limits, mean: Value, squares: Value, terms: Value) -> tuple[Value, Value]:
    variance = squares / terms
    is_far = abs(mean) > FAR * variance.sqrt()
    # A row with a larger mean and so small a variance is constant.
    too_small = (variance < limits.smallest) & (abs(mean) < limits.epsilon)
    unit = limits.unit(~(variance <= limits.largest), too_small)
    return is_far | ~limits.is_normal(variance), unit


_times = Formula(lambda mean, unit: mean * unit, torch.float64, torch.float32)
_deviation = Formula(deviation)
_squared = Formula(lambda x, unit, centre: _square(deviation(x, unit, centre)))
_sum = Formula(lambda a, b: a + b)
_about_the_mean = Formula(lambda squares, rest, terms: squares - rest * rest * terms)


@Formula
def _rest_and_squares(
    mean: Value, squares: Value, unit: Value, centre: Value
) -> tuple[Value, Value]:
    return deviation(mean, unit, centre), squares * unit * unit


def drift(wanted: Tensor, input: Tensor, dim: Sequence[int], unit: Tensor, centre: Any) -> Tensor:
    """The mean of input · unit − centre, in the rows that are wanted."""
    return _deviation.sum_where(wanted, input, unit, centre, dim=dim, mean=True)


def refined(input: Tensor, dim: Sequence[int], plain: Moments) -> Refined:
    """The centre is the number of the input's dtype that is nearest the mean."""
    suspect, unit = _suspects[input.dtype](*plain)
    if input.dtype is torch.float32:
        centre = _times(plain.mean, unit)
        return Refined(unit, centre, *_rest_and_squares(plain.mean, plain.squares, unit, centre))
    centre = drift(suspect, input, dim, unit, 0)
    centre = _sum(centre, drift(suspect, input, dim, unit, centre))
    rest = drift(suspect, input, dim, unit, centre)
    squares = _squared.sum_where(suspect, input, unit, centre, dim=dim)
    return Refined(unit, centre, rest, _about_the_mean(squares, rest, plain.terms))
