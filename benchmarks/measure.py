"""Times one row."""

import dataclasses
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch

from benchmarks import limits
from benchmarks.row import Contest, Row


@dataclasses.dataclass(frozen=True)
class Timing:
    """Seconds for one call: the median of the rounds, and their quartiles' distance over it."""

    median: float
    spread: float


@dataclasses.dataclass(frozen=True)
class Result:
    """A row's figures at one thread count."""

    family: str
    name: str
    threads: int
    ours: Timing
    peers: dict[str, Timing]
    fastest_peer: str
    ratio: float  # Our speed over that peer's.
    share: float | None  # Of the machine's limit.
    target: str
    met: bool


@dataclasses.dataclass(frozen=True)
class Failure:
    """Why a row has no figures: a wrong result, say, or a model that could not be downloaded."""

    family: str
    name: str
    threads: int
    cause: str


def _leaves(nest: Any) -> list[torch.Tensor]:
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in _leaves(item)]
    return [] if nest is None else [torch.as_tensor(nest).detach().cpu()]


def _check(contest: Contest) -> None:
    result = contest.ours()
    if contest.check:
        contest.check(result)
        return
    expected = next(iter(contest.peers.values()))()
    for ours, theirs in zip(_leaves(result), _leaves(expected), strict=True):
        is_inexact = theirs.is_floating_point() or theirs.is_complex()
        scale = float(theirs.abs().max()) if is_inexact and theirs.numel() else 0
        share = 1e-2 if theirs.itemsize == 2 else 1e-4  # Half precision may round the other way.
        torch.testing.assert_close(ours, theirs, rtol=0, atol=share * scale)


def _wait_for_quiet() -> None:
    """Each library's threads spin for a while after its last call, and would slow the next one."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def _seconds(function: Callable[[], Any], calls: int, device: str) -> float:
    wait: Callable[[], None] = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(calls):
        function()
    wait()
    return (time.perf_counter() - start) / calls


def time_in_turns(
    functions: dict[str, Callable[[], Any]], device: str, rounds: int
) -> dict[str, Timing]:
    """Gives each function a turn of about 20 ms in each round, so that all meet the same noise."""
    calls = {}
    for name, function in functions.items():
        first = _seconds(function, 1, device)
        estimate = first if 0.5 < first < 5 else _seconds(function, 1, device)
        calls[name] = int(0.02 / estimate) + 1 if estimate < 0.5 else 0
    samples: dict[str, list[float]] = {name: [] for name in functions}
    for _ in range(rounds if all(calls.values()) else 3):
        for name, function in functions.items():
            if device == "cpu" and torch.get_num_threads() > 1:
                _wait_for_quiet()
            if calls[name] > 1:
                _seconds(function, calls[name] // 4 + 1, device)  # Wakes threads, fills caches.
            samples[name].append(_seconds(function, max(calls[name], 1), device))
    quartiles = {name: statistics.quantiles(s, method="inclusive") for name, s in samples.items()}
    return {name: Timing(mid, (high - low) / mid) for name, (low, mid, high) in quartiles.items()}


def measure(family: str, row: Row, device: str, threads: int, rounds: int) -> Result:
    """Checks the row's result, and then times it beside its peers and the machine's limit."""
    contest = row.prepare()
    _check(contest)
    limit = limits.work_at_the_limit(row, device, threads)
    functions = {"ours": contest.ours, **contest.peers} | ({"limit": limit.run} if limit else {})
    peers = time_in_turns(functions, device, rounds)
    ours = peers.pop("ours")
    share = peers.pop("limit").median * limit.repeats / ours.median if limit else None
    fastest = min(peers, key=lambda name: peers[name].median)

    targets, met = [], True
    if row.target is not None:
        ratio = peers[row.against or fastest].median / ours.median
        other = row.against not in (None, fastest)
        targets.append(
            f"{row.target:.3g}×" + (f" {row.against} (is {ratio:.2f}×)" if other else "")
        )
        met = ratio >= row.target
    if row.target_share is not None and share is not None:
        targets.append(f"{row.target_share:.0%}")
        met = met and share >= row.target_share
    ratio = peers[fastest].median / ours.median
    return Result(
        family, row.name, threads, ours, peers, fastest, ratio, share, ", ".join(targets), met
    )
