"""Peak memory against torch's, and how time and memory grow with the work. CPU, one thread."""

import concurrent.futures
import multiprocessing
import re
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch

import samebits
from benchmarks.second_thread import layer_work

# Takes a factor on the size of the work, and gives the work.
Prepare = Callable[[float], Callable[[], Any]]


def _mebibytes(field: str) -> float:
    found = re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[0]) / 1024


def _here(prepare: Prepare, factor: float, timed: bool) -> tuple[float, float]:
    torch.set_num_threads(1)
    prepare(0)()  # The smallest of its kind, which loads the code.
    work = prepare(factor)
    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
    before = _mebibytes("VmRSS")
    work()
    peak = _mebibytes("VmHWM") - before
    return peak, min(timeit.repeat(work, number=1, repeat=3)) if timed else 0


def _measure(prepare: Prepare, factor: float, timed: bool = True) -> tuple[float, float]:
    """Peak MiB and seconds, in a process whose allocator has nothing to reuse."""
    with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        return pool.submit(_here, prepare, factor, timed).result()


def _layer(
    ours: bool, cell: str, shape: tuple[int, ...], dim: int, backward: bool, factor: float
) -> Callable[[], Any]:
    """`shape` is (steps, batch, input size, hidden size), and `dim` the one that grows."""
    sizes = [int(size * factor) or 1 if i == dim else size for i, size in enumerate(shape)]
    sizes = sizes if factor else [1, 1, 1, 1]
    return layer_work(getattr(samebits.nn if ours else torch.nn, cell), tuple(sizes), backward)


def _function(name: str, factor: float) -> Callable[[], Any]:
    """Even at a factor of 1, the result is too large for its memory to be kept and reused."""
    return partial(getattr(samebits, name), torch.randn(int(factor * 20 * 2**20) or 1))


def report() -> None:
    """Prints both tables."""
    print("| Training step | samebits | torch |\n|---|--:|--:|")
    for cell in ("LSTM", "GRU"):
        for shape in (
            (100, 1, 256, 512),
            (100, 16, 32, 128),
            (100, 64, 256, 256),
            (50, 32, 512, 512),
        ):
            ours, theirs = (
                _measure(partial(_layer, each, cell, shape, 0, True), 1, timed=False)[0]
                for each in (True, False)
            )
            print(f"| {cell} {shape} | {ours:.1f} MiB | {theirs:.1f} MiB |", flush=True)

    print("\n| Ten times the | Time | Peak memory | Of which results |\n|---|--:|--:|--:|")
    # The wide batch is so quick that it counts whether a result fits the cache of freed memory.
    long, wide = (2000, 32, 32, 32), (32, 20000, 32, 32)
    output = 10 * 2000 * 32 * 32 * 4 / 2**20
    for name, prepare, results in [
        ("elements of exp, from 20 Mi", partial(_function, "exp"), 800),
        (f"steps of LSTM {long}", partial(_layer, True, "LSTM", long, 0, False), output),
        (f"batch of LSTM {wide}", partial(_layer, True, "LSTM", wide, 1, False), 10 * output),
        (f"steps of GRU {long}, with backward", partial(_layer, True, "GRU", long, 0, True), 0),
    ]:
        (small_peak, small_time), (peak, time) = _measure(prepare, 1), _measure(prepare, 10)
        growth = f"{time / small_time:.1f}× | {peak / small_peak:.1f}×, to {peak:.0f} MiB"
        print(f"| {name} | {growth} | {f'{results:.0f} MiB' if results else ''} |", flush=True)
