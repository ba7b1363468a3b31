"""The machine's own limits, timed in the same rounds as the row that they are compared with."""

import ctypes
import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import samebits
from benchmarks.row import Row

_PEAK_LIBRARY = Path(__file__).with_name("libpeak.so")


@dataclasses.dataclass(frozen=True)
class Limit:
    """Work that runs at the limit, and how many times over it would match the row's."""

    run: Callable[[], Any]
    repeats: float


def work_at_the_limit(row: Row, device: str, threads: int) -> Limit | None:
    """A plain copy or sum of as many bytes, or a loop of nothing but fused multiply-adds."""
    if row.bytes_read:
        source = torch.ones(min(row.bytes_read // 4, 1 << 26), device=device)
        return Limit(source.sum, row.bytes_read / source.nbytes)
    if row.bytes_moved:
        source = torch.ones(max(row.bytes_moved // 8, 1), device=device)
        target = torch.empty_like(source)
        return Limit(lambda: target.copy_(source), 1)
    if not row.multiply_adds or device != "cpu":
        return None
    return multiply_adds(row.multiply_adds * row.dtype.itemsize / 4, threads)


def multiply_adds(count: float, threads: int) -> Limit | None:
    """The limit for this many float32 multiply-adds on the CPU, if there is a loop for it."""
    isa = samebits.info()["isa"]
    # The GPU kit has no compiled part beside the wheel.
    if isa == "scalar" or not _PEAK_LIBRARY.exists():
        return None
    loop = ctypes.CDLL(str(_PEAK_LIBRARY)).samebits_peak
    loop.restype = ctypes.c_int64

    def run() -> Any:
        return loop(isa == "avx512", threads)

    return Limit(run, count / run())
