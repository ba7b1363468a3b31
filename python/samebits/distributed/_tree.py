"""The fixed tree over shard numbers: a range is its first half plus its second.

An odd range's first half is the shorter. When a power of two of ranks divides the shards, each
rank's shards are exactly one subtree.
"""

from collections.abc import Callable

from torch import Tensor

from samebits import _native


def shards_of(rank: int, ranks: int, shards: int) -> range:
    """Those that a rank computes."""
    return range(shards * rank // ranks, shards * (rank + 1) // ranks)


def _halves(node: range) -> tuple[range, range]:
    return node[: len(node) // 2], node[len(node) // 2 :]


def subtrees(node: range, within: range) -> list[range]:
    """The fewest subtrees of `node` that cover its shards in `within`, in order."""
    if max(node.start, within.start) >= min(node.stop, within.stop):
        return []
    if within.start <= node.start and node.stop <= within.stop:
        return [node]
    return [each for half in _halves(node) for each in subtrees(half, within)]


def add_up(node: range, value: Callable[[range], Tensor | None]) -> Tensor:
    """The sum of a subtree. `value` gives a node's own, which may be overwritten, or else None."""
    total = value(node)
    if total is None:
        first, second = _halves(node)
        total = add_up(first, value)
        _native.raw["add"](total, add_up(second, value), total)
    return total
