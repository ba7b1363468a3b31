"""Elementwise functions."""

from typing import Any

import numpy as np

from samebits._core.types import Array
from samebits._functions.calls import call, call_into


def exp(input: Array, *, out: Array | None = None) -> Array:
    """eˣ for each element, within 1.5 ULP.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.exp(np.array([0.0, 1.0]))
        array([1.        , 2.71828183])
    """
    result: Array = call("exp", input) if out is None else call_into(out, "exp", input)
    return result


def expm1(input: Array, *, out: Array | None = None) -> Array:
    """eˣ − 1 for each element, within 1.5 ULP even where x is tiny.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.expm1(np.array([1e-20, -50.0])).tolist()
        [1e-20, -1.0]
    """
    result: Array = call("expm1", input) if out is None else call_into(out, "expm1", input)
    return result


def tanh(input: Array, *, out: Array | None = None) -> Array:
    """The hyperbolic tangent of each element, within 2.5 ULP.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.tanh(torch.tensor([0.0, 0.5, -20.0])).tolist()
        [0.0, 0.46211716532707214, -1.0]
    """
    result: Array = call("tanh", input) if out is None else call_into(out, "tanh", input)
    return result


def sigmoid(input: Array, *, out: Array | None = None) -> Array:
    """1 / (1 + e⁻ˣ) for each element, within 2.5 ULP.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.sigmoid(torch.tensor([0.0, 100.0])).tolist()
        [0.5, 1.0]
    """
    result: Array = call("sigmoid", input) if out is None else call_into(out, "sigmoid", input)
    return result


def elu(input: Array, alpha: float = 1.0, inplace: bool = False) -> Array:
    """The exponential linear unit: x where x > 0, and alpha · expm1(x) elsewhere.

    Args:
        input: Floating, of any shape.
        alpha: Rounded to the input's dtype.
        inplace: Whether to write the result to `input`, and return that.

    Example:
        >>> samebits.elu(torch.tensor([2.0, -50.0]), alpha=0.5).tolist()
        [2.0, -0.5]
    """
    result: Any
    if not inplace:
        result = call("elu", input, alpha)
    elif getattr(input, "requires_grad", False) and not isinstance(input, np.ndarray):
        result = input.copy_(call("elu", input.clone(), alpha))  # Backward needs the old values.
    else:
        result = call_into(input, "elu", input, alpha)
    return result  # type: ignore[no-any-return]


def log(input: Array, *, out: Array | None = None) -> Array:
    """The natural logarithm of each element, within 1.5 ULP.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.log(np.array([1.0, 2.0, 0.0, -1.0])).tolist()
        [0.0, 0.6931471805599453, -inf, nan]
    """
    result: Array = call("log", input) if out is None else call_into(out, "log", input)
    return result


def erf(input: Array, *, out: Array | None = None) -> Array:
    """The error function of each element, within 2.5 ULP.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.erf(torch.tensor([0.0, -10.0])).tolist()
        [0.0, -1.0]
    """
    result: Array = call("erf", input) if out is None else call_into(out, "erf", input)
    return result


def sqrt(input: Array, *, out: Array | None = None) -> Array:
    """The square root of each element, correctly rounded.

    Args:
        input: Floating, of any shape.
        out: Where to write the result, instead of a new array.

    Example:
        >>> samebits.sqrt(np.array([9.0, 2.0])).tolist()
        [3.0, 1.4142135623730951]
    """
    result: Array = call("sqrt", input) if out is None else call_into(out, "sqrt", input)
    return result
