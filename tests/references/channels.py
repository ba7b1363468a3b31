"""Batch norm's passes, an element at a time."""

import numpy as np

from tests.bits import assert_same
from tests.references.matmul import FMA
from tests.references.reductions import canonical, ordered_sum


def _by_channel(images):
    return np.moveaxis(images, 1, 0).reshape(
        images.shape[1], images.size // max(images.shape[1], 1)
    )


@np.errstate(all="ignore")
def check(case, result):
    x, _, unit, centre, *rest = case.arguments()
    fma = np.vectorize(FMA[x.dtype], [x.dtype])

    def column(numbers, absent):
        return x.dtype.type(absent) if numbers is None else numbers[:, None]

    centred = fma(_by_channel(x), column(unit, 1), -column(centre, 0))
    if case.operator == "_channel_sums":
        grad, wanted = rest
        first = centred if grad is None else _by_channel(grad)
        for found, terms in zip(result, (first, first * centred), strict=True):
            sums = ordered_sum(terms)
            assert_same(found, canonical(sums if wanted is None else np.where(wanted, sums, 0)))
        return
    slope, offset, grad, factor = rest
    line = fma(centred, slope[:, None], column(offset, -0.0))
    assert result.shape == x.shape
    assert_same(
        _by_channel(result),
        canonical(line if grad is None else (_by_channel(grad) + line) * factor[:, None]),
    )
