"""Choosing the largest and the smallest, and searching."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, MANY_DIMS, Array, Inputs, laid_out, spread

Shape = tuple[int, ...]

_OTHERS = ("bool", "int8", "uint8", "int16", "int32", "uint32", "int64", "float16", "bfloat16")

# Shape, k, dim, layout and values. The sizes lie on both sides of the CPU's short rows and chunks
# of 2048, and of the GPU's tiles of 1024 and its pieces.
_SELECTIONS: dict[str, tuple[Shape, int, int, str, str]] = {
    "short": ((150, 7), 3, 1, "plain", "edges"),
    "whole": ((3, 100), 100, -1, "reversed", "edges"),
    "columns": ((2, 300, 5), 9, 1, "plain", "ties"),
    "chunks": ((2, 4200), 20, 1, "offset", "plain"),
    "ties": ((9, 1100), 300, 1, "transposed", "ties"),
    "rising": ((13_000,), 5, 0, "gapped", "rising"),
    "close": ((9000,), 40, 0, "plain", "close"),
    "pieces": ((8200, 2), 2100, 0, "plain", "ties"),
    "one": ((3, 50), 1, 1, "unaligned", "edges"),
    "none": ((3, 5), 0, 1, "plain", "plain"),
    "no rows": ((0, 5), 2, 1, "plain", "plain"),
    "0-dim": ((), 1, 0, "plain", "plain"),
}

# Shape, dims, layout and values.
_EXTREMES: dict[str, tuple[Shape, Shape, str, str]] = {
    "all": ((20_001,), (), "plain", "ties"),
    "all, transposed": ((70, 67), (), "transposed", "ties"),
    "rows": ((40, 37), (1,), "offset", "edges"),
    "short rows": ((2100, 3), (-1,), "plain", "ties"),
    "columns": ((2, 23, 300), (1,), "plain", "edges"),
    "long columns": ((300, 33), (0,), "plain", "ties"),
    "narrow columns": ((4200, 3), (0,), "plain", "plain"),
    "apart": ((5, 7, 9), (2, 0), "reversed", "plain"),
    "zeros": ((9, 40), (1,), "plain", "zeros"),
    "no results": ((0, 3), (1,), "plain", "plain"),
    "0-dim": ((), (0,), "plain", "plain"),
}


def _values(new: Inputs, shape: Shape, kind: str) -> Array:
    if kind == "ties":
        return np.asarray((new.words(*shape) % 7).astype(new.dtype) - 3)
    if kind == "zeros":
        return np.asarray(new.uniform(*shape) * 0)
    if kind == "close":  # They differ in their last bits alone.
        steps = (new.words(*shape) % 500).astype(new.dtype)
        return np.asarray(1 + steps * np.finfo(new.dtype).eps)
    values = new.uniform(*shape)
    if kind == "rising":
        return np.sort(values)
    return new.spiked(values, 20) if kind == "edges" else values


def _select(variant: str, largest: bool, new: Inputs) -> tuple[Any, ...]:
    shape, k, dim, layout, kind = _SELECTIONS[variant]
    return laid_out(_values(new, shape, kind), layout), k, dim, largest


def _extreme(variant: str, largest: bool, new: Inputs) -> tuple[Any, ...]:
    shape, dims, layout, kind = _EXTREMES[variant]
    return laid_out(_values(new, shape, kind), layout), dims, variant == "apart", largest, "max"


def _any_bits(size: int, largest: bool, new: Inputs) -> tuple[Any, ...]:
    return new.bits(2, size), 50, 1, largest


def _search(variant: str, right: bool, new: Inputs) -> tuple[Any, ...]:
    rows = _values(new, (3, 0 if variant == "empty" else 41), "edges")
    values = np.hstack([rows, _values(new, (3, 500), "edges")])
    order = np.argsort(rows, kind="stable")
    if variant == "sorter":
        return rows, values, right, order, "searchsorted"
    rows = np.take_along_axis(rows, order, 1)
    rows = rows[0] if variant == "one row" else laid_out(rows, "transposed")
    return rows, laid_out(values, "transposed"), right, None, "searchsorted"


def _sliced(shape: Shape, k: int, new: Inputs) -> tuple[Any, ...]:
    return laid_out(new.bits(*shape), "sliced"), k, -1, True


def _search_sliced(new: Inputs) -> tuple[Any, ...]:
    values = laid_out(new.bits(*MANY_DIMS), "sliced")
    return np.sort(new.bits(9)), values, False, None, "searchsorted"


def cases() -> Iterator[Case]:
    """The family's cases."""
    for largest, end in ((True, "largest"), (False, "smallest")):
        for dtype in FLOATS:
            for variant in _SELECTIONS:
                yield Case(
                    "_select", dtype, f"{variant}, {end}", partial(_select, variant, largest)
                )
            for variant in _EXTREMES:
                for name in ("_select_one", "_extreme"):
                    yield Case(
                        name, dtype, f"{variant}, {end}", partial(_extreme, variant, largest)
                    )
        for dtype in (*FLOATS, *_OTHERS):
            build = partial(_any_bits, 1100 if largest else 90, largest)
            yield Case("_select", dtype, f"any bits, {end}", build)
    yield Case(
        "_select", "float32", "spread", lambda new: (spread(new.uniform(2, 9)), 2, 0, True), True
    )
    for dtype in FLOATS:
        for variant in ("rows", "one row", "sorter", "empty"):
            for right in (False, True):
                yield Case(
                    "_search", dtype, f"{variant}, {right=}", partial(_search, variant, right)
                )
    yield Case("_select", "int8", "three dims, pieces", partial(_sliced, (2, 2, 2, 8200), 1030))
    # Each of the GPU's kernels, for each size of element and with rows along several dims.
    for dtype in ("int8", "float16", "int32", "int64"):
        yield Case("_select", dtype, "sliced, one", partial(_sliced, (*MANY_DIMS, 3), 1))
        yield Case("_select", dtype, "sliced, pieces", partial(_sliced, (2, 2, 8200), 1030))
    yield Case("_select", "int8", "sliced, blocks", partial(_sliced, (2, 2, 2, 2, 1030), 2))
    for dtype in ("int8", "int16", "int32", "int64"):
        yield Case("_search", dtype, "sliced", _search_sliced)
