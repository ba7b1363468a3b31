"""arange and linspace, for each dtype."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import Inputs, laid_out
from samebits._core import dtypes

_SPECIAL = {
    ("arange", "float32", "narrowed step"): (-4, 4, 0.01),
    ("arange", "float32", "threaded"): (0, 7000, 0.1),
    ("arange", "float32", "empty"): (3, 3, 1),
    ("arange", "float32", "subnormal"): (-1e-43, 1e-43, 1e-44),
    ("arange", "float16", "subnormal"): (-1e-4, 1e-4, 2.0**-25),
    ("arange", "bfloat16", "ties"): (241, 273, 1),
    ("arange", "float16", "above a tie"): (1 + 2.0**-11 + 2.0**-40, 1.1, 2.0**-10),
    ("arange", "float64", "overflowing span"): (-1e308, 1e308, 1e307),
    ("arange", "int64", "fractional end"): (0, 2.5, 1),
    ("arange", "int64", "long"): (0, 2**54 + 1, 2**54),
    ("arange", "uint64", "top"): (2**64 - 5, 2**64, 1),
    ("linspace", "float32", "symmetric"): (-1, 1, 101),
    ("linspace", "float32", "threaded"): (0.3, 7, 70_001),
    ("linspace", "float32", "one"): (0.3, 7, 1),
    ("linspace", "float64", "overflowing span"): (-1.7e308, 1.6e308, 7),
    ("linspace", "float64", "subnormal"): (0, 1.5e-323, 6),
    ("linspace", "int64", "truncated"): (3.7, -3, 10),
    ("linspace", "int64", "long ends"): (-(2**63), 2**63 - 1, 9),
    ("linspace", "uint64", "top"): (0, 1.5e19, 8),
}


def _call(numbers: tuple[Any, ...], new: Inputs) -> tuple[Any, ...]:
    return *numbers, new.like()


def _into(layout: str, new: Inputs) -> tuple[Any, ...]:
    return 0.5, 37, 1, new.like(), laid_out(new.bits(37), layout)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in (*dtypes.INTEGERS, *dtypes.REALS):
        low = 0 if dtype.startswith("u") else -99
        numbers = (120, low, -3) if dtype in dtypes.INTEGERS else (120.1, low, -0.7)
        yield Case("arange", dtype, "downwards", partial(_call, numbers))
        yield Case("linspace", dtype, "odd", partial(_call, (low + 0.3, 119.9, 77)))
    for (name, dtype, variant), special in _SPECIAL.items():
        yield Case(name, dtype, variant, partial(_call, special))
    for layout in ("offset", "gapped"):
        yield Case("arange", "float32", f"{layout} out", partial(_into, layout))
    yield Case("arange_length", "float64", "end appears", lambda _: (1, 1.3, 0.1))
