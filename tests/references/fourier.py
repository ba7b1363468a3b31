"""Fourier transforms, from NumPy's in long doubles."""

import numpy as np

from tests.bits import assert_canonical_nans
from tests.references.wide import assert_close


def _parts(z):
    return np.stack([z.real, z.imag], -1) if z.dtype.kind == "c" else z[..., None]


@np.errstate(all="ignore")
def check(case, result):
    x, dim, size, inverse, to_real, normalization = case.arguments()
    assert (result.dtype.kind == "c") != to_real
    x, result = (np.moveaxis(each, dim, -1) for each in (x, result))
    wide = x.astype(np.clongdouble)
    length = size if to_real else x.shape[-1]
    transform = np.fft.irfft if to_real else np.fft.ifft if inverse else np.fft.fft
    exact = transform(wide, length, norm="forward" if inverse else "backward")[..., :size]
    exact = _parts(exact / np.sqrt(np.longdouble(length)) ** normalization)
    result = _parts(result)
    assert_canonical_nans(result)
    # What an infinity or an overflow spoils in its row depends on the order.
    is_tame = (np.abs(wide) < np.finfo(case.dtype).max / (4 * length)).all(-1)
    spoilt = ~np.isfinite(exact).all((-1, -2))
    assert not np.isfinite(result[spoilt]).all((-1, -2)).any()
    exact, result = exact[is_tame], result[is_tame]
    typical = np.sqrt(np.square(exact).mean((-1, -2), keepdims=True))
    assert_close(result, exact, case.dtype, typical, epsilons=10)
