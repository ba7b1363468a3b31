"""Seeds a process from the run's seed, its rank and its place among its parent's children."""

import itertools
import os
import random

import numpy as np
import torch

from samebits._core.fingerprint import fingerprint
from samebits._mode import inheritance

# The run's seed, the rank, and for each generation which child this is. Spawned ones count from 1,
# and forked ones down from -1, since a pool forks as many as the machine has cores.
_lineage: list[int] = []
_children = itertools.count(1)
_forks = itertools.count(-1, -1)
_forked: list[int] = []


def _become(lineage: list[int]) -> int:
    global _lineage, _children, _forks
    _lineage, _children, _forks = lineage, itertools.count(1), itertools.count(-1, -1)
    return lineage[0] if lineage[1:] == [0] else int(fingerprint(lineage)[:8], 16)


def _seed_all(lineage: list[int]) -> None:
    seed = _become(lineage)
    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)


def _before_a_fork() -> None:
    _forked[:] = [*_lineage, next(_forks)]


def _after_a_fork() -> None:
    # Python has just seeded it from the system. The other generators go on as in the parent.
    random.seed(_become(list(_forked)))


def start(seed: int, rank: int) -> None:
    """Seeds torch, NumPy and `random`, here and in the children that multiprocessing starts."""
    _seed_all([seed, rank])
    inheritance.in_spawned_processes(lambda: (_seed_all, [*_lineage, next(_children)]))
    os.register_at_fork(before=_before_a_fork, after_in_child=_after_a_fork)
