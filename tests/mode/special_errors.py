"""Prints the special functions' largest errors, and exits with 1 if one is beyond its bound.

tools/bazel run //tests/mode:special_errors [-- --points N --step N --only NAME]
"""

import numpy as np
import torch
from absl import app, flags

import samebits
from tests.mode import special_test
from tests.mode.special_test import FUNCTIONS

_POINTS = flags.DEFINE_integer("points", 5000, "Those to check against mpmath.", lower_bound=1)
_STEP = flags.DEFINE_integer("step", 251, "Between the float32 inputs of a sweep.", lower_bound=1)
_ONLY = flags.DEFINE_multi_enum("only", list(FUNCTIONS), FUNCTIONS, "The functions to check.")

_BLOCK = 1 << 16


def swept_error(name, step):
    """In ULPs, on every so many float32 numbers in the domain, against stock torch's float64."""
    function = FUNCTIONS[name]
    if len(function.domains) > 1 or function.least is not special_test.no_least:
        return 0
    if name == "sinc":  # torch rounds πx, and so has no digit near the zeros.
        return 0
    largest, low, high = 0, np.min(function.domains), np.max(function.domains)
    for start in range(0, 1 << 32, _BLOCK * step):
        words = torch.arange(start, min(start + _BLOCK * step, 1 << 32), step)
        x = words.int().view(torch.float32).double()
        x = x[(x > low) & (x < high)]
        exact = function.call(x)
        errors = (samebits.reproducible()(function.call)(x.float()) - exact).abs()
        units = (exact.abs().clamp(min=2.0**-126).frexp().exponent.double() - 24).exp2()
        errors = (errors / units)[exact.float().isfinite()].nan_to_num(torch.inf)
        largest = max(largest, errors.max().item() if len(errors) else 0)
    return largest


def main(_):
    shares = []
    print("Function             Bound float32 float64   swept")
    for name in _ONLY.value:
        errors = [special_test.largest_error(name, f"float{n}", _POINTS.value)[0] for n in (32, 64)]
        errors.append(swept_error(name, _STEP.value))
        bound = FUNCTIONS[name].bound
        print(f"{name:<20}{bound:6}", *(f"{x:7.2f}" if x else " " * 7 for x in errors), flush=True)
        shares.append(max(errors) / bound)
    count = _POINTS.value // 5 + 1
    others = [special_test.incomplete_gamma_error(upper, "float64", count) for upper in (0, 1)]
    others += special_test.slope_errors(count)
    print("Over their bounds: igamma, igammac, and the gradients of gamma and beta samples")
    print(*(f"{each:.2f}" for each in others))
    return int(not np.max(shares + others) <= 1)


if __name__ == "__main__":
    app.run(main)
