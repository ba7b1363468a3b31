"""The recurrent layers, forward and backward."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import FLOATS, Inputs, laid_out
from samebits._core import native

_GATES = {"lltm": 3, "lstm": 4, "gru": 3}


@dataclasses.dataclass(frozen=True)
class _Layer:
    steps: int | None  # None for a single step.
    batch: int
    features: int
    units: int
    lengths: tuple[int, ...] | None = None
    packed: bool = False
    batch_first: bool = False
    bare: bool = False  # No first state, no gradient but the output's, and no bias if it can.
    directions: int = 1
    projection: int = 0
    layout: str = "plain"
    spiked: bool = False


_LENGTHS = (2, 0, 5, 1, 5, 3, 0, 4, 2, 2, 1)

_FOR_ALL = {
    "small": _Layer(3, 2, 5, 7),
    "step": _Layer(None, 9, 4, 17),
    "two leaves": _Layer(2, 1, 130, 44),
    "ragged": _Layer(6, 11, 3, 9, lengths=_LENGTHS, batch_first=True),
    "specials": _Layer(2, 12, 2, 5, spiked=True),
    # Past the emulated GPU's shared memory, and enough for threads to split the units.
    "wide": _Layer(2, 3, 2, 210, lengths=(2, 1, 2)),
}
_MORE = {
    "lltm": {
        "no steps": _Layer(0, 2, 3, 4),
        "no rows": _Layer(3, 0, 3, 4),
        "no features": _Layer(2, 2, 0, 4),
        "all empty": _Layer(2, 2, 3, 4, lengths=(0, 0)),
        "bare": _Layer(3, 2, 5, 7, bare=True),
        "gapped": _Layer(3, 2, 5, 19, layout="gapped"),
        "transposed": _Layer(2, 3, 5, 19, layout="transposed"),
        "wide step": _Layer(None, 4, 9, 210),
        "long": _Layer(51, 1, 2, 3),
    },
    "lstm": {
        "packed": _Layer(
            5, 9, 3, 6, lengths=tuple(filter(None, _LENGTHS)), packed=True, directions=2
        ),
        "projected": _Layer(3, 2, 5, 18, projection=7, bare=True),
        "projected ragged": _Layer(5, 11, 3, 9, lengths=_LENGTHS, directions=2, projection=4),
        "projected wide": _Layer(2, 3, 2, 210, projection=130),
    },
    "gru": {
        "both ways": _Layer(5, 11, 3, 9, lengths=_LENGTHS, directions=2),
        "bare": _Layer(3, 2, 5, 7, bare=True, directions=2, layout="reversed"),
    },
}


def _layout(layer: _Layer) -> tuple[Any, ...]:
    if layer.lengths is None:
        return None, None, None, layer.batch_first
    lengths = np.array(layer.lengths, np.int64)
    if not layer.packed:
        return OnHost(lengths), None, None, layer.batch_first
    batch_sizes = (lengths > np.arange(lengths.max())[:, None]).sum(1)
    places = np.argsort(np.argsort(-lengths, kind="stable"))
    return None, OnHost(batch_sizes), OnHost(places), False


def _weights(cell: str, layer: _Layer, new: Inputs) -> list[Any]:
    rows, width = _GATES[cell] * layer.units, layer.projection or layer.units
    exponent = 1 - (layer.features + width).bit_length() // 2

    def draw(*shape: int) -> Any:
        flat = len(shape) == 1 and layer.layout == "transposed"
        return laid_out(new.uniform(*shape, exponent=exponent), "plain" if flat else layer.layout)

    if cell == "lltm":
        return [draw(rows, width + layer.features), draw(rows)]
    weights: list[Any] = []
    for _ in range(layer.directions):
        weights += [draw(rows, layer.features), draw(rows, width)]
        weights += [None, None] if layer.bare else [draw(rows), draw(rows)]
        weights.append(draw(width, layer.units) if layer.projection else None)
    return weights + [None] * (10 - len(weights))


def _values(cell: str, layer: _Layer, features: int, new: Inputs) -> list[Any]:
    """A sequence, h and c: the arguments of forward, or the gradients of its results."""
    leading: tuple[int, ...] = (layer.batch,)
    state = leading
    if layer.steps is not None:
        leading = (layer.batch, layer.steps) if layer.batch_first else (layer.steps, layer.batch)
        leading = (sum(layer.lengths),) if layer.packed and layer.lengths else leading
        state = state if cell == "lltm" else (layer.directions, layer.batch)
    shapes = (*leading, features), (*state, layer.projection or layer.units), (*state, layer.units)
    arrays = [new.uniform(*shape, exponent=1) for shape in shapes]
    arrays = [laid_out(new.spiked(a, 20) if layer.spiked else a, layer.layout) for a in arrays]
    return [
        arrays[0],
        None if layer.bare else arrays[1],
        None if layer.bare or cell == "gru" else arrays[2],
    ]


def _operator(cell: str, layer: _Layer) -> str:
    return "lltm_cell" if cell == "lltm" and layer.steps is None else cell


def forward_arguments(cell: str, layer: _Layer, keep: bool, new: Inputs) -> tuple[Any, ...]:
    """Those of a layer's forward operator."""
    layout = () if _operator(cell, layer) == "lltm_cell" else _layout(layer)
    return *_values(cell, layer, layer.features, new), *_weights(cell, layer, new), *layout, keep


def _backward(cell: str, layer: _Layer, new: Inputs) -> tuple[Any, ...]:
    forward = forward_arguments(cell, layer, True, new)
    on_cpu = [each.array if isinstance(each, OnHost) else each for each in forward]
    saved = native.raw[_operator(cell, layer)](*on_cpu)[3]
    grads = _values(cell, layer, layer.directions * (layer.projection or layer.units), new)
    grads[0] = None if layer.steps is None else grads[0]
    weights = forward[3 : 5 if cell == "lltm" else 13]
    return *grads, saved, True, True, forward[0], *weights, *_layout(layer)


def layers() -> Iterator[tuple[str, str, str, _Layer]]:
    """The cell, dtype, variant and sizes of each layer."""
    for cell in _GATES:
        for dtype in FLOATS:
            for variant, layer in (_FOR_ALL | _MORE[cell]).items():
                yield cell, dtype, variant, layer
    # More rows than the GPU's chunk, a CPU thread's band, and a group of the weights' gradients.
    yield "gru", "float32", "many rows", _Layer(3, 2050, 1, 1)
    yield "gru", "float32", "packed wide", _Layer(2, 3, 2, 210, lengths=(2, 1, 2), packed=True)
    # A GPU's block has more pairs of a row and a unit than threads, and then many leaves.
    yield "lltm", "float32", "many pairs", _Layer(2, 8, 2, 70)
    yield "lstm", "float32", "eight leaves", _Layer(2, 1, 1, 230)


def cases() -> Iterator[Case]:
    """The family's cases."""
    for cell, dtype, variant, layer in layers():
        yield Case(
            _operator(cell, layer), dtype, variant, partial(forward_arguments, cell, layer, False)
        )
        yield Case(f"{cell}_backward", dtype, variant, partial(_backward, cell, layer))
        if variant in ("ragged", "wide", "projected ragged", "specials"):
            training = partial(forward_arguments, cell, layer, True)
            yield Case(cell, dtype, f"{variant}, training", training, pinned=3)
