"""Writing at indices, which is also the backward of indexing, gathering, padding and unfolding.

Where indices repeat, the last write stays. Terms that meet are first added in the order of their
indices' positions, as a dot product with ones, and then onto what was there.
"""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadIndexError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import Target, identity, step
from samebits._lowerings.operands import HALVES, WORDS, as_words, cast, is_inexact, require, widened
from samebits._lowerings.pairs import parts
from samebits._lowerings.table import lowers

_MASKS = (torch.bool, torch.uint8)


def write_at(
    name: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    into: Target,
    *,
    span: int = 1,
    wraps: bool = False,
    include_self: bool = True,
    scale: float = 1,
) -> Tensor:
    """The primitive, which cc/ops/internal/scatter.cc describes."""
    dtype = input.dtype
    if reduce == "prod" and not include_self:
        ones = fill(source.new_empty(()), 1).expand(source.shape)
        input = write_at(name, input, dim, index, ones, "last", None, span=span, wraps=wraps)
        include_self = True
    options = reduce, include_self, scale
    if reduce == "sum" and dtype.is_complex and source.dtype is dtype:
        target = input.clone(memory_format=torch.contiguous_format) if into is None else into
        for part, terms in zip(parts(target), parts(source), strict=True):
            raw["_scatter"](name, part, dim, span, index, wraps, terms, *options, part)
        return target
    if reduce != "last" and is_inexact(dtype):
        if require(dtype) in HALVES and source.dtype is dtype:
            wide = widened(input), dim, span, index, wraps, widened(source)
            sums = raw["_scatter"](name, *wide, *options, wide[0])
            rounded: Tensor = identity.using(dtype)(sums, into=into)
            return rounded
    elif is_inexact(dtype) and source.dtype is dtype and dtype.itemsize <= 4 and dtype not in WORDS:
        # The core lacks some of these dtypes, such as float8's.
        word = getattr(torch, f"int{8 * dtype.itemsize}")
        input, source = input.view(word), source.view(word)
        out = None if into is None else into.view(word)
        words = raw["_scatter"](name, input, dim, span, index, wraps, source, *options, out)
        return words.view(dtype) if into is None else into
    result: Tensor = raw["_scatter"](name, input, dim, span, index, wraps, source, *options, into)
    return result


def _as_one_index(
    target: Tensor, indices: Sequence[Tensor | None]
) -> tuple[Tensor, list[int], Tensor]:
    """A view of the target, the dims that are indexed in it, and a row-major index into those."""
    dims: list[int] = []
    joined: Any = None
    dim, size = 0, 1
    for index in indices:
        is_mask = index is not None and index.dtype in _MASKS
        if index is not None and is_mask and not index.dim():
            target, index = target.unsqueeze(dim), index[None]
        span = index.dim() if index is not None and is_mask else 1
        sizes = target.shape[dim : dim + span]
        if len(sizes) < span:
            raise BadIndexError(f"index_put: too many indices for shape {tuple(target.shape)}")
        if index is not None:
            if is_mask and index.shape != sizes:
                raise BadIndexError(
                    f"index_put: a mask of shape {tuple(index.shape)} does not fit dim {dim} on of"
                    f" shape {tuple(target.shape)}"
                )
            index = index.flatten().nonzero().flatten() if is_mask else index
            if dims:
                index = raw["_join_indices"]("index_put", joined, size, index, math.prod(sizes))
            joined, size = index, size * math.prod(sizes)
            dims += range(dim, dim + span)
        dim += span
    return target, dims, joined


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
    target = input.clone() if into is None else into
    given = [index for index in indices if index is not None]
    no_repeats = len(given) == 1 and given[0].dtype in _MASKS and not accumulate
    if target.is_meta or not given or no_repeats:
        values = values if values.dim() else cast(values, target.dtype)
        is_word = target.dtype in WORDS and values.dtype is target.dtype
        to, words = (as_words(each) if is_word else each for each in (target, values))
        torch.ops.aten.index_put_(to, indices, words, accumulate)
        return target

    view, dims, index = _as_one_index(target, indices)
    at, span = dims[0], len(dims)
    if dims[-1] - at >= span:  # The index's own dims come first, unless these are neighbours.
        view, at = view.movedim(dims, list(range(span))), 0
    if not values.dim():  # Such a tensor may be on the CPU, whatever the target's device.
        values = target.new_empty((), dtype=values.dtype).copy_(values)
    before, after = view.shape[:at], view.shape[at + span :]
    values = values.expand((*before, *index.shape, *after)).reshape(*before, index.numel(), *after)
    index = index.reshape(index.numel(), *[1] * len(after))
    reduce = "sum" if accumulate else "last"
    write_at("index_put", view, at, index, values, reduce, view, span=span, wraps=True)
    return target


@lowers("_unsafe_masked_index_put_accumulate", integers=True)
def _masked_index_put(
    input: Tensor, mask: Tensor, indices: Sequence[Any], values: Tensor
) -> Tensor:
    """An index may lie outside where the mask is false."""
    if not input.numel():
        return input.clone()
    pairs = zip(indices, input.shape, strict=False)
    inside = [None if index is None else index.clamp(-size, size - 1) for index, size in pairs]
    return _index_put(input, inside, step("where", mask, values, 0), accumulate=True)


@lowers("put", moves=True)
def _put(
    input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False, *, into: Target = None
) -> Tensor:
    target = input.clone() if into is None else into
    if index.numel() != source.numel():
        raise BadIndexError(
            f"put: there must be a value for each of {index.numel()} indices, got {source.numel()}"
        )
    if target.is_meta:
        return target
    terms = index.flatten(), source.flatten(), "sum" if accumulate else "last"
    return write_at("put", target, 0, *terms, target, span=max(input.dim(), 1), wraps=True)


def _slices(
    name: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    into: Target,
    **options: Any,
) -> Tensor:
    """With one index for each slice of the source."""
    shape = list(input.shape or [1])
    if not -len(shape) <= dim < len(shape):
        raise BadIndexError(f"{name}: dim must lie in [{-len(shape)}, {len(shape)}), got {dim}")
    shape[dim] = index.numel()
    if index.dim() > 1 or list(source.shape or [1]) != shape:
        raise BadValueError(
            f"{name}: source must have the shape {tuple(input.shape)} of input, with one slice of"
            f" dim {dim} for each of {tuple(index.shape)} indices, got {tuple(source.shape)}"
        )
    index = index.view(index.numel(), *[1] * (~dim % len(shape)))
    return write_at(name, input, dim, index, source, reduce, into, **options)


@lowers("index_copy", moves=True)
def _index_copy(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, into: Target = None
) -> Tensor:
    if input.is_meta:
        return input.clone() if into is None else into
    return _slices("index_copy", input, dim, index, source, "last", into)


@lowers("index_add", integers=True)
def _index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1, into: Target = None
) -> Tensor:
    if source.dtype is not input.dtype and alpha != 1:  # Which may promote it to that dtype.
        source, alpha = step("multiply", source, alpha), 1
    return _slices("index_add", input, dim, index, source, "sum", into, scale=float(alpha))


def _elements(
    name: str,
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    into: Target,
    include_self: bool = True,
) -> Tensor:
    """With an index for each element, in a leading part of the source."""
    shape, whole = tuple(index.shape) or (1,), source.shape or (1,)
    if index.numel() == 0:  # Which may have any shape and dtype.
        shape = (0,) * max(input.dim(), 1)
        index, source = index.new_empty(shape, dtype=torch.int64), source.new_empty(shape)
    elif len(shape) != len(whole) or any(a > b for a, b in zip(shape, whole, strict=True)):
        raise BadValueError(
            f"{name}: index {tuple(index.shape)} must have the dims of input {tuple(input.shape)},"
            f" and fit within src {tuple(source.shape)}"
        )
    elif shape != whole:
        source = source[tuple(map(slice, shape))]
    return write_at(name, input, dim, index, source, reduce, into, include_self=include_self)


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
    joins = {None: "last", "add": "sum", "multiply": "prod"}
    if reduce not in joins:
        raise BadValueError(f"scatter: reduce must be 'add' or 'multiply', got {reduce!r}")
    if input.is_meta:
        return input.clone() if into is None else into
    if not isinstance(source, Tensor):
        source = fill(input.new_empty(()), source).expand(index.shape)
    if reduce == "multiply" and not is_inexact(input.dtype):
        return torch.scatter(input, dim, index, source, reduce=reduce)
    return _elements("scatter", input, dim, index, source, joins[reduce], into)


@lowers("scatter_add", integers=True)
def _scatter_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, into: Target = None
) -> Tensor:
    return _elements("scatter_add", input, dim, index, source, "sum", into)


_REDUCTIONS = "prod", "mean", "amax", "amin"


def _check_reduce(name: str, reduce: str, *known: str) -> None:
    if reduce not in known:
        raise BadValueError(f"{name}: reduce must be one of {', '.join(known)}, got {reduce!r}")


@lowers("index_reduce", integers=True)
def _index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    into: Target = None,
) -> Tensor:
    _check_reduce("index_reduce", reduce, *_REDUCTIONS)
    return _slices(
        "index_reduce", input, dim, index, source, reduce, into, include_self=include_self
    )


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
    _check_reduce("scatter_reduce", reduce, "sum", *_REDUCTIONS)
    result = _elements("scatter_reduce", input, dim, index, source, reduce, None, include_self)
    if reduce in ("sum", "prod"):
        return result
    # An element that no term meets is the mean or the extreme of itself alone.
    identity = ("multiply", result, 1) if reduce == "mean" else ("add", result, 0)
    return step(*identity, into=result)


def _padding(name: str, dims: int) -> None:
    @lowers(f"{name}_backward")
    def backward(grad: Tensor, input: Tensor, padding: Sequence[int]) -> Tensor:
        sizes = input.shape[-dims:]
        places = torch.arange(math.prod(sizes), device=grad.device).view(1, *sizes)
        sources = getattr(torch.ops.aten, name)(places, padding).flatten()
        total = grad.new_zeros(input.shape)
        flat = total.flatten(-dims)
        _slices(f"{name}_backward", flat, -1, sources, grad.flatten(-dims), "sum", flat)
        return total


for _dims in (1, 2, 3):
    _padding(f"reflection_pad{_dims}d", _dims)
    _padding(f"replication_pad{_dims}d", _dims)


@lowers("unfold_backward")
def _unfold_backward(grad: Tensor, shape: Sequence[int], dim: int, size: int, hop: int) -> Tensor:
    if not shape:
        return grad.squeeze(0).clone()
    total = grad.new_zeros(shape)
    grad = grad.expand(total.unfold(dim, size, hop).shape)
    dim %= len(shape)
    sources = torch.arange(shape[dim], device=grad.device).unfold(0, size, hop).flatten()
    terms = grad.movedim(-1, dim + 1).flatten(dim, dim + 1)
    return _slices("unfold_backward", total, dim, sources, terms, "sum", total)


@lowers("trace")
def _trace(input: Tensor) -> Any:
    if input.dim() != 2:
        raise BadValueError(f"trace: input must be a matrix, got shape {tuple(input.shape)}")
    diagonal = input.diagonal()
    return raw["sum"](diagonal, (), False) if input.is_floating_point() else diagonal.sum()
