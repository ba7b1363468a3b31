"""The statements for ATen operators on integers and bools, in the table of `moves`."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from samebits._program.graph import Graph, UnrecordableError, Value
from samebits._program.moves import arange, converted, formula, integer, records, where


def _apply(name: str, dtype: torch.dtype, *operands: Any, result: Any = None) -> Value:
    graph = next(each.graph for each in operands if isinstance(each, Value))
    return integer(name, result or dtype, *(converted(graph, each, dtype) for each in operands))


def _common_dtype(*operands: Any) -> torch.dtype:
    """Tensors with dims decide, or else those with none, unless they are all bools."""
    tensors = [each for each in operands if isinstance(each, Value)]
    for group in ([each for each in tensors if each.rank], tensors):
        dtype = functools.reduce(torch.promote_types, (each.dtype for each in group), torch.bool)
        if dtype is not torch.bool:
            return dtype
    return torch.bool if all(isinstance(each, Value | bool) for each in operands) else torch.int64


def _binary(name: str, like: Any, a: Any, b: Any) -> Value:
    return _apply(name, _common_dtype(a, b), a, b, result=like.dtype)


for _names, _formula in {
    "mul": "multiply",
    "floor_divide": "floor_divide",
    "remainder": "remainder",
    "fmod": "fmod",
    "pow": "power",
    "maximum clamp_min fmax": "maximum",
    "minimum clamp_max fmin": "minimum",
    "lt": "less",
    "le": "less_or_equal",
    "eq": "equal",
    "ne": "differ",
    "bitwise_left_shift __lshift__ __ilshift__": "shift_left",
    "bitwise_right_shift __rshift__ __irshift__": "shift_right",
}.items():
    records(_names)(functools.partial(_binary, _formula))

records("gt")(lambda like, a, b: _binary("less", like, b, a))
records("ge")(lambda like, a, b: _binary("less_or_equal", like, b, a))
records("neg")(lambda like, x: _apply("subtract", like.dtype, 0, x))
records("relu")(lambda like, x: _apply("maximum", like.dtype, x, 0))
records("ceil floor round trunc")(lambda _, x: x)
records("isinf isnan isneginf isposinf")(lambda like, x: converted(x.graph, False, like.dtype))


def _adding(name: str, like: Any, a: Any, b: Any, alpha: Any = 1) -> Value:
    if alpha != 1:
        b = _apply("multiply", like.dtype, b, alpha) if isinstance(b, Value) else b * alpha
    return _binary(name, like, a, b)


records("add")(functools.partial(_adding, "add"))
records("sub")(functools.partial(_adding, "subtract"))
records("rsub")(lambda like, a, b, alpha=1: _adding("subtract", like, b, a, alpha))


@records("div")
def _div(like: Any, a: Any, b: Any, *, rounding_mode: str) -> Value:
    return _binary("floor_divide" if rounding_mode == "floor" else "truncate_divide", like, a, b)


@records("abs")
def _abs(like: Any, x: Value) -> Value:
    return (
        _apply("maximum", x.dtype, x, _apply("subtract", x.dtype, 0, x)) if x.dtype.is_signed else x
    )


@records("clamp hardtanh")
def _clamp(like: Any, x: Value, min: Any = None, max: Any = None) -> Value:
    x = x if min is None else _apply("maximum", like.dtype, x, min)
    return x if max is None else _apply("minimum", like.dtype, x, max)


records("sgn sign")(lambda like, x: _clamp(like, x, -1 if x.dtype.is_signed else 0, 1))


@records("threshold")
def _threshold(like: Any, x: Value, threshold: Any, value: Any) -> Value:
    is_low = _apply("less_or_equal", x.dtype, x, threshold, result=torch.bool)
    return where(is_low, value, x, like.dtype)


# As map programs these stay on a GPU, and join others.
_LOGIC = {
    "and": "where $0 $1 0",
    "or": "where $0 1 $1",
    "xor": "equal $0 0; equal $1 0; subtract %0 %1",
}


def _logical(name: str, _: Any, a: Value, b: Value) -> Value:
    return formula(_LOGIC[name], torch.bool, a, b)


def _bitwise(name: str, like: Any, a: Any, b: Any) -> Value:
    are_masks = like.dtype is torch.bool and isinstance(a, Value) and isinstance(b, Value)
    return (_logical if are_masks else _binary)(name, like, a, b)


for _name in _LOGIC:
    records(f"logical_{_name}")(functools.partial(_logical, _name))
    records(f"bitwise_{_name}")(functools.partial(_bitwise, _name))


@records("logical_not")
def _not(_: Any, x: Value) -> Value:
    return formula("equal $0 0", torch.bool, x)


records("bitwise_not")(
    lambda like, x: _not(like, x) if x.dtype is torch.bool else _apply("xor", x.dtype, x, -1)
)


@records("arange", is_factory=True)
def _arange(graph: Graph, like: Any, *numbers: Any, **_: Any) -> Value:
    start, step = 0 if len(numbers) == 1 else numbers[0], (*numbers, 1, 1)[2]
    return converted(graph, arange(graph, start, like.shape[0], step), like.dtype)


# ---- Along dims ----


def _dims(x: Value, dim: Any) -> list[int]:
    given = [dim] if isinstance(dim, int) else dim or range(x.rank)
    return sorted(each % x.rank for each in given) if x.rank else []


def _total(name: str, like: Any, x: Value, dim: Any) -> Value:
    dims = _dims(x, dim)
    rows = x.move(dims, x.rank).flatten(x.rank - len(dims))
    arguments = name, rows, False
    totals = x.graph.tensor("integer_fold", *arguments, shape=rows.shape[:1], dtype=torch.int64)
    return totals.reshape(like.shape)


def _running(name: str, x: Value, dim: int) -> Value:
    dim %= max(x.rank, 1)
    rows = x.reshape(x.shape or (1,)).move([dim], x.rank)
    totals = x.graph.tensor("integer_fold", name, rows, True, shape=rows.shape, dtype=torch.int64)
    return totals.move([rows.rank - 1], dim).reshape(x.shape)


def _accumulating(name: str, short: str) -> None:
    @records(short)
    def total(like: Any, x: Value, dim: Any = None, *_: Any, dtype: Any = None) -> Value:
        x = converted(x.graph, x, dtype or x.dtype)
        return converted(x.graph, _total(name, like, x, dim), like.dtype)

    @records(f"cum{short}")
    def running(like: Any, x: Value, dim: int, *, dtype: Any = None) -> Value:
        x = converted(x.graph, x, dtype or x.dtype)
        return converted(x.graph, _running(name, x, dim), like.dtype)


_accumulating("add", "sum")
_accumulating("multiply", "prod")


def _running_extreme(name: str, _: Any, x: Value, dim: int) -> list[Value]:
    """Among equals the last wins."""
    values = converted(x.graph, _running(name, x, dim), x.dtype)
    size = x.shape[dim] if x.rank else 1
    places = arange(x.graph, 0, size).reshape(
        [size if i == dim % x.rank else 1 for i in range(x.rank)]
    )
    marks = where(integer("equal", torch.bool, x, values), places, 0, torch.int64)
    return [values, _running("maximum", marks, dim)]


records("cummax")(functools.partial(_running_extreme, "maximum"))
records("cummin")(functools.partial(_running_extreme, "minimum"))


@records("count_nonzero")
def _count_nonzero(like: Any, x: Value, dim: Any = None) -> Value:
    return _total("add", like, converted(x.graph, x, torch.bool), dim)


def _any_of(like: Any, x: Value, dim: Any) -> Value:
    """Unlike a sum, it takes an empty list of dims for none."""
    return converted(x.graph, x if dim == [] else _count_nonzero(like, x, dim), torch.bool)


@records("any _is_any_true")
def _any(like: Any, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return converted(x.graph, _any_of(like, x, dim), like.dtype)


@records("all _is_all_true")
def _all(like: Any, x: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return converted(x.graph, _not(like, _any_of(like, _not(like, x), dim)), like.dtype)


def _chosen(name: str, shape: Sequence[Any], x: Value, *arguments: Any) -> list[Value]:
    return x.graph.add(name, [x, *arguments], [(shape, x.dtype), (shape, torch.int64)])


def _extreme(name: str, like: Any, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    kind = name[-3:]
    if isinstance(dim, Value):
        return _binary(f"{kind}imum", like, x, dim)
    is_pair = isinstance(like, tuple | list)
    shape = (like[0] if is_pair else like).shape
    both = _chosen("_select_one", shape, x, _dims(x, dim), keepdim, kind == "max", name)
    return both if is_pair else both[name.startswith("arg")]


for _name in ("max", "min", "amax", "amin", "argmax", "argmin"):
    records(_name)(functools.partial(_extreme, _name))


@records("sort")
def _sort(_: Any, x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> Any:
    return _chosen("_select", x.shape, x, x.shape[dim] if x.rank else 1, dim, descending)


def _search(
    like: Any,
    sequence: Value,
    values: Any,
    *,
    right: bool = False,
    side: str | None = None,
    sorter: Value | None = None,
    out_int32: bool = False,
) -> Value:
    graph, dtype = sequence.graph, _common_dtype(sequence, values)
    operands = (converted(graph, each, dtype) for each in (sequence, values))
    options = right or side == "right", sorter, "searchsorted"
    places = graph.tensor("_search", *operands, *options, shape=like.shape, dtype=torch.int64)
    return converted(graph, places, like.dtype)


records("searchsorted")(_search)
records("bucketize")(lambda like, x, bounds, **options: _search(like, bounds, x, **options))


@records("scatter_add")
def _scatter_add(_: Any, x: Value, dim: int, index: Value, source: Value) -> Value:
    for each, size in enumerate(index.shape):
        source = source.slice(each, 0, size)
    arguments = "scatter_add", x, dim, 1, index, False, source, "sum", True, 1.0
    return x.graph.tensor("_scatter", *arguments, shape=x.shape, dtype=x.dtype)


@records("_assert_async")
def _assert(_: Any, x: Value, message: str = "an assertion of the model's has failed") -> None:
    if math.prod(x.shape) != 1:
        raise UnrecordableError("an assertion must be of one value")
    faults = formula("equal $0 0", torch.float32, x.reshape(()))
    x.graph.add("_refuse", [faults, " ".join(message.split())[:1000]], [])
