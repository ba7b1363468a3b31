"""The elementwise functions and their derivatives."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out, spread

_PLAIN = ("exp", "expm1", "tanh", "sigmoid", "log", "erf", "sqrt")
_SCALARS = dict.fromkeys(_PLAIN, ()) | {"elu": (1.3,)}


def _ranges(new: Inputs) -> Array:
    """Every branch of the formulas, up to overflow and gradual underflow in both precisions."""
    return np.concatenate([new.uniform(401, exponent=e) for e in (-62, -24, -3, 0, 2, 5, 7, 10)])


_VALUES: dict[str, Callable[[Inputs], Array]] = {
    "ranges": _ranges,
    "edges": lambda new: np.concatenate([new.specials(), new.subnormal(30), new.bits(999)]),
    "one": lambda new: new.uniform(),
    "strided": lambda new: laid_out(new.uniform(3, 21, 19, exponent=3), "transposed"),
}

# These try the machinery around a formula, which is the same for all.
_MORE_VALUES: dict[str, Callable[[Inputs], Array]] = {
    "empty": lambda new: new.uniform(3, 0),
    "threaded": lambda new: new.uniform(41_003, exponent=2),
    "offset": lambda new: laid_out(new.uniform(67), "offset"),
    "unaligned": lambda new: laid_out(new.uniform(67), "unaligned"),
    "reversed": lambda new: laid_out(new.uniform(5, 300), "reversed"),
    "broadcast": lambda new: np.broadcast_to(new.uniform(4, 1, 33), (4, 9, 33)),
    "spread": lambda new: spread(new.uniform(2, 11)),
}


def _forward(name: str, values: Callable[[Inputs], Array], new: Inputs) -> tuple[Any, ...]:
    return values(new), *_SCALARS[name]


def _backward(name: str, values: Callable[[Inputs], Array], new: Inputs) -> tuple[Any, ...]:
    kept = values(new)
    return new.spiked(new.uniform(*kept.shape), 50), kept, *_SCALARS[name]


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for name in _SCALARS:
            for variant, values in (_VALUES | (_MORE_VALUES if name == "tanh" else {})).items():
                sparse = variant == "spread"
                yield Case(name, dtype, variant, partial(_forward, name, values), sparse)
                backward = partial(_backward, name, values)
                yield Case(f"{name}_backward", dtype, variant, backward, sparse)
