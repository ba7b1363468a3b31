"""Matrix products."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, HALVES, MANY_DIMS, Inputs, laid_out, spread

Shape = tuple[int, ...]

# (M, K, N) on both sides of each edge: the CPU's tiles of 6 rows and 8 to 64 columns and its blocks
# of 48, 96 and 256; the GPU's tiles of 32, 64 and 128 and slices of 16 and 32; leaves and groups.
_SIZES = [
    (1, 1, 1),
    (3, 0, 5),
    (0, 4, 5),
    (1, 127, 65),
    (1, 129, 136),
    (2, 128, 64),
    (3, 15, 63),
    (4, 16, 17),
    (5, 17, 16),
    (6, 31, 15),
    (7, 32, 9),
    (8, 33, 8),
    (10, 255, 7),
    (11, 256, 33),
    (13, 257, 48),
    (31, 385, 32),
    (33, 20, 257),
    (40, 513, 1),
    (63, 130, 65),
    (64, 48, 128),
    (97, 19, 127),
    (128, 144, 256),
    (129, 35, 129),
    (2, 4095, 3),
    (3, 4096, 2),
    (7, 4097, 9),
    (1, 8321, 2),
    (2, 4230, 97),
    (1, 300, 1),
    (1, 200_001, 1),
]

# Large enough for each tile of the GPU, and ragged or whole.
_LAID_OUT_SIZES = [(9, 140, 21), (36, 36, 68), (68, 20, 132)]
_LAYOUTS = [
    ("plain", "transposed"),
    ("transposed", "plain"),
    ("transposed", "transposed"),
    ("gapped", "reversed"),
    ("offset", "gapped"),
    ("unaligned", "offset"),
]

_BATCHES: list[tuple[Shape, Shape]] = [
    ((130,), (130,)),
    ((130,), (130, 5)),
    ((7,), (2, 3, 7, 4)),
    ((2, 3, 4, 7), (7,)),
    ((2, 3, 4, 7), (7, 5)),
    ((4, 7), (3, 7, 5)),
    ((3, 1, 4, 7), (2, 7, 5)),
    ((3, 5, 7), (3, 7, 1)),
    ((3, 2, 600), (3, 600, 3)),
    ((2, 40, 70), (2, 70, 90)),
    ((2, 1, 2, 9, 5), (2, 1, 5, 9)),
    ((0, 4, 7), (1, 7, 5)),
    ((3, 1, 4300), (3, 4300, 1)),
    ((5, 8300), (8300,)),
]


def _product(a: Shape, b: Shape, layouts: tuple[str, str], new: Inputs) -> tuple[Any, ...]:
    return laid_out(new.uniform(*a), layouts[0]), laid_out(new.uniform(*b), layouts[1])


def _linear(a: Shape, n: int, layout: str, new: Inputs) -> tuple[Any, ...]:
    x, weight = new.uniform(*a), new.uniform(n, a[-1])
    return laid_out(x, layout), weight, laid_out(new.uniform(n), "gapped")


def _cancelling(new: Inputs) -> tuple[Any, ...]:
    """The second half of each sum takes back the first, leaving only rounding errors."""
    a, b = new.uniform(5, 300, exponent=20), new.uniform(300, 6)
    return np.hstack([a, a[:, ::-1]]), np.vstack([b, np.negative(b[::-1])])


def _fused(new: Inputs) -> tuple[Any, ...]:
    """-1 · 1 + (1 + ε)(1 - ε) is -ε² if the multiply-add is fused, and zero if not."""
    epsilon = np.finfo(new.dtype).eps
    a, b = np.array([[-1, 1 + epsilon]], new.dtype), np.array([[1], [1 - epsilon]], new.dtype)
    return a.repeat(7, 0), b.repeat(70, 1)


def _underflowing(new: Inputs) -> tuple[Any, ...]:
    """Leaves of -0, which the sum must turn into +0."""
    return new.subnormal(4, 9), new.uniform(9, 18, exponent=-60)


_HARD: dict[str, Callable[[Inputs], tuple[Any, ...]]] = {
    "cancelling": _cancelling,
    "fused": _fused,
    "underflowing": _underflowing,
    "subnormal": lambda new: (new.subnormal(4, 140), new.uniform(140, 18)),
    "specials": lambda new: tuple(new.spiked(new.uniform(*s), 40) for s in ((20, 9), (9, 35))),
    "specials, few rows": lambda new: (new.spiked(new.uniform(8, 9), 9), new.uniform(9, 35)),
    "specials by leaf": lambda new: (new.spiked(new.uniform(9, 4200), 2000), new.uniform(4200, 3)),
    "spread": lambda new: (spread(new.uniform(2, 5, 2)), spread(new.uniform(2, 19))),
    "strided out": lambda new: (new.uniform(5, 6), new.uniform(6, 7), new.uniform(7, 5).T),
}


def _scaled(a: int, b: int, new: Inputs) -> tuple[Any, ...]:
    """bfloat16 factors with one exponent field each, so that their products cancel often."""
    words = (new.bits(*shape).view(np.uint16) & 0x807F for shape in ((9, 21), (21, 40)))
    return tuple((x | e << 7).view(new.dtype) for x, e in zip(words, (a, b), strict=True))


def _half_cases(dtype: str) -> Iterator[Case]:
    """The CPU streams up to four rows, and takes the elements two at a time."""
    plain = ("plain", "plain")
    for m, k, n in [
        *((3, 0, 5), (1, 127, 65), (2, 130, 64), (4, 16, 70), (5, 33, 16), (13, 257, 48)),
        *((64, 48, 128), (129, 35, 129), (270, 3, 5), (7, 900, 9), (7, 4097, 9), (1, 8321, 2)),
    ]:
        yield Case("matmul", dtype, f"{m}x{k}x{n}", partial(_product, (m, k), (k, n), plain))
    for layouts in [*_LAYOUTS, ("plain", "unaligned")]:
        build = partial(_product, (36, 37), (37, 68), layouts)
        yield Case("matmul", dtype, f"36x37x68 {' '.join(layouts)}", build)
    for variant in (
        "subnormal",
        "specials",
        "specials, few rows",
        "specials by leaf",
        "strided out",
    ):
        yield Case("matmul", dtype, variant, _HARD[variant])
    for operator in ("matmul", "_unrounded_matmul"):
        for a, b in [
            ((3, 1, 4, 7), (2, 7, 5)),
            ((3, 2, 600), (3, 600, 3)),
            ((2, 4230), (4230, 97)),
        ]:
            yield Case(operator, dtype, f"{a} by {b}", partial(_product, a, b, plain))
    for a, n in [((3, 0), 4), ((131,), 70), ((3, 140), 64), ((70, 17), 131), ((1, 4100), 100)]:
        yield Case("linear", dtype, f"{a} to {n}", partial(_linear, a, n, "plain"))
    yield Case("linear", dtype, "few dots", partial(_linear, (1, 4100), 3, "plain"))


def cases() -> Iterator[Case]:
    """The family's cases."""
    plain = ("plain", "plain")
    for dtype in FLOATS:
        for m, k, n in _SIZES:
            yield Case("matmul", dtype, f"{m}x{k}x{n}", partial(_product, (m, k), (k, n), plain))
        for m, k, n in _LAID_OUT_SIZES:
            for layouts in _LAYOUTS:
                build = partial(_product, (m, k), (k, n), layouts)
                yield Case("matmul", dtype, f"{m}x{k}x{n} {' '.join(layouts)}", build)
        for a, b in _BATCHES:
            yield Case("matmul", dtype, f"{a} by {b}", partial(_product, a, b, plain))
        for variant, make in _HARD.items():
            yield Case("matmul", dtype, variant, make, sparse=variant == "spread")
        for a, n, layout in [
            ((3, 0), 4, "plain"),
            ((130,), 19, "plain"),
            ((1024,), 19, "plain"),  # The weight's rows lie whole pages apart.
            ((5, 9), 1, "plain"),
            ((3, 4, 33), 70, "transposed"),
            ((70, 17), 131, "plain"),
            ((3, 4100), 5, "plain"),
            ((1, 4100), 100, "plain"),
        ]:
            yield Case("linear", dtype, f"{a} to {n}", partial(_linear, a, n, layout))
    yield Case(
        "linear", "float32", "largest tile, two groups", partial(_linear, (65, 4100), 129, "plain")
    )
    sliced = partial(_product, (*MANY_DIMS[2:], 2, 3), (*MANY_DIMS[2:], 3, 2), ("sliced", "sliced"))
    yield Case("matmul", "float32", "many dims", sliced)
    # So many panels read each band of the first operand that the CPU copies it.
    yield Case("matmul", "float64", "copied band", partial(_product, (49, 273), (273, 770), plain))
    for dtype in HALVES:
        yield from _half_cases(dtype)
    # On both sides of where an instruction that flushes subnormals is safe.
    for fields in [(71, 71), (64, 65), (0, 200), (200, 0), (190, 190)]:
        yield Case(
            "_unrounded_matmul", "bfloat16", f"exponents {fields}", partial(_scaled, *fields)
        )
