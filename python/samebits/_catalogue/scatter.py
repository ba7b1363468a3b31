"""Writing at indices: each reduction, each size of element, and each way to meet the terms."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out, spread


def _index(new: Inputs, shape: tuple[int, ...], size: int, wraps: bool = False) -> Array:
    values = np.asarray(new.words(*shape) % (2 * size if wraps else size)).astype(np.int64)
    return np.asarray(values - size * wraps)


@dataclasses.dataclass(frozen=True)
class _Scatter:
    """The arguments of a call.

    Attributes:
        shape: The input's.
        dim: The first that is indexed, of `span`.
        terms: The source's shape.
        index: The index's shape, if it is another.
        places: How many the index names, if not all.
        layout: That of the index and the source.
        out: That of `out`, if it is given.
    """

    shape: tuple[int, ...]
    dim: int
    terms: tuple[int, ...]
    index: tuple[int, ...] | None = None
    span: int = 1
    places: int = 0
    wraps: bool = False
    narrow: bool = False
    layout: str = "plain"
    out: str = ""
    reduce: str = "sum"
    include_self: bool = True
    scale: float = 1

    def __call__(self, new: Inputs) -> tuple[Any, ...]:
        size = math.prod(self.shape[self.dim :][: self.span])
        shape = self.terms if self.index is None else self.index
        index = _index(new, shape, self.places or size, self.wraps)
        index = np.asarray(index * (size // (self.places or size or 1)))
        if self.reduce == "last" or new.dtype.kind != "f":
            input, source = new.bits(*self.shape), new.bits(*self.terms)
        else:
            input = new.spiked(new.uniform(*self.shape), 5)
            source = new.uniform(*self.terms)
            source = source if self.places else new.spiked(source, 9)
        index = laid_out(index.astype(np.int32) if self.narrow else index, self.layout)
        return (
            *("scatter", input, self.dim, self.span, index, self.wraps),
            *(laid_out(source, self.layout), self.reduce, self.include_self, self.scale),
            laid_out(np.zeros_like(input), self.out) if self.out else None,
        )


_SHAPES = {
    "along rows": _Scatter((5, 37), 1, (4, 50)),
    "down columns": _Scatter((21, 37), 0, (30, 35), layout="transposed"),
    "whole rows": _Scatter((2, 9, 83), 1, (2, 20, 83), (20, 1), wraps=True),
    "two dims": _Scatter((3, 4, 6), 1, (3, 40), (40,), span=2, out="transposed"),
    "many dims": _Scatter((3, 3, 4, 3, 4), 2, (2, 2, 9, 2, 3), layout="sliced"),
    "rows of many dims": _Scatter((2, 3, 2, 9, 5), 3, (2, 3, 2, 12, 5), (12, 1), layout="sliced"),
    "few terms": _Scatter((3, 900), -1, (3, 17), places=11, narrow=True, layout="gapped"),
}
_SUMS = {
    "three dims": _Scatter((2, 3, 4), 0, (30,), span=3, out="transposed"),
    "no dims": _Scatter((), 0, ()),
    "no terms": _Scatter((3, 4), 1, (3, 0)),
    "narrow rows": _Scatter((9, 3), 0, (20, 3), (20, 1), scale=0.3, out="unaligned"),
    "batched rows": _Scatter((3, 200, 16), 1, (3, 9, 16), (3, 9, 1), places=4, scale=-1.7),
    "backwards": _Scatter((4, 3, 19), 2, (4, 2, 40), wraps=True, layout="reversed", out="reversed"),
    "one leaf": _Scatter((2, 1), 1, (2, 128), places=1),
    "leaves": _Scatter((5, 17), 0, (640, 17), places=5),
    "groups": _Scatter((3,), 0, (26_000,), places=2),
    "groups of rows": _Scatter((3, 16), 0, (9000, 16), (9000, 1), places=2),
}
_LARGE = {
    "threaded columns": _Scatter((300, 270), 0, (260, 270)),
    "threaded rows": _Scatter((40, 50), 1, (40, 2000), places=25),
    "windows": _Scatter((1_100_000,), 0, (30_000,), places=230),
    "empty windows": _Scatter((1_100_000,), 0, (300,), places=3),
    "threaded copies": _Scatter((50, 270), 0, (260, 270), (260, 1), reduce="last"),
}


def _on_host(new: Inputs) -> tuple[Any, ...]:
    arguments = list(_SHAPES["along rows"](new))
    arguments[4] = OnHost(arguments[4])
    return tuple(arguments)


def _spread(new: Inputs) -> tuple[Any, ...]:
    arguments = list(_Scatter((5, 9), 0, (2, 9))(new))
    arguments[6] = spread(arguments[6])
    return tuple(arguments)


def _joined(new: Inputs) -> tuple[Any, ...]:
    outer = _index(new, (3, 1, 5), 7, wraps=True).astype(new.dtype)
    return "index_put", outer, 7, laid_out(_index(new, (4, 5), 1 << 40), "transposed"), 1 << 40


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for variant, call in (_SHAPES | _SUMS).items():
            yield Case("_scatter", dtype, variant, call)
        for reduce in ("sum", "mean", "amax", "amin"):
            for variant in ("down columns", "whole rows", "leaves"):
                alone = reduce == "sum" or (variant == "whole rows") == (dtype == "float32")
                call = (_SHAPES | _SUMS)[variant]
                call = dataclasses.replace(call, reduce=reduce, include_self=not alone)
                yield Case("_scatter", dtype, f"{reduce}, {variant}", call)
        for variant in ("along rows", "down columns", "whole rows"):
            call = dataclasses.replace(_SHAPES[variant], reduce="prod")
            yield Case("_scatter", dtype, f"prod, {variant}", call)
    for variant, call in _LARGE.items():
        yield Case("_scatter", "float32", variant, call)
    for dtype in ("uint8", "bfloat16", "float32", "int64", "complex128"):
        for variant, call in _SHAPES.items():
            last = dataclasses.replace(call, reduce="last")
            yield Case("_scatter", dtype, f"last, {variant}", last)
    for dtype in ("bool", "int8", "int16", "int32", "int64"):
        yield Case("_scatter", dtype, "down columns", _SHAPES["down columns"])
    yield Case("_scatter", "float32", "index on the host", _on_host)
    yield Case("_scatter", "float32", "spread", _spread, sparse=True)
    for dtype in ("int32", "int64"):
        yield Case("_join_indices", dtype, "broadcast", _joined)
