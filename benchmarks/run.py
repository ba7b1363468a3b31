"""Runs the rows."""

import contextlib
import importlib
import importlib.util
import pkgutil
import platform
import re
import traceback
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch

import benchmarks.rows
import samebits
from benchmarks.measure import Failure, Result, measure
from benchmarks.row import Row


def describe_machine(device: str) -> str:
    """The hardware and the versions."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cpu = f"{model[1] if model else platform.machine()} ({samebits.info()['isa']})"
    hardware = torch.cuda.get_device_name() if device == "cuda" else cpu
    return f"{hardware}, torch {torch.__version__}, NumPy {np.__version__}"


def find_rows(device: str, pattern: str) -> Iterator[tuple[str, Row]]:
    """Each row whose family or name matches, with its family."""
    for module in pkgutil.iter_modules(benchmarks.rows.__path__):
        for row in importlib.import_module(f"benchmarks.rows.{module.name}").rows(device):
            if re.search(pattern, f"{module.name} {row.name}"):
                yield module.name, row


def _limit_numpy(threads: int) -> contextlib.AbstractContextManager[Any]:
    # A GPU machine may lack the package, and has no NumPy peers.
    if importlib.util.find_spec("threadpoolctl") is None:
        return contextlib.nullcontext()
    import threadpoolctl

    limit: contextlib.AbstractContextManager[Any] = threadpoolctl.threadpool_limits(threads, "blas")
    return limit


def run(
    device: str, pattern: str, thread_counts: list[int], rounds: int
) -> Iterator[Result | Failure]:
    """The results, as they come. A row that fails does not stop the others."""
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    for family, row in find_rows(device, pattern):
        for threads in thread_counts:
            try:
                torch.manual_seed(0)
                torch.set_num_threads(threads)  # samebits follows.
                with _limit_numpy(threads):
                    yield measure(family, row, device, threads, rounds)
            except Exception as error:
                traceback.print_exc()
                cause = f"{type(error).__name__}: {error}".splitlines()[0]
                yield Failure(family, row.name, threads, cause)
