"""Joining rows of a table: sums with weights and without, and maxima."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Inputs, laid_out

# The table's shape and layout, the bags' sizes, and the row that is padding.
_SHAPES: dict[str, tuple[tuple[int, int], str, tuple[int, ...], int | None]] = {
    "short": ((9, 83), "sliced", (3, 0, 1, 5, 2, 0), None),
    "padded": ((3, 5), "transposed", (1, 1, 1, 1, 2, 3, 4, 7, 1, 1), 1),
    "leaves": ((50, 3), "plain", (127, 128, 129, 300), 7),
    "groups": ((50, 1), "plain", (4096, 4097, 9000), None),
    "threaded": ((99, 70), "plain", (3, 1, 9) * 60, None),
    "no terms": ((0, 3), "plain", (0, 0), None),
    "no bags": ((2, 3), "plain", (), None),
}


def _bags(variant: str, join: str, new: Inputs) -> tuple[Any, ...]:
    shape, layout, sizes, padding = _SHAPES[variant]
    table = new.uniform(*shape)
    if sum(sizes) < 99:  # Or few sums would be finite.
        table = new.spiked(table, 4)
    words = np.int32 if variant == "padded" else np.int64
    rows = (new.words(sum(sizes)) % max(shape[0], 1)).astype(words)
    weights = laid_out(new.uniform(len(rows)), "gapped") if join == "weighted" else None
    offsets = np.array([0, *itertools.accumulate(sizes)], words)
    return laid_out(table, layout), rows, offsets, weights, padding, join == "largest"


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype, join, variant in itertools.product(FLOATS, ("sum", "weighted", "largest"), _SHAPES):
        if variant != "threaded" or (dtype, join) == ("float32", "sum"):
            yield Case("_bags", dtype, f"{join}, {variant}", partial(_bags, variant, join))
