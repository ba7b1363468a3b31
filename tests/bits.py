"""Assertions on bits, and the settings that must not change them."""

import contextlib
import ctypes
import platform

import numpy as np

import samebits
from samebits._core import native

ISAS = samebits.info()["isas"]


def _as_array(x):
    return x.detach().cpu().numpy() if hasattr(x, "detach") else np.asarray(x)


def assert_same(actual, expected):
    """Equal dtypes, shapes and bytes, in arrays or in sequences of them."""
    if isinstance(expected, tuple | list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
        return
    if expected is None:
        assert actual is None
        return
    actual, expected = _as_array(actual), _as_array(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes(), f"\n{actual!r}\ndiffers from\n{expected!r}"


def assert_canonical_nans(array):
    nans = array[np.isnan(array)]
    assert_same(nans, np.full(nans.shape, np.nan, array.dtype))


def other_settings():
    """Runs a loop's body under each instruction set, with several thread counts among them."""
    for isa, threads in [*zip(ISAS, (3, 1, 2), strict=False), (ISAS[-1], 2), (ISAS[-1], 5)]:
        with native.using(isa=isa, threads=threads):
            yield


@contextlib.contextmanager
def rounding_upwards():
    libm = ctypes.CDLL("libm.so.6")
    assert libm.fesetround({"x86_64": 0x800, "aarch64": 0x400000}[platform.machine()]) == 0
    try:
        yield
    finally:
        libm.fesetround(0)
