"""Sorting, choosing and searching.

NaN is the largest, the two zeros are equal, and a tie goes to the lowest index.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import step
from samebits._lowerings.operands import as_words, promoted
from samebits._lowerings.table import lowers


def reflected(words: Tensor) -> Tensor:
    """From the bits of floats to integers in their order, or back."""
    limits = torch.iinfo(words.dtype)
    return (words >> limits.bits - 1).bitwise_and_(limits.max).bitwise_xor_(words)


def ranks(input: Tensor, sign: int = 1) -> Tensor:
    """Integers in the order of the numbers, or of floats times a sign. NaN is the highest."""
    if not input.is_floating_point():
        return input.to(torch.uint8) if input.dtype is torch.bool else input
    # Adding zero leaves one zero and one NaN.
    return reflected(as_words(step("multiply_add", input, sign, 0)))


@lowers("sort", halves=True)
def _sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: Any = None
) -> tuple[Tensor, Tensor]:
    """The results are laid out as the input is."""
    values, indices = torch.empty_like(input), torch.empty_like(input, dtype=torch.int64)
    keys = ranks(input)
    # The sorted ranks are of no use, so they go where the values will.
    words = values.view(keys.dtype)
    torch.sort(keys, stable=True, dim=dim, descending=descending, out=(words, indices))
    torch.gather(input.view(keys.dtype), dim, indices, out=words)
    return values, indices


@lowers("topk", halves=True)
def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    """Always sorted."""
    return raw["_select"](input, k, dim, largest)


def _search(
    name: str, sequence: Tensor, values: Any, right: bool, sorter: Tensor | None, out_int32: bool
) -> Tensor:
    sequence, values = promoted([sequence, values])
    if not isinstance(values, Tensor):
        values = fill(sequence.new_empty(()), values)
    places: Tensor = raw["_search"](sequence, values, right, sorter, name)
    return places.int() if out_int32 else places


@lowers("searchsorted", integers=True, halves=True)
def _searchsorted(
    sequence: Tensor,
    values: Any,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    sorter: Tensor | None = None,
) -> Tensor:
    if side not in (None, "left", "right") or (right and side == "left"):
        raise BadValueError(
            f"searchsorted: side must be 'left' or 'right', and agree with right, got {side!r}"
        )
    return _search("searchsorted", sequence, values, right or side == "right", sorter, out_int32)


@lowers("bucketize", integers=True, halves=True)
def _bucketize(
    values: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    return _search("bucketize", boundaries, values, right, None, out_int32)


def _dims(dim: int | None) -> Sequence[int]:
    return () if dim is None else (dim,)


def _extreme(name: str) -> None:
    """Enters the operators of "max" or "min". NaN wins both."""
    largest = name == "max"

    @lowers(f"arg{name}", integers=True, halves=True)
    def index(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
        return raw["_select_one"](input, _dims(dim), keepdim, largest, f"arg{name}")[1]

    @lowers(f"a{name}", integers=True, halves=True)
    def value(input: Tensor, dim: Sequence[int] = (), keepdim: bool = False) -> Any:
        return raw["_extreme"](input, dim, keepdim, largest, f"a{name}")

    @lowers(name, integers=True, halves=True)
    def both(input: Tensor, dim: Any = None, keepdim: bool = False) -> Any:
        if dim is None:
            return raw["_extreme"](input, (), False, largest, name)
        if isinstance(dim, Tensor):
            return step(f"{name}imum", input, dim)
        return raw["_select_one"](input, (dim,), keepdim, largest, name)


_extreme("max")
_extreme("min")


@lowers("aminmax", integers=True, halves=True)
def _aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> tuple[Any, ...]:
    return tuple(
        raw["_extreme"](input, _dims(dim), keepdim, largest, "aminmax") for largest in (False, True)
    )
