"""Sums, running sums, variances and norms."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._functions.calls import call
from samebits._lowerings.operands import cast, is_inexact
from samebits._lowerings.table import replaces

Dims = Sequence[int] | None


@replaces("sum", integers=True)
def _sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    input = cast(input, dtype)
    if not is_inexact(input.dtype):
        return torch.sum(input, dim, keepdim, dtype=dtype)  # type: ignore[arg-type]
    return raw["sum"](input, dim or (), keepdim)


@replaces("mean")
def _mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Any = None) -> Any:
    return raw["mean"](cast(input, dtype), dim or (), keepdim)


@replaces("nansum", integers=True, composed=True)
def _nansum(input: Tensor, dim: Any = None, keepdim: bool = False, *, dtype: Any = None) -> Tensor:
    return torch.sum(input.masked_fill(input.isnan(), 0), dim, keepdim, dtype=dtype)


def _running(name: str) -> None:
    @replaces(name, integers=True)
    def run(input: Tensor, dim: int, *, dtype: Any = None) -> Any:
        input = cast(input, dtype)
        if not is_inexact(input.dtype):
            return getattr(torch, name)(input, dim, dtype=dtype)
        return raw["_scan"](input, dim, name == "cumprod")


_running("cumsum")
_running("cumprod")


@replaces("prod", integers=True, composed=True)
def _prod(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, dtype: Any = None
) -> Tensor:
    if dim is None or not input.dim():
        input, dim, keepdim = input.reshape(-1), 0, False
    if input.size(dim) == 0:
        return torch.ones_like(input.sum(dim, keepdim, dtype=dtype))
    last = input.cumprod(dim, dtype=dtype).narrow(dim, -1, 1)
    return (last if keepdim else last.squeeze(dim)).clone()


def _moments(
    input: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """The variance and the mean, in two passes of float64, where no float32's square overflows."""
    if not input.is_floating_point():
        raise BadTypeError(f"var: input must be floating, got {name_of(input.dtype)}")
    input = input.double()
    mean = input.mean(dim, keepdim=True)
    squares = torch.sum((input - mean).square(), dim, keepdim)
    count = squares.new_full((), input.numel() // max(mean.numel(), 1))
    freedom = (count - (1 if correction is None else correction)).clamp(min=0)
    return squares / freedom, mean.view(squares.shape)


def _spread(name: str) -> None:
    @replaces(f"{name}_mean", composed=True)
    def with_mean(input: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
        variance, mean = _moments(input, *args, **options)
        return (variance if name == "var" else variance.sqrt()).to(input.dtype), mean.to(
            input.dtype
        )

    replaces(name, composed=True)(lambda *args, **options: with_mean(*args, **options)[0])


_spread("var")
_spread("std")


@replaces("histc", composed=True)
def _histc(input: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    values = input.double().flatten()
    low, high = (
        values.aminmax()
        if min == max and values.numel()
        else map(values.new_full, [(), ()], (min, max))
    )
    if low == high:
        low, high = low - 1, high + 1
    if not (bins > 0 and low < high and (high - low).isfinite()):
        raise BadValueError(
            f"histc: needs bins and a finite range, got {bins} from {low} to {high}"
        )
    places = (values[(low <= values) & (values <= high)] - low) * bins / (high - low)
    return places.long().clamp(max=bins - 1).bincount(minlength=bins).to(input.dtype)


@replaces("linalg_vector_norm norm", composed=True)
def _norm(
    input: Tensor, ord: Any = 2, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    input, ord, dim = input.to(dtype), 2 if ord is None else ord, dim or ()
    if ord > 0:
        return call("norm", input, float(ord), dim, keepdim)
    if ord == 0:
        return torch.sum(input != 0, dim, keepdim, dtype=input.dtype)
    if ord == -math.inf:
        return input.abs().amin(dim, keepdim)
    return input.abs().pow(ord).sum(dim, keepdim).pow(input.new_full((), ord).reciprocal())
