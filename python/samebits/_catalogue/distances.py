"""Distances between rows and their gradients: each order, and squares that leave the range."""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Inputs, ill_conditioned, laid_out

# The batch, the rows, the terms of each result, and the columns of the results.
_SHAPES = {
    "short": (2, 17, 3, 83),
    "leaves": (1, 2, 300, 3),
    "groups": (1, 1, 4200, 2),
    "no terms": (1, 2, 0, 2),
    "no rows": (1, 0, 2, 2),
    "threaded": (3, 30, 9, 190),
}


def _points(new: Inputs, variant: str, *shape: int) -> Any:
    """Where they are short, some coordinates are equal, and some are not finite."""
    points = new.uniform(*shape, exponent=1)
    if variant == "short":
        points = new.spiked(np.where(new.words(*shape) % 2 == 0, np.trunc(points), points), 60)
    return laid_out(points, "transposed")


def _forward(variant: str, p: float, new: Inputs) -> tuple[Any, ...]:
    batch, rows, terms, columns = _SHAPES[variant]
    return *(_points(new, variant, batch, count, terms) for count in (rows, columns)), p


def _backward(variant: str, p: float, new: Inputs) -> tuple[Any, ...]:
    batch, rows, terms, columns = _SHAPES[variant]
    points = (_points(new, variant, batch, count, columns) for count in (rows, terms))
    distances = (new.words(batch, rows, terms) % 4).astype(new.dtype)
    return new.uniform(batch, rows, terms), *points, distances, p


def _out_of_range(size: int, new: Inputs) -> tuple[Any, ...]:
    rows = ill_conditioned(new, size)[None]
    return (rows, rows, 2) if size < 99 else (rows[:, -1:], rows[:, -13:], 2)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype, p, variant in itertools.product(FLOATS, (0, 1, 2, math.inf), _SHAPES):
        if variant != "threaded" or (dtype, p) == ("float32", 1):
            name = f"order {p}, {variant}"
            yield Case("_distances", dtype, name, partial(_forward, variant, p))
            if p:
                yield Case("_distances_backward", dtype, name, partial(_backward, variant, p))
    for dtype, size in itertools.product(FLOATS, (3, 4200)):
        yield Case("_distances", dtype, f"{size} out of range", partial(_out_of_range, size))
