"""Convolutions as the dot products that docs/numerics.md defines, with every term listed."""

import itertools

import numpy as np

from tests.references.matmul import check_product


def _for_each_dim(dims, *options):
    return zip(*(list(each) * (dims // len(each)) for each in options), strict=True)


def _gathered(images, coordinates):
    """(N, C, ...) at a table of (positions, offsets) for each dim: (N × positions, offsets, C)."""
    dims = len(coordinates)
    padded = np.pad(images, [(0, 0), (0, 0)] + [(0, 1)] * dims)  # Its last element is +0.
    index = []
    for dim, table in enumerate(coordinates):
        size, shape = images.shape[2 + dim], [1] * (2 * dims)
        shape[dim], shape[dims + dim] = table.shape
        index.append(np.where((table >= 0) & (table < size), table, size).reshape(shape))
    taken = np.moveaxis(padded, 1, -1)[(slice(None), *index)]
    rows, offsets = np.prod(taken.shape[: 1 + dims]), np.prod(taken.shape[1 + dims : -1])
    return taken.reshape(rows, offsets, images.shape[1])


def _rows(images):
    """A row for each sample and position."""
    last = np.moveaxis(images, 1, -1)
    return last.reshape(np.prod(last.shape[:-1]), last.shape[-1])


def _flat(array):
    return array.reshape(len(array), np.prod(array.shape[1:]))


def _windows(fine, coarse, weight, geometry):
    sizes = zip(coarse.shape[2:], weight.shape[2:], geometry, strict=True)
    return _gathered(
        fine, [np.arange(n)[:, None] * s - p + np.arange(k) * d for n, k, (s, p, d) in sizes]
    )


def _check(a, b, bias, result):
    check_product(a, b, bias, np.ascontiguousarray(result), budget=6000)


def _in_groups(groups, *arrays):
    """Each array is cut along its last dim."""
    cut = ([None] * groups if x is None else np.split(x, groups, -1) for x in arrays)
    return zip(*cut, strict=True)


def _check_coarse(fine, weight, bias, coarse, geometry, groups):
    windows, filters = _windows(fine, coarse, weight, geometry), _flat(np.moveaxis(weight, 1, -1))
    for a, b, addend, result in _in_groups(groups, windows, filters.T, bias, _rows(coarse)):
        _check(_flat(a), b, addend, result)


def _check_weight(fine, coarse, weight, geometry, groups):
    windows, filters = _windows(fine, coarse, weight, geometry), _flat(np.moveaxis(weight, 1, -1))
    for a, b, result in _in_groups(groups, _rows(coarse), windows, filters.T):
        _check(a.T, _flat(b), None, result.T)


def _check_fine(coarse, weight, bias, fine, geometry, groups):
    for phase in itertools.product(*(range(s) for s, _, _ in geometry)):
        tables, reaching, part = [], weight, fine
        for dim, (first, (s, p, d)) in enumerate(zip(phase, geometry, strict=True), 2):
            places = np.arange(first, fine.shape[dim], s)
            offsets = np.array(
                [k for k in range(weight.shape[dim]) if (first + p - k * d) % s == 0], int
            )
            tables.append((places[:, None] + p - offsets * d) // s)
            reaching, part = reaching.take(offsets, dim), part.take(places, dim)
        filters = np.moveaxis(reaching, 0, -1)
        operands = _gathered(coarse, tables), filters, bias, _rows(part)
        for a, b, addend, result in _in_groups(groups, *operands):
            _check(_flat(a), _flat(b).T, addend, result)


def check(case, result):
    first, second, third, *options = case.arguments()
    stride, padding, dilation, transposed, extra, groups, channels_last, *wanted = options
    dims = second.ndim - 2
    how = list(_for_each_dim(dims, stride, padding, dilation)), groups
    if case.operator == "_convolution":
        x, weight, bias, images = first, second, third, [result]
        steps = _for_each_dim(dims, stride, padding, dilation, extra)
        sizes = [
            (n - 1) * s + (k - 1) * d + 1 + e - 2 * p
            if transposed
            else len(range(-p, n + p - (k - 1) * d, s))
            for n, k, (s, p, d, e) in zip(x.shape[2:], weight.shape[2:], steps, strict=True)
        ]
        assert result.shape[2:] == tuple(sizes)
        (_check_fine if transposed else _check_coarse)(x, weight, bias, result, *how)
    else:
        grad, x, weight = first, second, third
        *images, of_bias = result
        assert [each is not None for each in result] == wanted
        if wanted[0]:
            assert result[0].shape == x.shape
            (_check_coarse if transposed else _check_fine)(grad, weight, None, result[0], *how)
        if wanted[1]:
            assert result[1].shape == weight.shape
            _check_weight(*((grad, x) if transposed else (x, grad)), result[1], *how)
        if wanted[2]:
            _check(np.ones(len(_rows(grad)), grad.dtype), _rows(grad), None, of_bias)
    for each in images:
        assert (
            each is None or (np.moveaxis(each, 1, -1) if channels_last else each).flags.c_contiguous
        )
