"""bfloat16 and float16: some float32 cases of the other families, with their inputs rounded."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits import _catalogue
from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import HALVES, Inputs, laid_out
from samebits._core import dtypes, native

Arguments = tuple[Any, ...]

_FUNCTIONS = ("exp", "expm1", "tanh", "sigmoid", "log", "erf", "sqrt", "elu")

# The operator, the variant, and the places of any arguments that stay float32.
_BORROWED: list[tuple[Any, ...]] = [
    *((name + way, "edges") for name in _FUNCTIONS for way in ("", "_backward")),
    *((name, "edges") for name in ("add", "multiply", "divide", "divide_by_count", "clip_scale")),
    *(("sum", each) for each in ("narrow columns", "apart", "edges, dim 1", "no terms", "0-dim")),
    ("mean", "long rows"),
    ("_nansum", "edges, dim 0"),
    *(("norm", f"p={p}, edges") for p in (1.0, 2.0, 2.5, float("inf"))),
    ("norm", "p=2.0"),
    ("norm", "p=2.0, hard, 45 along dim 1"),
    *(
        (name + way, variant)
        for name in ("softmax", "log_softmax")
        for way in ("", "_backward")
        for variant in ("edges", "edges, columns")
    ),
    ("layer_norm", "edges"),
    ("layer_norm", "hard", 2, 3),
    ("layer_norm_backward", "edges"),
    ("layer_norm_backward", "many rows", 3),
    ("_layer_norm", "long"),
    ("_layer_norm_backward", "long", 3, 4),
    ("embedding", "plain"),
    ("embedding", "int32, transposed"),
    ("embedding_backward", "many repeats"),
    *(
        (f"cross_entropy{way}", variant)
        for way in ("", "_backward")
        for variant in ("every option", "images", "edges", "probabilities, every option")
    ),
    ("sgd_step", "edges"),
    ("adam_step", "amsgrad"),
    *(("rand", each) for each in ("unit", "bounds", "narrow")),
    ("randn", "truncated"),
    ("dropout", "p=0.3, plain"),
    *(
        (f"_convolution{way}", f"{layer}, {layout}")
        for way in ("", "_backward")
        for layer in ("3×3", "deep", "depthwise", "large tiles", "uneven")
        for layout in ("plain", "channels last")
    ),
    *(("_convolution", f"{layer}, specials") for layer in ("3×3", "deep", "depthwise", "uneven")),
    ("lltm_cell", "step"),
    ("lltm", "ragged"),
    ("lltm_backward", "ragged", 3),
    ("lstm", "projected ragged, training"),
    ("lstm_backward", "projected ragged", 3),
    ("gru", "both ways"),
    ("gru_backward", "both ways", 3),
]


def _rounded(source: Case, kept: list[int], new: Inputs) -> Arguments:
    dtype = dtypes.name_of(new.dtype)

    def narrow(place: int, value: Any) -> Any:
        is_single = isinstance(value, np.ndarray) and value.dtype == np.float32
        return native.raw["cast"](value, dtype) if is_single and place not in kept else value

    arguments = source.build(Inputs(source.name, source.dtype))
    return tuple(narrow(*each) for each in enumerate(arguments))


def _key(new: Inputs) -> OnHost:
    return OnHost(new.words(2).view(np.int64))


def _loss(new: Inputs) -> Arguments:
    return new.uniform(17, 2100), (new.words(17) % 2100).astype(np.int64), None, 0, "none", 0.0


def _negative(new: Inputs, *shape: int) -> Any:
    return (new.uniform(*shape).view(np.uint16) | 0xA000).view(new.dtype)


# A CPU's thread widens these in several pieces.
_LARGE: dict[str, Callable[[Inputs], Arguments]] = {
    "softmax": lambda new: (new.uniform(2, 600, 60, exponent=3), 1),
    "log_softmax_backward": lambda new: (new.uniform(17, 2100), new.uniform(17, 2100), 1),
    "_layer_norm": lambda new: (new.uniform(17, 2100), (2100,), None, None, 1e-5),
    "layer_norm_backward": lambda new: (
        *map(new.uniform, (17, 17), (2100, 2100)),
        *((2100,), new.uniform(2100), 1e-5, True, True),
    ),
    "cross_entropy": _loss,
    "cross_entropy_backward": lambda new: (new.uniform(17), *_loss(new), False),
    "dropout": lambda new: (new.uniform(33_001), _key(new), 0.3),
    "mean": lambda new: (laid_out(new.uniform(3, 45_001), "transposed"), (), False),
    "_extreme": lambda new: (_negative(new, 135_001), (), False, True, "amax"),
}


def _bounds(low: float, high: float, new: Inputs) -> Arguments:
    return _key(new), (999,), low, high, new.like()


def cases() -> Iterator[Case]:
    """The family's cases."""
    others = [each for each in _catalogue.FAMILIES if each != "halves"]
    sources = {case.name: case for case in _catalogue.cases(*others)}
    for dtype in HALVES:
        for operator, variant, *kept in _BORROWED:
            source = sources[f"{operator}/float32/{variant}"]
            build = partial(_rounded, source, kept)
            yield Case(operator, dtype, variant, build, pinned=source.pinned)
        for low, high in ((-1.02, -1.0), (-1e-7, 0.0)):
            yield Case("rand", dtype, f"up to {high}", partial(_bounds, low, high))
    for operator, large in _LARGE.items():
        yield Case(operator, "bfloat16", "in pieces", large)
