"""Counting values in bins. Weights that meet in one are added as `index_add` has it."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadTypeError, BadValueError
from samebits._core.native import raw
from samebits._lowerings.comparisons import is_infinite
from samebits._lowerings.formulas import Formula, Value, step, where
from samebits._lowerings.moments import LIMITS
from samebits._lowerings.operands import cast
from samebits._lowerings.reductions import extreme
from samebits._lowerings.scattering import write_at
from samebits._lowerings.table import lowers


@Formula
def _widened(low: Value, high: Value, by: Value, eps: Value) -> tuple[Value, Value]:
    is_point = low.equals(high)
    by = where((low - by).equals(low) & (low + by).equals(low), abs(low) * eps, by)
    return where(is_point, low - by, low), where(is_point, high + by, high)


_bad_range = Formula(lambda low, high: ~(low < high) | is_infinite(high - low))


@Formula
def _bin(x: Value, low: Value, high: Value, bins: Value) -> Value:
    """What lies outside the range goes to one more bin. Rounding can make the range a point."""
    unit = where(is_infinite((high - low) * bins), 2**-64, 1)
    place = (x * unit - low * unit) * bins / (high * unit - low * unit)
    place = where(low < high, place.minimum(bins - 1), bins / 2)
    return where((low <= x) & (x <= high), place, bins)


@lowers("histc")
def _histc(input: Tensor, bins: int = 100, min: Any = 0, max: Any = 0) -> Tensor:
    if bins <= 0:
        raise BadValueError(f"histc: bins must be positive, got {bins}")
    # As in torch, the ends are rounded to the input's dtype, and so is each step.
    is_single = input.dtype is torch.float32 and bins <= 1 << 24
    fits = is_single and all(abs(end) <= LIMITS[torch.float32].largest for end in (min, max))
    if min == max and input.numel():
        values = input if input.is_floating_point() else cast(input, torch.float64)
        min, max = extreme("amin", values), extreme("amax", values)
    low, high = _widened.using(torch.float64)(
        min, max, 1, LIMITS[torch.float32 if fits else torch.float64].epsilon
    )
    _bad_range.refuse(low, high, because="histc: the range must be finite, and in order")
    words = torch.int32 if bins < 1 << 31 else torch.int64
    places = _bin.using(torch.float32 if fits else torch.float64, words)(input, low, high, bins)
    return cast(places.reshape(-1).bincount(minlength=bins + 1)[:bins].clone(), input.dtype)


@lowers("bincount", halves=True)
def _bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """As in torch, any weights but float32 ones are added in float64."""
    counts = torch.bincount(input, minlength=minlength)
    if weights is None:
        return counts
    if weights.shape != input.shape:
        raise BadValueError(
            f"bincount: weights must have the shape of input {tuple(input.shape)}, got"
            f" {tuple(weights.shape)}"
        )
    if not input.numel():
        return counts
    weights = weights if weights.dtype is torch.float32 else cast(weights, torch.float64)
    return _sums("bincount", input.long(), weights, len(counts))


def _sums(name: str, places: Tensor, weights: Tensor, count: int) -> Tensor:
    sums = weights.new_zeros(count)
    return write_at(name, sums, 0, places, weights, "sum", sums)


def _even_edges(values: Tensor, bins: int, ends: Sequence[float] | None) -> Tensor:
    if bins <= 0:
        raise BadValueError(f"histogram: bins must be positive, got {bins}")
    if ends is None:
        ends = (extreme("amin", values), extreme("amax", values)) if values.numel() else (0, 1)
    low, high = _widened.using(torch.float64)(*ends, 0.5, bins * LIMITS[values.dtype].epsilon)
    _bad_range.refuse(low, high, because="histogram: the range must be finite, and in order")
    edges: Tensor = raw["linspace"](low.item(), high.item(), bins + 1, values.new_empty(0))
    return edges


def _coordinates(points: Tensor, count: int) -> tuple[Tensor, ...]:
    if points.dim() < 2 or points.size(-1) != count:
        raise BadValueError(
            f"histogramdd: input must be points with {count} coordinates, one for each of bins, got"
            f" shape {tuple(points.shape)}"
        )
    return points.flatten(0, -2).unbind(1)


@lowers("_histogramdd_bin_edges")
def _all_edges(points: Tensor, bins: Sequence[int], *, range: Any = None, **_: Any) -> list[Tensor]:
    if range is not None and len(range) != 2 * len(bins):
        raise BadValueError(f"histogram: range must have {2 * len(bins)} numbers, got {len(range)}")
    return [
        _even_edges(values, bins[i], range and range[2 * i : 2 * i + 2])
        for i, values in enumerate(_coordinates(points, len(bins)))
    ]


_is_within = Formula(lambda x, low, high: (low <= x) & (x <= high))
_per_width = Formula(lambda x, low, high: x / (high - low))


@lowers("_histogramdd_from_bin_tensors")
def _between_edges(
    points: Tensor, edges: Sequence[Tensor], *, weight: Any = None, density: bool = False
) -> Tensor:
    """A bin holds its lower edge, and the last bin its upper one too."""
    if any(each is not None and each.dtype is not points.dtype for each in (*edges, weight)):
        raise BadTypeError("histogram: bins and weight must have the dtype of input")
    if any(each.dim() != 1 or len(each) < 2 for each in edges):
        raise BadValueError("histogram: bins must be a vector of two edges at least")
    if weight is not None and weight.shape != points.shape[:-1]:
        raise BadValueError(
            f"histogram: weight must have shape {tuple(points.shape[:-1])}, got"
            f" {tuple(weight.shape)}"
        )
    shape = torch.Size(len(each) - 1 for each in edges)
    places = points.new_zeros(points.shape[:-1].numel(), dtype=torch.int64)
    is_counted = torch.ones_like(places, dtype=torch.bool)
    for values, each in zip(_coordinates(points, len(edges)), edges, strict=True):
        places.mul_(len(each) - 1).add_(raw["_search"](each[1:-1], values, True, None, "histogram"))
        is_counted &= _is_within(values, each[0], each[-1])
    places.masked_fill_(~is_counted, shape.numel())  # One more bin.
    if weight is None:
        totals = cast(places.bincount(minlength=shape.numel() + 1), points.dtype)
    else:
        totals = _sums("histogram", places, weight.flatten(), shape.numel() + 1)
    result = totals[:-1].clone().view(shape)
    if density:
        step("divide", result, raw["sum"](result, (), False), into=result)
        for dim, each in enumerate(edges):
            along = each.reshape(-1, *[1] * (len(edges) - dim - 1))
            _per_width(result, along[:-1], along[1:], into=result)
    return result


@lowers("_histogramdd_from_bin_cts")
def _in_even_bins(
    points: Tensor, bins: Sequence[int], *, range: Any = None, **options: Any
) -> Tensor:
    return _between_edges(points, _all_edges(points, bins, range=range), **options)


@lowers("histogram")
def _histogram(
    input: Tensor, bins: Any = 100, *, range: Any = None, weight: Any = None, density: bool = False
) -> tuple[Tensor, Tensor]:
    points, weight = input.reshape(input.numel(), 1), None if weight is None else weight.flatten()
    edges = [bins.clone()] if isinstance(bins, Tensor) else _all_edges(points, [bins], range=range)
    return _between_edges(points, edges, weight=weight, density=density), edges[0]
