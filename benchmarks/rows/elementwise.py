"""Elementwise functions, and the cost of a call."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import samebits
from benchmarks.row import Contest, Row

_NUMPY: dict[str, Callable[[Any], Any]] = {
    "exp": np.exp,
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
}


def _function(name: str, count: int, dtype: torch.dtype, device: str, numpy: bool) -> Contest:
    x = torch.randn(count, dtype=dtype, device=device)
    peers: dict[str, Callable[[], Any]] = {"torch": partial(getattr(torch, name), x)}
    if numpy:
        peers["NumPy"] = partial(_NUMPY[name], x.numpy())
    return Contest(partial(getattr(samebits, name), x), peers)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    count, size = (1 << 18, "256 Ki") if on_cpu else (1 << 26, "64 Mi")
    for dtype, suffix in ((torch.float32, ""), (torch.float64, ", float64")):
        for name in _NUMPY:
            yield Row(
                f"{name}, {size}{suffix}",
                partial(_function, name, count, dtype, device, on_cpu),
                target=1 if on_cpu else None,
                bytes_moved=2 * count * dtype.itemsize,
                target_share=None if on_cpu else 0.85,
            )
    yield Row("tanh, 8 elements", partial(_function, "tanh", 8, torch.float32, device, False))
