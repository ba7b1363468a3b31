"""Convolutions and their gradients."""

import dataclasses
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

Sizes = tuple[int, ...]


@dataclasses.dataclass(frozen=True)
class _Layer:
    """The shapes of an input, a weight and their result, and the options."""

    input: Sizes
    weight: Sizes
    output: Sizes
    stride: Sizes = (1,)
    padding: Sizes = (0,)
    dilation: Sizes = (1,)
    transposed: bool = False
    output_padding: Sizes = (0,)
    groups: int = 1

    def options(self) -> tuple[Any, ...]:
        return dataclasses.astuple(self)[3:]


# These reach both directions of the CPU's lanes, its blocks and each way to copy one, and its
# depthwise tiles; the GPU's tiles and its single outputs, whole and by spans; leaves and groups.
_LAYERS = {
    "uneven": _Layer((2, 4, 7, 9), (6, 2, 2, 3), (2, 6, 3, 9), (3, 1), (1, 2), (1, 2), groups=2),
    "3×3": _Layer((2, 17, 6, 19), (18, 17, 3, 3), (2, 18, 6, 19), padding=(1,)),
    "1×1": _Layer((2, 20, 16, 16), (9, 20, 1, 1), (2, 9, 16, 16)),
    "1×1/2": _Layer((1, 33, 5, 35), (16, 33, 1, 1), (1, 16, 3, 18), (2,)),
    "7×7/2": _Layer((1, 3, 9, 37), (16, 3, 7, 7), (1, 16, 5, 19), (2,), (3,)),
    "patches": _Layer((2, 3, 8, 12), (17, 3, 4, 4), (2, 17, 2, 3), (4,)),
    "large tiles": _Layer((1, 2, 13, 21), (70, 2, 1, 2), (1, 70, 13, 20)),
    "largest tiles": _Layer((1, 2, 12, 22), (120, 2, 1, 2), (1, 120, 12, 21)),
    "deep": _Layer((1, 460, 2, 2), (8, 460, 3, 3), (1, 8, 2, 2), padding=(1,)),
    "deep and wide": _Layer((1, 2050, 194), (8, 2050, 2), (1, 8, 193)),
    "deep and long": _Layer((1, 2, 3600), (1, 2, 2050), (1, 1, 776), (2,)),
    "long": _Layer((2, 2, 4200), (3, 2, 2), (2, 3, 4191), dilation=(9,)),
    "volume": _Layer((2, 3, 3, 4, 5), (9, 3, 2, 3, 2), (2, 9, 4, 2, 3), (1, 2, 2), (1,)),
    "depthwise": _Layer((2, 19, 9, 8), (19, 1, 3, 3), (2, 19, 9, 8), padding=(1,), groups=19),
    "depthwise/2": _Layer((1, 5, 131, 130), (5, 1, 3, 2), (1, 5, 66, 66), (2,), (1,), groups=5),
    "depthwise, long": _Layer((1, 4, 1300), (4, 1, 4), (1, 4, 1303), padding=(3,), groups=4),
    "depthwise, far": _Layer((1, 4, 1300), (4, 1, 2), (1, 4, 100), dilation=(1200,), groups=4),
    "depthwise, too far": _Layer((1, 3, 17005), (3, 1, 2), (1, 3, 5), dilation=(17000,), groups=3),
    "depthwise, wide": _Layer((1, 4, 12, 12), (4, 1, 12, 11), (1, 4, 1, 2), groups=4),
    "depthwise volume": _Layer((1, 4, 3, 30, 31), (4, 1, 2, 2, 2), (1, 4, 2, 29, 30), groups=4),
    "transposed 5×5/2": _Layer(
        (1, 16, 3, 9), (16, 17, 5, 5), (1, 17, 6, 18), (2,), (2,), (1,), True, (1,)
    ),
    "transposed, gaps": _Layer((2, 4, 5), (4, 3, 2), (2, 6, 23), (4,), (0,), (6,), True, groups=2),
    "transposed, extra": _Layer((1, 2, 4), (2, 3, 3), (1, 3, 10), (1,), (1,), (3,), True, (2,)),
    "no samples": _Layer((0, 2, 4, 4), (3, 2, 3, 3), (0, 3, 2, 2)),
    "no channels": _Layer((1, 0, 4), (9, 0, 3), (1, 9, 2)),
}


def _values(new: Inputs, shape: Sizes, kind: str) -> Array:
    if kind == "tiny":  # Whose products underflow, to zeros of both signs.
        return new.uniform(*shape, exponent=np.finfo(new.dtype).minexp // 2 - 16)
    values = new.uniform(*shape)
    return new.spiked(values, 60) if kind == "specials" else laid_out(values, kind)


def _forward(layer: _Layer, kind: str, new: Inputs) -> tuple[Any, ...]:
    bias = None if kind in ("tiny", "sliced") else new.uniform(layer.output[1])
    operands = (_values(new, shape, kind) for shape in (layer.input, layer.weight))
    return *operands, bias, *layer.options(), kind == "channels last"


def _backward(layer: _Layer, kind: str, new: Inputs) -> tuple[Any, ...]:
    operands = (_values(new, shape, kind) for shape in (layer.output, layer.input, layer.weight))
    wanted = kind != "sliced", kind != "reversed", kind != "gapped"
    return *operands, *layer.options(), kind == "channels last", *wanted


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for name, layer in _LAYERS.items():
            if name.startswith("deep and"):  # The GPU's sums of several groups, in one block.
                if dtype == "float32":
                    yield Case("_convolution", dtype, name, partial(_forward, layer, "plain"))
                continue
            kinds = ["plain", "channels last"]
            kinds += ["specials"] if name in ("3×3", "deep") else []
            if name in ("uneven", "depthwise"):
                kinds += ["sliced", "reversed", "gapped", "unaligned", "specials", "tiny"]
            for kind in kinds:
                for operator, build in (
                    ("_convolution", _forward),
                    ("_convolution_backward", _backward),
                ):
                    yield Case(operator, dtype, f"{name}, {kind}", partial(build, layer, kind))
