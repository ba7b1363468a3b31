"""Reductions over the ranks, in the tree of `_tree`.

Each rank owns one share of the elements. It gets that share from all the others, combines them, and
hands the result to those who want it. That is as many bytes as a ring sends. An element's order of
arithmetic depends on the number of ranks alone, and not on its share or on the tensor around it.
"""

import functools
import inspect
from collections.abc import Sequence

import torch
from torch import Tensor

from samebits._lowerings.formulas import Formula, Value
from samebits.distributed import _tree
from samebits.distributed._links import Link

# By their names in torch's ReduceOp.
FORMULAS = {"SUM": "add", "AVG": "add", "PRODUCT": "multiply", "MIN": "minimum", "MAX": "maximum"}
_MOST_OPERANDS = 8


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
    _formula(name, len(terms), divisor).using(None, out.dtype)(*terms, into=out)
    return out


def _pieces(link: Link, shares: Sequence[Tensor]) -> list[slice]:
    """Cuts the shares, alike on every rank, so that scratch memory does not grow with them."""
    size = max(link.piece // (link.ranks * shares[0].itemsize), 1)
    return [slice(at, at + size) for at in range(0, max(each.numel() for each in shares), size)]


def _but_own(link: Link, vectors: Sequence[Tensor]) -> list[Tensor]:
    return [each[:0] if rank == link.rank else each for rank, each in enumerate(vectors)]


def _reduce_piece(link: Link, op: str, shares: Sequence[Tensor], out: Tensor) -> None:
    own = shares[link.rank]
    terms = [own if rank == link.rank else torch.empty_like(own) for rank in range(link.ranks)]
    link.swap(_but_own(link, shares), _but_own(link, terms))
    combine(FORMULAS[op], terms, out, link.ranks if op == "AVG" else 1)


def reduce_scatter(link: Link, op: str, shares: Sequence[Tensor], out: Tensor) -> None:
    """Sets `out` to the reduction of this rank's share. All are dense vectors."""
    for piece in _pieces(link, shares):
        _reduce_piece(link, op, [each[piece] for each in shares], out[piece])


def reduce(link: Link, op: str, vector: Tensor, root: int | None) -> None:
    """Reduces a dense vector in place on the root, or with none on every rank."""
    everywhere = vector.tensor_split(link.ranks)
    nothing = [vector[:0]] * link.ranks
    is_wanted = root in (None, link.rank)
    for piece in _pieces(link, everywhere):
        shares = [each[piece] for each in everywhere]
        out = shares[link.rank] if is_wanted else torch.empty_like(shares[link.rank])
        _reduce_piece(link, op, shares, out)
        sent = [out if root in (None, rank) else each for rank, each in enumerate(nothing)]
        link.swap(_but_own(link, sent), _but_own(link, shares) if is_wanted else nothing)
