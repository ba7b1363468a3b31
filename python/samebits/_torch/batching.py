"""The primitives under `vmap`, where each sample has the bits that it has alone.

An operator runs once for each sample, unless a rule here has it take them all at once. A rule gets
the operator, the arguments with any batch in dim 0, and which of them have one. It may decline.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._torch import private
from samebits._torch.calls import needs_grad
from samebits._torch.composed import spread

Flags = Sequence[bool]
Rule = Callable[[Callable[..., Any], list[Any], Flags], Any]


def _size(args: Sequence[Any], batched: Flags) -> int:
    size: int = args[batched.index(True)].shape[0]
    return size


def _one_by_one(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    size = _size(args, batched)
    # An empty batch takes its results' shapes from a sample of zeros.
    columns = [
        (each.unbind() or [each.new_zeros(each.shape[1:])]) if has else [each] * max(size, 1)
        for each, has in zip(args, batched, strict=True)
    ]
    results = [op(*sample) for sample in zip(*columns, strict=True)]

    def joined(parts: Sequence[Any]) -> Any:
        return None if parts[0] is None else torch.stack(list(parts))[:size]

    if isinstance(results[0], Tensor):
        return joined(results)
    return tuple(map(joined, zip(*results, strict=True)))


def with_batch(args: list[Any], batched: Flags, count: int | None = None) -> list[Any]:
    """With a batch given to each tensor that lacks one, among the first `count` arguments."""
    size, result = _size(args, batched), list(args)
    for place, each in enumerate(args[:count]):
        if isinstance(each, Tensor) and not batched[place]:
            shape = (size, *each.shape)
            result[place] = spread(each, shape) if needs_grad([each]) else each.expand(shape)
    return result


def _of_rank(x: Tensor, rank: int) -> Tensor:
    """A batch whose samples have leading ones, up to this many dims."""
    return x[(slice(None), *[None] * (rank + 1 - x.dim()))]


def elementwise(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    """The rule of an operator whose tensors have one shape."""
    return op(*with_batch(args, batched))


def _broadcasting(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    pairs = list(zip(args, batched, strict=True))
    rank = max(each.dim() - has for each, has in pairs)
    return op(*(_of_rank(each, rank) if has else each for each, has in pairs))


def _product(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    a, b = args
    if 0 in (ranks := (a.dim() - batched[0], b.dim() - batched[1])):
        return NotImplemented
    factors = [a.unsqueeze(-2) if ranks[0] == 1 else a, b.unsqueeze(-1) if ranks[1] == 1 else b]
    result = _broadcasting(op, factors, batched)
    return result.squeeze([dim for dim, rank in zip((-2, -1), ranks, strict=True) if rank == 1])


def _linear(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
    input, weight, bias = args
    if not any(batched[1:]):
        return op(*args) if input.dim() > 1 else NotImplemented
    if bias is None and weight.dim() - batched[1] == 2:
        return _product(torch.ops.samebits.matmul.default, [input, weight.mT], batched[:2])
    return NotImplemented


def _along_dims(place: int) -> Rule:
    """For an operator whose argument in this place is a dim, or a list in which none means all."""

    def rule(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
        args = with_batch(args, batched)
        rank, given = args[0].dim() - 1, args[place]
        dims = [given] if isinstance(given, int) else given or range(rank)
        if not dims or not all(-rank <= dim < rank for dim in dims):
            return NotImplemented
        moved = [dim % rank + 1 for dim in dims]
        args[place] = moved[0] if isinstance(given, int) else moved
        return op(*args)

    return rule


def _attention(mask: int) -> Rule:
    """For one whose mask is in this place, with the chance of dropout three places on."""

    def rule(op: Callable[..., Any], args: list[Any], batched: Flags) -> Any:
        if args[mask + 3] != 0:
            return NotImplemented
        args = with_batch(args, batched, mask)
        if batched[mask]:
            args[mask] = _of_rank(args[mask], args[0].dim() - 1)
        return op(*args)

    return rule


RULES: dict[str, Rule] = {
    **{
        name + ending: elementwise
        for name in ("elu", "erf", "exp", "expm1", "log", "sigmoid", "sqrt", "tanh")
        for ending in ("", "_backward")
    },
    **dict.fromkeys(("cast", "divide_by_count"), elementwise),
    "multiply": _broadcasting,
    **dict.fromkeys(("matmul", "_unrounded_matmul"), _product),
    "linear": _linear,
    **dict.fromkeys(("sum", "mean", "softmax", "log_softmax"), _along_dims(1)),
    **dict.fromkeys(("softmax_backward", "log_softmax_backward"), _along_dims(2)),
    "_attention": _attention(3),
    "_attention_backward": _attention(4),
}


def apply(op: Callable[..., Any], args: Sequence[Any], rule: Rule | None = None) -> Any:
    """Runs an operator in the place of vmap's own kernel for it."""
    level = private.transform_level()
    pairs = [
        private.unwrap_batch(each, level) if isinstance(each, Tensor) else (each, None)
        for each in args
    ]
    batched = [dim is not None for _, dim in pairs]

    def wrapped(result: Any) -> Any:
        is_absent = result is None or result.shape[:1] != (size,)  # Or what stands in for None.
        return result if is_absent else private.wrap_batch(result, 0, level)

    with private.without_vmap():
        if not any(batched):
            return op(*args)
        plain = [each if not dim else each.movedim(dim, 0) for each, dim in pairs]
        size = _size(plain, batched)
        results = NotImplemented if rule is None else rule(op, plain, batched)
        if results is NotImplemented:
            results = _one_by_one(op, plain, batched)
        return tuple(map(wrapped, results)) if isinstance(results, tuple) else wrapped(results)
