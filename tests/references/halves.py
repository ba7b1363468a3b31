"""Half precision is the float32 result, which has references of its own, rounded in NumPy."""

import numpy as np

from samebits._core import dtypes, native
from tests.bits import assert_same

# The digits, the exponent of the least subnormal number, and the largest number.
_FORMATS = {"float16": (11, -24, 65504.0), "bfloat16": (8, -133, 255 * 2.0**120)}


@np.errstate(all="ignore")
def nearest(x, dtype):
    """The values, as float64. Each step but `rint` is exact."""
    digits, least, largest = _FORMATS[dtype]
    x = np.asarray(x, np.float64)
    place = np.maximum(np.frexp(x)[1] - digits, least)
    values = np.ldexp(np.rint(np.ldexp(x, -place)), place)
    return np.where(np.isnan(x), np.nan, np.where(abs(values) > largest, x * np.inf, values))


def narrowed(x, dtype):
    singles = nearest(x, dtype).astype(np.float32)
    if dtype == "float16":
        return singles.astype(dtype)
    return np.asarray(singles.view(np.uint32) >> 16, np.uint16).view(dtypes.BFLOAT16)


def _widened(x):
    is_half = isinstance(x, np.ndarray) and dtypes.name_of(x.dtype) in _FORMATS
    return dtypes.widened(x).astype(np.float32) if is_half else x


def _within(values, low, high, dtype):
    """Any that would round to the upper bound becomes the number below that."""
    every = _widened(np.arange(2**16, dtype=np.uint16).view(dtypes.for_numpy(dtype)))
    return np.minimum(values, max(every[every < nearest(high, dtype)].max(), nearest(low, dtype)))


def _stay_single(operator, arguments):
    """The places of the results that are not rounded."""
    if operator.endswith("layer_norm_backward"):
        weight = arguments[5 if operator.startswith("_") else 3]
        return (1, 2) if weight.dtype == np.float32 else ()
    return {"_layer_norm": (1, 2), "lstm": (3,)}.get(operator, ())


@np.errstate(all="ignore")
def check(case, result):
    arguments = case.arguments()
    wide = native.raw[case.operator](*map(_widened, arguments))
    if case.operator == "rand":
        wide = _within(wide, *arguments[2:4], case.dtype)
    kept = _stay_single(case.operator, arguments)
    expected = [
        each if each is None or place in kept else narrowed(each, case.dtype)
        for place, each in enumerate(wide if isinstance(wide, tuple) else [wide])
    ]
    assert_same(result if isinstance(result, tuple) else [result], expected)
