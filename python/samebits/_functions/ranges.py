"""Evenly spaced values."""

from typing import Any

from samebits._core.errors import BadTypeError
from samebits._functions.factory import create

_PLAIN = (int, float)


def _number(name: str, x: Any) -> Any:
    """A Python number for a NumPy scalar or a tensor of one element. Symbolic ones pass as is."""
    if isinstance(x, int | float) or not hasattr(x, "shape"):
        return x
    if any(size != 1 for size in x.shape):
        raise BadTypeError(f"{name}: expected a number, got a tensor of shape {tuple(x.shape)}")
    return x.item()


def arange(
    start: Any = None,
    end: Any = None,
    step: Any = 1,
    *,
    out: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """The values start + i · step that lie before `end`.

    Their number is ⌈(end − start) / step⌉ whatever the dtype or device: exactly for three integers,
    and else in float64, but at least 1 if `start` lies before `end`. Rounding can then let `end`
    appear, as in arange(1, 1.3, 0.1); `linspace` gives a set number of values.

    Value i is exact in an integer dtype. Otherwise it is fma(i, step, start) in float64, rounded
    once to the dtype.

    Args:
        start: The first value. Given alone it is `end`, and the first value is 0.
        end: Where the values stop.
        step: Their distance.
        out: Where to write the result, instead of a new tensor.
        dtype: An integer or floating one. One of NumPy's gives an array. By default it is that of
            `out`, int64 for three integers, or else torch's default.
        layout: Only `torch.strided`.
        device: By default that of `out`, or torch's default.
        requires_grad: Whether autograd is to record what is done with the result.

    Raises:
        Error: For a step that is zero or leads away from `end`, an argument that is not finite, a
            length above 2⁵³, a value that does not fit the dtype, or a fractional `start` or `step`
            with an integer dtype.

    Example:
        >>> samebits.arange(4)
        tensor([0, 1, 2, 3])
        >>> samebits.arange(1, 0, -0.25, dtype=np.float32).tolist()
        [1.0, 0.75, 0.5, 0.25]
    """
    if end is None:
        start, end = 0, start
    elif start is None:
        start = 0
    integral = type(start) is int and type(end) is int and type(step) is int
    if not (integral or (type(start) in _PLAIN and type(end) in _PLAIN and type(step) in _PLAIN)):
        start, end, step = (_number("arange", x) for x in (start, end, step))
        integral = all(hasattr(x, "__index__") for x in (start, end, step))
    return create("arange", (start, end, step), out, dtype, layout, device, requires_grad, integral)


def linspace(
    start: Any,
    end: Any,
    steps: int,
    *,
    out: Any = None,
    dtype: Any = None,
    layout: Any = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Any:
    """`steps` evenly spaced values from `start` to `end`.

    With n = steps and step = (end − start) / (n − 1), value i is fma(i, step, start) below the
    middle, fma(i − (n − 1), step, end) above it, and start/2 + end/2 at it. That is computed in
    float64, and then rounded once, or truncated for an integer dtype. So the values hit both ends,
    are monotone, and are symmetric if the range is. Finite ends never overflow.

    The keywords are those of `arange`, but the default dtype is always torch's.

    Raises:
        Error: For an end that is not finite or does not fit the dtype, or negative `steps`.

    Example:
        >>> samebits.linspace(-1, 1, 5).tolist()
        [-1.0, -0.5, 0.0, 0.5, 1.0]
    """
    if not (type(start) in _PLAIN and type(end) in _PLAIN and type(steps) is int):
        start, end, steps = (_number("linspace", x) for x in (start, end, steps))
    return create("linspace", (start, end, steps), out, dtype, layout, device, requires_grad)
