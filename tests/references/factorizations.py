"""What defines each factorization, in long doubles, and the documented orders of three of them.

An element of a triangular solve, of Cholesky or of LU follows from those before it, so a sample of
them is computed again, bit for bit. QR is computed again whole. Eigenvectors and singular vectors
are held to their equations, order and signs.
"""

import numpy as np

from tests.bits import assert_canonical_nans, assert_same
from tests.references.matmul import FMA, dot
from tests.references.reductions import canonical, ordered_sum


def _wide(x):
    return x.astype(np.longdouble)


def _assert_near(found, expected, scale, dtype, epsilons=16):
    limits = np.finfo(dtype)
    bound = epsilons * (limits.eps * scale + limits.smallest_subnormal)
    assert np.all(np.abs(_wide(found) - expected) <= bound, where=np.isfinite(bound))


def _assert_product(a, b, expected):
    """Each element, against the terms that make it."""
    _assert_near(expected, _wide(a) @ _wide(b), _wide(abs(a)) @ _wide(abs(b)), a.dtype, 32)


def _some(x, most=150):
    places = np.linspace(0, x.size - 1, min(x.size, most)).astype(int)
    return zip(*np.unravel_index(places, x.shape), strict=True) if x.size else ()


def _is(found, expected):
    assert_same(np.asarray(found), canonical(np.asarray(expected)))


def _first(failed):
    return failed.argmax() + 1 if failed.any() else 0


def _solve_triangular(a, b, upper, unit, x):
    if upper:
        a, b, x = a[::-1, ::-1], b[::-1], x[::-1]
    assert x.shape == b.shape
    _assert_product(np.tril(a, -1) + np.eye(len(a), dtype=a.dtype) if unit else np.tril(a), x, b)
    for i, j in _some(x):
        _is(x[i, j], (b[i, j] - dot(a[i, :i], x[:i, j])) / (1 if unit else a[i, i]))


def _cholesky(a, lower, info):
    assert info == _first(~(lower.diagonal() > 0))
    assert_same(np.triu(lower, 1), np.zeros_like(a))
    if not info:
        _assert_product(lower, lower.T, np.where(np.tri(len(a)), a, a.T))
    for i, j in map(sorted, _some(a)):
        rest = a[j, i] - dot(lower[j, :i], lower[i, :i])
        _is(lower[j, i], np.sqrt(rest) if i == j else rest / lower[i, i])


def _exchanged(x, pivots, backwards=False):
    x = x.copy()
    for i, pivot in list(enumerate(pivots))[:: -1 if backwards else 1]:
        if 1 <= pivot <= len(x):
            x[[i, pivot - 1]] = x[[pivot - 1, i]]
    return x


def _exchange_rows(x, pivots, backwards, result):
    assert_same(result, _exchanged(x, pivots, backwards))


def _lu(a, pivoting, lu, pivots, info):
    size, rows = min(a.shape), np.arange(len(a))
    assert info == _first(lu.diagonal() == 0)
    assert np.all(pivots > rows[:size]) if pivoting else np.all(pivots == rows[:size] + 1)
    a, lower = _exchanged(a, pivots), np.tril(lu, -1)[:, :size]
    _assert_product(lower + np.eye(len(a), size, dtype=a.dtype), np.triu(lu)[:size], a)

    def rest(i, j):
        return a[i, j] - dot(lu[i, : min(i, j)], lu[: min(i, j), j])

    for i, j in _some(lu):
        _is(lu[i, j], rest(i, j) / (lu[j, j] if i > j and lu[j, j] != 0 else 1))
    for j in range(min(size, 6) if pivoting else 0):
        # The candidates, in the order that they had before this exchange.
        ends = np.argsort(_exchanged(rows, pivots))[_exchanged(rows, pivots[:j])]
        sizes = np.abs([rest(i, j) for i in ends[j:]])
        assert pivots[j] == j + 1 + (0 if np.isnan(sizes).any() else sizes.argmax())


def _spelled_out(factors, pivots):
    """L and D in long doubles, with the exchanges within L."""
    size, k = len(pivots), 0
    lower, d = _wide(np.eye(size)), _wide(np.zeros((size, size)))
    while k < size:
        end = k + 1 + (pivots[k] < 0)
        assert abs(pivots[k]) <= size
        assert pivots[k] == pivots[end - 1]
        block = factors[k:end, k:end]
        d[k:end, k:end] = np.where(np.tri(end - k), block, block.T)
        pair = [end - 1, abs(pivots[k]) - 1]
        lower[:, pair] = lower[:, pair[::-1]]
        lower[:, k:end] += lower[:, end:] @ factors[end:, k:end]
        k = end
    return lower, d


def _ldl(a, factors, pivots, info):
    assert_same(np.triu(factors, 1), np.zeros_like(a))
    assert info == _first((pivots > 0) & ~(abs(factors.diagonal()) > 0))
    lower, d = _spelled_out(factors, pivots)
    a, terms = np.where(np.tri(len(a)), a, a.T), abs(lower) @ abs(d) @ abs(lower).T
    _assert_near(a, lower @ d @ lower.T, terms, a.dtype)
    if a.size and np.isfinite(a).all():
        # Bunch and Kaufman's pivots keep the growth small.
        assert terms.max() <= 36 * len(a) * _wide(abs(a)).max()


def _ldl_solve(factors, pivots, b, x):
    lower, d = _spelled_out(factors, pivots)
    _assert_near(b, lower @ d @ lower.T @ x, abs(lower) @ abs(d) @ abs(lower).T @ abs(x), b.dtype)


def _vectors(stored, count):
    return (np.tril(stored, -1) + np.eye(*stored.shape, dtype=stored.dtype))[:, :count].T


def _by_panel(vectors, scales, x):
    """Takes some reflections' multiples from each column of x at once."""
    overlaps = np.array([[dot(v, w) for w in vectors] for v in vectors])
    for column in x.T:
        y = np.zeros_like(scales)
        for j, v in enumerate(vectors):
            y[j] = (dot(v, column) - dot(overlaps[j, :j], y[:j])) * scales[j]
        column -= [dot(y, each) for each in vectors.T]


def _qr(a, stored, scales):
    fma, number = np.vectorize(FMA[a.dtype], [a.dtype]), a.dtype.type
    size, work, found = min(a.shape), a.copy(), np.zeros_like(scales)
    for j in range(size):
        x, end = work[j:, j], min(j // 32 * 32 + 32, size)
        v, image = x.copy(), x[0]
        if x[1:].any():
            limit = np.finfo(a.dtype).maxexp - 1
            top = np.abs(x).max()
            power = np.clip(1 - np.frexp(top)[1], 1 - limit, limit) if top < np.inf else 1 - limit
            unit = np.ldexp(number(1), power)
            image = -np.copysign(np.sqrt(ordered_sum(((x * unit) ** 2)[None])[0]), x[0])
            gap = x[0] * unit - image
            v, found[j], image = x * unit / gap, -gap / image, image / unit
        v[0] = 1
        for y in work[j:, j + 1 : end].T:
            y[:] = fma(-found[j] * ordered_sum((v * y)[None])[0], v, y)
        x[:], x[0] = v, image
        if j + 1 == end:
            start = j // 32 * 32
            panel = _vectors(work[start:, start:], end - start)
            _by_panel(panel, found[start:end], work[start:, end:])
    _is(stored, work)
    _is(scales, found)
    if np.isfinite(stored).all():
        product = _reflected(stored, scales, np.triu(stored), False)
        _assert_near(a, product, np.sqrt((_wide(a) ** 2).sum(0)), a.dtype)


def _reflected(stored, scales, x, transposed):
    x = _wide(x)
    pairs = list(zip(_wide(_vectors(stored, len(scales))), scales, strict=True))
    for v, scale in pairs[:: 1 if transposed else -1]:
        x = x - np.outer(scale * v, v @ x)
    return x


def _reflect(stored, scales, x, transposed, is_upper, result):
    exact = _reflected(stored, scales, x, transposed)
    _assert_near(result, exact, np.abs(exact).max(initial=0), x.dtype)
    work = x[:, -3:].copy()
    for start in range(0, len(scales), 32)[:: 1 if transposed else -1]:
        own, order = scales[start : start + 32], slice(None, None, 1 if transposed else -1)
        _by_panel(_vectors(stored[start:, start:], len(own))[order], own[order], work[start:])
    _is(result[:, -3:], work)


def _assert_orthonormal(vectors, oriented):
    _assert_near(np.eye(vectors.shape[1]), _wide(vectors).T @ _wide(vectors), 2, vectors.dtype)
    for each in vectors.T[oriented]:
        assert each[np.abs(each).argmax()] > 0


def _assert_values(a, values, info, find):
    """Returns the largest, or None if the matrix is empty or not finite."""
    is_finite = np.isfinite(a).all()
    assert info == (0 if is_finite else -1)
    if not is_finite or not a.size:
        assert np.isnan(values).all()
        return None
    power = np.frexp(np.abs(a).max())[1]
    expected = np.ldexp(_wide(find(np.ldexp(a.astype(np.float64), -power))), power)
    _assert_near(values, expected, top := np.abs(expected).max(), a.dtype, 32)
    return top


def _eigh(a, with_vectors, values, info, vectors):
    a = np.where(np.tri(len(a)), a, a.T)
    top = _assert_values(a, values, info, np.linalg.eigvalsh)
    assert (vectors is not None) == with_vectors
    assert not np.any(values[1:] < values[:-1])
    if top is not None and with_vectors:
        _assert_orthonormal(vectors, slice(None))
        _assert_near(a, _wide(vectors) * values @ _wide(vectors).T, top, a.dtype)


def _svd(a, with_vectors, full, values, info, u, v):
    top = _assert_values(a, values, info, lambda x: np.linalg.svd(x, compute_uv=False))
    assert (u is not None) == (v is not None) == with_vectors
    assert not np.any(values[1:] > values[:-1])
    if top is not None and with_vectors:
        size = len(values)
        assert [u.shape, v.shape] == [(n, n if full else size) for n in a.shape]
        _assert_orthonormal(u, slice(None))
        _assert_orthonormal(v, slice(size, None))
        _assert_near(a, _wide(u[:, :size]) * values @ _wide(v[:, :size]).T, top, a.dtype)


def _square(a, times, result):
    for _ in range(times):
        a = np.array([[dot(row, column) for column in a.T] for row in a], a.dtype).reshape(a.shape)
    assert_same(result, a)


@np.errstate(all="ignore")
def check(case, result):
    arguments, results = case.arguments(), result if isinstance(result, tuple) else (result,)
    for each in results:
        if each is not None and each.dtype.kind == "f" and case.operator != "_exchange_rows":
            assert each.dtype == case.dtype
            assert_canonical_nans(each)
    for index in np.ndindex(arguments[0].shape[:-2]):
        one = [x[index] if isinstance(x, np.ndarray) else x for x in (*arguments, *results)]
        globals()[case.operator](*one)
