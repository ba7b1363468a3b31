"""Writing at indices, which is also the backward of indexing and of gather.

Where indices repeat, the last write stays. Terms that meet are first added in the order of their
indices' positions, as a dot product with ones, and then onto what was there.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadIndexError, BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.filling import fill, writing
from samebits._lowerings.formulas import Target, step
from samebits._lowerings.operands import WORDS, as_words, cast, is_inexact, require
from samebits._lowerings.ordering import from_ranks, ranks
from samebits._lowerings.table import NotCoveredError, lowers


def _groups(keys: Tensor, limit: int) -> Any:
    """The distinct keys in order, and the place of each key among those."""
    if limit > 8 * len(keys):
        return torch.unique(keys, return_inverse=True)
    present = keys.new_zeros(limit, dtype=torch.bool).index_fill_(
        0, keys, True
    )  # Quicker than a sort.
    return present.nonzero().view(-1), present.cumsum(0).sub_(1).index_select(0, keys)


def _write(
    name: str,
    target: Tensor,
    indices: Sequence[Tensor],
    values: Tensor,
    accumulate: bool,
    wraps: bool = False,
) -> None:
    """target[indices] = values, where the indices are into the leading dims, and broadcast."""
    if values.dtype is not target.dtype:
        raise BadTypeError(
            f"{name}: the values must be {name_of(target.dtype)}, got {name_of(values.dtype)}"
        )
    key = torch.zeros((), dtype=torch.int64, device=target.device)
    for index, size in zip(indices, target.shape, strict=False):
        if index.dtype not in (torch.int64, torch.int32):
            raise BadTypeError(
                f"{name}: indices must be int64 or int32, got {name_of(index.dtype)}"
            )
        lowest = -size if wraps else 0
        for end in map(int, index.aminmax()) if index.numel() else ():
            if not lowest <= end < size:
                raise BadIndexError(f"{name}: an index must lie in [{lowest}, {size}), got {end}")
        index = index.to(target.device, torch.int64)
        key = key * size + (torch.where(index < 0, index + size, index) if wraps else index)
    rest = target.shape[len(indices) :]
    rows = values.expand((*key.shape, *rest)).reshape(key.numel(), math.prod(rest))
    if rows.numel() == 0:
        return

    indexed = target.shape[: len(indices)]
    distinct, group = _groups(key.flatten(), indexed.numel())
    if target.is_contiguous():
        target = target.view(-1, *rest)
        places: tuple[Tensor, ...] = (distinct,)
    else:
        places = torch.unravel_index(distinct, indexed)
    if not accumulate:
        order = torch.arange(len(group), device=group.device)
        rows = rows.index_select(
            0, torch.zeros_like(distinct).scatter_reduce_(0, group, order, "amax")
        )
    elif is_inexact(target.dtype):
        require(target.dtype)
        rows = raw["embedding_backward"](rows, group, len(distinct), None, False)
        rows = step("add", target[places].reshape(rows.shape), rows)
    else:
        rows = target[places].reshape(len(distinct), -1).index_add(0, group, rows)
    target.index_put_(places, rows.reshape(-1, *rest))


def _target(input: Tensor, into: Target) -> Tensor:
    return input.clone() if into is None else into


@lowers("index_put _index_put_impl _unsafe_index_put", moves=True)
def _index_put(
    input: Tensor,
    indices: Sequence[Tensor | None],
    values: Tensor,
    accumulate: bool = False,
    unsafe: bool = False,
    *,
    into: Target = None,
) -> Tensor:
    target = _target(input, into)
    given = [index for index in indices if index is not None]
    masks = [index for index in given if index.dtype in (torch.bool, torch.uint8)]
    if (
        target.is_meta or not given or (len(given) == len(masks) == 1 and not accumulate)
    ):  # No repeats.
        values = values if values.dim() else cast(values, target.dtype)
        is_word = target.dtype in WORDS and values.dtype is target.dtype
        to, words = (as_words(each) if is_word else each for each in (target, values))
        torch.ops.aten.index_put_(to, indices, words, accumulate)
        return target

    by_dim: dict[int, Tensor] = {}
    dim = 0
    for index in indices:
        parts = [index]
        if index is not None and any(index is mask for mask in masks):
            if index.shape != target.shape[dim : dim + index.dim()]:
                raise BadIndexError(
                    f"index_put: a mask of shape {tuple(index.shape)} does not fit dim {dim} on of"
                    f" shape {tuple(target.shape)}"
                )
            parts = list(index.nonzero().unbind(1))
        by_dim |= {dim + i: part for i, part in enumerate(parts) if part is not None}
        dim += len(parts)
    dims = list(by_dim)
    shape = torch.broadcast_shapes(*(index.shape for index in by_dim.values()))  # type: ignore[no-untyped-call]
    front = target.movedim(dims, list(range(len(dims))))
    # The indices' own dims stand where the indexed ones did, if those are neighbours.
    at = dims[0] if dims[-1] - dims[0] == len(dims) - 1 else 0
    rest = front.shape[len(dims) :]
    values = values.to(target.device).expand((*rest[:at], *shape, *rest[at:]))
    values = values.movedim(list(range(at, at + len(shape))), list(range(len(shape))))
    _write("index_put", front, list(by_dim.values()), values, accumulate, wraps=True)
    return target


@lowers("put", moves=True)
def _put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Tensor:
    target = input.clone(memory_format=torch.contiguous_format)
    _write("put", target.view(-1), [index], source.reshape(index.shape), accumulate, wraps=True)
    return target


def _along(
    name: str, target: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool
) -> Tensor:
    front, rows = (torch.atleast_1d(each).movedim(dim, 0) for each in (target, source))  # type: ignore[no-untyped-call]
    if index.dim() > 1 or rows.shape != (index.numel(), *front.shape[1:]):
        raise BadValueError(
            f"{name}: source must have the shape {tuple(target.shape)} of input, with one slice of"
            f" dim {dim} for each of {tuple(index.shape)} indices, got {tuple(source.shape)}"
        )
    _write(name, front, [index.reshape(-1)], rows, accumulate)
    return target


@lowers("index_copy", moves=True)
def _index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, into: Target = None
) -> Tensor:
    if input.is_meta or index.numel() == 1:
        return _target(input, into).index_copy_(dim, index, source)
    return _along("index_copy", _target(input, into), dim, index, source, accumulate=False)


@lowers("index_add", integers=True)
def _index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1, into: Target = None
) -> Tensor:
    source = source if alpha == 1 else step("multiply", source, alpha)
    return _along("index_add", _target(input, into), dim, index, source, accumulate=True)


def _elementwise(
    name: str, target: Tensor, dim: int, index: Tensor, source: Tensor, accumulate: bool
) -> Tensor:
    whole, index, source = torch.atleast_1d(target, index, source)  # type: ignore[no-untyped-call]
    if index.numel() == 0:
        return target
    if not whole.dim() == index.dim() == source.dim() or any(
        map(int.__gt__, index.shape, source.shape)
    ):
        raise BadValueError(
            f"{name}: index {tuple(index.shape)} must have the dims of input {tuple(whole.shape)},"
            f" and fit within src {tuple(source.shape)}"
        )
    sizes = [torch.arange(size, device=index.device) for size in index.shape]
    indices = [each.view(-1, *[1] * (index.dim() - 1 - i)) for i, each in enumerate(sizes)]
    indices[dim] = index
    _write(name, whole, indices, source[tuple(map(slice, index.shape))], accumulate)
    return target


@lowers("scatter", moves=True)
def _scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Any,
    *,
    reduce: str | None = None,
    into: Target = None,
) -> Tensor:
    if reduce not in (None, "add"):
        raise NotCoveredError(f"with reduce={reduce!r}")
    target = _target(input, into)
    if not isinstance(source, Tensor):
        if reduce is None:
            return writing(Tensor.scatter_, target, dim, index, source)
        source = fill(input.new_empty(index.shape), source)
    if reduce is None and (input.is_meta or not index.dim() or index.size(dim) == 1):  # No repeats.
        return target.scatter_(dim, index, source)
    return _elementwise("scatter", target, dim, index, source, accumulate=reduce is not None)


@lowers("scatter_add", integers=True)
def _scatter_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, into: Target = None
) -> Tensor:
    return _elementwise("scatter_add", _target(input, into), dim, index, source, accumulate=True)


@lowers("scatter_reduce", integers=True)
def _scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    if reduce in ("amax", "amin"):
        sign = 1 if reduce == "amax" else -1
        best = ranks(input, sign).scatter_reduce(
            dim, index, ranks(source, sign), "amax", include_self=include_self
        )
        return from_ranks(best, input.dtype, sign)
    if reduce not in ("sum", "mean"):
        raise NotCoveredError(f"with reduce={reduce!r}")
    start = input if include_self else _scatter(input, dim, index, 0)
    total = _scatter_add(start, dim, index, source)
    if reduce == "sum":
        return total
    counts = torch.full_like(input, int(include_self), dtype=torch.int64)
    counts.scatter_add_(dim, index, torch.ones_like(index, dtype=torch.int64))
    return step("divide", total, cast(counts.clamp_(min=1), input.dtype))


def _padding(name: str, dims: int) -> None:
    @lowers(f"{name}_backward")
    def backward(grad: Tensor, input: Tensor, padding: Sequence[int]) -> Tensor:
        sizes = input.shape[-dims:]
        places = torch.arange(math.prod(sizes), device=grad.device).view(1, *sizes)
        sources = getattr(torch.ops.aten, name)(places, padding).flatten()
        total = grad.new_zeros(input.shape)
        _index_add(total, -1, sources, grad.flatten(-dims), into=total.flatten(-dims))
        return total


for _dims in (1, 2, 3):
    _padding(f"reflection_pad{_dims}d", _dims)
    _padding(f"replication_pad{_dims}d", _dims)
