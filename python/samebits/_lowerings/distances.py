"""Distances between all pairs of rows. The usual orders have a kernel."""

import functools
import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.arithmetic import SHORT_POWERS
from samebits._lowerings.formulas import Formula, Value, step, where
from samebits._lowerings.reductions import norm
from samebits._lowerings.table import lowers

_USUAL = (0, 1, 2, math.inf)
# For any other order, about this many differences are held at a time.
_PIECE = 1 << 19


def _distances(a: Tensor, b: Tensor, p: float) -> Any:
    """From each row of `a` to each row of `b`, in batches of shape (batch, rows, width)."""
    if not p >= 0:
        raise BadValueError(f"cdist: p must be at least 0, got {p}")
    if p in _USUAL:
        return raw["_distances"](a, b, p)
    result = a.new_zeros(len(a), a.size(1), b.size(1))
    if not (a.numel() and b.numel()):
        return result
    rows = min(-(-_PIECE // b[0].numel()), a.size(1))
    batches = min(-(-_PIECE // (rows * b[0].numel())), len(a))
    room = a.new_empty(batches, rows, *b.shape[1:])
    for xs, ys, outs in zip(*(torch.split(each, batches) for each in (a, b, result)), strict=True):
        for x, out in zip(torch.split(xs, rows, 1), torch.split(outs, rows, 1), strict=True):
            held = room[: len(x), : x.size(1)]
            out.copy_(norm(step("subtract", x[:, :, None], ys[:, None], into=held), p, (-1,)))
    return result


def _batch_of(a: Tensor, b: Tensor) -> torch.Size:
    if min(a.dim(), b.dim()) < 2 or a.size(-1) != b.size(-1):
        raise BadValueError(
            "cdist: x1 and x2 must be matrices with as many columns, got shapes"
            f" {tuple(a.shape)} and {tuple(b.shape)}"
        )
    return torch.Size(torch.broadcast_shapes(a.shape[:-2], b.shape[:-2]))  # type: ignore[no-untyped-call]


def _flattened(batch: torch.Size, *tensors: Tensor) -> list[Tensor]:
    return [x.expand(batch + x.shape[-2:]).reshape(batch.numel(), *x.shape[-2:]) for x in tensors]


@lowers("_cdist_forward")
def _cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Any:
    batch = _batch_of(a, b)
    x, y = _flattened(batch, a, b)
    return _distances(x, y, p).view(*batch, a.size(-2), b.size(-2))


_square = Formula(lambda x: x * x)
_from_products = Formula(lambda ab, aa, bb: ab.multiply_add(-2, aa + bb).maximum(0).sqrt())


@lowers("_euclidean_dist")
def _by_products(a: Tensor, b: Tensor) -> Any:
    """What `compute_mode` asks for from 26 rows on: it is quick, but near rows lose digits."""
    _batch_of(a, b)
    aa, bb = (_square.sum(each, dim=(-1,), keepdim=True) for each in (a, b))
    products = raw["matmul"](a, b.mT)
    return _from_products(products, aa, bb.mT, into=products)


@functools.lru_cache
def _gradient(p: float) -> Formula:
    def term(x: Value, y: Value, grad: Value, distance: Value) -> Value:
        gap, power = x - y, SHORT_POWERS.get(p - 1, lambda ratio: ratio.pow(p - 1))
        return where(gap, power(abs(gap) / distance).copysign(gap) * grad, 0)

    return Formula(term)


@lowers("_cdist_backward")
def _cdist_backward(grad: Tensor, a: Tensor, b: Tensor, p: float, distances: Tensor) -> Any:
    batch = _batch_of(a, b)
    if p == 0:
        return a.new_zeros(batch + a.shape[-2:])
    if p in _USUAL:
        found = raw["_distances_backward"](*_flattened(batch, grad, a, b, distances), p)
        return found.view(batch + a.shape[-2:])
    terms = a.unsqueeze(-2), b.unsqueeze(-3), grad[..., None], distances[..., None]
    return _gradient(p).sum(*terms, dim=(-2,))


def _above_diagonal(input: Tensor) -> Tensor:
    return input.new_ones(len(input), len(input), dtype=torch.bool).triu_(1)


@lowers("_pdist_forward")
def _pdist(input: Tensor, p: float = 2) -> Any:
    return _distances(input[None], input[None], p)[0].masked_select(_above_diagonal(input))


@lowers("_pdist_backward")
def _pdist_backward(grad: Tensor, input: Tensor, p: float, distances: Tensor) -> Any:
    upper = _above_diagonal(input)

    def square(pairs: Tensor) -> Tensor:
        half = pairs.new_zeros(upper.shape).masked_scatter_(upper, pairs)
        return step("where", upper, half, half.T)

    return _cdist_backward(square(grad), input, input, p, square(distances))
