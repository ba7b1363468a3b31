"""Sums, running sums, variances and norms."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.activations import logaddexp
from samebits._lowerings.arithmetic import SHORT_POWERS, magnitude
from samebits._lowerings.comparisons import differs, is_infinite, is_nan
from samebits._lowerings.formulas import Formula, Value, identity, step, where
from samebits._lowerings.moments import FAR, LIMITS, moments, refined
from samebits._lowerings.operands import WORDS, arithmetic, cast, floating, is_inexact, widened
from samebits._lowerings.table import lowering_of, lowers
from samebits._torch.shapes import reduced

Dims = Sequence[int] | None


def extreme(name: str, input: Tensor, dim: Dims = (), keepdim: bool = False) -> Any:
    """The lowering of "amax" or of "amin"."""
    return lowering_of(name)(input, dim, keepdim)


@lowers("sum", integers=True, accumulates=True, halves=True)
def _sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if dtype in WORDS and dtype is not input.dtype:
        return identity.using(dtype).sum(input, dim=dim or (), keepdim=keepdim)
    input = cast(input, dtype)
    if not is_inexact(input.dtype):
        return torch.sum(input, dim, keepdim, dtype=dtype)  # type: ignore[arg-type]
    return raw["sum"](input, dim or (), keepdim)


@lowers("mean", accumulates=True, halves=True)
def _mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if dtype in WORDS and dtype is not input.dtype:
        return identity.using(dtype).sum(input, dim=dim or (), keepdim=keepdim, mean=True)
    return raw["mean"](cast(input, dtype), dim or (), keepdim)


_without_nan = Formula(lambda x: where(is_nan(x), 0, x))


@lowers("nansum", integers=True, accumulates=True, halves=True)
def _nansum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    if input.dtype in WORDS and dtype in (None, input.dtype):
        return raw["_nansum"](input, dim or (), keepdim)
    if (dtype or input.dtype) in WORDS:
        return _without_nan.using(dtype).sum(input, dim=dim or (), keepdim=keepdim)
    return _sum(_without_nan(input), dim, keepdim, dtype=dtype)


def _running(name: str) -> None:
    @lowers(name, integers=True, accumulates=True)
    def run(input: Tensor, dim: int, *, dtype: Any = None) -> Any:
        input = cast(input, dtype)
        if not is_inexact(input.dtype):
            return getattr(torch, name)(input, dim, dtype=dtype)
        return raw["_scan"](input, dim, name == "cumprod")


_running("cumsum")
_running("cumprod")


@lowers("prod", integers=True, accumulates=True)
def _prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    input = cast(input, dtype)
    if dim is None or not input.dim():
        input, dim, keepdim = input.reshape(-1), 0, False
    if not is_inexact(input.dtype):
        return torch.prod(input, dim, keepdim, dtype=dtype)
    return raw["_product"](input, dim, keepdim)


_shift = Formula(lambda top: where(is_infinite(top), 0, top))
_shifted_power = Formula(lambda x, shift: (x - shift).exp())
_shifted_log = Formula(lambda total, shift: total.log() + shift)


@lowers("logsumexp", halves=True)
def _logsumexp(input: Tensor, dim: Sequence[int], keepdim: bool = False) -> Any:
    input = floating(input)
    if input.numel() == 0:
        return step("log", raw["sum"](input, dim, keepdim))
    shift = _shift(extreme("amax", input, dim, True))
    total = _shifted_power.using(arithmetic(input.dtype)).sum(
        input, shift, dim=dim, keepdim=keepdim
    )
    return _shifted_log.using(input.dtype)(total, shift.reshape(total.shape))


_log_of_sum = Formula(logaddexp)


def _running_logs(x: Tensor, out: Tensor) -> None:
    """Along dim 0. The odd places take the running sums of pairs, and the others one more term."""
    pairs, rest = len(x) // 2, (len(x) - 1) // 2
    step("multiply", x[:1], 1, into=out[:1])
    if pairs:
        odd = _log_of_sum(x[: 2 * pairs : 2], x[1::2])
        _running_logs(odd, odd)
        _log_of_sum(odd[:rest], x[2::2], into=out[2::2])
        out[1::2] = odd


@lowers("logcumsumexp _logcumsumexp")
def _logcumsumexp(input: Tensor, dim: int) -> Tensor:
    result = input.new_empty(input.shape)
    _running_logs(*((x if x.dim() else x[None]).movedim(dim, 0) for x in (input, result)))
    return result


def _variance(squares: Value, count: Value, correction: Value) -> Value:
    return squares / (count - correction).maximum(0)


_SPREADS = {"var": Formula(_variance), "std": Formula(lambda a, b, c: _variance(a, b, c).sqrt())}


@Formula
def _right_moments(
    mean: Value, squares: Value, terms: Value, unit: Value, centre: Value, rest: Value, fine: Value
) -> tuple[Value, Value, Value]:
    """The mean, and the squares and their unit. The plain ones stay unless they are wrong."""
    limits = LIMITS[torch.float64]
    error = (centre - mean * unit) + rest
    is_far = abs(mean) > FAR * (squares / terms).sqrt()
    drifts = is_far & (error * error * terms > FAR * limits.epsilon * fine)
    wrong = drifts | (~unit.equals(1) & (fine >= 0))
    return where(wrong, centre / unit, mean), where(wrong, fine, squares), where(wrong, unit, 1)


_WITHOUT_UNIT = {
    "var": Formula(lambda x, unit: x / unit / unit),
    "std": Formula(lambda x, u: x / u),
}


def _spread(
    name: str, input: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The "var" or the "std", and the mean."""
    if not input.is_floating_point():
        raise BadTypeError(f"{name}: input must be floating, got {name_of(input.dtype)}")
    dim, correction = dim or (), 1 if correction is None else correction
    mean, squares, terms = plain = moments(input, dim)
    formula = _SPREADS[name].using(torch.float64, arithmetic(input.dtype))
    if input.dtype is torch.float64:
        mean, squares, unit = _right_moments(*plain, *refined(input, dim, plain))
        found = _WITHOUT_UNIT[name](formula(squares, terms, correction), unit)
    else:
        found = formula(squares, terms, correction)
    shape = reduced(input.shape, dim, keepdim)
    mean = cast(mean, found.dtype)
    return cast(found, input.dtype).reshape(shape), cast(mean, input.dtype).reshape(shape)


for _name in _SPREADS:
    lowers(f"{_name}_mean", halves=True)(functools.partial(_spread, _name))
lowers("var", halves=True)(lambda *args, **options: _spread("var", *args, **options)[0])
lowers("std", halves=True)(lambda *args, **options: _spread("std", *args, **options)[0])


@functools.lru_cache
def _negative_powers(ord: float) -> tuple[Formula, Formula]:
    power = SHORT_POWERS.get(ord, lambda x: x.pow(ord))
    return Formula(lambda x: power(abs(x))), Formula(lambda x, least: power(abs(x) / least))


_out_of_range = Formula(lambda total, floor: is_infinite(total) | (total < floor))


@Formula
def _root(total: Value, relative: Value, least: Value, ord: Value) -> Value:
    """`relative` is at least 1 if it was needed, and the least magnitude is positive and finite."""
    return where(relative >= 1, least * relative.pow(1 / ord), total.pow(1 / ord))


def _negative_norm(input: Tensor, ord: float, dim: Sequence[int], keepdim: bool) -> Any:
    """A row whose powers leave the range is summed again, as multiples of its least magnitude."""
    plain, relative = _negative_powers(ord)
    total = plain.sum(input, dim=dim, keepdim=True)
    if input.numel():
        least = extreme("amin", magnitude(input), dim, True)
        wrong = _out_of_range(total, input.numel() // total.numel() * LIMITS[input.dtype].smallest)
        norms = _root(total, relative.sum_where(wrong, input, least, dim=dim), least, ord)
    else:
        norms = _root(total, 0, 0, ord)
    return norms.reshape(reduced(input.shape, dim, keepdim))


@lowers("linalg_vector_norm norm", halves=True)
def norm(
    input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    """That of a vector, of any order."""
    input, ord, dim = cast(input, dtype), 2 if ord is None else ord, dim or ()
    if ord > 0 or not input.is_floating_point():
        return raw["norm"](input, float(ord), dim, keepdim)
    if ord == 0:
        return differs.sum(input, 0, dim=dim, keepdim=keepdim)
    if ord == -math.inf:
        return extreme("amin", magnitude(input), dim, keepdim)
    return cast(_negative_norm(widened(input), float(ord), dim, keepdim), input.dtype)


lowers("dist")(lambda input, other, p=2: norm(step("subtract", input, other), p))

_powered = Formula(lambda x, ord: abs(x).pow(ord))


@lowers("linalg__powsum", halves=True)
def _sum_of_powers(
    input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    """A norm without its root, which shards can add up."""
    return _powered.sum(cast(input, dtype), ord, dim=dim or (), keepdim=keepdim)


_limited = Formula(lambda x, norm, limit: x * where(norm > limit, limit / (norm + 1e-7), 1))


@lowers("renorm", halves=True)
def renorm(input: Tensor, p: Any, dim: int, limit: Any) -> Any:
    """With each slice of a dim scaled down, if its norm is above the limit."""
    if input.dim() < 2 or not (p > 0 and limit >= 0):
        raise BadValueError(
            "renorm: needs two dims or more, a positive p and a maxnorm of at least 0, got shape"
            f" {tuple(input.shape)}, {p} and {limit}"
        )
    if not input.size(dim) * input.numel():
        return input.clone()
    others = [each for each in range(input.dim()) if each != dim % input.dim()]
    norms = norm(widened(input), p, others, True)
    return _limited.using(input.dtype)(input.contiguous(), norms, limit)
