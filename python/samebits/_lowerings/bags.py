"""`EmbeddingBag`, and the limit that an embedding may put on the norms of its rows."""

from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.formulas import Formula, Target, step
from samebits._lowerings.operands import HALVES, cast, widened
from samebits._lowerings.reductions import renorm
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import NotCoveredError, lowers

_SUM, _MEAN, _MAX = range(3)  # ATen's modes.


def _bounds(input: Tensor, offsets: Tensor, includes_last: bool) -> Tensor:
    """Where each bag starts, and where the last ends."""
    end = len(input) if len(offsets) else 0
    return offsets if includes_last else torch.cat([offsets, offsets.new_full((1,), end)])


def _bag_of_each(input: Tensor, offsets: Tensor) -> Tensor:
    """An index beyond the last bag, which `include_last_offset` allows, gets the count of bags."""
    starts = offsets[1:].long().bincount(minlength=len(input) + 1)
    return starts[: len(input)].cumsum(0)


_averaged = Formula(lambda total, count: total / count.maximum(1))


@lowers("_embedding_bag _embedding_bag_forward_only", halves=True)
def _embedding_bag(
    weight: Tensor,
    input: Tensor,
    offsets: Tensor,
    scale_grad_by_freq: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    factors: Tensor | None = None,
    include_last_offset: bool = False,
    padding: int = -1,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The result, and for backward: nothing, the bags' sizes, and the rows of any maxima."""
    if mode not in (_SUM, _MEAN, _MAX) or (factors is not None and mode != _SUM):
        raise BadValueError("embedding_bag: mode must be sum, or without weights mean or max")
    if input.dim() != 1 or offsets.dim() != 1:
        raise BadValueError(
            f"embedding_bag: input and offsets must have one dim, got shapes {tuple(input.shape)}"
            f" and {tuple(offsets.shape)}"
        )
    if factors is not None and factors.dtype is not weight.dtype:
        raise BadTypeError("embedding_bag: per_sample_weights must have the dtype of weight")
    bounds = _bounds(input, offsets, include_last_offset)
    table, rows, skipped = weight, input, padding if padding >= 0 else None
    if weight.dtype in HALVES:  # Only the rows that are used are widened.
        used, rows = input.unique(return_inverse=True)  # type: ignore[no-untyped-call]
        table, skipped = widened(raw["embedding"](used, weight, None, False)), -1
        rows = rows.masked_fill_(input == padding, -1)
    result, chosen = raw["_bags"](table, rows, bounds, widened(factors), skipped, mode == _MAX)
    if chosen is not None and table is not weight:
        chosen = torch.cat([used, used.new_full((1,), -1)])[chosen]
    if padding >= 0:
        bounds = torch.cat([bounds.new_zeros(1), (input != padding).cumsum(0)])[bounds]
    sizes, nothing = bounds.diff().long(), input.new_empty(0, dtype=torch.int64)
    if mode == _MEAN:
        _averaged(result, sizes[:, None], into=result)
    return cast(result, weight.dtype), nothing, sizes, nothing.clone() if chosen is None else chosen


@lowers("_embedding_bag_backward")
def _backward(
    grad: Tensor,
    input: Tensor,
    offsets: Tensor,
    nothing: Tensor,
    sizes: Tensor,
    chosen: Tensor,
    count: int,
    scale_grad_by_freq: bool,
    mode: int,
    sparse: bool,
    factors: Tensor | None,
    padding: int = -1,
) -> Any:
    """A row's gradient is itself a bag: that of the gradients of the bags that hold it."""
    if sparse:
        raise NotCoveredError("with sparse gradients")
    if mode == _MAX:
        terms = step("where", chosen >= 0, grad, 0)
        total = grad.new_zeros(max(count, 1), grad.size(1))
        return write_at("embedding_bag", total, 0, chosen.clamp(min=0), terms, "sum", total)[:count]
    if mode == _MEAN:
        grad = _averaged(grad, sizes[:, None])
    rows, order = input.sort(stable=True)
    bags = _bag_of_each(input, offsets).masked_fill_(input == padding, len(grad))[order]
    uses = rows.bincount(minlength=count)
    bounds = torch.cat([uses.new_zeros(1), uses.cumsum(0)])
    factors = None if factors is None else factors[order]
    total = raw["_bags"](grad, bags, bounds, factors, len(grad), False)[0]
    return _averaged(total, uses[:, None], into=total) if scale_grad_by_freq else total


_product = Formula(lambda a, b: a * b)
# About this many elements of the table are gathered at a time.
_PIECE = 1 << 18


@lowers("_embedding_bag_per_sample_weights_backward", halves=True)
def _backward_of_factors(
    grad: Tensor,
    weight: Tensor,
    input: Tensor,
    offsets: Tensor,
    nothing: Tensor,
    mode: int,
    padding: int = -1,
) -> Tensor:
    bags = _bag_of_each(input, offsets)
    idle = (input == padding) | (bags == len(grad))
    result, rows = grad.new_zeros(len(input)), _PIECE // max(grad.size(1), 1) + 1
    pieces = (torch.split(each, rows) for each in (result, input, bags.masked_fill_(idle, 0)))
    for out, indices, owners in zip(*pieces, strict=True) if len(grad) else ():
        terms = weight.index_select(0, indices), grad.index_select(0, owners)
        out.copy_(_product.sum(*terms, dim=(1,)))
    return result.masked_fill_(idle, 0)


@lowers("embedding_renorm", halves=True)
def _embedding_renorm(
    weight: Tensor, input: Tensor, limit: float, p: float, *, into: Target = None
) -> Tensor:
    used = input.unique()  # type: ignore[no-untyped-call]
    rows = renorm(raw["embedding"](used, weight, None, False), p, 0, limit)
    return write_at("embedding", weight, 0, used[:, None], rows, "last", into)
