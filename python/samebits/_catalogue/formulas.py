"""The elementwise formulas, conversions and scans that only `reproducible` calls."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Arguments = tuple[Any, ...]

# By their number of operands.
_FORMULAS = {
    1: "exp2 rsqrt round floor log1p log2 log10 sin cos erfinv gelu gelu_tanh silu",
    2: "subtract copysign maximum minimum less less_or_equal equal pow gelu_backward"
    " gelu_tanh_backward silu_backward fmod",
    3: "multiply_add lerp threshold_backward clamp",
}


def _ranges(count: int, new: Inputs) -> Arguments:
    """Every pairing of small, middling and large operands."""
    exponents = (-30, -3, 0, 2, 6, 19)
    return tuple(
        np.concatenate([new.uniform(13, exponent=exponents[i // 6**place % 6]) for i in range(36)])
        for place in range(count)
    )


def _edges(count: int, new: Inputs) -> Arguments:
    """Every pairing of special values, halves and small integers."""
    halves = np.array([0.5, -0.5, 1.5, -2.5, 2, -2, 3, -3], new.dtype)
    values = np.concatenate([new.specials(), halves])
    if count == 1:
        return (np.concatenate([values, new.subnormal(9), new.bits(300)]),)
    return (values[:, None], values, np.roll(values, 7))[:count]


def _powers(new: Inputs) -> Arguments:
    """Results of every size, from bases of every size and from those next to 1."""
    bases = np.abs(new.bits(200))
    near_one = (np.ones(200, new.dtype).view(f"i{bases.itemsize}") + np.arange(-100, 100)).astype(
        f"i{bases.itemsize}"
    )
    large = new.uniform(200, exponent=int(np.finfo(new.dtype).nmant) + 2)
    return np.concatenate([bases, near_one.view(new.dtype)]), np.concatenate(
        [new.uniform(200, exponent=1), large]
    )


def _near_quarter_turns(new: Inputs) -> Arguments:
    """Where the rest cancels most, below and above the change of method."""
    hard = {
        "float32": [
            "0x1.921fb6p0",
            "0x1.921fb6p1",
            "0x1.f9cbe2p7",
            "0x1.47d0fep34",
            "0x1.f37c8ap95",
        ],
        "float64": ["0x1.921fb54442d18p1", "0x1.6c6cbc45dc8dep5", "0x1.6ac5b262ca1ffp849"],
    }[new.dtype.name]
    return (np.array([float.fromhex(sign + x) for x in hard for sign in "+-"], new.dtype),)


def _conversion(to: str, new: Inputs) -> Arguments:
    if new.dtype.kind != "f":
        return f"in {to}; store $0;", to, None, new.bits(99)
    sizes = [new.uniform(20, exponent=e) for e in (1, 30, 63, 64)]
    return f"store $0 {to};", "float32", None, np.concatenate([new.specials(), *sizes])


_SCANS: dict[str, tuple[Callable[[Inputs], Array], int]] = {
    "rows": (lambda new: new.uniform(9, 4001, exponent=1), -1),
    "columns": (lambda new: laid_out(new.uniform(2, 21, 70, exponent=1), "transposed"), 1),
    "edges": (lambda new: new.spiked(new.uniform(40, 6), 3), 1),
    "0-dim": (lambda new: new.uniform(), 0),
    "empty": (lambda new: new.uniform(3, 0), 1),
}


def _scan(variant: str, product: bool, new: Inputs) -> Arguments:
    values, dim = _SCANS[variant]
    return values(new), dim, product


def formula_case(
    name: str, dtype: str, variant: str, operands: Callable[[Inputs], Arguments]
) -> Case:
    """That of one formula of a map program."""

    def build(new: Inputs) -> Arguments:
        given = operands(new)
        words = " ".join(f"${i}" for i in range(len(given)))
        return f"{name} {words}; store %0;", dtype, None, *given

    return Case("_map", dtype, variant, build, subject=f"_{name}")


def _product(variant: str, new: Inputs) -> Arguments:
    values, dim = _SCANS[variant]
    return values(new), dim, variant == "edges"


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for count, names in _FORMULAS.items():
            for name in names.split():
                yield formula_case(name, dtype, "ranges", partial(_ranges, count))
                yield formula_case(name, dtype, "edges", partial(_edges, count))
        yield formula_case("pow", dtype, "every size", _powers)
        yield formula_case("pow", dtype, "of a number", lambda new: (10000, new.uniform(2100)))
        yield formula_case(
            "lerp",
            dtype,
            "numbers",
            lambda new: (laid_out(new.uniform(9, 5), "transposed"), 0.1, 0.7),
        )
        for name in ("sin", "cos"):
            yield formula_case(name, dtype, "near quarter turns", _near_quarter_turns)
        for other in ("bool", "int64"):
            yield Case(
                "_map", dtype, f"to {other}", partial(_conversion, other), subject="_convert"
            )
            yield Case(
                "_map", other, f"to {dtype}", partial(_conversion, dtype), subject="_convert"
            )
        for variant in _SCANS:
            yield Case("_scan", dtype, f"sum, {variant}", partial(_scan, variant, False))
            yield Case("_scan", dtype, f"product, {variant}", partial(_scan, variant, True))
            yield Case("_product", dtype, variant, partial(_product, variant))
