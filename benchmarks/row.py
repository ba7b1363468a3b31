"""What a benchmark row is. Each module of benchmarks/rows has a `rows(device)` that lists some."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch

import samebits

REPEATS = 10


@dataclasses.dataclass(frozen=True)
class Contest:
    """Ways to do one piece of work. Each returns its result: an array, a number or a nest of them.

    Attributes:
        ours: The way with samebits.
        peers: The others, by name. Our result is checked against the first one's.
        check: Instead of that comparison, something that raises unless our result is right.
    """

    ours: Callable[[], Any]
    peers: dict[str, Callable[[], Any]]
    check: Callable[[Any], None] | None = None


def in_one_block(work: Callable[[], Any], check: Callable[[Any], None] | None = None) -> Contest:
    """Work in the mode and outside it, `REPEATS` times, so that entering counts for little."""

    def repeated() -> Any:
        for _ in range(REPEATS - 1):
            work()
        return work()

    return Contest(samebits.reproducible()(repeated), {"torch": repeated}, check)


@dataclasses.dataclass(frozen=True)
class Row:
    """One line of the table.

    Attributes:
        name: Unique, and what `--filter` is matched against.
        prepare: Allocates the inputs, once the thread count has been set.
        target: The least speed that we aim for, as a multiple of the fastest peer's.
        against: The peer that the target is about, if not the fastest.
        multiply_adds: How many the work needs, if arithmetic is its limit.
        bytes_moved: How many it must read and write, if memory is its limit.
        bytes_read: Instead of that, how many it must read from memory, if it writes few.
        target_share: The least share of that limit that we aim for.
        dtype: That of the arithmetic.
    """

    name: str
    prepare: Callable[[], Contest]
    target: float | None = 1.0
    against: str | None = None
    multiply_adds: int = 0
    bytes_moved: int = 0
    bytes_read: int = 0
    target_share: float | None = None
    dtype: torch.dtype = torch.float32
