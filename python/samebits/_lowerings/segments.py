"""`segment_reduce`: each stretch of a dim is sent to a slot of its own, as in a scatter."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._lowerings.comparisons import is_nan
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import Formula, Value, step, where
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import lowers

# Each reduction's name in `write_at`, and what it starts from unless `initial` is given.
_JOINS = {
    "sum": ("sum", 0),
    "mean": ("sum", 0),
    "prod": ("prod", 1),
    "max": ("amax", -math.inf),
    "amax": ("amax", -math.inf),
    "min": ("amin", math.inf),
    "amin": ("amin", math.inf),
}

_is_negative = Formula(lambda x: x < 0)
_is_not = Formula(lambda a, b: ~a.equals(b), torch.float64)


class _Segments:
    """Those of some data. What lies before the first or after the last goes to a spare slot."""

    def __init__(self, data: Tensor, lengths: Any, offsets: Any, axis: int, whole: bool) -> None:
        given, size = lengths if offsets is None else offsets, data.size(axis)
        self._axis = axis = axis % data.dim()
        if given is None or given.dim() != axis + 1 or given.shape[:-1] != data.shape[:axis]:
            raise BadValueError(
                "segment_reduce: lengths or offsets must be given, with the dims of data"
                f" {tuple(data.shape)} up to axis {axis}"
            )
        if given.dtype not in (torch.int32, torch.int64):
            raise BadValueError("segment_reduce: lengths and offsets must be int64 or int32")
        if offsets is None:
            offsets = torch.cat([given.new_zeros(*given.shape[:-1], 1), given.cumsum(-1)], -1)
            if whole:
                because = f"segment_reduce: the lengths must add up to {size}"
                _is_not.refuse(offsets[..., -1], size, because=because)
        ends = offsets.new_zeros(*given.shape[:-1], 1)
        spans = offsets.diff(prepend=ends, append=ends + size)
        because = f"segment_reduce: the segments must lie in order within [0, {size}]"
        _is_negative.refuse(spans, because=because)
        slots = torch.arange(spans.size(-1), device=data.device).expand(spans.shape).flatten()
        rest = (1,) * (data.dim() - axis - 1)
        slots = slots.repeat_interleave(spans.flatten(), output_size=ends.numel() * size)
        self._index = slots.view(data.shape[: axis + 1] + rest)
        self.lengths = spans[..., 1:-1].reshape(*spans.shape[:-1], spans.size(-1) - 2, *rest)
        self._shape = (*spans.shape, *data.shape[axis + 1 :])

    def _inner(self, slots: Tensor) -> Tensor:
        return slots.narrow(self._axis, 1, slots.size(self._axis) - 2)

    def joined(self, terms: Tensor, reduce: str, start: Any) -> Tensor:
        """A result for each segment."""
        slots = fill(terms.new_empty(self._shape), start)
        write_at("segment_reduce", slots, self._axis, self._index, terms, reduce, slots)
        return self._inner(slots).clone(memory_format=torch.contiguous_format)

    def spread(self, results: Tensor) -> Tensor:
        """For each element its segment's, or 0."""
        slots = results.new_zeros(self._shape)
        self._inner(slots).copy_(results)
        shape = self._index.shape[: self._axis + 1] + self._shape[self._axis + 1 :]
        return slots.gather(self._axis, self._index.expand(shape))


def _join(reduce: str, initial: Any) -> tuple[str, Any]:
    if reduce not in _JOINS:
        raise BadValueError(f"segment_reduce: reduce must be one of {list(_JOINS)}, got {reduce!r}")
    return _JOINS[reduce] if initial is None else (_JOINS[reduce][0], initial)


_mean = Formula(lambda total, length, if_empty: where(length, total / length, if_empty))


@lowers("segment_reduce")
def _segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Any = None,
    indices: Any = None,
    offsets: Any = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: Any = None,
) -> Any:
    if indices is not None:
        raise BadValueError("segment_reduce: give lengths or offsets, not indices")
    segments = _Segments(data, lengths, offsets, axis, whole=not unsafe)
    result = segments.joined(data, *_join(reduce, initial))
    if reduce != "mean":
        return result
    return _mean(result, segments.lengths, math.nan if initial is None else initial)


_is_extreme = Formula(lambda x, result: where(is_nan(x) | x.equals(result), 1, 0))
_or_one = Formula(lambda x: (where(x, x, 1), where(x, 0, 1)))


@Formula
def _product_gradient(x: Value, grad: Value, others: Value, zeros: Value) -> Value:
    """`others` is the product of a segment's elements but for its zeros."""
    return grad * where(zeros - x.equals(0), 0, others / where(x, x, 1))


@lowers("_segment_reduce_backward")
def _backward(
    grad: Tensor,
    result: Tensor,
    data: Tensor,
    reduce: str,
    *,
    lengths: Any = None,
    offsets: Any = None,
    axis: int = 0,
    initial: Any = None,
) -> Any:
    segments, (join, start) = _Segments(data, lengths, offsets, axis, False), _join(reduce, initial)
    if join == "sum":
        return segments.spread(grad if reduce == "sum" else _mean(grad, segments.lengths, 0))
    if join == "prod":
        factors, is_zero = _or_one(data)
        parts = grad, segments.joined(factors, join, start), segments.joined(is_zero, "sum", 0)
        return _product_gradient(data, *map(segments.spread, parts))
    is_extreme = _is_extreme(data, segments.spread(result))
    shares = _mean(grad, segments.joined(is_extreme, "sum", 0), 0)
    return step("where", is_extreme, segments.spread(shares), 0)
