"""What a second thread gains on work that arithmetic limits, beside what it gains a loop of FMAs.

Two virtual cores may share one real one, or a power budget, so the loop's gain can be well under 2.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch

import samebits
from benchmarks import limits
from benchmarks.measure import time_in_turns
from benchmarks.report import duration

Work = Callable[[], Any]

_TARGET = 1.8


def _product(size: int, dtype: torch.dtype) -> Work:
    return partial(samebits.matmul, *torch.randn(2, size, size, dtype=dtype))


def layer_work(layer: Any, shape: tuple[int, ...], backward: bool) -> Work:
    """A recurrent layer of this class on (steps, batch, input size, hidden size)."""
    layer = layer(*shape[2:])
    x = torch.randn(shape[:3], requires_grad=backward)
    if not backward:
        return partial(torch.no_grad()(layer), x)
    return lambda: torch.autograd.grad(layer(x)[0].sum(), [x, *layer.parameters()])


def _works() -> Iterator[tuple[str, Work]]:
    """Each takes 1 ms or more on one thread."""
    for size in (512, 1024, 2048):
        yield f"matmul {size}³", _product(size, torch.float32)
    yield "matmul 1024³, float64", _product(1024, torch.float64)
    for cell in ("LLTM", "LSTM", "GRU"):
        for shape in ((100, 16, 32, 128), (100, 64, 256, 256)):
            for backward in (False, True):
                name = f"{cell} {shape}{', with backward' * backward}"
                yield name, layer_work(getattr(samebits.nn, cell), shape, backward)
    yield "erf, 2 Mi", partial(samebits.erf, torch.randn(1 << 21))
    yield "randn, 1 Mi", partial(samebits.randn, 1 << 20)


def _on_threads(threads: int, work: Work) -> None:
    if torch.get_num_threads() != threads:
        torch.set_num_threads(threads)  # samebits follows.
    work()


def report(rounds: int) -> None:
    """Prints the table. Both thread counts, and the loop on both, take turns within each round."""
    loops = {n: loop for n in (1, 2) if (loop := limits.multiply_adds(1, n))}
    print("| Work | 1 thread | 2 threads | Gain | The FMA loop's | Target |")
    print("|---|--:|--:|--:|--:|---|")
    for name, work in _works():
        functions: dict[str, Work] = {f"ours {n}": partial(_on_threads, n, work) for n in (1, 2)}
        functions |= {f"loop {n}": loop.run for n, loop in loops.items()}
        times = time_in_turns(functions, "cpu", rounds)
        one, two = times["ours 1"], times["ours 2"]
        gain = one.median / two.median
        each = [times[f"loop {n}"].median * loop.repeats for n, loop in loops.items()]
        cells = [
            name,
            duration(one),
            duration(two),
            f"{gain:.2f}×",
            f"{each[0] / each[1]:.2f}×" if each else "",
            f"{_TARGET}×" + ("" if gain >= _TARGET else " **missed**"),
        ]
        print(f"| {' | '.join(cells)} |", flush=True)
