"""Stores every difference, and adds the terms of docs/statistics.md as a dot product."""

import numpy as np

from tests.references.windows import canonical, check_exactly, dot_of_arrays


def _distances(a, b, p):
    gaps = np.moveaxis(a[:, :, None] - b[:, None], -1, 0)
    zero = np.zeros(gaps.shape[1:], a.dtype)
    if p == np.inf:
        return abs(gaps).max(0, initial=0)
    if p != 2:
        return dot_of_arrays(abs(gaps) if p else (gaps != 0).astype(a.dtype), zero)
    total, limits = dot_of_arrays(gaps, zero, gaps), np.finfo(a.dtype)
    big = a.dtype.type(2) ** (90 if a.dtype == np.float32 else 600)
    unit = np.where(total < limits.tiny * len(gaps), big, np.where(np.isinf(total), 1 / big, 1))
    again = unit != 1
    scaled = gaps[:, again] * unit[again]
    total[again] = dot_of_arrays(scaled, zero[again], scaled)
    return np.sqrt(total) / unit


def _distances_backward(grad, a, b, distances, p):
    gaps = np.moveaxis(a[:, :, None] - b[:, None], 2, 0)
    grad, distances = (np.moveaxis(each, 2, 0)[..., None] for each in (grad, distances))
    zero = np.zeros(a.shape, a.dtype)
    if p == 2:
        return dot_of_arrays(gaps, zero, np.where(distances == 0, 0, grad / distances))
    counts = ~np.isnan(gaps) if p == 1 else abs(gaps) == distances
    return dot_of_arrays(np.where(counts, np.sign(gaps) * grad, 0), zero)


@np.errstate(all="ignore")
def check(case, result):
    check_exactly(result, canonical(globals()[case.operator](*case.arguments())))
