"""Takes every sample of the mode through `samebits.export` or `torch.compile`.

tools/bazel run //tests/program:samples -- --way=dynamic

It exits with 1 if one gives other bits than the eager mode, and lists those that are refused.
"""

import collections
import re
import warnings

import torch
from absl import app, flags

import samebits
from samebits._torch import private
from tests.mode import samples
from tests.program import support

_WAY = flags.DEFINE_enum("way", "static", ["static", "dynamic", "compile"], "How to run them.")
_DTYPE = flags.DEFINE_string("dtype", "float32", "That of the floating inputs.")
_ONLY = flags.DEFINE_string("only", "", "A regular expression that a sample must hold.")
_PART = flags.DEFINE_list("part", ["0", "1"], "Takes every nth sample, from the ith: i,n.")


def _exported(sample, tensors):
    function, args = samples.as_function(sample, tensors)
    varying = [dict.fromkeys(range(each.dim()), torch.export.Dim.AUTO) for each in args]
    model = support.exported(function, args, varying if _WAY.value == "dynamic" else None)
    return support.differing(model(*args), support.eagerly(function, *args))


def _compiled(sample, tensors):
    function, args = samples.as_function(sample, tensors)

    def run(call):
        leaves = [each.detach().requires_grad_(each.is_floating_point()) for each in args]
        torch.manual_seed(1)
        results = private.leaves_of(call(*leaves))
        tracked = [each for each in results if getattr(each, "requires_grad", False)]
        weights = [each.detach() + 1 for each in tracked]
        leaves = [each for each in leaves if each.requires_grad]
        grads = torch.autograd.grad(tracked, leaves, weights, allow_unused=True) if tracked else []
        return results, [each for each in grads if each is not None], torch.rand(1)

    torch.compiler.reset()
    with samebits.reproducible():
        return support.differing(run(torch.compile(function)), run(function))


def _is_untraceable(sample, tensors):
    """Whether stock torch cannot compile it either."""
    function, args = samples.as_function(sample, tensors)
    function(*args)
    torch.compiler.reset()
    try:
        torch.compile(function, backend="aot_eager")(*args)
    except RuntimeError:
        return True
    return False


def main(_):
    warnings.simplefilter("ignore")
    tensors = samples.inputs(getattr(torch, _DTYPE.value))
    first, step = map(int, _PART.value)
    counts = collections.Counter()
    for sample in [each for each in samples.ALL if re.search(_ONLY.value, each)][first::step]:
        try:
            wrong = (_compiled if _WAY.value == "compile" else _exported)(sample, tensors)
            outcome, detail = ("WRONG", wrong) if wrong else ("equal", "")
        except Exception as error:
            is_refusal = isinstance(error, samebits.Error) and re.search(
                "^export:|not covered", str(error)
            )
            is_refusal = is_refusal or (
                _WAY.value == "compile" and _is_untraceable(sample, tensors)
            )
            outcome, detail = "refused" if is_refusal else "FAILED", repr(error)[:250]
        counts[outcome] += 1
        if outcome != "equal":
            print(f"{outcome}: {sample}: {detail}", flush=True)
    print(dict(counts))
    return int(bool(counts["WRONG"] or counts["FAILED"]))


if __name__ == "__main__":
    app.run(main)
