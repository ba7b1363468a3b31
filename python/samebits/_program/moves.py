"""The statements for the ATen operators that only move data.

Each function takes a tensor like the result, or a list of them, and then the operator's arguments
with values in the place of tensors. torch has checked those. Its result is then broadcast.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from samebits._core.dtypes import name_of
from samebits._lowerings.operands import WORDS, word_of
from samebits._program.graph import SYMBOLIC, Graph, UnrecordableError, Value, are_same, broadcast

# A name stands for all the overloads, in place and `out=` too. Factories are given the graph too.
TABLE: dict[str, Callable[..., Any]] = {}
FACTORIES: set[str] = set()

_MOST_PARTS = 8
_FLOATS = {2: torch.float16, 4: torch.float32, 8: torch.float64}


def records(names: str, is_factory: bool = False) -> Callable[[Any], Any]:
    """Enters a function for some operators, whose names have spaces between them."""

    def decorate(function: Any) -> Any:
        TABLE.update(dict.fromkeys(names.split(), function))
        FACTORIES.update(names.split() if is_factory else ())
        return function

    return decorate


def arange(graph: Graph, start: Any, count: Any, step: Any = 1) -> Value:
    """Integers in int64."""
    numbers = start, start + count * step, step, graph.constant(0, torch.int64)
    return graph.tensor("arange", *numbers, shape=(count,), dtype=torch.int64)


def integer(formula: str, dtype: torch.dtype, *operands: Value) -> Value:
    """One of cc/program/integers.h."""
    for each in (dtype, *(operand.dtype for operand in operands)):
        if each.is_floating_point or each.is_complex or each is torch.uint64:
            raise UnrecordableError(f"a program cannot do it in {name_of(each)}")
    shape = broadcast(*(each.shape for each in operands))
    return operands[0].graph.tensor(
        "integer", formula, name_of(dtype), *operands, shape=shape, dtype=dtype
    )


def formula(steps: str, dtype: torch.dtype, *operands: Value) -> Value:
    """The result of a map program's last step. Its arithmetic holds every value of the dtype."""
    arithmetic = "float64" if dtype is torch.float64 else "float32"
    text = f"in {arithmetic}; {steps}; store %{steps.count(';')} {name_of(dtype)};"
    shape = broadcast(*(each.shape for each in operands))
    return operands[0].graph.tensor(
        "_map", text, arithmetic, None, *operands, shape=shape, dtype=dtype
    )


def converted(graph: Graph, value: Any, dtype: torch.dtype) -> Value:
    """A tensor or a number in a dtype. Lowerings have done any rounding."""
    if isinstance(value, torch.SymInt):
        value = arange(graph, value, 1).reshape(())
    if isinstance(value, Value):
        return value if value.dtype is dtype else integer("copy", dtype, value)
    if isinstance(value, SYMBOLIC) or (dtype.is_complex and value not in (0, 1)):
        raise UnrecordableError(f"a program cannot store {value} as {name_of(dtype)}")
    if dtype.is_floating_point or dtype.is_complex:
        return graph.constant(word_of(value, dtype.to_real()), dtype)
    return graph.constant(int(bool(value) if dtype is torch.bool else value), dtype)


def where(condition: Value, yes: Any, no: Any, dtype: torch.dtype) -> Value:
    """With every bit kept, as a map program keeps those of its own dtype and of small integers."""
    if dtype is torch.complex128:
        raise UnrecordableError("a program cannot do it in complex128")
    word = {1: dtype, 2: torch.int16}.get(dtype.itemsize) or _FLOATS[dtype.itemsize]
    words = (converted(condition.graph, each, dtype).bitcast(word) for each in (yes, no))
    return formula("where $0 $1 $2", word, condition, *words).bitcast(dtype)


def concatenate(parts: Sequence[Value], dim: int) -> Value:
    """Of any number of parts."""
    if len(parts) > _MOST_PARTS:
        starts = range(0, len(parts), _MOST_PARTS)
        return concatenate([concatenate(parts[i : i + _MOST_PARTS], dim) for i in starts], dim)
    first = parts[0]
    if len(parts) == 1:
        return first
    shape = first.resized(dim, sum(each.shape[dim] for each in parts))
    return first.graph.tensor(
        "concatenate", dim % first.rank, *parts, shape=shape, dtype=first.dtype
    )


def put(whole: Value, part: Value, dim: int, start: Any, step: Any = 1) -> Value:
    """The whole, with the part in the place of a slice."""
    arguments = whole, part, dim, start, step
    return whole.graph.tensor("put", *arguments, shape=whole.shape, dtype=whole.dtype)


def rows_at(table: Value, index: Value) -> Value:
    """Slices of the first dim. `embedding` moves the bits of any floating dtype."""
    dtype, shape = table.dtype, (*index.shape, *table.shape[1:])
    rows = table.flatten(1)
    rows = converted(rows.graph, rows, torch.int16) if dtype.itemsize == 1 else rows
    words = rows if dtype in WORDS else rows.bitcast(_FLOATS[min(rows.dtype.itemsize, 8)])
    found = table.graph.tensor(
        "embedding", index, words, shape=(*index.shape, words.shape[1]), dtype=words.dtype
    )
    return converted(table.graph, found.bitcast(rows.dtype), dtype).reshape(shape)


# ---- Views ----

records("alias clone contiguous detach expand lift lift_fresh")(
    lambda like, x, *_, **__: x.expand(like.shape)
)
records("flatten reshape squeeze unflatten unsqueeze _reshape_alias _unsafe_view")(
    lambda like, x, *_: x.reshape(like.shape)
)
records("permute")(lambda _, x, dims: x.permute(dims))
records("t")(lambda _, x: x.permute(reversed(range(x.rank))))
records("view_as_real")(lambda like, x: x.reshape((*x.shape, 1)).bitcast(like.dtype))
records("view_as_complex")(lambda like, x: x.bitcast(like.dtype).reshape(like.shape))


@records("view")
def _view(like: Any, x: Value, how: Any) -> Value:
    if how is torch.bool and x.dtype is not how:
        raise UnrecordableError("a program cannot view another dtype as bool")
    return x.bitcast(how) if isinstance(how, torch.dtype) else x.reshape(like.shape)


@records("transpose")
def _transpose(_: Any, x: Value, a: int, b: int) -> Value:
    order = list(range(x.rank))
    if order:
        order[a], order[b] = order[b], order[a]
    return x.permute(order)


def _start(index: Any, size: Any) -> Any:
    index = 0 if index is None else index + size if index < 0 else index
    return 0 if are_same(index, 0) else torch.sym_min(torch.sym_max(index, 0), size)  # type: ignore[no-untyped-call]


@records("slice")
def _slice(
    like: Any, x: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return x.slice(dim, _start(start, x.shape[dim]), like.shape[dim], step)


@records("select")
def _select(like: Any, x: Value, dim: int, index: Any) -> Value:
    return x.slice(dim, index + x.shape[dim] if index < 0 else index, 1).reshape(like.shape)


@records("split split_with_sizes unsafe_split unsafe_split_with_sizes")
def _split(likes: Any, x: Value, _: Any, dim: int = 0) -> list[Value]:
    lengths = [like.shape[dim] for like in likes]
    starts = itertools.accumulate(lengths, initial=0)
    return [x.slice(dim, *each) for each in zip(starts, lengths, strict=False)]


@records("unbind")
def _unbind(likes: Any, x: Value, dim: int = 0) -> list[Value]:
    return [_select(like, x, dim, index) for index, like in enumerate(likes)]


@records("unfold")
def _unfold(like: Any, x: Value, *options: int) -> Value:
    return x.graph.tensor("unfold", x, *options, shape=like.shape, dtype=x.dtype)


@records("diagonal")
def _diagonal(like: Any, x: Value, offset: int = 0, a: int = 0, b: int = 1) -> Value:
    height, width = x.shape[a], x.shape[b]
    flat = x.move([a % x.rank, b % x.rank], x.rank).reshape((*like.shape[:-1], height * width))
    first = _start(offset if offset > 0 else -offset * width, height * width)
    return flat.slice(-1, first, like.shape[-1], width + 1)


# ---- Copies ----

records("_to_copy")(lambda like, x, **_: converted(x.graph, x, like.dtype))
records("copy fill")(lambda like, x, source, *_: converted(x.graph, source, like.dtype))
records("where")(lambda like, mask, yes, no: where(mask, yes, no, like.dtype))
records("masked_fill")(lambda like, x, mask, value: where(mask, value, x, like.dtype))
records("embedding")(lambda _, table, index, *__: rows_at(table, index))

for _names, _number in (
    # What is uninitialised is zero, so that no file can read what memory held before.
    ("empty empty_like empty_permuted empty_strided new_empty new_empty_strided", 0),
    ("new_zeros zero zeros zeros_like", 0),
    ("new_ones ones ones_like", 1),
):
    records(_names, is_factory=True)(
        lambda graph, like, *_, number=_number, **__: converted(graph, number, like.dtype)
    )


records("full full_like new_full scalar_tensor", is_factory=True)(
    lambda graph, like, *args, **_: converted(graph, args[-1], like.dtype)
)


@records("eye", is_factory=True)
def _eye(graph: Graph, like: Any, *_: Any, **__: Any) -> Value:
    return where(_compare_diagonals(graph, "equal", like.shape, 0), 1, 0, like.dtype)


def _compare_diagonals(graph: Graph, name: str, shape: Any, offset: Any) -> Value:
    """Compares each element's row, plus the offset, with its column."""
    rows = arange(graph, offset, shape[-2]).reshape((shape[-2], 1))
    return integer(name, torch.bool, rows, arange(graph, 0, shape[-1]))


@records("tril")
def _tril(_: Any, x: Value, offset: Any = 0) -> Value:
    return where(_compare_diagonals(x.graph, "less", x.shape, offset), 0, x, x.dtype)


@records("triu")
def _triu(_: Any, x: Value, offset: Any = 0) -> Value:
    return where(_compare_diagonals(x.graph, "less_or_equal", x.shape, offset), x, 0, x.dtype)


@records("cat")
def _cat(like: Any, parts: Sequence[Value], dim: int = 0) -> Value:
    # torch passes over a part of shape (0,), whatever the others' dims.
    return concatenate([each for each in parts if each.rank == like.dim()], dim)


@records("stack")
def _stack(like: Any, parts: Sequence[Value], dim: int = 0) -> Value:
    shape = [1 if i == dim % like.dim() else size for i, size in enumerate(like.shape)]
    return concatenate([each.reshape(shape) for each in parts], dim)


def _flip(x: Value, dims: Sequence[int]) -> Value:
    return x.graph.tensor("flip", x, dims, shape=x.shape, dtype=x.dtype)


records("flip")(lambda _, x, dims: _flip(x, dims))
records("roll")(
    lambda _, x, by, dims=(): x.graph.tensor("roll", x, by, dims, shape=x.shape, dtype=x.dtype)
)


@records("repeat")
def _repeat(like: Any, x: Value, times: Sequence[Any]) -> Value:
    sizes = (1,) * (len(times) - x.rank) + x.shape
    spaced = x.reshape([each for size in sizes for each in (1, size)])
    pairs = zip(times, sizes, strict=True)
    return spaced.expand([each for pair in pairs for each in pair]).reshape(like.shape)


def _rearranged(like: Any, x: Value, last: Sequence[Any], order: Sequence[int]) -> Value:
    return x.reshape((math.prod(x.shape[:-3]), *last)).permute(order).reshape(like.shape)


@records("pixel_shuffle")
def _pixel_shuffle(like: Any, x: Value, by: int) -> Value:
    return _rearranged(like, x, (like.shape[-3], by, by, *x.shape[-2:]), (0, 1, 4, 2, 5, 3))


@records("pixel_unshuffle")
def _pixel_unshuffle(like: Any, x: Value, by: int) -> Value:
    last = x.shape[-3], like.shape[-2], by, like.shape[-1], by
    return _rearranged(like, x, last, (0, 1, 3, 5, 2, 4))


@records("channel_shuffle")
def _channel_shuffle(like: Any, x: Value, groups: int) -> Value:
    shape = x.shape[0], groups, x.shape[1] // groups, math.prod(x.shape[2:])
    return x.reshape(shape).permute((0, 2, 1, 3)).reshape(like.shape)


def _padded(border: Callable[..., Value], like: Any, x: Value, pad: Any, value: Any = 0) -> Value:
    """`border` gives the elements to put before a dim, or after it. A negative count cuts it."""
    for i, (before, after) in enumerate(zip(pad[::2], pad[1::2], strict=True)):
        dim = x.rank - 1 - i
        ends = [
            []
            if isinstance(count, int) and count <= 0
            else [border(x, dim, count, is_after, value)]
            for is_after, count in enumerate(torch.sym_max(n, 0) for n in (before, after))  # type: ignore[no-untyped-call]
        ]
        whole = concatenate([*ends[0], x, *ends[1]], dim)
        x = whole.slice(dim, torch.sym_max(-before, 0), like.shape[dim])  # type: ignore[no-untyped-call]
    return x


def _constant(x: Value, dim: int, count: Any, is_after: bool, value: Any) -> Value:
    return converted(x.graph, value, x.dtype).expand(x.resized(dim, count))


def _reflected(x: Value, dim: int, count: Any, is_after: bool, _: Any) -> Value:
    return _flip(x.slice(dim, x.shape[dim] - 1 - count if is_after else 1, count), [dim])


def _replicated(x: Value, dim: int, count: Any, is_after: bool, _: Any) -> Value:
    return x.slice(dim, x.shape[dim] - 1 if is_after else 0, 1).expand(x.resized(dim, count))


records("constant_pad_nd")(functools.partial(_padded, _constant))
for _dims in (1, 2, 3):
    records(f"reflection_pad{_dims}d")(functools.partial(_padded, _reflected))
    records(f"replication_pad{_dims}d")(functools.partial(_padded, _replicated))


@records("slice_scatter")
def _slice_scatter(
    _: Any, x: Value, part: Value, dim: int = 0, start: Any = None, end: Any = None, step: Any = 1
) -> Value:
    return put(x, part, dim, _start(start, x.shape[dim]), step)


@records("select_scatter")
def _select_scatter(_: Any, x: Value, part: Value, dim: int, index: Any) -> Value:
    return put(x, part.reshape(x.resized(dim, 1)), dim, _start(index, x.shape[dim]))


def _onto_zeros(scatter: Any, like: Any, grad: Value, _: Any, *place: Any) -> Value:
    return scatter(like, converted(grad.graph, 0, grad.dtype).expand(like.shape), grad, *place)  # type: ignore[no-any-return]


records("slice_backward")(functools.partial(_onto_zeros, _slice_scatter))
records("select_backward")(functools.partial(_onto_zeros, _select_scatter))


# ---- Indexing ----


@records("index_select")
def _index_select(like: Any, x: Value, dim: int, index: Value) -> Value:
    x = x.reshape(x.shape or (1,))
    found = rows_at(x.move([dim % x.rank], 0), index.reshape(index.shape or (1,)))
    return found.move([0], dim % x.rank).reshape(like.shape)


@records("gather")
def _gather(like: Any, x: Value, dim: int, index: Value, **_: Any) -> Value:
    x, index = x.reshape(x.shape or (1,)), index.reshape(index.shape or (1,))
    graph, dim = x.graph, dim % x.rank
    for other, size in enumerate(index.shape):
        x = x if other == dim else x.slice(other, 0, size)
    count = math.prod(index.resized(dim, 1))
    # Clamping keeps a bad index bad, where its product might wrap into the range.
    index = integer("maximum", torch.int64, index, converted(graph, -1, torch.int64))
    index = integer("minimum", torch.int64, index, converted(graph, x.shape[dim], torch.int64))
    starts = integer("multiply", torch.int64, index, converted(graph, count, torch.int64))
    places = arange(graph, 0, count).reshape(index.resized(dim, 1))
    flat = x.move([dim], 0).reshape((x.shape[dim] * count,))
    return rows_at(flat, integer("add", torch.int64, starts, places)).reshape(like.shape)


@records("index _unsafe_index")
def _index(_: Any, x: Value, indices: Sequence[Value | None]) -> Value:
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    joined, size = x.graph.constant(0, torch.int64), 1
    for dim, index in given.items():
        arguments = "index", joined, size, index, x.shape[dim]
        shape, size = broadcast(joined.shape, index.shape), size * x.shape[dim]
        joined = x.graph.tensor("_join_indices", *arguments, shape=shape, dtype=torch.int64)
    dims = list(given)
    table = x.move(dims, 0)
    found = rows_at(table.reshape((size, *table.shape[len(dims) :])), joined)
    are_neighbours = dims[-1] - dims[0] < len(dims)
    return found.move(range(joined.rank), dims[0] if are_neighbours else 0)


@records("index_put")
def _index_put(_: Any, x: Value, indices: Sequence[Any], values: Value, *__: Any) -> Value:
    """The lowering leaves to torch only the writes through one mask."""
    if not are_same(math.prod(values.shape), 1) or indices[-1] is None:
        raise UnrecordableError("the number of values that a mask takes depends on its own")
    mask = indices[-1]
    after = x.rank - mask.rank - (len(indices) - 1)
    return where(mask.reshape((*mask.shape, *[1] * after)), values.reshape(()), x, x.dtype)


@records("index_fill")
def _index_fill(_: Any, x: Value, dim: int, index: Value, value: Any) -> Value:
    shape = x.resized(dim, math.prod(index.shape))
    places = index.reshape([n if i == dim % x.rank else 1 for i, n in enumerate(shape)])
    source = converted(x.graph, value, x.dtype).expand(shape)
    arguments = "index_fill", x, dim, 1, places, True, source, "last", True, 1.0
    return x.graph.tensor("_scatter", *arguments, shape=x.shape, dtype=x.dtype)
