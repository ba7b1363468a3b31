"""Sums, running sums, variances and norms."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._mode.operands import cast, is_inexact
from samebits._mode.table import replaces
from samebits._native import call, raw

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


@replaces("var_mean", composed=True)
def _var_mean(
    input: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    """In two passes, which keeps the digits where the mean is large."""
    mean = input.mean(dim, keepdim=True)
    squares = torch.sum((input - mean).square(), dim, keepdim)
    count = squares.new_full((), input.numel() // max(mean.numel(), 1))
    freedom = (count - (1 if correction is None else correction)).clamp(min=0)
    return squares / freedom, mean.view(squares.shape)


@replaces("std_mean", composed=True)
def _std_mean(*args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    variance, mean = _var_mean(*args, **options)
    return variance.sqrt(), mean


replaces("var", composed=True)(lambda *args, **options: _var_mean(*args, **options)[0])
replaces("std", composed=True)(lambda *args, **options: _std_mean(*args, **options)[0])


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
