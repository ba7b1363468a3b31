"""Copies, for each size of element."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import Inputs, laid_out, spread


def _read(layout: str, new: Inputs) -> tuple[Any, ...]:
    return (laid_out(new.bits(3, 5, 37), layout),)


def _write(new: Inputs) -> tuple[Any, ...]:
    return laid_out(new.bits(70, 131), "reversed"), laid_out(new.bits(70, 131), "transposed")


def _scatter(new: Inputs) -> tuple[Any, ...]:
    return new.bits(5, 37), np.flip(laid_out(new.bits(5, 37), "gapped"))


def _planes(new: Inputs) -> tuple[Any, ...]:
    return (laid_out(new.bits(2, 3, 37, 35), "sliced").swapaxes(-1, -2),)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in ("uint8", "float16", "float32", "int64", "complex128"):
        for layout in ("plain", "transposed", "gapped", "reversed", "unaligned"):
            yield Case("copy", dtype, layout, partial(_read, layout))
        yield Case("copy", dtype, "transposed planes", _planes)
        yield Case("copy", dtype, "strided out", _write)
        yield Case("copy", dtype, "gapped out", _scatter)
        yield Case("copy", dtype, "spread", lambda new: (spread(new.bits(2, 9)),), sparse=True)
