"""The elements at given places of the sorted order, the commonest ones, and running extremes.

The order is that of `sort`. torch works on the ranks, which are integers, and then moves elements.
"""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadIndexError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.comparisons import nans
from samebits._lowerings.filling import fill, gathered
from samebits._lowerings.ordering import ranks
from samebits._lowerings.table import lowers


def _size(name: str, input: Tensor, dim: int) -> int:
    size = (input if input.dim() else input[None]).size(dim)
    if not size:
        raise BadIndexError(
            f"{name}: there must be an element to choose, but dim {dim} of shape"
            f" {tuple(input.shape)} is empty"
        )
    return size


def _counter(size: int) -> torch.dtype:
    return torch.int32 if size < 1 << 31 else torch.int64


def _index_of(keys: Tensor, place: int, dim: int) -> Tensor:
    """Where the element lies that a stable sort would put in a place. It takes linear time."""
    key, dtype = keys.kthvalue(place + 1, dim, True).values, _counter(keys.numel())
    ties_before = place - (keys < key).sum(dim, True, dtype=dtype)
    seen = (keys == key).cumsum(dim, dtype=dtype)
    return (seen <= ties_before).sum(dim, True, dtype=dtype).long()


def _chosen(input: Tensor, index: Tensor, dim: int, keepdim: bool) -> tuple[Tensor, ...]:
    both = gathered(input, dim, index), index.contiguous()
    return both if keepdim else tuple(each.squeeze(dim) for each in both)


@lowers("kthvalue", halves=True)
def _kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    if not 1 <= k <= (size := _size("kthvalue", input, dim)):
        raise BadValueError(f"kthvalue: k must lie in [1, {size}], got {k}")
    return _chosen(input, _index_of(ranks(input), k - 1, dim), dim, keepdim)


def _median_index(input: Tensor, size: int, dim: int) -> Tensor:
    """That of the lower of two middles, or of the first NaN."""
    index = _index_of(ranks(input), (size - 1) // 2, dim)
    top, first = raw["_select_one"](input, (dim,), True, True, "median")
    return torch.where(nans(top), first, index)


def _nanmedian_index(input: Tensor, size: int, dim: int) -> Tensor:
    """Enough NaNs take the lowest rank for the numbers' middle to be that of each whole row."""
    keys, missing, middle = ranks(input), nans(input), (size - 1) // 2
    seen = missing.cumsum(dim, dtype=_counter(size))
    sunk = middle - (size - seen.amax(dim, True) - 1) // 2
    keys = keys.masked_fill(missing & (seen <= sunk), torch.iinfo(keys.dtype).min)
    return _index_of(keys, middle, dim)


def _middle(name: str, find: Any) -> None:
    @lowers(name, halves=True)
    def run(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        if dim is not None:
            return _chosen(input, find(input, _size(name, input, dim), dim), dim, keepdim)
        if not input.is_floating_point():
            return input.median()
        return run(input.flatten(), 0)[0] if input.numel() else fill(input.new_empty(()), math.nan)


_middle("median", _median_index)
_middle("nanmedian", _nanmedian_index)


@lowers("mode", halves=True)
def _mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> Any:
    """The least of the commonest, at its last index. No NaN equals another."""
    size = _size("mode", input, dim)
    rows = (input if input.dim() else input[None]).movedim(dim, -1)
    keys, order = ranks(rows).sort(stable=True)
    starts = nans(rows).gather(-1, order)
    starts[..., 1:] |= keys[..., 1:] != keys[..., :-1]
    places = torch.arange(size, dtype=_counter(size), device=input.device)
    lengths = places - (places * starts).cummax(-1).values
    last = raw["_select_one"](lengths, (-1,), True, True, "mode")[1]
    index = order.gather(-1, last).movedim(-1, dim)
    return _chosen(input, index if input.dim() else index[0], dim, keepdim)


def _running(name: str, sign: int) -> None:
    @lowers(name, integers=True, halves=True)
    def run(input: Tensor, dim: int) -> tuple[Tensor, Tensor]:
        """NaN wins, and among equals the last, as in torch."""
        indices = ranks(input, sign).cummax(dim).indices
        return gathered(input, dim, indices), indices


_running("cummax", 1)
_running("cummin", -1)
