"""The normal distribution's tails, the gamma family, and the logarithms of `torch.special`."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._lowerings.comparisons import is_nan
from samebits._lowerings.formulas import Formula, Value, iterate, single, where
from samebits._lowerings.operands import cast, common_dtype, floating
from samebits._lowerings.table import lowers

_LOG_PI = 1.1447298858494002
_LOG2_E = 1.4426950408889634
_ROOT_HALF = 0.7071067811865476

lowers("special_ndtri")(single("ndtri", 1))
lowers("special_entr")(Formula(lambda x: where(x < 0, -math.inf, where(x, -x * x.log(), 0))))
lowers("special_xlog1py")(
    Formula(lambda x, y: where(is_nan(y), math.nan, where(x, x * y.log1p(), 0)))
)


@lowers("logaddexp2")
@Formula
def _logaddexp2(a: Value, b: Value) -> Value:
    total = (a - b).copysign(-1).exp2().log1p().multiply_add(_LOG2_E, a.maximum(b))
    return where(a.equals(b), a + 1, total)


@lowers("erfc")
@Formula
def _erfc(x: Value) -> Value:
    tail = x.scaled_erfc().times_gaussian(x, -1)
    return where(x < 0, 2 - tail, tail)


@lowers("special_erfcx")
@Formula
def _erfcx(x: Value) -> Value:
    mirrored = x.scaled_erfc()
    return where(x < 0, Value("times_gaussian", 2, x, 1) - mirrored, mirrored)


def _scaled_tail(x: Value) -> Value:
    """The share of the normal distribution beyond |x|, times exp(x²/2)."""
    return (x * _ROOT_HALF).scaled_erfc() * 0.5


@lowers("special_log_ndtr")
@Formula
def _log_ndtr(x: Value) -> Value:
    scaled = _scaled_tail(x)
    left = (x * -0.5).multiply_add(x, scaled.log())
    return where(x < 0, left, (-scaled.times_gaussian(x, -0.5)).log1p())


@lowers("lgamma")
@Formula
def _lgamma(x: Value) -> Value:
    is_left = x < -1 / 16
    right = where(is_left, -x, x).log_gamma()
    reflected = (_LOG_PI - abs(x * x.sin_pi()).log()) - right
    return where(is_left, where(x.floor().equals(x), math.inf, reflected), right)


@lowers("mvlgamma")
def _mvlgamma(input: Tensor, p: int) -> Tensor:
    if p < 1:
        raise BadValueError(f"mvlgamma: p must be at least 1, got {p}")
    steps = torch.arange(p, device=input.device)
    terms = _lgamma(_less_half(floating(input).unsqueeze(-1), steps))
    total: Tensor = _plus_multiple.sum(terms, steps, _LOG_PI / 2, dim=[-1])
    return total


_less_half = Formula(lambda x, steps: steps.multiply_add(-0.5, x))
_plus_multiple = Formula(lambda x, steps, unit: steps.multiply_add(unit, x))


def sin_cos_pi(rest: Value) -> tuple[Value, Value]:
    """The sine and the cosine of π · rest, for a rest within ½ of 0."""
    return rest.sin_pi(), (0.5 - abs(rest)).sin_pi()


@lowers("digamma")
@Formula
def _digamma(x: Value) -> Value:
    is_left = x < 0
    right = where(is_left, 1 - x, x).digamma()
    sine, cosine = sin_cos_pi(x - x.round())
    return where(
        is_left, where(sine, (cosine / sine).multiply_add(-math.pi, right), math.nan), right
    )


@Formula
def _trigamma(x: Value) -> Value:
    is_left = x < 0
    right = where(is_left, 1 - x, x).trigamma()
    ratio = math.pi / x.sin_pi()
    return where(is_left, ratio.multiply_add(ratio, -right), right)


def looped(name: str, *operands: Any) -> Tensor:
    """A formula that loops, rounded to the dtype that its operands promote to."""
    dtype = common_dtype([each for each in operands if isinstance(each, Tensor)])
    return cast(iterate(name, *operands), dtype)


@lowers("polygamma")
def _polygamma(n: int, input: Tensor) -> Any:
    if n < 0:
        raise BadValueError(f"polygamma: n must be at least 0, got {n}")
    if n < 2:
        return (_digamma, _trigamma)[n](input)
    factorial = float(math.factorial(n)) if n <= 170 else math.inf
    product = single("multiply", 2).using(torch.float64, common_dtype([input]))
    return product(iterate("zeta", n + 1, input), factorial if n % 2 else -factorial)


lowers("polygamma_")(lambda input, n: _polygamma(n, input))
lowers("special_zeta")(lambda s, q: looped("zeta", s, q))
lowers("igamma")(lambda a, x: looped("incomplete_gamma", a, x, 0))
lowers("igammac")(lambda a, x: looped("incomplete_gamma", a, x, 1))
