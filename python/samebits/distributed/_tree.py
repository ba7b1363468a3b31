"""The fixed tree over shard numbers: a range is its first half plus its second.

An odd range's first half is the shorter. When a power of two of ranks divides the shards, each
rank's shards are exactly one subtree.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from torch import Tensor

from samebits._core import native

# Tensors that are each added up on their own. None adds nothing.
Terms = list[Tensor | None]
# Shard numbers, or a value for each.
Node = TypeVar("Node", range, Sequence[Any])


def shards_of(rank: int, ranks: int, shards: int) -> range:
    """Those that a rank computes."""
    return range(shards * rank // ranks, shards * (rank + 1) // ranks)


def halves(node: Node) -> tuple[Node, Node]:
    """A node's two children."""
    return node[: len(node) // 2], node[len(node) // 2 :]


def subtrees(node: range, within: range) -> list[range]:
    """The fewest subtrees of `node` that cover its shards in `within`, in order."""
    if max(node.start, within.start) >= min(node.stop, within.stop):
        return []
    if within.start <= node.start and node.stop <= within.stop:
        return [node]
    return [each for half in halves(node) for each in subtrees(half, within)]


def add_up(node: range, value: Callable[[range], Terms | None]) -> Terms:
    """The sums of a subtree. `value` gives a node's own, or else None."""
    known = value(node)
    if known is not None:
        return known
    first, second = (add_up(half, value) for half in halves(node))
    for i, (a, b) in enumerate(zip(first, second, strict=True)):
        first[i] = b if a is None else a if b is None else native.raw["add"](a, b)
        second[i] = None  # Its memory can serve the next sum.
    return first
