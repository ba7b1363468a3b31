"""arange, linspace, flip, roll, isclose and allclose."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch

import samebits
from benchmarks.row import Contest, Row

_SIZES = {"1 Ki": 1 << 10, "256 Ki": 1 << 18, "16 Mi": 1 << 24}


def _contest(
    name: str, args: tuple[Any, ...], in_numpy: Callable[..., Any] | None = None, **keywords: Any
) -> Contest:
    peers: dict[str, Callable[[], Any]] = {
        "torch": partial(getattr(torch, name), *args, **keywords)
    }
    if in_numpy is not None:
        arrays = [x.numpy() if isinstance(x, torch.Tensor) else x for x in args]
        peers["NumPy"] = partial(in_numpy, *arrays)
    return Contest(partial(getattr(samebits, name), *args, **keywords), peers)


def _close(name: str, count: int, device: str, numpy: bool) -> Contest:
    x = torch.randn(count, device=device)
    return _contest(name, (x, x.clone()), getattr(np, name) if numpy else None)


def _range(name: str, args: tuple[Any, ...], device: str, numpy: bool) -> Contest:
    in_numpy = partial(getattr(np, name), dtype=np.float32) if numpy else None
    where = {} if device == "cpu" else {"device": device}
    return _contest(name, args, in_numpy, dtype=torch.float32, **where)


def _vector(name: str, argument: Any, device: str) -> Contest:
    return _contest(name, (torch.randn(1024, device=device), argument))


def _flip_against_copy(side: int, dims: tuple[int, ...], device: str) -> Contest:
    x = torch.randn(side, side, device=device)
    peers: dict[str, Callable[[], Any]] = {"torch's copy": x.clone}
    if device == "cpu":
        peers["NumPy's copy"] = x.numpy().copy
    return Contest(
        partial(samebits.flip, x, dims),
        peers,
        lambda result: samebits.testing.assert_same_bits(result, x.flip(dims)),
    )


def _flip_channels(device: str) -> Contest:
    image = torch.randint(256, (1080, 1920, 3), dtype=torch.uint8, device=device)
    in_numpy = (lambda x, dims: np.flip(x, dims).copy()) if device == "cpu" else None
    return _contest("flip", (image, (2,)), in_numpy)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    on_cpu = device == "cpu"
    for size, count in _SIZES.items():
        prepare = partial(_close, "allclose", count, device, on_cpu)
        yield Row(f"allclose, {size}", prepare, 5 if on_cpu else 1, bytes_moved=8 * count)
    for size, target in (("256 Ki", 2), ("16 Mi", 1.2)):
        prepare = partial(_range, "arange", (_SIZES[size],), device, on_cpu)
        yield Row(f"arange, {size}", prepare, target if on_cpu else 1, bytes_moved=4 * _SIZES[size])
    for side in (512, 4096):
        for dim in (0, 1):
            prepare = partial(_flip_against_copy, side, (dim,), device)
            yield Row(f"flip, {side}², dim {dim}", prepare, 1 / 1.2, bytes_moved=8 * side**2)
    yield Row("flip, channels of 1080×1920×3", partial(_flip_channels, device), 8 if on_cpu else 1)
    yield Row("arange, 1 Ki", partial(_range, "arange", (1024,), device, False))
    yield Row("linspace, 1 Ki", partial(_range, "linspace", (0, 1, 1024), device, False))
    yield Row("flip, 1 Ki", partial(_vector, "flip", (0,), device))
    yield Row("roll, 1 Ki", partial(_vector, "roll", 3, device))
    yield Row("isclose, 1 Ki", partial(_close, "isclose", 1024, device, False))
