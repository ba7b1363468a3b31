"""The formulas of docs/numerics.md for `grid_sample`, on all points at once.

tests/mode holds those to stock torch.
"""

import functools
import itertools
import math
import operator

import numpy as np

from tests.references.windows import canonical, check_exactly, dot_of_arrays, fma_of_arrays


def _padded(x, slope, size, padding, aligned):
    if padding == 2:
        edge, period = x.dtype.type(0 if aligned else -0.5), x.dtype.type(2 * (size - aligned))
        rest = fma_of_arrays(-np.rint((x - edge) / period), period, x - edge)
        x, slope = abs(rest) + edge, np.where(rest < 0, -slope, slope)
    if padding:
        x, slope = (
            np.where(x > 0, x.clip(0, size - 1), 0),
            np.where((x > 0) & (x < size - 1), slope, 0),
        )
    return x, slope


def _cubic(x, sign):
    near, far = (1.25 * x - 2.25) * x * x + 1, ((-0.75 * x + 3.75) * x - 6) * x + 3
    slope = np.where(x <= 1, (3.75 * x - 4.5) * x, (-2.25 * x + 7.5) * x - 6)
    return np.where(x <= 1, near, far), sign * slope


def _taps(grid, size, mode, padding, aligned):
    """Along one dim: each pixel, its weight, and the slope of that."""
    number = grid.dtype.type
    slope = number((size - aligned) / 2)
    x = fma_of_arrays(grid + 1, slope, number(0 if aligned else -0.5))
    if mode == 2:
        below, t = np.floor(x), x - np.floor(x)
        cubics = _cubic(t + 1, 1), _cubic(t, 1), _cubic(1 - t, -1), _cubic(1 - t + 1, -1)
        pixels = [_padded(below + k, slope, size, padding, aligned)[0] for k in (-1, 0, 1, 2)]
        return [(at, w, s * slope) for at, (w, s) in zip(pixels, cubics, strict=True)]
    x, slope = _padded(x, slope, size, padding, aligned)
    if mode == 1:
        return [(np.rint(x), np.ones_like(x), None)]
    below = np.floor(x)
    return [(below, 1 - (x - below), -slope), (below + 1, x - below, slope)]


def _corners(x, grid, *options, sloped=None):
    """The pixels, the weights, and the values that they weigh, with a first dim of corners."""
    sizes, points = x.shape[2:], math.prod(grid.shape[1:-1])
    coordinates = np.moveaxis(grid.reshape(len(x), points, len(sizes)), -1, 0)[::-1]
    axes = [_taps(*each, *options) for each in zip(coordinates, sizes, strict=True)]
    pixels, weights = [], []
    for corner in itertools.product(*axes):
        at = np.stack([each[0] for each in corner], -1)
        is_inside = ((at >= 0) & (at < sizes)).all(-1)
        inside = np.moveaxis(np.where(is_inside[..., None], at, 0).astype(int), -1, 0)
        pixels.append(np.where(is_inside, np.ravel_multi_index(inside, sizes), math.prod(sizes)))
        factors = [each[2 if dim == sloped else 1] for dim, each in enumerate(corner)]
        weights.append(functools.reduce(operator.mul, factors))
    flat = np.pad(x.reshape(*x.shape[:2], math.prod(sizes)), [(0, 0), (0, 0), (0, 1)])
    values = [np.take_along_axis(flat, each[:, None], 2) for each in pixels]
    return np.stack(pixels), np.stack(weights), values


def _read(x, grid, mode, *options, sloped=None):
    _, weights, values = _corners(x, grid, mode, *options, sloped=sloped)
    if mode == 1:
        return values[0]
    return canonical(dot_of_arrays(values, np.zeros_like(values[0]), weights[:, :, None]))


def _sample(x, grid, *options):
    return _read(x, grid, *options).reshape(x.shape[:2] + grid.shape[1:-1])


def _sample_backward(grad, x, grid, mode, padding, aligned, for_input, for_grid):
    of_grid = np.zeros(grid.shape, grid.dtype)
    for dim in range(grid.shape[-1] * (mode != 1) * for_grid):
        slopes = _read(x, grid, mode, padding, aligned, sloped=dim).reshape(grad.shape)
        terms = slopes.swapaxes(0, 1), np.zeros_like(of_grid[..., 0]), grad.swapaxes(0, 1)
        of_grid[..., -1 - dim] = canonical(dot_of_arrays(*terms))
    pixels, weights, _ = _corners(x, grid, mode, padding, aligned)
    of_input = np.zeros((*x.shape[:2], math.prod(x.shape[2:])), x.dtype)
    for image, pixel in np.ndindex(len(x), of_input.shape[2] * for_input):
        points, corners = np.nonzero(pixel == pixels[:, image].T)
        given = grad[image].reshape(x.shape[1], pixels.shape[2])
        terms = given.T[points] * weights[corners, image, points, None]
        of_input[image, :, pixel] = canonical(dot_of_arrays(terms, of_input[image, :, pixel]))
    return of_input.reshape(x.shape) if for_input else None, of_grid if for_grid else None


@np.errstate(all="ignore")
def check(case, result):
    check_exactly(result, globals()[case.operator](*case.arguments()))
