"""Sums and norms, and the plain arithmetic around them."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import (
    FLOATS,
    HALVES,
    MANY_DIMS,
    Array,
    Inputs,
    ill_conditioned,
    laid_out,
    spread,
)

# Shape, dims and layout. The sizes lie on both sides of a lap of the lanes and of a block.
_SUMS: dict[str, tuple[tuple[int, ...], tuple[int, ...], str]] = {
    "all": ((70_001,), (), "plain"),
    "one block": ((2, 4096), (1,), "plain"),
    "long rows": ((3, 4097), (-1,), "offset"),
    "short rows": ((300, 45), (1,), "plain"),
    "narrow columns": ((4200, 3), (0,), "plain"),
    "wide columns": ((61, 1100), (0,), "plain"),
    "few rows": ((3, 5, 37), (1,), "plain"),
    "apart": ((5, 7, 9, 11), (0, 2), "plain"),
    "around": ((5, 7, 130), (2, 0), "plain"),
    "transposed": ((37, 70), (1,), "transposed"),
    "transposed, all": ((70, 67), (), "transposed"),
    "transposed, in panels": ((3, 90, 450), (), "transposed"),
    "transposed, rows": ((3, 2, 9, 50), (1, 2, 3), "transposed"),
    "reversed": ((9, 50), (0,), "reversed"),
    "unaligned": ((100,), (0,), "unaligned"),
    "many dims": ((*MANY_DIMS, 33), (-1,), "sliced"),
    "no terms": ((3, 0), (1,), "plain"),
    "no results": ((0, 3), (1,), "plain"),
    "0-dim": ((), (-1,), "plain"),
}


def _sum(variant: str, new: Inputs) -> tuple[Any, ...]:
    shape, dims, layout = _SUMS[variant]
    return laid_out(new.uniform(*shape), layout), dims, variant == "apart"


def _edges(new: Inputs) -> Array:
    """Some of its rows and columns hold special values, and some only subnormals or zeros."""
    values = new.spiked(new.uniform(40, 37), 60)
    values[0], values[1], values[:, 0] = new.subnormal(37), -0.0, -0.0
    return values


def _special_sum(dim: int, new: Inputs) -> tuple[Any, ...]:
    return _edges(new), (dim,), False


def _long_norm(p: float, new: Inputs) -> tuple[Any, ...]:
    return new.uniform(2, 4500), p, (), False


def _wide_norm(p: float, new: Inputs) -> tuple[Any, ...]:
    return new.uniform(70, 260), p, (0,), False


def _special_norm(p: float, dim: int, new: Inputs) -> tuple[Any, ...]:
    return _edges(new), p, (dim,), True


def _hard_norm(p: float, dim: int, size: int, new: Inputs) -> tuple[Any, ...]:
    rows = ill_conditioned(new, size)[:: 7 if size > 99 else 1]
    return rows if dim else rows.T.copy(), p, (dim,), False


def _cast(to: str, new: Inputs) -> tuple[Any, ...]:
    if new.dtype.kind == "i":
        return new.bits(300) >> np.arange(300) % 64, to
    return np.concatenate([new.specials(), new.bits(200), new.uniform(99, exponent=-130)]), to


_OPERANDS: dict[str, Callable[[Inputs], tuple[Any, ...]]] = {
    "edges": lambda new: (new.specials()[:, None], new.specials()),
    "plain": lambda new: (new.uniform(7, 33), new.uniform(7, 33)),
    "scalar": lambda new: (new.uniform(2500), new.uniform()),
}


def _cast_near_ties(to: str, new: Inputs) -> tuple[Any, ...]:
    """Each lies just above a tie of half precision, where float32 would put it on the tie."""
    numbers = np.array([2**48 + 2**40 + 1, 2**48 + 2**37 + 1], np.int64)
    return numbers if new.dtype.kind == "i" else np.ldexp(numbers.astype(new.dtype), -48), to


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in HALVES:
        for source in FLOATS:
            yield Case("cast", source, f"to {dtype}", partial(_cast, dtype))
        for source in ("int64", "float64"):
            yield Case("cast", source, f"near ties of {dtype}", partial(_cast_near_ties, dtype))
    for dtype in FLOATS:
        for variant in _SUMS:
            yield Case("sum", dtype, variant, partial(_sum, variant))
        for variant in ("long rows", "apart", "no terms"):
            yield Case("mean", dtype, variant, partial(_sum, variant))
        for dim in (0, 1):
            yield Case("sum", dtype, f"edges, dim {dim}", partial(_special_sum, dim))
            yield Case("_nansum", dtype, f"edges, dim {dim}", partial(_special_sum, dim))
        yield Case("_nansum", dtype, "wide columns", partial(_sum, "wide columns"))
        for p in (1.0, 2.0, float("inf")):
            yield Case("norm", dtype, f"p={p}, wide columns", partial(_wide_norm, p))
        yield Case("sum", dtype, "spread", lambda new: (spread(new.uniform(2, 9)), ()), sparse=True)
        for p in (1.0, 2.0, 2.5, float("inf")):
            yield Case("norm", dtype, f"p={p}", partial(_long_norm, p))
            yield Case("norm", dtype, f"p={p}, edges", partial(_special_norm, p, 1))
            yield Case("norm", dtype, f"p={p}, columns", partial(_special_norm, p, 0))
        for p, dim, size in ((2.0, 1, 45), (2.0, 0, 9), (2.0, 1, 4200), (2.5, 0, 9), (40.0, 1, 9)):
            variant = f"p={p}, hard, {size} along dim {dim}"
            yield Case("norm", dtype, variant, partial(_hard_norm, p, dim, size))
        for name in ("add", "multiply", "divide"):
            for variant, operands in _OPERANDS.items():
                yield Case(name, dtype, variant, operands)
        yield Case("divide_by_count", dtype, "edges", lambda new: (_edges(new), 2**24 + 3))
        yield Case("clip_scale", dtype, "edges", lambda new: (np.abs(_edges(new)), 0.3, 1e-6))
        for source in ("int64", *FLOATS):
            yield Case("cast", source, f"to {dtype}", partial(_cast, dtype))
