"""Triangular solves, Cholesky, LU, LDLᵀ, QR, eigenvalues, singular values and repeated squares."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Shape = tuple[int, ...]
Builder = Callable[[Inputs], tuple[Any, ...]]

_LAYOUTS = ("plain", "transposed", "sliced", "reversed", "unaligned")
# Beside the layouts, the kinds of values.
_HARD = ("specials", "ties", "singular", "graded", "huge", "tiny")


def _of_kind(new: Inputs, values: Array, kind: str) -> Array:
    limit = np.finfo(new.dtype).maxexp
    rows, columns = np.indices(values.shape[-2:])
    if kind == "specials":
        return new.spiked(values, 2 * rows.size)
    if kind == "ties":
        return np.asarray(np.trunc(2 * values))
    if kind == "singular":
        return np.where((columns % 3 == 1) | (rows == 2), 0, values)
    # The digits go first, so that scaling is exact.
    whole = np.trunc(np.ldexp(values, 10))
    steps = (rows + columns) * (limit // 4) // max(rows.shape)
    exponents = {"graded": steps - limit // 2, "huge": limit - 16, "tiny": -limit - 8}
    if kind in exponents:
        return np.asarray(np.ldexp(whole, exponents[kind]))
    return laid_out(values, kind)


def _any(shape: Shape, kind: str, *options: Any) -> Builder:
    return lambda new: (_of_kind(new, new.uniform(*shape), kind), *options)


def _dominant(new: Inputs, shape: Shape, kind: str) -> Array:
    """Either triangle is well conditioned, and that of a positive definite matrix."""
    small = new.uniform(*shape, exponent=-shape[-1].bit_length())
    large = np.ldexp(np.trunc(np.ldexp(new.uniform(*shape), 9)) + 1536, -10)
    return _of_kind(new, np.where(np.eye(shape[-1], dtype=bool), large, small), kind)


def _solve(shape: Shape, kind: str, upper: bool, unit: bool, new: Inputs) -> tuple[Any, ...]:
    a = _dominant(new, (*shape[:-1], shape[-2]), kind)
    return a, _of_kind(new, new.uniform(*shape), kind), upper, unit


def _cholesky(shape: Shape, kind: str, new: Inputs) -> tuple[Any, ...]:
    return (_dominant(new, shape, kind),)


def _exchange(shape: Shape, count: int, backwards: bool, new: Inputs) -> tuple[Any, ...]:
    pivots = (new.words(*shape[:-2], count) % (shape[-2] + 2)).astype(np.int32)
    return new.bits(*shape), laid_out(pivots, "gapped"), backwards


def _ldl_solve(shape: Shape, kind: str, new: Inputs) -> tuple[Any, ...]:
    size = shape[-2]
    factors = _dominant(new, (*shape[:-1], size), kind)
    later = np.arange(size, 0, -1, dtype=np.uint32)  # A pivot names its own row, or one below.
    pivots = (size - new.words(*shape[:-1]) % later).astype(np.int32)
    for k in range(1, size - 1, 3):  # The 2×2 blocks.
        pivots[..., k] = pivots[..., k + 1] = -pivots[..., k + 1]
        factors[..., k + 1, k] = 4
    return factors, pivots, new.uniform(*shape)


def _reflect(shape: Shape, width: int, kind: str, how: str, new: Inputs) -> tuple[Any, ...]:
    stored = _of_kind(new, new.uniform(*shape, exponent=-shape[-2].bit_length() // 2), kind)
    scales = new.uniform(*shape[:-2], max(min(shape[-2:]) - (how == "fewer"), 0))
    x = new.uniform(*shape[:-1], width)
    return stored, scales, np.triu(x) if how == "upper" else x, how == "transposed", how == "upper"


def _square(shape: Shape, new: Inputs) -> tuple[Any, ...]:
    return new.uniform(*shape), (new.words(*shape[:-2]) % 4).astype(np.int64)


def _eliminations() -> Iterator[tuple[str, str, Builder]]:
    # On both sides of a register, of a leaf, and of a team's columns.
    small = [(2, 3, 5, 3), (1, 1), (0, 3, 3), (2, 0, 3), (3, 0)]
    for shape in [*small, (3, 261), (129, 1), (2, 131, 5), (260, 2)]:
        for kind in (*_LAYOUTS, "specials", "singular") if shape == small[0] else ["plain"]:
            for upper, unit in (False, False), (True, False), (kind != "plain", True):
                variant = f"{shape}, {kind}, upper={upper}, unit={unit}"
                yield "_solve_triangular", variant, partial(_solve, shape, kind, upper, unit)
    for shape in (2, 3, 5, 5), (1, 1), (0, 3, 3), (2, 0, 0), (70, 70), (2, 133, 133):
        for kind in (*_LAYOUTS, *_HARD) if len(shape) == 4 else ["plain"]:
            yield "_cholesky", f"{shape}, {kind}", partial(_cholesky, shape, kind)
    yield "_cholesky", "(131, 131), singular", partial(_cholesky, (131, 131), "singular")
    for shape in [(2, 3, 6, 6), *small, (3, 300), (300, 3), (2, 131, 135), (140, 130)]:
        for kind in (*_LAYOUTS, *_HARD) if shape == (2, 3, 6, 6) else ["plain"]:
            yield "_lu", f"{shape}, {kind}", _any(shape, kind, True)
    yield "_lu", "(70, 9), ties", _any((70, 9), "ties", True)
    yield "_lu", "(2, 5, 5), no pivoting", _any((2, 5, 5), "plain", False)
    for shape, count in ((2, 3, 5, 3), 5), ((7, 261), 4), ((0, 3, 3), 3), ((3, 3), 0):
        for backwards in (False, True):
            build = partial(_exchange, shape, count, backwards)
            yield "_exchange_rows", f"{shape}, backwards={backwards}", build


def _indefinite() -> Iterator[tuple[str, str, Builder]]:
    for shape in (2, 3, 6, 6), (1, 1), (0, 3, 3), (2, 0, 0), (37, 37):
        for kind in (*_LAYOUTS[:3], *_HARD) if len(shape) == 4 else ["plain"]:
            yield "_ldl", f"{shape}, {kind}", _any(shape, kind)
    for shape in (2, 3, 6, 2), (1, 1), (0, 3, 3), (2, 0, 3), (3, 0), (37, 2), (3, 261):
        for kind in _LAYOUTS[:3] if len(shape) == 4 else ["plain"]:
            yield "_ldl_solve", f"{shape}, {kind}", partial(_ldl_solve, shape, kind)


def _orthogonal() -> Iterator[tuple[str, str, Builder]]:
    # On both sides of a panel of reflections, of the lanes of a sum, and of its block.
    first, empty = (2, 2, 6, 4), [(0, 3, 3), (2, 0, 3), (3, 0)]
    for shape in [first, *empty, (1, 1), (3, 7), (2, 1030), (2, 37, 35), (33, 70), (4200, 2)]:
        for kind in (*_LAYOUTS, *_HARD) if shape == first else ["plain"]:
            yield "_qr", f"{shape}, {kind}", _any(shape, kind)
    for shape, width in (first, 3), ((2, 37, 35), 36), ((300, 2), 2), *((s, 2) for s in empty):
        for kind in _LAYOUTS[: 4 if shape == first else 1]:
            for how in ("plain", "transposed", "upper", "fewer"):
                build = partial(_reflect, shape, width, kind, how)
                yield "_reflect", f"{shape}, {width}, {kind}, {how}", build
    for shape in (2, 2, 6, 6), (1, 1), (3, 2, 2), (0, 3, 3), (2, 0, 0), (35, 35):
        for kind in (*_LAYOUTS[:3], *_HARD) if len(shape) == 4 else ["plain"]:
            yield "_eigh", f"{shape}, {kind}", _any(shape, kind, True)
    yield "_eigh", "(9, 9), values", _any((9, 9), "plain", False)
    tall = [(33, 70), (2, 64, 3)]  # These go through QR.
    for shape in [first, *empty, *tall, (1, 1), (4, 1), (3, 2, 2), (2, 3, 7), (35, 34)]:
        for kind in (*_LAYOUTS[:3], *_HARD) if shape == first else ["plain"]:
            yield "_svd", f"{shape}, {kind}", _any(shape, kind, True, False)
    for shape in (2, 3, 7), (7, 3), (66, 33), (3, 0):
        yield "_svd", f"{shape}, full", _any(shape, "plain", True, True)
    yield "_svd", "(131, 131), singular, values", _any((131, 131), "singular", False, False)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for operator, variant, build in (*_eliminations(), *_indefinite(), *_orthogonal()):
            yield Case(operator, dtype, variant, build)
        for shape in (2, 3, 3, 3), (0, 2, 2), (2, 0, 0):
            yield Case("_square", dtype, str(shape), partial(_square, shape))
