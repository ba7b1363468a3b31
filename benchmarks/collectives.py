"""Reductions and data-parallel training inside the mode against stock torch, on gloo's loopback."""

import contextlib
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
from torch import nn

import samebits

Work = Callable[[], Any]

_TARGET = 1.3


def _reduction(name: str, size: int) -> Work:
    x = torch.zeros(size)
    if name == "reduce_scatter":
        shares = list(x.chunk(dist.get_world_size()))
        return partial(dist.reduce_scatter, torch.empty_like(shares[dist.get_rank()]), shares)
    return partial(dist.reduce, x, 0) if name == "reduce" else partial(dist.all_reduce, x)


def _training(build: Callable[[], nn.Module], shape: tuple[int, ...]) -> Work:
    """Forward and backward, with no optimizer, whose speed would hide the exchange's."""
    model, x = nn.parallel.DistributedDataParallel(build()), torch.randn(shape)

    def step() -> None:
        model.zero_grad()
        model(x).square().mean().backward()

    return step


def _perceptron() -> nn.Module:
    return nn.Sequential(*(m for _ in range(8) for m in (nn.Linear(1024, 1024), nn.ReLU())))


def _transformer() -> nn.Module:
    return nn.Sequential(
        *(nn.TransformerEncoderLayer(256, 4, 1024, 0, batch_first=True) for _ in range(4))
    )


def _rows() -> Iterator[tuple[str, Callable[[], Work]]]:
    yield "all_reduce, one number", partial(_reduction, "all_reduce", 1)
    for kibibytes in (64, 1024, 25600):
        yield f"all_reduce, {kibibytes} KiB", partial(_reduction, "all_reduce", kibibytes << 8)
    for name in ("reduce", "reduce_scatter"):
        yield f"{name}, 25600 KiB", partial(_reduction, name, 25600 << 8)
    yield "DDP, 8 layers of 1024, batch 16", partial(_training, _perceptron, (16, 1024))
    yield (
        "DDP, 4 encoder layers of 256, 512 tokens",
        partial(_training, _transformer, (4, 128, 256)),
    )


def _seconds(work: Work, is_ours: bool, calls: int) -> float:
    with samebits.reproducible() if is_ours else contextlib.nullcontext():
        work()
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            work()
        dist.barrier()
        return (time.perf_counter() - start) / calls


def _run_rank(rank: int, ranks: int, store: str, rounds: int) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{store}", world_size=ranks, rank=rank)
    for name, prepare in _rows():
        works = {True: prepare(), False: prepare()}
        calls = torch.tensor(int(0.15 / _seconds(works[False], False, 3)) + 1)
        dist.broadcast(calls, 0)
        turns = [[_seconds(works[k], k, int(calls)) for k in works] for _ in range(rounds)]
        ours, stock = map(statistics.median, zip(*turns, strict=True))
        target = f"{_TARGET}×" + ("" if ours <= _TARGET * stock else " **missed**")
        cells = f"{ours * 1e3:.3g} ms | {stock * 1e3:.3g} ms | {ours / stock:.2f}× | {target}"
        if rank == 0:
            print(f"| {name} | {ranks} | {cells} |", flush=True)
    dist.destroy_process_group()


def report(ranks: int, rounds: int) -> None:
    """Prints the table. Each rank has one thread, and the two contestants take turns."""
    print("| Work | Ranks | samebits | torch | Our time over torch's | Target |")
    print("|---|--:|--:|--:|--:|---|", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.start_processes(  # type: ignore[attr-defined,no-untyped-call]
            _run_rank, (ranks, f"{folder}/store", rounds), ranks, start_method="fork"
        )
