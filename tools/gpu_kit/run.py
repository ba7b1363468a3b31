"""Tests samebits on this machine's GPU in under 8 minutes, and writes a report.

Usage: python3 run.py REPORT_FOLDER [STEP...]

Steps that are named run alone, and share all of that time. `python3 run.py` lists them.

Needs Python 3.12, torch 2.11 or newer, NumPy, pytest, absl-py, safetensors and tqdm, and
compute-sanitizer on PATH. With no GPU, the CPU half runs and the rest is reported as skipped.
"""

import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from tools.gpu_kit import runner
from tools.gpu_kit.runner import Step

_KIT = Path(__file__).resolve().parent
_TOTAL_SECONDS = 460

_PYTHON = [sys.executable, "-u", "-m"]
_PARITY = "tests/torch/gpu_test.py"
_EXAMPLE = "tests/examples/char_model_test.py"

# How the names of the tests in each group start. The step `rest` has all the others.
GROUPS = {
    "catalogue": ["test_equals_the_cpu"],
    "mode": ["test_mode", "test_training", "test_second_derivatives"],
    "large": ["test_large", "test_layers"],
    "indices": ["test_64_bit"],
}


def steps(has_gpu: bool) -> Iterator[Step]:
    """Every step, the most informative first."""
    no_gpu = "" if has_gpu else "torch sees no GPU"
    no_sanitizer = "" if shutil.which("compute-sanitizer") else "compute-sanitizer is not on PATH"
    groups = {name: " or ".join(starts) for name, starts in GROUPS.items()}
    groups["rest"] = f"not ({' or '.join(groups.values())})"

    def pytest(file: str, selection: str) -> list[str]:
        return [*_PYTHON, "pytest", file, "-k", selection]

    def parity(group: str, share: int) -> Step:
        return Step(group, "parity", share, pytest(_PARITY, groups[group]), True, no_gpu)

    def sanitizer(tool: str, share: int) -> Step:
        command = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        command += pytest(_PARITY, f"({groups['catalogue']}) and nanobind")
        # With torch's caching allocator, an overrun would land inside a larger valid block.
        variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        return Step(tool, "sanitizer", share, command, True, no_gpu or no_sanitizer, variables)

    def benchmark(name: str, family: str, option: str, skip: str = "") -> Step:
        # Compiling the torch.compile peers would take most of the time.
        options = ["--nocompile", "--rounds=3", f"--filter=^{family} ", option]
        return Step(name, "benchmarks", 15, [*_PYTHON, "benchmarks", *options], skip=skip)

    yield Step("info", "selftest", 15, [*_PYTHON, "samebits", "info"])
    yield parity("catalogue", 40)
    yield sanitizer("memcheck", 45)
    yield Step("example", "example", 45, pytest(_EXAMPLE, "default_run_on_cuda"), skip=no_gpu)
    yield parity("mode", 45)
    yield parity("large", 20)
    yield parity("rest", 25)
    yield sanitizer("racecheck", 40)
    yield sanitizer("synccheck", 20)
    yield sanitizer("initcheck", 20)
    yield parity("indices", 20)
    yield Step("selftest", "selftest", 20, [*_PYTHON, "samebits", "selftest"])
    for file in sorted(_KIT.glob("benchmarks/rows/[a-z]*.py")):
        if file.stem != "models":  # They are downloaded.
            yield benchmark(f"time-{file.stem}", file.stem, "--device=cuda", no_gpu)
    if not has_gpu:  # These show that the kit is whole, before it travels.
        yield Step("load", "parity", 15, [*_PYTHON, "pytest", _PARITY, _EXAMPLE, "--co", "-qq"])
        yield benchmark("time-cpu", "lltm", "--threads=1")


def main(arguments: list[str]) -> int:
    """Runs the steps, adding to the report as it goes, and returns the exit status."""
    deadline = time.monotonic() + _TOTAL_SECONDS
    import torch

    has_gpu = torch.cuda.is_available()
    known = {step.name: step for step in steps(has_gpu)}
    listing = f"The steps are {', '.join(known)}."
    if not arguments or arguments[0].startswith("-"):
        sys.exit(f"{__doc__}\n{listing}")
    folder, names = Path(arguments[0]).resolve(), arguments[1:]
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"No step is named {', '.join(unknown)}. {listing}")
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(_KIT)

    failed = False
    with (folder / "report.md").open("a") as report:

        def write(line: str) -> None:
            for stream in (report, sys.stdout):
                print(line, file=stream, flush=True)

        gpu = torch.cuda.get_device_name() if has_gpu else "none"
        write(f"\n# samebits at {Path('COMMIT').read_text().strip()}\n")
        write(f"GPU: {gpu}. torch {torch.__version__}, Python {sys.version.split()[0]}.\n")
        write("| Step | Result | Seconds | Log |\n|---|---|---|---|")
        chosen = [known[name] for name in names or known]
        for step, verdict, seconds in runner.run(chosen, folder, deadline - time.monotonic()):
            failed |= verdict.startswith("FAILED")
            log = "" if step.skip else f"{step.log}.log"
            write(f"| {step.name} | {verdict} | {seconds:.0f} | {log} |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
