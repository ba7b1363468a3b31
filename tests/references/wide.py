"""Comparing a result with the same formula in wider floats."""

import numpy as np

from samebits._core import dtypes
from tests.bits import assert_canonical_nans


def as_single(x):
    """An array in half precision as float32, and anything else as it is."""
    if isinstance(x, np.ndarray) and dtypes.name_of(x.dtype).endswith("float16"):
        return dtypes.widened(x).astype(np.float32)
    return x


def widened(arguments):
    """With each floating array as long doubles."""
    is_floating = lambda a: isinstance(a, np.ndarray) and a.dtype.kind == "f"  # noqa: E731
    return [a.astype(np.longdouble) if is_floating(a) else a for a in arguments]


def assert_close(result, exact, dtype, scale=0, epsilons=8):
    """Within some roundings of the exact value plus `scale`, the size of terms that may cancel."""
    exact, limits = np.asarray(exact), np.finfo(dtype)
    assert (result.dtype, result.shape) == (dtype, exact.shape)
    assert_canonical_nans(result)
    allowed = epsilons * (limits.eps * (np.abs(exact) + scale) + limits.smallest_subnormal)
    close = np.isfinite(exact) & (np.abs(result - exact) <= allowed)
    good = close | (result == exact.astype(dtype)) | (np.isnan(result) & np.isnan(exact))
    assert good.all(), f"{result[~good]} should be {exact[~good]}"
