"""Gathers each bag's rows, and joins them by the documented rule."""

import itertools

import numpy as np

from tests.references.windows import canonical, check_exactly, dot_of_arrays


def _bags(table, rows, offsets, weights, padding, largest):
    result = np.zeros((len(offsets) - 1, table.shape[1]), table.dtype)
    chosen = np.full(result.shape, -1) if largest else None
    for bag, (start, end) in enumerate(itertools.pairwise(offsets)):
        own = rows[start:end]
        if not largest:
            terms = np.where((own == padding)[:, None], 0, table[own])
            factors = None if weights is None else weights[start:end]
            result[bag] = canonical(dot_of_arrays(terms, result[bag], factors))
        elif len(own := own[own != padding]):
            chosen[bag] = own[table[own].argmax(0)]
            result[bag] = table[chosen[bag], np.arange(table.shape[1])]
    return result, chosen


@np.errstate(all="ignore")
def check(case, result):
    check_exactly(result, _bags(*case.arguments()))
