"""Sorting and choosing, on integers that are in the order of the numbers.

NaN is the largest, the two zeros are equal, and a tie goes to the lowest index.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadIndexError
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import step
from samebits._lowerings.operands import as_words, promoted
from samebits._lowerings.table import lowers


def _mirrored(words: Tensor) -> Tensor:
    """With the order of the negative ones reversed. It is its own inverse."""
    limits = torch.iinfo(words.dtype)
    return (words >> limits.bits - 1).bitwise_and_(limits.max).bitwise_xor_(words)


def ranks(input: Tensor, sign: int = 1) -> Tensor:
    """Integers in the order of sign · input."""
    if not input.is_floating_point():
        return input.to(torch.uint8) if input.dtype is torch.bool else input
    # Adding zero leaves one zero and one NaN.
    return _mirrored(as_words(step("multiply_add", input, sign, 0)))


def from_ranks(integers: Tensor, dtype: torch.dtype, sign: int) -> Tensor:
    """The numbers that have these ranks."""
    return step("multiply_add", _mirrored(integers).view(dtype), sign, 0)


@lowers("sort")
def _sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: Any = None
) -> tuple[Tensor, Tensor]:
    indices = torch.sort(ranks(input), stable=True, dim=dim, descending=descending).indices
    return input.gather(dim, indices), indices


@lowers("topk")
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> tuple[Tensor, Tensor]:
    """Always sorted."""
    keys = ranks(input)
    if keys.element_size() <= 4 and input.dim() and input.size(dim) <= 1 << 31:
        # With its index below it, no key has a tie.
        keys = keys.movedim(dim, -1).to(torch.int64) << 31
        places = torch.arange(input.size(dim), device=input.device)
        keys = (keys - places if largest else keys + places).movedim(-1, dim)
        indices = torch.topk(keys, k, dim, largest).indices
    else:
        size = input.size(dim) if input.dim() else 1
        if not 0 <= k <= size:
            raise BadIndexError(f"topk: k must lie in [0, {size}], got {k}")
        indices = torch.sort(keys, stable=True, dim=dim, descending=largest).indices
        indices = indices.narrow(dim, 0, k).contiguous() if input.dim() else indices
    return input.gather(dim, indices), indices


@lowers("searchsorted", integers=True)
def _searchsorted(sequence: Tensor, values: Any, **options: Any) -> Tensor:
    sequence, values = promoted([sequence, values])
    if not isinstance(values, Tensor):
        values = fill(sequence.new_empty(()), values)
    return torch.searchsorted(ranks(sequence).contiguous(), ranks(values).contiguous(), **options)


lowers("bucketize", integers=True)(
    lambda values, boundaries, **options: _searchsorted(boundaries, values, **options)
)


def _extreme(name: str, sign: int) -> Any:
    """Enters the maximum's operators, or with a sign of −1 the minimum's. NaN wins both."""

    @lowers(f"arg{name}", integers=True)
    def index(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
        return torch.argmax(ranks(input, sign), dim, keepdim)  # Which is the first of equals.

    @lowers(f"a{name}", integers=True)
    def value(input: Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Tensor:
        return from_ranks(torch.amax(ranks(input, sign), tuple(dim), keepdim), input.dtype, sign)

    @lowers(name, integers=True)
    def both(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return value(input)
        if isinstance(dim, Tensor):
            return step(f"{name}imum", input, dim)
        indices = index(input, dim, keepdim=True)
        found = input.gather(dim, indices), indices
        return found if keepdim else tuple(each.squeeze(dim) for each in found)

    return value


_amax = _extreme("max", 1)
_amin = _extreme("min", -1)


@lowers("aminmax", integers=True)
def _aminmax(
    input: Tensor, *, dim: int | None = None, keepdim: bool = False
) -> tuple[Tensor, Tensor]:
    dims = () if dim is None else (dim,)
    return _amin(input, dims, keepdim), _amax(input, dims, keepdim)
