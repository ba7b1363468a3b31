"""The passes of batch norm."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Shape = tuple[int, ...]

# On both sides of a register, of the lanes, of four laps through them and of a block.
_SHAPES = [(3, 5, 7), (2, 19, 9, 8), (133, 3), (3, 2, 2801), (2, 530, 1), (0, 3, 2), (2, 0, 2)]

# The tensors' layout, and whether they are read with their channels last.
_LAYOUTS = [("plain", False), ("channels last", True), ("sliced", True), ("specials", False)]


def _image(new: Inputs, shape: Shape, layout: str) -> Array:
    values = new.uniform(*shape)
    return new.spiked(values, 300) if layout == "specials" else laid_out(values, layout)


def _sums(shape: Shape, layout: str, last: bool, given: str, new: Inputs) -> tuple[Any, ...]:
    x, count = _image(new, shape, layout), shape[1]
    numbers = (None, None) if given == "least" else (new.uniform(count), new.uniform(count))
    grad = _image(new, shape, layout) if given == "grad" else None
    wanted = {"some": new.words(count) % 3 > 0, "none": new.words(count) < 0}.get(given)
    return x, last, *numbers, grad, wanted


def _lines(shape: Shape, layout: str, last: bool, given: str, new: Inputs) -> tuple[Any, ...]:
    x = _image(new, shape, layout)
    unit, centre, slope, offset, factor = new.uniform(5, shape[1])
    if given == "least":
        return x, last, None, centre, slope, None, None, None
    return x, last, unit, centre, slope, offset, _image(new, shape, layout), factor


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for shape in _SHAPES:
            for layout, last in _LAYOUTS if shape[0] == 3 else _LAYOUTS[:2]:
                for given in ("least", "grad", "some", "none")[: 4 if shape[1] == 5 else 2]:
                    variant, how = f"{shape}, {layout}, {given}", (shape, layout, last, given)
                    yield Case("_channel_sums", dtype, variant, partial(_sums, *how))
                    if given in ("least", "grad"):
                        yield Case("_channel_lines", dtype, variant, partial(_lines, *how))
