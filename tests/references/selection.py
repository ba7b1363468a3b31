"""Choices by Python's stable sort of the numbers themselves, and searches by counting."""

import math

import numpy as np

from tests.bits import assert_same
from tests.references.reductions import as_rows, canonical


def _numbers(x):
    if x.dtype.kind in "biuf":
        return x
    return (x.view(np.uint16).astype(np.uint32) << 16).view(np.float32)  # bfloat16


def _first(rows, k, largest, nan_wins):
    """The values and the indices of the first k of each row."""

    def order(row):
        def key(i):
            if math.isnan(row[i]):
                return (-1 if nan_wins else 1, 0)
            return (0, -row[i] if largest else row[i])

        return sorted(range(len(row)), key=key)[:k]

    lists = _numbers(rows).reshape(-1, rows.shape[-1]).tolist()
    indices = np.array([order(row) for row in lists], np.int64).reshape(*rows.shape[:-1], k)
    return np.take_along_axis(rows, indices, -1), indices


def _select(x, k, dim, largest):
    if x.ndim == 0:
        return x, np.zeros((), np.int64)
    found = _first(np.moveaxis(x, dim, -1), k, largest, nan_wins=largest)
    return [np.moveaxis(each, -1, dim) for each in found]


def _select_one(x, dims, keepdim, largest, _):
    return [each[..., 0] for each in _first(as_rows(x, dims, keepdim), 1, largest, nan_wins=True)]


def _search(rows, values, right, *_):
    elements, values = rows[..., None, :], values[..., None]
    if right:
        return ((elements <= values) | np.isnan(values)).sum(-1)
    return ((elements < values) | (np.isnan(values) & ~np.isnan(elements))).sum(-1)


_EXACT = {
    "_select": _select,
    "_select_one": _select_one,
    "_extreme": lambda *arguments: canonical(_select_one(*arguments)[0] + 0),
    "_search": _search,
}


@np.errstate(all="ignore")
def check(case, result):
    assert_same(result, _EXACT[case.operator](*case.arguments()))
