"""Reductions over the ranks, in the tree of `_tree`.

Each rank owns one share of the elements. It gets that share from all the others, combines them, and
hands the result to those who want it. That is as many bytes as a ring sends. An element's order of
arithmetic depends on the number of ranks alone, and not on its share or on the tensor around it.
"""

import functools
import inspect
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from samebits._lowerings.formulas import Formula, Value
from samebits.distributed import _tree
from samebits.distributed._links import GlooLink, Job, Link

# By their names in torch's ReduceOp.
FORMULAS = {"SUM": "add", "AVG": "add", "PRODUCT": "multiply", "MIN": "minimum", "MAX": "maximum"}
_MOST_OPERANDS = 8
# Up to so many bytes, gloo takes a vector whole to every rank, which saves a swap.
# Between two ranks it sends no more, and among more it adds less than the second swap's headers.
_WHOLE_IN_A_PAIR, _WHOLE = 1 << 20, 32

Item = TypeVar("Item")


@functools.cache
def _formula(name: str, count: int, divisor: int) -> Formula:
    def fold(*terms: Value) -> Value:
        if len(terms) == 1:
            return terms[0]
        return Value(name, *(fold(*half) for half in _tree.halves(terms)))

    def whole(*terms: Value) -> Value:
        return fold(*terms) if divisor == 1 else fold(*terms) / divisor

    operands = [inspect.Parameter(f"x{i}", inspect.Parameter.POSITIONAL_ONLY) for i in range(count)]
    vars(whole)["__signature__"] = inspect.Signature(operands)
    return Formula(whole)


def combine(name: str, terms: Sequence[Tensor], out: Tensor, divisor: int = 1) -> Tensor:
    """Applies a formula over the tree. Half precision is rounded once, as it is stored in `out`."""
    if len(terms) > _MOST_OPERANDS:
        wide = torch.promote_types(out.dtype, torch.float32)
        terms = [combine(name, h, torch.empty_like(out, dtype=wide)) for h in _tree.halves(terms)]
    stored = None if out.dtype == terms[0].dtype else out.dtype
    _formula(name, len(terms), divisor).using(None, stored).run(*terms, into=out)
    return out


def _one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Yields each item once the next has been made, so that bytes move while others are added."""
    held = list(itertools.islice(items, 1))
    for each in items:
        yield held.pop()
        held.append(each)
    yield from held


def _gathered(link: Link, shares: Sequence[Tensor]) -> Iterator[tuple[slice, list[Tensor]]]:
    """Each piece of this rank's share, and all ranks' terms for it, which last until the next."""
    own = shares[link.rank]
    size = max(link.piece // (link.ranks * own.itemsize), 1)
    starts = range(0, max(each.numel() for each in shares), size)  # The same on every rank.
    room: list[list[Tensor]] = []

    def post(turn: int) -> tuple[slice, list[Tensor], Job]:
        piece = slice(starts[turn], starts[turn] + size)
        sent = [each[piece] for each in shares] if len(starts) > 1 else shares
        mine = sent[link.rank]
        if turn < 2:
            terms = [torch.empty_like(mine) for _ in range(link.ranks)]
            room.append(terms[:])
        else:
            terms = [each[: len(mine)] for each in room[turn % 2]]
        terms[link.rank] = mine
        return piece, terms, link.swap(sent, terms)

    for piece, terms, wait in _one_ahead(map(post, range(len(starts)))):
        wait()
        yield piece, terms


def _finish(op: str, terms: list[Tensor], out: Tensor) -> Tensor:
    return combine(FORMULAS[op], terms, out, len(terms) if op == "AVG" else 1)


def reduce_scatter(link: Link, op: str, shares: Sequence[Tensor], out: Tensor) -> None:
    """Sets `out` to the reduction of this rank's share. All are dense vectors."""
    for piece, terms in _gathered(link, shares):
        _finish(op, terms, out[piece])


def reduce(link: Link, op: str, vector: Tensor, root: int | None) -> None:
    """Reduces a dense vector in place on the root, or with none on every rank."""
    is_wanted = root in (None, link.rank)
    shares = vector.tensor_split(link.ranks)

    def hand_out(piece: slice, terms: list[Tensor]) -> Job:
        own = terms[link.rank]
        result = _finish(op, terms, own if is_wanted else torch.empty_like(own))
        received = [each[piece if is_wanted else slice(0)] for each in shares]
        sent = [result if root in (None, rank) else result[:0] for rank in range(link.ranks)]
        return link.swap(sent, received)

    for wait in _one_ahead(itertools.starmap(hand_out, _gathered(link, shares))):
        wait()


def is_small(link: Link, size: int) -> bool:
    """Whether so many bytes may go whole to every rank."""
    return link.ranks > 1 and 0 < size <= (_WHOLE_IN_A_PAIR if link.ranks == 2 else _WHOLE)


def start_small(link: GlooLink, op: str, vector: Tensor) -> Callable[[], Tensor]:
    """Starts to reduce a small dense vector in place on every rank. Returns what finishes that."""
    terms = link.share(vector)
    return lambda: _finish(op, terms(), vector)
