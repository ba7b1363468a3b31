"""The optimizers' steps."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, laid_out

# first, lr, momentum, dampening, weight_decay, nesterov, maximize.
_SGD = {
    "plain": (False, 0.1, 0.0, 0.0, 0.0, False, False),
    "first": (True, 0.1, 0.9, 0.2, 0.01, False, False),
    "dampened": (False, 0.1, 0.9, 0.2, 0.0, False, True),
    "edges": (False, 0.1, 0.9, 0.0, 0.01, True, False),
}
# step, lr, beta1, beta2, eps, weight_decay, decoupled_weight_decay, maximize.
_ADAM = {
    "plain": (1, 1e-3, 0.9, 0.999, 1e-8, 0.0, False, False),
    "threaded": (77, 1e-2, 0.9, 0.999, 1e-8, 0.1, True, False),
    "amsgrad": (1234, 0.3, 0.8, 0.99, 1e-3, 0.1, False, True),
    "edges": (10**6, 1e-2, 0.9, 0.999, 1e-8, 0.1, True, False),
}


def _values(variant: str, new: Inputs) -> Array:
    values = new.uniform(3, 5501 if variant == "threaded" else 67)
    if variant != "edges":
        return values
    values = new.spiked(values, 20)
    values[np.abs(values) == np.finfo(new.dtype).max] = 0  # They would only overflow.
    return laid_out(values, "transposed")


def _sgd(variant: str, new: Inputs) -> tuple[Any, ...]:
    param, grad, buffer = (_values(variant, new) for _ in range(3))
    return param, grad, None if variant == "plain" else buffer, *_SGD[variant]


def _adam(variant: str, new: Inputs) -> tuple[Any, ...]:
    param, grad, mean, square, largest = (_values(variant, new) for _ in range(5))
    kept = np.abs(largest) if variant in ("amsgrad", "edges") else None
    return param, grad, mean, np.abs(square), kept, *_ADAM[variant]


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for variant in _SGD:
            yield Case("sgd_step", dtype, variant, partial(_sgd, variant))
        for variant in _ADAM:
            yield Case("adam_step", dtype, variant, partial(_adam, variant))
