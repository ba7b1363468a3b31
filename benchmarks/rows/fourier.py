"""Fourier transforms and complex arithmetic under `reproducible()`, against stock torch."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, fft

from benchmarks.row import REPEATS, Contest, Row, in_one_block

_REAL, _COMPLEX = torch.float32, torch.complex64
_ROWS = 256, 1024
_CLIPS = 8, 16_000


@cache
def _window(device: torch.device) -> Tensor:
    return torch.ones(512, device=device)


def _stft(x: Tensor) -> Tensor:
    return torch.stft(x, 512, 128, window=_window(x.device), return_complex=True)


def _there_and_back(x: Tensor) -> Tensor:
    return torch.istft(_stft(x), 512, 128, window=_window(x.device))


def _gradient_of_magnitudes(x: Tensor) -> Any:
    x = x.detach().requires_grad_()
    return torch.autograd.grad(_stft(x).abs().mean(), x)


# Each with its input's shape and dtype, and the least speed that we aim for.
_WORK: list[tuple[str, Callable[[Tensor], Any], tuple[int, ...], torch.dtype, float]] = [
    ("rfft", fft.rfft, _ROWS, _REAL, 0.5),
    ("rfft in float64", fft.rfft, _ROWS, torch.float64, 0.2),
    ("rfft", fft.rfft, (256, 400), _REAL, 0.2),
    ("rfft", fft.rfft, (256, 1009), _REAL, 0.2),
    ("rfft", fft.rfft, (8192, 16), _REAL, 0.2),
    ("rfft", fft.rfft, (1, 1024), _REAL, 0.2),
    ("rfft", fft.rfft, (1, 1 << 20), _REAL, 0.2),
    ("irfft", fft.irfft, (256, 513), _COMPLEX, 0.2),
    ("fft", fft.fft, _ROWS, _COMPLEX, 0.2),
    ("fft2", fft.fft2, (8, 256, 256), _COMPLEX, 0.2),
    ("stft and istft", _there_and_back, _CLIPS, _REAL, 0.2),
    ("stft and abs, with backward", _gradient_of_magnitudes, _CLIPS, _REAL, 0.2),
    ("complex add", lambda z: z + z, _ROWS, _COMPLEX, 0.2),
    ("complex mul", lambda z: z * z, _ROWS, _COMPLEX, 0.2),
    ("complex div", lambda z: z[0] / z, _ROWS, _COMPLEX, 0.2),
    ("complex abs", torch.abs, _ROWS, _COMPLEX, 0.2),
    ("complex exp", torch.exp, _ROWS, _COMPLEX, 0.2),
    ("complex sum", lambda z: z.sum(1), _ROWS, _COMPLEX, 0.2),
    ("complex matmul", lambda z: z @ z, (512, 512), _COMPLEX, 0.2),
]


def _contest(work: Callable[[Tensor], Any], shape: Any, dtype: torch.dtype, device: str) -> Contest:
    torch.manual_seed(0)
    way = partial(work, torch.randn(shape, dtype=dtype, device=device))
    return in_one_block(way)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, work, shape, dtype, target in _WORK:
        prepare = partial(_contest, work, shape, dtype, device)
        label = f"{REPEATS} of {name}, {'×'.join(map(str, shape))}"
        yield Row(label, prepare, target if device == "cpu" else None)
