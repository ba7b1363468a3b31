"""Whether numbers are close."""

from typing import Any

import numpy as np

from samebits._core.types import Array
from samebits._functions.calls import call


def _values(x: Any) -> Any:
    """An answer has no gradient, so autograd need not see the call."""
    if getattr(x, "requires_grad", False):
        return x.detach()
    return np.asarray(x) if isinstance(x, np.generic) else x


def isclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Array:
    """For each pair of elements, whether a = b, or both are finite and |a − b| ≤ atol + rtol · |b|.

    The two may have any dtypes, and neither is rounded. Floats of up to 32 bits are judged in
    float32, and all else in float64. The difference of two integers is exact, and no overflow
    changes an answer.

    Args:
        input: The values a.
        other: The values b. The two shapes broadcast.
        rtol: The relative tolerance.
        atol: The absolute tolerance.
        equal_nan: Whether two NaNs are close.

    Raises:
        Error: For a negative or NaN tolerance, or shapes that do not broadcast.

    Example:
        >>> samebits.isclose(torch.tensor([1.0, 2.0]), torch.tensor(1.000001)).tolist()
        [True, False]
    """
    result: Array = call("isclose", _values(input), _values(other), rtol, atol, equal_nan)
    return result


def allclose(
    input: Array, other: Array, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds for all pairs: a = b, or |a − b| ≤ atol + rtol · |b| and is finite.

    It makes one pass with no temporaries, and stops at a mismatch. On a GPU it waits for the
    answer. The arguments and errors are those of `isclose`.

    Example:
        >>> samebits.allclose(np.float16([1, 2]), np.int64([1, 2]))
        True
    """
    answer = call("allclose", _values(input), _values(other), rtol, atol, equal_nan)
    return answer if type(answer) is bool else answer.item()  # torch.library gives a tensor.
