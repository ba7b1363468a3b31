"""Tests samebits on this machine's GPU in under 8 minutes, and writes a report.

Usage: python3 run.py REPORT_FOLDER

Needs Python 3.12, torch 2.11 or newer, NumPy, pytest, absl-py, safetensors and tqdm, and
compute-sanitizer on PATH. With no GPU, the CPU half runs and the rest is reported as skipped.
"""

import os
import shlex
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

_KIT = Path(__file__).resolve().parent
_TOTAL_SECONDS = 460


@dataclass
class _Step:
    name: str
    log: str
    command: list[str]
    seconds: int  # The most that it may take, so that one hang leaves time for the rest.
    skip: str = ""  # Why it cannot run here.
    variables: dict[str, str] = field(default_factory=dict)


def _steps(has_gpu: bool) -> Iterator[_Step]:
    python = [sys.executable, "-u", "-m"]
    selftest = [*python, "samebits", "selftest"]
    parity = [*python, "pytest", "tests/torch/gpu_test.py"]
    no_gpu = "" if has_gpu else "torch sees no GPU"
    no_sanitizer = "" if shutil.which("compute-sanitizer") else "compute-sanitizer is not on PATH"

    yield _Step("info", "selftest", [*python, "samebits", "info"], 30)
    yield _Step("selftest", "selftest", selftest, 60)
    yield _Step("parity tests load", "parity", [*parity, "--collect-only", "-qq"], 30)
    yield _Step("parity tests", "parity", parity, 120, no_gpu)
    example = [*python, "pytest", "tests/examples/char_model_test.py", "-k", "default_run_on_cuda"]
    yield _Step("char_model loads", "example", [*example, "--collect-only", "-qq"], 30)
    yield _Step("char_model has the CPU's fingerprint", "example", example, 90, no_gpu)
    # Compiling the torch.compile peers would take most of the time.
    benchmarks = [*python, "benchmarks", "--nocompile", "--rounds=3"]
    yield _Step("CPU benchmark", "benchmarks", [*benchmarks, "--filter=lltm", "--threads=1"], 45)
    yield _Step("GPU benchmarks", "benchmarks", [*benchmarks, "--device=cuda"], 150, no_gpu)
    for tool in ("memcheck", "synccheck", "initcheck", "racecheck"):
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=1"]
        # With torch's caching allocator, an overrun would land inside a larger valid block.
        variables = {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
        yield _Step(tool, "sanitizer", sanitizer + selftest, 90, no_gpu or no_sanitizer, variables)


def _run(step: _Step, folder: Path, seconds_left: float) -> str:
    """Runs a step, appending its output to its log, and returns the verdict."""
    if step.skip:
        return f"skipped: {step.skip}"
    if seconds_left <= 0:
        return "FAILED: no time left"
    with (folder / f"{step.log}.log").open("a") as log:
        print(f"$ {shlex.join(step.command)}", file=log, flush=True)
        process = subprocess.Popen(
            step.command,
            cwd=_KIT,
            env=os.environ | step.variables,
            stdout=log,
            stderr=subprocess.STDOUT,
            process_group=0,
        )
        try:
            status = process.wait(min(step.seconds, seconds_left))
        except subprocess.TimeoutExpired:
            return "FAILED: timed out"
        finally:
            if process.poll() is None:  # The whole group: compute-sanitizer has a child.
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()
    return "passed" if status == 0 else f"FAILED: exit status {status}"


def main(folder: Path) -> int:
    """Runs every step, writing the report as it goes, and returns the exit status."""
    deadline = time.monotonic() + _TOTAL_SECONDS
    import torch

    has_gpu = torch.cuda.is_available()
    steps = list(_steps(has_gpu))
    folder.mkdir(parents=True, exist_ok=True)
    for step in steps:
        (folder / f"{step.log}.log").unlink(missing_ok=True)

    failed = False
    with (folder / "report.md").open("w") as report:

        def write(line: str) -> None:
            for stream in (report, sys.stdout):
                print(line, file=stream, flush=True)

        gpu = torch.cuda.get_device_name() if has_gpu else "none"
        write(f"# samebits at {(_KIT / 'COMMIT').read_text().strip()}\n")
        write(f"GPU: {gpu}. torch {torch.__version__}, Python {sys.version.split()[0]}.\n")
        write("| Step | Result | Seconds | Log |\n|---|---|---|---|")
        for step in steps:
            start = time.monotonic()
            verdict = _run(step, folder, deadline - start)
            failed |= verdict.startswith("FAILED")
            log = "" if step.skip else f"{step.log}.log"
            write(f"| {step.name} | {verdict} | {time.monotonic() - start:.0f} | {log} |")
    return int(failed)


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    sys.exit(main(Path(sys.argv[1])))
