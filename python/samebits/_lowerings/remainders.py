"""`fmod` and `remainder`, which torch's second derivative of a reflected `grid_sample` calls."""

from typing import Any

import torch

from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.operands import require
from samebits._lowerings.table import lowers

# A third of the exponent of each multiple of the divisor that is taken away, from the largest.
# One step's quotient has fewer digits than the dtype, and the steps span its whole range.
_THIRDS = {torch.float32: range(91, -1, -7), torch.float64: range(697, -1, -17)}


def _less_multiples(x: Value, divisor: Value, third: Value) -> Value:
    unit = abs(divisor) * third * third * third
    # The quotient may have been rounded up to an integer, but the difference is exact.
    rest = (-(abs(x) / unit).floor()).multiply_add(unit, abs(x))
    return where(abs(x) < unit, x, where(rest < 0, rest + unit, rest).copysign(x))


_reduced = Formula(_less_multiples)


@lowers("fmod", integers=True)
def _fmod(input: Any, other: Any) -> Any:
    dtype = require(torch.result_type(input, other))
    for third in _THIRDS[dtype]:
        input = _reduced.using(dtype)(input, other, float(1 << third))
    return input


_with_the_sign_of = Formula(lambda x, b: where(x * Value("copysign", 1, b) < 0, x + b, x))


@lowers("remainder", integers=True)
def _remainder(input: Any, other: Any) -> Any:
    rest = _fmod(input, other)
    return _with_the_sign_of.using(rest.dtype)(rest, other)
