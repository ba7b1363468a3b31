"""Fourier transforms."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, MANY_DIMS, Array, Inputs, laid_out, spread

Shape = tuple[int, ...]

_KINDS = ("forward", "inverse", "to half", "to whole", "to real")

# Each radix first and later, and convolutions of each size. From 256 points on, the lanes of any
# register run along one row.
_LENGTHS = (1, 2, 3, 4, 5, 7, 11, 12, 22, 49, 74, 225, 420, 514, 1000, 1024)

# Shapes and dims. In a row's place are columns, and then rows that do not fit shared memory.
_BATCHES: list[tuple[Shape, int, str, tuple[str, ...]]] = [
    ((37, 16), 1, "plain", _KINDS),
    ((2, 18, 19), 1, "plain", _KINDS),
    ((19, 40), 1, "plain", _KINDS),
    ((512, 17), 0, "plain", ("forward", "to real")),
    ((600, 3), 0, "plain", ("inverse", "to half")),
    ((3, 600), 1, "transposed", ("forward", "to half")),
    ((3, 600), -1, "reversed", ("inverse", "to whole")),
    ((3, 30), -1, "unaligned", ("to half", "to real")),
    ((*MANY_DIMS, 2), -1, "sliced", ("forward",)),
    ((4, 70), 1, "specials", _KINDS),
    ((4, 512), 1, "specials", ("inverse",)),
    ((3, 64), 1, "subnormal", ("to half",)),
    ((0, 8), 1, "plain", ("to half",)),
    ((5000,), 0, "plain", ("forward",)),
    ((2, 2, 10_500), 2, "sliced", ("inverse",)),
    ((10_935,), 0, "plain", ("to whole", "to real")),
    ((10_246,), 0, "plain", ("to half", "to real")),
]


def _values(new: Inputs, shape: Shape, is_complex: bool, layout: str) -> Array:
    parts = (*shape, 2) if is_complex else shape
    values = new.subnormal(*parts) if layout == "subnormal" else new.uniform(*parts)
    if layout == "specials":
        values[1:3] = new.spiked(values[1:3], 9)
    if is_complex:
        values = values.view(np.result_type(values.dtype, np.complex64))[..., 0]
    if layout == "spread":
        return spread(values)
    return values if layout in ("subnormal", "specials") else laid_out(values, layout)


def _call(shape: Shape, dim: int, layout: str, kind: str, new: Inputs) -> tuple[Any, ...]:
    """The shape has the transform's length."""
    given, length = list(shape), shape[dim]
    given[dim] = length // 2 + 1 if kind == "to real" else length
    x = _values(new, tuple(given), kind not in ("to half", "to whole"), layout)
    size = length // 2 + 1 if kind == "to half" else length
    return x, dim, size, kind in ("inverse", "to real"), kind == "to real", int(new.words(1)[0] % 3)


def cases() -> Iterator[Case]:
    """The family's cases."""
    rows = [((3, length), 1, "plain", _KINDS) for length in _LENGTHS]
    for dtype in FLOATS:
        for shape, dim, layout, kinds in (*rows, *_BATCHES):
            for kind in kinds if dtype == "float32" else kinds[::4]:
                variant = f"{kind}, {shape}, dim {dim}, {layout}"
                yield Case("_fft", dtype, variant, partial(_call, shape, dim, layout, kind))
    long_rows = partial(_call, (2, 2, 2, 6250), 3, "sliced", "forward")
    yield Case("_fft", "float64", "long rows along three dims", long_rows)
    yield Case("_fft", "float32", "spread", partial(_call, (2, 6), 1, "spread", "to half"), True)
