"""arange and linspace in rational arithmetic."""

import math
from fractions import Fraction

from samebits._core import dtypes

# The digits and the lowest exponent of a unit in the last place.
FORMATS = {
    "float16": (11, -24),
    "bfloat16": (8, -133),
    "float32": (24, -149),
    "float64": (53, -1074),
}


def rounded(x, dtype="float64"):
    """The nearest value of a format that has no largest one."""
    digits, lowest = FORMATS[dtype]
    x = Fraction(x)
    exponent = x.numerator.bit_length() - x.denominator.bit_length()
    exponent += abs(x) >= Fraction(2) ** exponent
    unit = Fraction(2) ** max(exponent - digits, lowest)
    return round(x / unit) * unit


def length(start, end, step):
    if all(isinstance(x, int) for x in (start, end, step)):
        return math.ceil(Fraction(end - start, step))
    steps = rounded(rounded(rounded(end) - rounded(start)) / rounded(step))
    return max(math.ceil(steps), int(start != end))


def arange(start, end, step, dtype, positions=None):
    positions = range(length(start, end, step)) if positions is None else positions
    if dtype not in FORMATS:
        return [int(start) + i * int(step) for i in positions]
    start, step = rounded(start), rounded(step)
    return [rounded(rounded(start + i * step), dtype) for i in positions]


def linspace(start, end, steps, dtype, positions=None):
    last = steps - 1
    start, end = rounded(start), rounded(end if last else start)
    step = rounded(rounded(end - start) / max(last, 1))

    def value(i):
        if 2 * i == last:
            return rounded((start + end) / 2)
        return rounded(start + i * step if 2 * i < last else end + (i - last) * step)

    values = map(value, range(steps) if positions is None else positions)
    return [rounded(x, dtype) if dtype in FORMATS else math.trunc(x) for x in values]


def check(case, result):
    start, end, third = case.arguments()[:3]
    if case.operator == "arange_length":
        assert result == length(start, end, third)
        return
    count = length(start, end, third) if case.operator == "arange" else third
    assert (dtypes.name_of(result.dtype), result.shape) == (case.dtype, (count,))
    values = dtypes.widened(result).tolist()
    if case.operator == "linspace" and case.variant in ("subnormal", "long ends"):
        # Plain float64 cannot give these, so they are held to the exact line.
        exact = [Fraction(start) + i * Fraction(end - start) / (count - 1) for i in range(count)]
        slack = Fraction(2) ** -1075 if case.variant == "subnormal" else 2**11
        assert all(abs(Fraction(v) - x) <= slack for v, x in zip(values, exact, strict=True))
        assert (values[0], values[-1], values) == (start, end, sorted(values))
        return
    positions = range(0, count, 1 + count // 1000)
    formula = arange if case.operator == "arange" else linspace
    assert [values[i] for i in positions] == formula(start, end, third, case.dtype, positions)
