"""Map programs: their dtypes, layouts, steps and sums."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import FLOATS, HALVES, MANY_DIMS, Inputs, laid_out, spread
from samebits._core import dtypes

Arguments = tuple[Any, ...]

_AFFINE = "multiply $0 $1; add %0 $2; store %1;"
_MANY = (
    "subtract $0 $1; less %0 0; multiply %0 -0.25; where %1 %2 $0; maximum %3 $1;"
    " multiply_add %4 %0 %2; store %5; store %1 bool; store $1; store 7.5 int16;"
)


def _load(dtype: str, new: Inputs) -> Arguments:
    values = new.bits(600)
    if dtypes.name_of(new.dtype) in dtypes.REALS:
        values = np.concatenate([values, new.specials(), new.subnormal(9)])
    return f"in {dtype}; store $0;", dtype, None, values


def _store(dtype: str, new: Inputs) -> Arguments:
    # Half precision's subnormals, ties and overflow, and the ends of each kind of integer.
    sizes = [new.uniform(40, exponent=e) for e in (-134, -24, -14, 1, 9, 16, 17, 33, 64, 127)]
    ties = np.array([1 + 2**-11, 1 + 3 * 2**-11, 1 + 2**-8, 1 + 2**-11 + 2**-40], np.float64)
    exact = ties[: 4 if new.dtype == np.float64 else 3].astype(new.dtype)
    return f"store $0 {dtype};", "float32", None, np.concatenate([new.specials(), exact, *sizes])


def _in_place(layout: str, new: Inputs) -> Arguments:
    target = laid_out(new.uniform(9, 130), layout)
    return _AFFINE, "float32", target, new.uniform(9, 130), new.uniform(130), 0.1


def _integers(new: Inputs, *shape: int) -> Any:
    return (new.words(*shape) % 9).astype(np.int32)


_PROGRAMS: dict[str, Callable[[Inputs], Arguments]] = {
    "steps": lambda new: (_MANY, "float32", None, new.spiked(new.uniform(17_001), 50), 0.3),
    "long rows": lambda new: (
        _AFFINE,
        "float32",
        None,
        *map(new.uniform, (5, 5, 1), (700, 1, 700)),
    ),
    "short rows": lambda new: (_AFFINE, "float32", None, *map(new.uniform, (90, 90, 1), (7, 1, 7))),
    "a row's own": lambda new: (
        "add $0 $1; store %0;",
        "float32",
        None,
        *map(new.uniform, (4, 4), (200, 1)),
    ),
    "layouts": lambda new: (
        _AFFINE,
        "float32",
        None,
        *(
            laid_out(new.uniform(3, 9, 140), each)
            for each in ("transposed", "reversed", "unaligned")
        ),
    ),
    "mixed dtypes": lambda new: (
        _AFFINE,
        "float32",
        None,
        laid_out(_integers(new, 6, 150), "gapped"),
        new.uniform(150),
        _integers(new, 6, 1),
    ),
    "integers": lambda new: (_AFFINE, new.dtype.name, None, _integers(new, 9), 0.1, True),
    "on the host": lambda new: (
        _AFFINE,
        "float32",
        None,
        new.uniform(9),
        OnHost(new.uniform().astype(np.float64)),
        OnHost(_integers(new)),
    ),
    "a number's copies": lambda new: ("store $1;", "float32", None, new.uniform(2, 300), 0.1),
    "a number's copies, narrowed": lambda new: (
        "store $1 float16;",
        "float32",
        None,
        new.uniform(300),
        0.1,
    ),
    "an input among the results": lambda new: (
        "add $0 $1; store %0; store $0;",
        "float32",
        None,
        new.uniform(300),
        new.uniform(300),
    ),
    "complex results": lambda new: (
        "add $0 $1; store %0 complex64; store $1 complex64;"
        " store $0 complex128; store 1 complex128;",
        "float32",
        None,
        laid_out(new.uniform(3, 300), "gapped"),
        new.uniform(300),
    ),
    "many dims": lambda new: (
        _AFFINE,
        "float32",
        None,
        laid_out(new.uniform(*MANY_DIMS), "sliced"),
        2,
        1,
    ),
    "out of another dtype": lambda new: (
        _AFFINE,
        "float32",
        laid_out(np.zeros((5, 40), np.float16), "gapped"),
        new.uniform(5, 40),
        3,
        new.uniform(40),
    ),
    "an unused step": lambda new: ("add $0 1; store $0;", "float32", None, new.uniform(2000)),
    "0-dim": lambda new: (_AFFINE, "float32", None, new.uniform(), 2, new.uniform()),
    "empty": lambda new: (_AFFINE, "float32", None, new.uniform(3, 0), 2, new.uniform(3, 1)),
    **{f"out, {each}": partial(_in_place, each) for each in ("plain", "transposed", "unaligned")},
}

# Shape, dims and layout. A CPU takes the large ones in pieces: of sums, and of a sum's blocks.
_SUMS: dict[str, tuple[tuple[int, ...], tuple[int, ...], str]] = {
    "whole": ((5, 7, 9), (0, 2), "transposed"),
    "rows": ((35, 4100), (1,), "plain"),
    "columns": ((4100, 35), (0,), "plain"),
    "one long": ((3, 45_001), (), "plain"),
    "no terms": ((3, 0), (1,), "plain"),
}


def _sum(variant: str, new: Inputs) -> Arguments:
    shape, dims, layout = _SUMS[variant]
    operands = laid_out(new.uniform(*shape), layout), new.uniform(shape[-1]), 0.1
    return (
        _AFFINE,
        "float32",
        dims,
        variant == "rows",
        variant in ("columns", "no terms"),
        *operands,
    )


def _some_sums(every: int, new: Inputs) -> Arguments:
    wanted = np.arange(1, 8)[:, None] % every == 0
    return wanted, _AFFINE, "float32", (1,), True, new.uniform(7, 40), new.uniform(40), 0.1


def _far_apart(new: Inputs) -> Arguments:
    return _AFFINE, "float32", None, spread(new.uniform(2, 9)), 2, 1


def _promoted(dtype: str, shape: tuple[int, ...], new: Inputs) -> Arguments:
    other = Inputs(dtype, dtype).uniform(*shape)
    return _AFFINE, "float32", None, new.spiked(new.uniform(3, 67), 9), other, 0.1


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in HALVES:
        for variant in ("layouts", "mixed dtypes", "out, plain", "0-dim"):
            yield Case("_map", dtype, variant, _PROGRAMS[variant])
        for other in dtypes.REALS:
            for shape in ((3, 67), ()):
                yield Case("_map", dtype, f"with {other} {shape}", partial(_promoted, other, shape))
        for variant in ("whole", "no terms"):
            yield Case("_map_sum", dtype, variant, partial(_sum, variant))
        yield Case("_map_sum_where", dtype, "some", partial(_some_sums, 3))
    for dtype in FLOATS:
        for other in ("bool", *dtypes.INTEGERS, *dtypes.REALS):
            yield Case("_map", other, f"load as {dtype}", partial(_load, dtype))
            yield Case("_map", dtype, f"store as {other}", partial(_store, other))
        for variant, build in _PROGRAMS.items():
            yield Case("_map", dtype, variant, build)
        yield Case("_map", dtype, "spread", _far_apart, sparse=True)
        for variant in _SUMS:
            if dtype == "float32" or variant == "whole":
                yield Case("_map_sum", dtype, variant, partial(_sum, variant))
        for variant, every in (("some", 3), ("none", 9)):
            yield Case("_map_sum_where", dtype, variant, partial(_some_sums, every))
        yield Case("_refuse", dtype, "no fault", lambda new: (np.zeros((), new.dtype), "unused"))
