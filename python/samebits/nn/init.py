"""`torch.nn.init`, with the same bits everywhere.

Each function fills a tensor in place, without recording a gradient, and returns it. The random ones
take any floating dtype, and a `generator` as `samebits.rand` does.
"""

import fractions as _fractions
import math as _math
import typing as _typing

import torch as _torch

from samebits._core import dtypes as _dtypes
from samebits._core import errors as _errors
from samebits._core import exact as _exact
from samebits._functions import calls as _calls
from samebits._functions import matmul as _matmul
from samebits._functions import random as _random

__all__ = [
    "calculate_gain",
    "constant_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_Tensor: _typing.TypeAlias = _torch.Tensor
_Fraction: _typing.TypeAlias = _fractions.Fraction
_Any: _typing.TypeAlias = _typing.Any

_LINEAR = ["linear", "sigmoid"] + [f"conv{t}{n}d" for t in ("", "_transpose") for n in (1, 2, 3)]
_SQUARED_GAINS = dict.fromkeys(_LINEAR, _Fraction(1)) | {
    "tanh": _Fraction(25, 9),
    "relu": _Fraction(2),
    "selu": _Fraction(9, 16),
}


def _draw(name: str, tensor: _Tensor, generator: _Any, *scalars: float | None) -> _Tensor:
    if not tensor.is_meta:
        out = tensor.detach()
        key = _random.draw_key(name, generator, for_torch=True)
        _calls.call_into(out, name, key, out.shape, *scalars, out.new_empty(0))
    return tensor


def _round_into(tensor: _Tensor, doubles: _Tensor) -> _Tensor:
    tensor.detach().copy_(_calls.call("cast", doubles, _dtypes.name_of(tensor.dtype)))
    return tensor


def _number(value: float, tensor: _Tensor) -> _Tensor:
    return _torch.tensor(value, dtype=_torch.float64, device=tensor.device)


def constant_(tensor: _Tensor, val: float) -> _Tensor:
    """The nearest number to `val`.

    Example:
        >>> samebits.nn.init.constant_(torch.empty(2), 0.5).tolist()
        [0.5, 0.5]
    """
    if tensor.is_floating_point():
        return _round_into(tensor, _number(val, tensor))
    return _torch.nn.init.constant_(tensor, val)


def ones_(tensor: _Tensor) -> _Tensor:
    """Ones.

    Example:
        >>> samebits.nn.init.ones_(torch.empty(2)).tolist()
        [1.0, 1.0]
    """
    return _torch.nn.init.ones_(tensor)


def zeros_(tensor: _Tensor) -> _Tensor:
    """Zeros.

    Example:
        >>> samebits.nn.init.zeros_(torch.empty(2)).tolist()
        [0.0, 0.0]
    """
    return _torch.nn.init.zeros_(tensor)


def eye_(tensor: _Tensor) -> _Tensor:
    """The identity matrix.

    Example:
        >>> samebits.nn.init.eye_(torch.empty(2, 2)).tolist()
        [[1.0, 0.0], [0.0, 1.0]]
    """
    return _torch.nn.init.eye_(tensor)


def uniform_(tensor: _Tensor, a: float = 0.0, b: float = 1.0, generator: _Any = None) -> _Tensor:
    """Uniform in [a, b).

    Example:
        >>> samebits.nn.init.uniform_(torch.empty(1000), 2, 3).floor().unique().tolist()
        [2.0]
    """
    return _draw("rand", tensor, generator, a, b)


def normal_(
    tensor: _Tensor, mean: float = 0.0, std: float = 1.0, generator: _Any = None
) -> _Tensor:
    """Normal.

    Example:
        >>> round(samebits.nn.init.normal_(torch.empty(100_000)).std().item(), 1)
        1.0
    """
    return _draw("randn", tensor, generator, mean, std, None, None)


def trunc_normal_(
    tensor: _Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: _Any = None,
) -> _Tensor:
    """Normal, but only within [a, b]. The values grow coarse if that is far out in a tail.

    Example:
        >>> bool(samebits.nn.init.trunc_normal_(torch.empty(1000)).abs().max() <= 2)
        True
    """
    return _draw("randn", tensor, generator, mean, std, a, b)


def _square(name: str, number: float) -> _Fraction:
    if not _math.isfinite(number):
        raise _errors.BadValueError(f"{name} must be finite, got {number}")
    return _Fraction(float(number)) ** 2


def _squared_gain(nonlinearity: str, slope: float | None) -> _Fraction:
    if nonlinearity == "leaky_relu":
        return 2 / (1 + _square("calculate_gain: the slope", 0.01 if slope is None else slope))
    if nonlinearity not in _SQUARED_GAINS:
        raise _errors.BadValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _SQUARED_GAINS[nonlinearity]


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The gain that torch recommends for a nonlinearity. `param` is a leaky ReLU's slope.

    Example:
        >>> samebits.nn.init.calculate_gain("relu")
        1.4142135623730951
    """
    return _exact.root(_squared_gain(nonlinearity, param))


def _fans(name: str, tensor: _Tensor) -> dict[str, int]:
    if tensor.dim() < 2:
        raise _errors.BadValueError(
            f"{name}: tensor must have at least 2 dims, got shape {tuple(tensor.shape)}"
        )
    field = _math.prod(tensor.shape[2:])
    # An empty tensor takes any variance.
    return {"fan_in": max(tensor.shape[1] * field, 1), "fan_out": max(tensor.shape[0] * field, 1)}


def _xavier_variance(name: str, tensor: _Tensor, gain: float) -> _Fraction:
    return 2 * _square(f"{name}: gain", gain) / sum(_fans(name, tensor).values())


def _kaiming_variance(name: str, tensor: _Tensor, a: float, mode: str, kind: str) -> _Fraction:
    fans = _fans(name, tensor)
    if mode.lower() not in fans:
        raise _errors.BadValueError(f"{name}: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return _squared_gain(kind, a) / fans[mode.lower()]


def _uniform_with(variance: _Fraction, tensor: _Tensor, generator: _Any) -> _Tensor:
    bound = _exact.root(3 * variance)
    return uniform_(tensor, -bound, bound, generator)


def xavier_uniform_(tensor: _Tensor, gain: float = 1.0, generator: _Any = None) -> _Tensor:
    """Uniform about 0, with a variance of 2 · gain² / (fan_in + fan_out).

    Example:
        >>> round(samebits.nn.init.xavier_uniform_(torch.empty(100, 100)).std().item(), 1)
        0.1
    """
    return _uniform_with(_xavier_variance("xavier_uniform_", tensor, gain), tensor, generator)


def xavier_normal_(tensor: _Tensor, gain: float = 1.0, generator: _Any = None) -> _Tensor:
    """Normal about 0, with a variance of 2 · gain² / (fan_in + fan_out).

    Example:
        >>> round(samebits.nn.init.xavier_normal_(torch.empty(100, 100)).std().item(), 1)
        0.1
    """
    variance = _xavier_variance("xavier_normal_", tensor, gain)
    return normal_(tensor, 0.0, _exact.root(variance), generator)


def kaiming_uniform_(
    tensor: _Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _Any = None,
) -> _Tensor:
    """Uniform about 0, with a variance of gain² / fan.

    Example:
        >>> round(samebits.nn.init.kaiming_uniform_(torch.empty(100, 50)).std().item(), 1)
        0.2
    """
    variance = _kaiming_variance("kaiming_uniform_", tensor, a, mode, nonlinearity)
    return _uniform_with(variance, tensor, generator)


def kaiming_normal_(
    tensor: _Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: _Any = None,
) -> _Tensor:
    """Normal about 0, with a variance of gain² / fan.

    Example:
        >>> round(samebits.nn.init.kaiming_normal_(torch.empty(100, 50)).std().item(), 1)
        0.2
    """
    variance = _kaiming_variance("kaiming_normal_", tensor, a, mode, nonlinearity)
    return normal_(tensor, 0.0, _exact.root(variance), generator)


def orthogonal_(tensor: _Tensor, gain: float = 1, generator: _Any = None) -> _Tensor:
    """`gain` times a random matrix with orthonormal rows, or columns if it has fewer of those.

    Dims after the first are flattened. It is Gram–Schmidt on normal numbers, in float64.

    Example:
        >>> round(samebits.nn.init.orthogonal_(torch.empty(3, 5))[0].norm().item(), 5)
        1.0
    """
    _fans("orthogonal_", tensor)
    if tensor.numel() == 0 or tensor.is_meta:
        return tensor
    call, matmul = _calls.call, _matmul.matmul
    shape = len(tensor), tensor.numel() // len(tensor)
    basis = normal_(tensor.new_empty(sorted(shape), dtype=_torch.float64), generator=generator)
    minus_one = _number(-1.0, tensor)
    for index, row in enumerate(basis):
        for _ in range(2):  # The second pass removes what rounding left of the first.
            shares = call("multiply", matmul(basis[:index], row), minus_one)
            row.copy_(call("add", row, matmul(shares, basis[:index])))
        row.copy_(call("divide", row, call("norm", row, 2.0, [], False)))
    basis = call("multiply", basis if shape[0] <= shape[1] else basis.T, _number(gain, tensor))
    return _round_into(tensor, basis.view(tensor.shape))
