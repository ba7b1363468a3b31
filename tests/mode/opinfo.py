"""Records what `reproducible()` returns on torch's OpInfo samples, or compares it with a recording.

tools/bazel run //tests/mode:opinfo -- --record before.json
tools/bazel run //tests/mode:opinfo -- --compare before.json --only 'softmax|^sum$'
tools/bazel run //tests/mode:opinfo -- --errors

It uses public names alone, so any version of samebits can make the recording. An outcome is a
fingerprint, "gap" and an operator, or "raises" and a type. What was a gap may become anything.
"""

import collections
import contextlib
import functools
import json
import os
import re
import sys
import threading
import warnings
from pathlib import Path

import torch
from absl import app, flags

import samebits
from tests.mode import opinfo_samples as samples
from tests.mode.opinfo_samples import call, describe, pulled_back, tensors

_RECORD = flags.DEFINE_string("record", None, "Writes the outcomes to this file.")
_COMPARE = flags.DEFINE_string("compare", None, "Compares the outcomes with this file's.")
_ONLY = flags.DEFINE_string("only", "", "A regular expression to look for in OpInfo's names.")
_AUDIT = flags.DEFINE_bool("audit", False, "Runs within samebits.audit.")
_INFERENCE = flags.DEFINE_bool("inference", False, "Runs no gradient, under inference_mode.")
_STRIDES = flags.DEFINE_bool("strides", False, "Compares each result's layout with stock torch's.")
_ERRORS = flags.DEFINE_bool("errors", False, "Runs only the arguments that torch must refuse.")
_THREADS = flags.DEFINE_integer("threads", 2, "The number of threads.")
_SHOW = flags.DEFINE_integer("show", 2, "How many differences to print for each operator.")

# An operator whose first samples are all gaps is taken to be one.
_PATIENCE = 4
# Of each kind of sample, this many have their second derivatives taken.
_SECOND = 4


def outcome(function):
    """What comes of calling a function in the mode, and its result if it has one."""
    torch.default_generator.manual_seed(1)
    try:
        with torch.inference_mode(_INFERENCE.value):
            if _AUDIT.value:
                report = samebits.audit(function)
                if report.gaps:
                    return f"gap {report.gaps[0].operator}", None
                result = report.result
            else:
                with samebits.reproducible():
                    result = function()
        return samebits.fingerprint(result)[:12], result
    except Exception as error:
        text = "\n".join([str(error), *getattr(error, "__notes__", ())])
        if gap := re.search(r"(\S+) is not covered", text):
            return f"gap {gap[1]}", None
        builtin = (TypeError, IndexError, ValueError, RuntimeError, type(error))
        return f"raises {next(kind for kind in builtin if isinstance(error, kind)).__name__}", None


def _derivatives(op, sample, order):
    inputs = [x for x in tensors(sample) if x.requires_grad]
    results = sample.output_process_fn_grad(call(op, sample))
    for remaining in reversed(range(order)):
        results = pulled_back(results, inputs, again=remaining > 0)
    return results


def _layout_fault(ours, stock):
    for a, b in zip(tensors(ours), tensors(stock), strict=False):
        if a.shape != b.shape:
            continue  # A random shape.
        steps = zip(a.shape, a.stride(), b.stride(), strict=True)
        if a.numel() and any(size > 1 and i != j for size, i, j in steps):
            return f"shape {tuple(a.shape)} has strides {a.stride()}, and {b.stride()} in torch"
        if b.untyped_storage().resizable() and not a.untyped_storage().resizable():
            return "its storage is not resizable"
    return None


def _out_for(result, resized):
    """Only two dims are swapped: torch's `tril` writes out of bounds if its batch dims are."""
    out = torch.zeros(0 if resized else result.shape, dtype=result.dtype)
    return out.mT.contiguous().mT if out.ndim > 1 else out


def variants(op, sample, number):
    """The outcome of each way to call an operator on a sample. "layout" is a fault or None."""

    def fresh(grad):
        return samples.mapped(sample, samples.copied, grad and not _INFERENCE.value)

    found = {}
    found["forward"], result = outcome(functools.partial(call, op, fresh(True)))
    if result is None:
        return found
    if _STRIDES.value:
        with contextlib.suppress(Exception):  # What torch refuses has no layout to compare with.
            found["layout"] = _layout_fault(result, call(op, fresh(True)))
        if not (_COMPARE.value or _RECORD.value):
            return found
    if any(y.requires_grad for y in tensors(result)):
        for order, name in enumerate(("gradient", "second")[: 1 + (number < _SECOND)], 1):
            found[name], _ = outcome(functools.partial(_derivatives, op, fresh(True), order))
    if op.inplace_variant is not None and not sample.broadcasts_input:
        target = fresh(False)
        found["inplace"], _ = outcome(lambda: (call(op.inplace_variant, target), target.input))
    if op.supports_out and tensors(result) and "out" not in sample.kwargs:
        outs = [_out_for(y, resized=number % 2 == 0) for y in tensors(result)]
        out, source = outs[0] if isinstance(result, torch.Tensor) else outs, fresh(False)
        found["out"], _ = outcome(lambda: (call(op, source, out=out), out))
    return found


def run(op):
    """Yields the name, the sample and the variants' outcomes of each of an operator's samples."""
    for dtype in samples.DTYPES:
        if not op.supports_dtype(dtype, "cpu"):
            continue
        prefix, given, covered = str(dtype).removeprefix("torch."), [], False
        for number, sample in enumerate(samples.given(op, dtype)):
            found = variants(op, sample, number)
            yield f"{prefix} given{number}", sample, found
            given.append(sample)
            covered = covered or not found["forward"].startswith("gap")
            if len(given) >= _PATIENCE and not covered:
                break
        counts = collections.Counter()
        for kind, sample in samples.derived(op, dtype, given) if covered else ():
            yield f"{prefix} {kind}{counts[kind]}", sample, variants(op, sample, counts[kind])
            counts[kind] += 1


def check(op, before):
    """An operator's outcomes, and a line for each fault and each difference from `before`."""
    outcomes, lines = {}, []
    for name, sample, found in run(op):
        if fault := found.pop("layout", None):
            lines.append(f"{name} ({describe(sample)}): {fault}")
        outcomes[name] = found
        changes = [
            f"{variant} {was} -> {found[variant]}"
            for variant, was in before.get(name, {}).items()
            if not was.startswith("gap") and found.get(variant, was) != was
        ]
        if changes:
            lines.append(f"{name} ({describe(sample)}): {'; '.join(changes)}")
    return outcomes, lines


def _refusal(op, case):
    """The exception that an operator raises on one of its error inputs, or None."""
    try:
        call(op, case.sample_input)
    except Exception as error:
        return error
    return None


def _refusal_fault(error, case):
    if error is None:
        return f"raises nothing, where torch says {case.error_regex!r}"
    if not isinstance(error, case.error_type):
        return f"raises {error!r}, and torch {case.error_type.__name__}"
    if isinstance(error, samebits.Error) and re.match(r"(_|native_|aten\.|map:)", str(error)):
        return f"names a private operator: {error}"
    return None


def check_errors(op):
    """As `check`, for the error inputs. OpInfo lists a few that torch itself takes."""
    outcomes, lines = {}, []
    # A call may spoil its arguments, so each side has its own.
    cases = (op.error_inputs("cpu") if op.error_inputs_func else () for _ in range(2))
    for number, (theirs, case) in enumerate(zip(*cases, strict=True)):
        if _refusal(op, theirs) is None:
            continue
        with samebits.reproducible():
            error = _refusal(op, case)
        is_gap = "is not covered" in str(error)
        outcomes[f"error{number}"] = {"forward": f"{'gap' if is_gap else 'raises'} {error!r}"}
        if not is_gap and (fault := _refusal_fault(error, case)):
            lines.append(f"error{number} ({describe(case.sample_input)}): {fault}")
    return outcomes, lines


@contextlib.contextmanager
def _another_thread_inside():
    """The first thread to enter a block pays for setting it up, and this one enters 100,000."""
    done = threading.Event()
    thread = threading.Thread(target=samebits.reproducible()(done.wait))
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def main(_):
    if not (_RECORD.value or _COMPARE.value or _STRIDES.value or _ERRORS.value):
        raise app.UsageError("give --record, --compare, --strides or --errors")
    os.chdir(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    warnings.simplefilter("ignore")
    torch.set_num_threads(_THREADS.value)
    samebits.set_num_threads(_THREADS.value)
    before = json.loads(Path(_COMPARE.value).read_text()) if _COMPARE.value else {}
    operators = [op for op in samples.operators() if re.search(_ONLY.value, op.full_name)]
    if not operators:
        raise app.UsageError(f"no operator matches {_ONLY.value!r}")
    table, differing = {}, []
    with _another_thread_inside():
        for op in operators:
            table[op.full_name], lines = (
                check_errors(op) if _ERRORS.value else check(op, before.get(op.full_name, {}))
            )
            if lines:
                differing.append(op.full_name)
                print(
                    f"{op.full_name}: {len(lines)} samples differ",
                    *lines[: _SHOW.value],
                    sep="\n  ",
                )
    if _RECORD.value:
        Path(_RECORD.value).write_text(json.dumps(table))
    kinds = collections.Counter(
        each.partition(" ")[0] if " " in each else "fingerprint"
        for outcomes in table.values()
        for found in outcomes.values()
        for each in found.values()
    )
    print(f"{len(table)} operators, {dict(kinds)}; {len(differing)} differ", *differing)
    sys.exit(bool(differing))


if __name__ == "__main__":
    app.run(main)
