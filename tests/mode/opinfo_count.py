"""Counts the float32 operators of torch's OpInfo database that `reproducible()` covers.

tools/bazel run //tests/mode:opinfo_count
tools/bazel run //tests/mode:opinfo_count -- --only 'linalg|^cdist$'

Each sample runs in strict mode and in stock torch, forward and backward, in float32 and float64.
An operator is left if a sample meets a gap, and wrong if one disagrees or raises.
"""

import functools
import json
import os
import re
import sys
import warnings
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from absl import app, flags
from torch.testing._internal import common_methods_invocations as database
from torch.utils._pytree import tree_leaves

import samebits
from tests.mode import coverage
from tests.mode import opinfo_agreement as agreement
from tests.mode import opinfo_samples as samples

_ONLY = flags.DEFINE_string("only", "", "A regular expression to look for in OpInfo's names.")
_WRITE = flags.DEFINE_bool("write", False, "Records the outcomes for docs/coverage.md.")

_GOAL = 620
_DRAWS = 24
_UNINITIALISED = re.compile("empty|^resize_")


def _fixed_normal(*shape, **options):
    return torch.from_numpy(np.random.default_rng(0).standard_normal(shape)).to(**options)


def _evaluate(op, sample, backward, seed=0):
    """The results, and then the gradients."""
    torch.default_generator.manual_seed(seed)
    # These approximate from a random projection, so both sides must have the same one.
    with mock.patch.object(torch, "randn", _fixed_normal if "lowrank" in op.name else torch.randn):
        results = samples.call(op, sample)
    if form := agreement.UNIQUE_FORMS.get(op.name):
        results = differentiable = form(*results)
    else:
        differentiable = sample.output_process_fn_grad(results)
    inputs = [x for x in samples.tensors(sample) if x.requires_grad]
    grads = samples.pulled_back(differentiable, inputs) if backward and inputs else ()
    grads = [torch.zeros_like(x) if g is None else g for x, g in zip(inputs, grads, strict=False)]
    return [*tree_leaves(results), *grads]


def _widened(x):
    return x.double() if x.dtype is torch.float32 else x.clone()


class _Trial:
    """A sample, and what stock torch makes of it: `stock` has each draw's results, or none."""

    def __init__(self, op, sample):
        self._op, self.sample, self.stock = op, sample, []
        if (chances := sample.kwargs.get("_random_samples")) is not None:
            chances.remainder_(1)  # OpInfo's lie in ±9, for which torch reads outside the image.
        for self._backward in (True, False):
            try:
                self.stock = self.run(self.copies(1))
                break
            except Exception:  # What torch refuses asks nothing of us.
                continue
        seeded = torch.Generator().manual_seed(0).get_state()
        has_drawn = not torch.equal(torch.get_rng_state(), seeded)
        if self.stock and has_drawn:
            self.stock = self.run(self.copies(_DRAWS))

    def copies(self, count):
        return [samples.mapped(self.sample, samples.copied) for _ in range(count)]

    def run(self, copies):
        return [_evaluate(self._op, each, self._backward, i) for i, each in enumerate(copies)]

    def _exact(self):
        try:
            exact = self.run([samples.mapped(self.sample, _widened)])[0]
        except RuntimeError:  # An option may name float32.
            return self.stock[0]
        return exact if len(exact) == len(self.stock[0]) else self.stock[0]

    def fault(self, ours):
        fault = agreement.form_fault(ours[0], self.stock[0])
        if fault or _UNINITIALISED.search(self._op.name):
            return fault
        if len(ours) > 1:
            return agreement.law_fault(ours, self.stock)
        # Most agree without the exact results.
        compare = functools.partial(agreement.value_fault, self._op.name, ours[0], self.stock[0])
        return compare(self.stock[0]) and compare(self._exact())


def _gap_in(error):
    text = "\n".join([str(error), *getattr(error, "__notes__", ())])
    found = re.search(r"\S+ is not covered[^.(]*?(?= at |[.,(]|$)", text)
    return found and found[0].strip()


def _samples(op, dtype):
    """Some operators have further samples for calls that need no gradient."""
    tracked = list(samples.given(op, dtype))
    plain = list(samples.given(op, dtype, grad=False)) if op.supports_autograd else tracked
    return tracked + plain * (len(plain) != len(tracked))


def judge(op):
    """Whether it is "covered", "left" or "wrong", and why. One with a gap may still be wrong."""
    gap, count = None, 0
    for dtype in filter(lambda each: op.supports_dtype(each, "cpu"), samples.DTYPES[:2]):
        for number, sample in enumerate(_samples(op, dtype)):
            trial = _Trial(op, sample)
            if not trial.stock:
                continue
            copies, count = trial.copies(len(trial.stock)), count + 1
            try:
                with samebits.reproducible():
                    ours = trial.run(copies)
            except Exception as error:
                fault = None if (found := _gap_in(error)) else f"raises {error!r}"[:400]
                gap = gap or found
            else:
                fault = trial.fault(ours)
            if fault:
                return "wrong", f"{dtype} sample {number} ({samples.describe(sample)}): {fault}"
    if gap or not count:
        return "left", gap or "torch runs none of its samples on a CPU"
    return "covered", ""


def _record(total, verdicts):
    """Operators that have not been run keep their entries."""
    path = Path(os.environ["BUILD_WORKSPACE_DIRECTORY"], "tests/mode", coverage.COUNT.name)
    found = json.loads(path.read_bytes())
    found |= {"torch": torch.__version__.rsplit(".", 1)[0], "operators": total}
    for kind in ("left", "wrong"):
        now = {name for name, verdict in verdicts.items() if verdict == kind}
        found[kind] = sorted(now | (set(found[kind]) - set(verdicts)))
    path.write_text(json.dumps(found, indent=0) + "\n")


def main(_):
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    every = [op for op in database.op_db if op.supports_dtype(torch.float32, "cpu")]
    every = [op for op in every if "jiterator" not in op.name]  # They compile for a GPU.
    chosen = [op for op in every if re.search(_ONLY.value, op.full_name)]
    if not chosen:
        raise app.UsageError(f"no operator matches {_ONLY.value!r}")
    verdicts = {}
    # OpInfo gives every call of a random operator the same seed.
    with mock.patch.object(database, "wrapper_set_seed", lambda op, *a, **k: op(*a, **k)):
        for op in chosen:
            verdicts[op.full_name], why = judge(op)
            if why:
                print(f"{verdicts[op.full_name]:5} {op.full_name}: {why}", flush=True)
    covered, left, wrong = map(list(verdicts.values()).count, ("covered", "left", "wrong"))
    print(f"{covered} of {len(chosen)} covered, {left} left, {wrong} wrong")
    if _WRITE.value:
        _record(len(every), verdicts)
    sys.exit(wrong > 0 or (chosen == every and covered < _GOAL))


if __name__ == "__main__":
    app.run(main)
