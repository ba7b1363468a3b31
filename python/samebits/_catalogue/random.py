"""Random numbers and dropout."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import FLOATS, Inputs, laid_out

_DRAWS: dict[tuple[str, str], tuple[Any, ...]] = {
    ("rand", "unit"): ((3, 6001), 0.0, 1.0),
    ("rand", "bounds"): ((333,), -0.3, 0.7),
    ("rand", "narrow"): ((64,), 1.0, 1.0000003),
    ("rand", "0-dim"): ((), 0.0, 1.0),
    ("rand", "empty"): ((0, 2), 0.0, 1.0),
    ("randn", "standard"): ((3, 1001), 0.0, 1.0, None, None),
    ("randn", "scaled"): ((99,), -1.5, 0.02, None, None),
    ("randn", "truncated"): ((333,), 0.1, 0.9, -0.5, 2.0),
}


def _key(new: Inputs) -> OnHost:
    return OnHost(new.words(2).view(np.int64))


def _draw(arguments: tuple[Any, ...], new: Inputs) -> tuple[Any, ...]:
    return _key(new), *arguments, new.like()


def _dropout(p: float, layout: str, new: Inputs) -> tuple[Any, ...]:
    return laid_out(new.spiked(new.uniform(31, 67), 20), layout), _key(new), p


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for (name, variant), arguments in _DRAWS.items():
            yield Case(name, dtype, variant, partial(_draw, arguments))
        for p, layout in ((0.3, "plain"), (0.9, "offset"), (0.5, "transposed"), (1.0, "plain")):
            yield Case("dropout", dtype, f"p={p}, {layout}", partial(_dropout, p, layout))
