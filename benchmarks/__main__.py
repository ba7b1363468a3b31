"""Times samebits beside its peers, and prints a Markdown table.

tools/bazel run //benchmarks -- [--filter REGEX] [--json FILE] [--plot FILE]
"""

import dataclasses
import json
import os
import re
import sys
from pathlib import Path

from absl import app, flags

_FILTER = flags.DEFINE_string("filter", "", "Runs the rows whose family or name matches this.")
_DEVICE = flags.DEFINE_enum("device", "cpu", ["cpu", "cuda"], "Where the work runs.")
_THREADS = flags.DEFINE_multi_integer(
    "threads", None, "Thread counts; by default 1 and all.", lower_bound=1
)
_ROUNDS = flags.DEFINE_integer("rounds", 7, "Turns for each contestant.", lower_bound=2)
_AVX2 = flags.DEFINE_bool("avx2", False, "Holds samebits, torch and OpenBLAS to AVX2.")
_COMPILE = flags.DEFINE_bool("compile", True, "Whether torch.compile is among the peers.")
_SCALING = flags.DEFINE_bool(
    "scaling", False, "Measures memory, growth and a second thread instead."
)
_RANKS = flags.DEFINE_integer(
    "ranks", None, "Times collectives and DDP on this many processes instead.", lower_bound=2
)
_JSON = flags.DEFINE_string("json", None, "Where to write every figure.")
_PLOT = flags.DEFINE_string("plot", None, "Where to draw the ratios, as .png or .svg.")


def _set_environment() -> None:
    """The libraries read these when they are imported."""
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)  # OpenBLAS's own choice is its best.
    if _AVX2.value:
        os.environ.update(
            SAMEBITS_ISA="avx2",
            ATEN_CPU_CAPABILITY="avx2",
            MKL_ENABLE_INSTRUCTIONS="AVX2",
            ONEDNN_MAX_CPU_ISA="AVX2",
            OPENBLAS_CORETYPE="Haswell",
            NPY_DISABLE_CPU_FEATURES="X86_V4 AVX512_ICL AVX512_SPR",
        )


def _main(argv: list[str]) -> None:
    if argv[1:]:
        raise app.UsageError(f"Unexpected argument {argv[1]!r}. Choose rows with --filter.")
    try:
        re.compile(_FILTER.value)
    except re.error as error:
        raise app.UsageError(f"--filter is not a regular expression: {error}") from None
    _set_environment()
    from benchmarks import collectives, measure, peers, report, run, scaling, second_thread

    if _RANKS.value:
        collectives.report(_RANKS.value, _ROUNDS.value)
        return
    if _SCALING.value:
        scaling.report()
        if len(os.sched_getaffinity(0)) > 1:
            print()
            second_thread.report(_ROUNDS.value)
        return
    peers.options.compile = _COMPILE.value
    device = _DEVICE.value
    if device == "cuda" and not peers.has_gpu():
        raise app.UsageError("torch sees no GPU.")
    if not any(run.find_rows(device, _FILTER.value)):
        raise app.UsageError(f"No row matches {_FILTER.value!r}.")
    threads = _THREADS.value or sorted({1, len(os.sched_getaffinity(0)) if device == "cpu" else 1})
    machine = run.describe_machine(device)
    print(f"{machine}\n\n{report.HEADER}")
    results, failures = [], []
    for result in run.run(device, _FILTER.value, threads, _ROUNDS.value):
        print(report.line(result), flush=True)
        if isinstance(result, measure.Failure):
            failures.append(result)
        else:
            results.append(result)

    folder = Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."))
    if _JSON.value:
        figures = {"machine": machine, "results": results, "failures": failures}
        (folder / _JSON.value).write_text(json.dumps(figures, indent=1, default=dataclasses.asdict))
    if _PLOT.value and results:
        report.plot(results, machine, folder / _PLOT.value)
    if failures:
        sys.exit(f"{len(failures)} of {len(failures) + len(results)} rows failed.")


if __name__ == "__main__":
    app.run(_main)
