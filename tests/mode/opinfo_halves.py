"""Runs OpInfo's bfloat16 and float16 samples under `reproducible()`, forward and backward.

tools/bazel run //tests/mode:opinfo_halves -- --only 'softmax|^sum$'

A sample that torch takes, and that the mode takes in float32, must have no gap and no error, and
results of stock torch's dtypes and shapes.
"""

import collections
import itertools
import re
import sys
import warnings

import torch
from absl import app, flags

import samebits
from tests.mode import opinfo_samples as samples
from tests.mode.opinfo_samples import tensors

_ONLY = flags.DEFINE_string("only", "", "A regular expression to look for in OpInfo's names.")

# Their later results are saved statistics, which stay float32.
_SAVING = re.compile("native_.*_norm|_batch_norm")


def _forms(op, sample):
    """Those of the results and then of the gradients, or the exception."""
    sample = samples.mapped(sample, samples.copied)
    torch.default_generator.manual_seed(1)
    try:
        results = tensors(op(sample.input, *sample.args, **sample.kwargs))
        results = results[:1] if _SAVING.search(op.name) else results
        forms = [(y.dtype, tuple(y.shape)) for y in results]
        if tracked := [y for y in results if y.requires_grad and y.is_floating_point()]:
            leaves = [x for x in tensors(sample) if x.requires_grad]
            ones = list(map(torch.ones_like, tracked))
            grads = torch.autograd.grad(tracked, leaves, ones, allow_unused=True)
            forms += [(each.dtype, tuple(each.shape)) for each in tensors(grads)]
    except Exception as error:
        return error
    return forms


def _single(x):
    return x.float() if x.dtype in (torch.bfloat16, torch.float16) else x


def check(op, dtype):
    """How many samples count, and a line for each that fails."""
    count, lines = 0, []
    for number, sample in enumerate(samples.given(op, dtype)):
        stock, single = _forms(op, sample), samples.mapped(sample, _single)
        with samebits.reproducible():
            ours = _forms(op, sample)
            is_covered = not isinstance(ours, Exception) or isinstance(_forms(op, single), list)
        if isinstance(stock, list) and is_covered:
            count += 1
            if ours != stock:
                lines.append(f"{op.full_name}, {dtype}, sample {number}: {ours!r}, not {stock}")
    return count, lines


def main(_):
    warnings.simplefilter("ignore")
    totals = collections.Counter()
    for op, dtype in itertools.product(samples.operators(), (torch.bfloat16, torch.float16)):
        if re.search(_ONLY.value, op.full_name) and op.supports_dtype(dtype, "cpu"):
            count, lines = check(op, dtype)
            totals.update({f"{dtype} operators": 1, f"{dtype} covered": count > 0})
            totals.update(samples=count, faults=len(lines))
            if lines:
                print(lines[0][:400], f"({len(lines)} such)")
    print(dict(totals))
    sys.exit(totals["faults"] > 0)


if __name__ == "__main__":
    app.run(main)
