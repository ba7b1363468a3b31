"""Philox4x32-10 in Python's integers, and the distributions from the standard library."""

import math
import statistics

import numpy as np

from tests.bits import assert_same
from tests.references import wide
from tests.references.reductions import canonical

QUANTILE_ERROR = {"float32": 2e-6, "float64": 1e-11}


def philox(counter, key):
    (c0, c1, c2, c3), (k0, k1) = counter, key
    for _ in range(10):
        high0, low0 = divmod(0xD2511F53 * c0, 2**32)
        high1, low1 = divmod(0xCD9E8D57 * c2, 2**32)
        c0, c1, c2, c3 = high1 ^ c1 ^ k0, low1, high0 ^ c3 ^ k1, low0
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return c0, c1, c2, c3


def unit_uniform(key, shape, dtype):
    count, digits = math.prod(shape), np.finfo(dtype).nmant + 1
    k0, k1, s0, s1 = key.view("<u4").tolist()
    blocks = [philox((i, 0, s0, s1), (k0, k1)) for i in range(-(-count * dtype.itemsize // 16))]
    bits = np.array(blocks, "<u4").reshape(-1).view(f"<u{dtype.itemsize}")[:count]
    return np.ldexp((bits >> 8 * dtype.itemsize - digits).astype(dtype), -digits).reshape(shape)


def _check_rand(result, key, shape, low, high, like):
    u = unit_uniform(key, shape, like.dtype)
    if (low, high) == (0, 1):
        assert_same(result, u)
    low, high = like.dtype.type(low), like.dtype.type(high)
    assert ((low <= result) & (result < high)).all()
    wide.assert_close(result, low + u.astype(np.longdouble) * (high - low), like.dtype, abs(low), 4)


def _check_randn(result, key, shape, mean, std, low, high, like):
    u = unit_uniform(key, shape, like.dtype).astype(np.float64)
    eps, normal = float(np.finfo(like.dtype).eps), statistics.NormalDist()
    if low is None:  # By symmetry, so that the half step is not lost next to 1.
        nearer_end = np.where(u < 0.5, u + eps / 4, (1 - u) - eps / 4)
        z, slack = np.copysign(np.vectorize(normal.inv_cdf)(nearer_end), u - 0.5), abs(mean) * eps
    else:
        first, last = (normal.cdf((bound - mean) / std) for bound in (low, high))
        z, slack = np.vectorize(normal.inv_cdf)(first + u * (last - first)), 16 * eps
        assert ((low <= result) & (result <= high)).all()
    assert result.dtype == like.dtype
    error = np.abs(result - (mean + std * z))
    assert (error <= QUANTILE_ERROR[like.dtype.name] * np.abs(std * z) + slack).all()


def _check_dropout(result, x, key, p):
    dropped = unit_uniform(key, x.shape, x.dtype) < p
    scale = np.where(dropped, 0, 1 / (1 - p) if p < 1 else 0).astype(x.dtype)
    assert_same(result, canonical(x * scale))


@np.errstate(all="ignore")
def check(case, result):
    globals()[f"_check_{case.operator}"](result, *case.arguments())
