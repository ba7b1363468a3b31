"""flip and roll, for each size of element and each way of moving them."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import Inputs, laid_out, spread

# The shape, the layout and the other arguments.
_CALLS: dict[tuple[str, str], tuple[Any, ...]] = {
    ("flip", "aligned rows"): ((3, 80), "plain", (1,)),
    ("flip", "odd rows"): ((5, 71), "offset", (-1, 0)),
    ("flip", "outer"): ((4, 3, 48), "plain", (0,)),
    ("flip", "channels"): ((5, 23, 3), "plain", (2,)),
    ("flip", "channels and rows"): ((3, 40, 4), "plain", (2, 0)),
    ("flip", "pixels"): ((5, 23, 3), "plain", (1,)),
    ("flip", "transposed"): ((2, 35, 69), "transposed", (0, 1)),
    ("flip", "gapped"): ((6, 5, 7), "gapped", (2, 0)),
    ("flip", "no dims"): ((), "plain", (0,)),
    ("roll", "flat"): ((5, 37), "reversed", (-11,), ()),
    ("roll", "flat and transposed"): ((5, 37), "transposed", (3,), ()),
    ("roll", "aligned rows"): ((5, 64), "plain", (16, 7), (1, 0)),
    ("roll", "channels"): ((5, 23, 4), "plain", (1, 40, -2), (-1, 1, 1)),
    ("roll", "empty"): ((2, 0), "plain", (3,), (1,)),
}


def _call(call: tuple[Any, ...], new: Inputs) -> tuple[Any, ...]:
    shape, layout, *rest = call
    return laid_out(new.bits(*shape), layout), *rest


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in ("uint8", "bfloat16", "float32", "int64", "complex128"):
        for (name, variant), call in _CALLS.items():
            yield Case(name, dtype, variant, partial(_call, call))
        yield Case("flip", dtype, "spread", lambda new: (spread(new.bits(2, 9)), (0, 1)), True)
    yield Case("roll", "float64", "threaded", lambda new: (new.bits(7, 101, 53), (3, 9), (0, 2)))
    yield Case("flip", "float64", "long rows", lambda new: (new.bits(2, 9001), (0,)))
