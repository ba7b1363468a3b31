"""The inverse trigonometric functions, and the hyperbolic ones with their inverses."""

import math

from samebits._lowerings.formulas import Formula, Value, single, where
from samebits._lowerings.table import lowers

LOG_2 = 0.6931471805599453

lowers("asin")(single("asin", 1))
lowers("acos")(single("acos", 1))
lowers("atan2")(single("atan2", 2))
lowers("hypot")(single("hypot", 2))
lowers("atan")(Formula(lambda x: x.atan2(1)))


@lowers("sinc")
@Formula
def _sinc(x: Value) -> Value:
    """It is NaN at the infinities, as in torch."""
    return where(abs(x) < 1e-9, 1, x.sin_pi() / math.pi / x)


# From here e^-x is lost beside e^x. That overflows before its half does, so a factor of e is taken
# out, and comes back with the half.
_ONE_SIDED = 40


def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    size = abs(x)
    is_far = size > _ONE_SIDED
    rise = (size - is_far).expm1()
    return where(is_far, rise * (math.e / 2), (rise + rise / (rise + 1)) * 0.5).copysign(x)


def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    size = abs(x)
    is_far = size > _ONE_SIDED
    power = (size - is_far).exp()
    return where(is_far, power * (math.e / 2), power.multiply_add(0.5, 0.5 / power))


lowers("sinh")(Formula(sinh))
lowers("cosh")(Formula(cosh))


def _log_of_sum(x: Value, excess: Value) -> Value:
    """log(1 + excess), which is log(2x) before any square in the excess overflows."""
    is_far = x > 1e18
    return is_far.multiply_add(LOG_2, where(is_far, x, excess).log1p())


@lowers("asinh")
@Formula
def _asinh(x: Value) -> Value:
    size = abs(x)
    excess = size.multiply_add(size / (size.multiply_add(size, 1).sqrt() + 1), size)
    return _log_of_sum(size, excess).copysign(x)


@lowers("acosh")
@Formula
def _acosh(x: Value) -> Value:
    return where(x < 1, math.nan, _log_of_sum(x, (x - 1) + x.multiply_add(x, -1).sqrt()))


@lowers("atanh")
@Formula
def _atanh(x: Value) -> Value:
    size = abs(x)
    twice = size + size
    excess = twice.multiply_add(size / (1 - size), twice)
    return where(size > 1, math.nan, (excess.log1p() * 0.5).copysign(x))
