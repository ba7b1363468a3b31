"""The order of a dot product, spelled out on the C library's fused multiply-add."""

import ctypes

import numpy as np

from samebits._catalogue.inputs import HALVES
from samebits._core import native
from tests.bits import assert_canonical_nans, assert_same
from tests.references.halves import narrowed
from tests.references.wide import as_single

_libm = ctypes.CDLL("libm.so.6")
FMA = {
    np.dtype(c_type): ctypes.CFUNCTYPE(*[c_type] * 4)((name, _libm))
    for c_type, name in ((ctypes.c_float, "fmaf"), (ctypes.c_double, "fma"))
}


@np.errstate(all="ignore")
def dot(a, b, bias=None):
    fma, number = FMA[a.dtype], a.dtype.type
    pairs = list(zip(a.tolist(), b.tolist(), strict=True))
    total = number(0)
    for group_start in range(0, len(pairs), 4096):
        group = number(0)
        for leaf_start in range(group_start, min(group_start + 4096, len(pairs)), 128):
            leaf = 0.0
            for x, y in pairs[leaf_start : leaf_start + 128]:
                leaf = fma(x, y, leaf)
            group += number(leaf)
        total += group
    if bias is not None:
        total += bias
    return number("nan") if np.isnan(total) else total


@np.errstate(all="ignore")
def check_product(a, b, bias, result, budget=40_000):
    """Every element is close, and as many as `budget` multiply-adds allow are exact."""
    wide = a.astype(np.longdouble) @ b.astype(np.longdouble) + (0 if bias is None else bias)
    assert (result.dtype, result.shape) == (a.dtype, np.shape(wide))
    assert_canonical_nans(result)
    limits = np.finfo(a.dtype)
    bound = 200 * (limits.eps * (np.abs(a) @ np.abs(b) + np.abs(wide)) + limits.smallest_subnormal)
    assert np.all(np.abs(result - wide) <= bound, where=np.isfinite(bound))

    rows = np.atleast_2d(a)[..., :, None, :]
    columns = np.atleast_2d(b.swapaxes(-1, -2) if b.ndim > 1 else b)[..., None, :, :]
    rows, columns = np.broadcast_arrays(rows, columns)
    count = min(result.size, budget // max(a.shape[-1], 1))
    for position in np.linspace(0, result.size - 1, count).astype(int):
        index = np.unravel_index(position, rows.shape[:-1])
        expected = dot(rows[index], columns[index], None if bias is None else bias[index[-1]])
        assert_same(result.flat[position], expected)


def check(case, result):
    a, b, *rest = map(as_single, case.arguments())
    if case.dtype in HALVES and case.operator != "_unrounded_matmul":
        single = native.raw[case.operator](a, b, *rest[: case.operator == "linear"])
        assert_same(result, narrowed(single, case.dtype))
        result = single
    if case.operator == "linear":
        check_product(a, b.T, rest[0], result)
    else:
        check_product(a, b, None, result)
