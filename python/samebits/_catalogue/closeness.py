"""isclose, allclose and compare, within and between dtypes."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import MANY_DIMS, Array, Inputs, laid_out, spread
from samebits._core import dtypes

_MIXED = (
    ("float16", "float32"),
    ("float32", "float64"),
    ("int32", "float32"),
    ("bool", "uint8"),
    ("int64", "uint64"),
    ("int64", "float64"),
    ("complex64", "float64"),
    ("complex64", "float32"),
    ("int64", "float32"),
    ("int16", "uint64"),
)


def _pair(new: Inputs, count: int = 301) -> tuple[Array, Array]:
    """Any bits, against the same with the lowest changed a little, and here and there replaced."""
    a = new.bits(count)
    if dtypes.name_of(a.dtype) in dtypes.REALS:
        a = new.spiked(a, 5)
    b = a.copy()
    b.view(np.uint8)[:: b.itemsize] ^= (new.words(count) % (2 if b.dtype == bool else 8)).astype(
        "B"
    )
    b[::7] = new.bits(count)[::7]
    return a, b


def _mixed(other: str, new: Inputs) -> tuple[Array, Array]:
    """Whole numbers, as long as both dtypes allow, that are equal or a little apart."""
    bits = {"uint64": 62, "float64": 62, "float32": 10, "uint8": 1}[other]
    whole = (new.words(301) >> 64 - bits).astype(np.int64)
    near = whole + (new.words(301) % 4).astype(np.int64)
    return whole.astype(new.dtype), near.astype(other)


def _gapped(new: Inputs) -> tuple[Array, Array]:
    a, b = _pair(new)
    return a, laid_out(b, "gapped")


def _sliced(new: Inputs) -> tuple[Array, ...]:
    return tuple(laid_out(each.reshape(3, 4, 5), "sliced") for each in _pair(new, 60))


def _late_mismatch(new: Inputs) -> tuple[Array, Array]:
    a = new.uniform(40_003)
    b = a.copy()
    b[-1] = 3
    return a, b


_SHAPED: dict[str, Callable[[Inputs], tuple[Array, Array]]] = {
    "late mismatch": _late_mismatch,
    "early mismatch": lambda new: (a := new.uniform(20_000), np.concatenate([-a[:9], a[9:]])),
    "equal": lambda new: (a := new.uniform(9001), a.copy()),
    "transposed": lambda new: (a := laid_out(new.uniform(9, 31), "transposed"), a),
    "offset": lambda new: (a := new.uniform(67), laid_out(a, "offset")),
    "many dims": lambda new: (laid_out(a := new.uniform(*MANY_DIMS, 3), "sliced"), np.abs(a)),
    "overflowing": lambda new: (new.uniform(99, exponent=128), new.uniform(99, exponent=128)),
    "empty": lambda new: (new.uniform(3, 0), new.uniform(3, 0)),
    "spread": lambda new: (spread(new.uniform(2, 11)), new.uniform(2, 11)),
}


def _call(pair: Callable[[Inputs], Any], rest: tuple[Any, ...], new: Inputs) -> tuple[Any, ...]:
    return *pair(new), *rest


def _each(
    dtype: str, variant: str, pair: Callable[[Inputs], Any], *tolerance: Any
) -> Iterator[Case]:
    sparse = variant == "spread"
    for name in ("isclose", "allclose", "compare"):
        yield Case(name, dtype, variant, partial(_call, pair, tolerance), sparse)
    yield Case("compare", dtype, f"{variant}, exactly", partial(_call, pair, ()), sparse)


def cases() -> Iterator[Case]:
    """The family's cases."""
    steps = {"float16": 2e-3, "bfloat16": 2e-2, "float32": 3e-7, "complex64": 3e-7}
    for dtype in dtypes.NAMES:
        atol = 3 if dtype in dtypes.INTEGERS else 0
        rtol = 0 if atol else steps.get(dtype, 5e-16)
        yield from _each(dtype, "any bits", _pair, rtol, atol, dtype != "float64")
    for dtype in ("float32", "float64", "int64"):  # One for each precision.
        yield from _each(dtype, "sliced", _sliced, 0, 3, True)
    yield from _each("int32", "equal", lambda new: (a := new.bits(99), a.copy()), 0, 0, False)
    yield from _each("bfloat16", "gapped", _gapped, steps["bfloat16"], 0, True)
    for dtype, other in _MIXED:
        yield from _each(dtype, f"against {other}", partial(_mixed, other), 0, 1.5, False)
    for variant, pair in _SHAPED.items():
        yield from _each(
            "float32", variant, pair, 1.9 if variant == "overflowing" else 0.1, 0, False
        )
    yield Case(
        "isclose",
        "float32",
        "broadcast",
        lambda new: (new.uniform(4, 1, 33), new.uniform(9, 1), 0.5, 0.1, False),
    )
