"""Sums in the documented order and plain arithmetic, bit for bit, and norms in wider floats."""

import math

import numpy as np

from tests.bits import assert_same
from tests.references import halves, wide


def canonical(x):
    x = np.array(x)
    x[np.isnan(x)] = np.nan
    return x


def ordered_sum(x):
    """Over the last dim."""
    blocks = max(1, -(-x.shape[-1] // 4096))
    padded = np.zeros((*x.shape[:-1], blocks * 4096), x.dtype)
    padded[..., : x.shape[-1]] = x
    laps = padded.reshape(*x.shape[:-1], blocks, 128, 32)
    lanes = np.zeros_like(laps[..., 0, :])
    for lap in range(128):
        lanes += laps[..., lap, :]
    for half in (16, 8, 4, 2, 1):
        lanes = lanes[..., :half] + lanes[..., half:]
    return lanes[..., 0, 0] if blocks == 1 else ordered_sum(lanes[..., 0])


def as_rows(x, dims, keepdim=False):
    """The result's shape, and then the reduced dims as one."""
    dims = sorted(dim % x.ndim for dim in dims) if dims and x.ndim else list(range(x.ndim))
    shape = [1 if i in dims else n for i, n in enumerate(x.shape) if keepdim or i not in dims]
    moved = np.moveaxis(x, dims, range(-len(dims), 0))
    return moved.reshape(*shape, math.prod(x.shape[dim] for dim in dims))


def _mean(*arguments):
    rows = as_rows(*arguments)
    return ordered_sum(rows) / rows.dtype.type(rows.shape[-1])


def _check_norm(result, x, p, *dims):
    rows = np.abs(as_rows(x, *dims))
    if p in (1, np.inf):
        return assert_same(result, canonical(ordered_sum(rows) if p == 1 else rows.max(-1)))
    limits, top = np.finfo(x.dtype), rows.max(-1).astype(np.longdouble)
    if p == 2:
        total = ordered_sum(rows * rows)
        is_plain = (rows.shape[-1] * limits.smallest_normal <= total) & (total <= limits.max)
        assert_same(result[is_plain], np.sqrt(total)[is_plain])
    exact = top * ((rows / top[..., None]) ** p).sum(-1) ** (1 / np.longdouble(p))
    exact = np.where((top == 0) | np.isinf(top), top, exact)
    # A power's error grows with its logarithm.
    growth = 0 if p == 2 else np.nan_to_num(exact * np.minimum(abs(np.log(top)), limits.maxexp) / 4)
    return wide.assert_close(result, exact, x.dtype, growth)


_EXACT = {
    "sum": lambda *arguments: ordered_sum(as_rows(*arguments)),
    "_nansum": lambda x, *rest: ordered_sum(as_rows(np.where(np.isnan(x), 0, x), *rest)),
    "mean": _mean,
    "add": np.add,
    "multiply": np.multiply,
    "divide": np.divide,
    "divide_by_count": lambda x, count: x / x.dtype.type(count),
    "clip_scale": lambda x, limit, guard: np.minimum(limit / (x + guard), 1),
    "cast": lambda x, dtype: x.astype(dtype),
}


@np.errstate(all="ignore")
def check(case, result):
    if case.operator == "norm":
        _check_norm(result, *case.arguments())
    elif case.operator == "cast" and result.itemsize == 2:
        assert_same(result, halves.narrowed(*case.arguments()))
    else:
        assert_same(result, canonical(_EXACT[case.operator](*case.arguments())))
