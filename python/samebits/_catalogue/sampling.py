"""Reading images at the points of a grid: each mode and padding, within the image and beyond."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Inputs, laid_out

Sizes = tuple[int, ...]

_MODES = "linear", "nearest", "cubic"
_PADDINGS = "zeros", "border", "reflection"


def _sample(shape: Sizes, points: Sizes, options: Any, new: Inputs) -> tuple[Any, ...]:
    """Some points lie on a pixel, or halfway between two, and some are not finite."""
    grid = new.uniform(shape[0], *points, len(points), exponent=1 + (options[1] == 2))
    grid = np.where(new.words(*grid.shape) % 4 == 0, np.trunc(grid * 8) / 8, grid)
    input = new.uniform(*shape)
    if shape[1] < 128 and points[0] < 40:  # Or few sums would be finite.
        input, grid = new.spiked(input, 200), new.spiked(grid, 40)
    layout = "reversed" if options[2] else "transposed"
    return laid_out(input, layout), laid_out(grid, layout), *options


def _backward(shape: Sizes, points: Sizes, options: Any, new: Inputs) -> tuple[Any, ...]:
    grad = new.uniform(*shape[:2], *points)
    return grad, *_sample(shape, points, options, new), shape[1] < 128, points[0] < 99


def _both(dtype: str, variant: str, *given: Any) -> Iterator[Case]:
    yield Case("_sample", dtype, variant, partial(_sample, *given))
    yield Case("_sample_backward", dtype, variant, partial(_backward, *given))


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype, mode, padding in itertools.product(FLOATS, range(3), range(3)):
        for shape, points in (((2, 3, 4, 7), (5, 9)), ((2, 2, 4, 1, 5), (3, 2, 5)))[
            : 1 + (mode < 2)
        ]:
            for aligned in (False, True):
                variant = f"{_MODES[mode]}, {_PADDINGS[padding]}, {len(points)} dims"
                variant += ", aligned corners" * aligned
                yield from _both(dtype, variant, shape, points, (mode, padding, aligned))
    yield from _both("float32", "groups", (1, 8300, 2, 2), (1, 2), (0, 1, False))
    yield from _both("float32", "groups of points", (1, 2, 2, 1), (99, 99), (0, 1, False))
    yield from _both("float32", "threaded", (3, 5, 9, 8), (40, 59), (0, 0, False))
    yield from _both("float32", "no images", (0, 2, 3, 3), (2, 2), (0, 0, False))
    yield from _both("float32", "no points", (1, 2, 3, 3), (0, 2), (0, 0, False))
    yield from _both("float32", "no channels", (1, 0, 3, 3), (2, 2), (0, 0, False))
