"""Window functions, and the frequencies of a spectrum. They are rounded from float64."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._lowerings.formulas import Formula, Value
from samebits._lowerings.operands import cast, is_inexact
from samebits._lowerings.table import lowers


def _places(name: str, count: int, options: dict[str, Any]) -> tuple[Tensor, torch.dtype]:
    """The integers below `count` on the result's device, and the result's dtype."""
    dtype = options.get("dtype") or torch.get_default_dtype()
    if count < 0:
        raise BadValueError(f"{name}: the length must be at least 0, got {count}")
    if not is_inexact(dtype) or options.get("layout") not in (None, torch.strided):
        raise BadTypeError(f"{name}: the result must be dense and floating, got {name_of(dtype)}")
    return torch.arange(count, device=options.get("device")), dtype


def _window(name: str, shape: Callable[..., Value], *defaults: float) -> None:
    """`shape` takes the distance from the nearer end, with 1 at the centre, and two numbers."""
    formula = Formula(
        lambda k, span, a, b: shape(k.minimum(span - k) * 2 / span, a, b), torch.float64
    )

    @lowers(name, halves=True, complex=True)
    def run(length: int, periodic: bool = True, *numbers: float, **options: Any) -> Tensor:
        places, dtype = _places(name, length, options)
        if length == 1:
            return torch.ones_like(places, dtype=dtype)
        numbers = (*numbers, *defaults[len(numbers) :], 0, 0)[:2]
        return cast(formula(places, length if periodic else length - 1, *numbers), dtype)


def _cosine(distance: Value) -> Value:
    return (distance * math.pi).cos()


def _blackman(distance: Value, *_: Value) -> Value:
    """0.42 − 0.5 cos t + 0.08 cos 2t in factors, of which the first is 0 at the ends."""
    cosine = _cosine(distance)
    return (1 - cosine) * cosine.multiply_add(-0.16, 0.34)


def _kaiser(distance: Value, beta: Value, _: Value) -> Value:
    """From I₀(x) · exp(−x), which does not overflow."""
    top = abs(beta)
    x = top * (distance * (2 - distance)).sqrt()
    return x.i0(1) / top.i0(1) * (x - top).exp()


_window("bartlett_window", lambda distance, *_: distance)
_window("blackman_window", _blackman)
_window("kaiser_window", _kaiser, 12)
for _name, _weights in (("hann_window", (0.5, 0.5)), ("hamming_window", (0.54, 0.46))):
    _window(_name, lambda distance, alpha, beta: alpha - beta * _cosine(distance), *_weights)

_frequency = Formula(lambda k, count, spacing: k / (count * spacing), torch.float64)


@lowers("fft_fftfreq", halves=True, complex=True)
def _frequencies(count: int, spacing: float = 1, **options: Any) -> Tensor:
    places, dtype = _places("fftfreq", count, options)
    places[(count + 1) // 2 :] -= count
    return cast(_frequency(places, count, spacing), dtype)


@lowers("fft_rfftfreq", halves=True, complex=True)
def _real_frequencies(count: int, spacing: float = 1, **options: Any) -> Tensor:
    places, dtype = _places("rfftfreq", count if count < 0 else count // 2 + 1, options)
    return cast(_frequency(places, count, spacing), dtype)
