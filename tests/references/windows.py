"""Lists the terms of each element, and reduces each list by the documented rule.

A filter's weights are read from its response to impulses, and held to its definition in wider
floats. With those weights, the result must then be exact.
"""

import collections
import itertools
import math

import numpy as np

from samebits._core.native import raw
from tests.references.matmul import FMA

PI = np.longdouble("3.14159265358979323846264338327950288")


def fma_of_arrays(a, b, c):
    return np.vectorize(FMA[c.dtype], otypes=[c.dtype])(a, b, c)


def dot_of_arrays(terms, zero, weights=None):
    """Of a list of arrays, each of which has an element for each image."""
    total = zero
    for first in range(0, len(terms), 4096):
        group = zero
        for start in range(first, min(first + 4096, len(terms)), 128):
            leaf = zero
            for i in range(start, min(start + 128, len(terms))):
                leaf = (
                    leaf + terms[i]
                    if weights is None
                    else fma_of_arrays(weights[i], terms[i], leaf)
                )
            group = group + leaf
        total = total + group
    return total


def canonical(x):
    return np.where(np.isnan(x), x.dtype.type("nan"), x)


def _windows(sources, results, kernel, stride, padding, dilation):
    """For each pixel of the result, its sources and its size with the padding."""
    axes = []
    for dim, (length, count) in enumerate(zip(sources, results, strict=True)):
        if kernel:
            taps = np.arange(kernel[dim]) * dilation[dim] - padding[dim]
            axes.append([taps + i * stride[dim] for i in range(count)])
            axes[-1] = [each[each < length + padding[dim]] for each in axes[-1]]
        else:
            ends = [(i * length // count, -(-(i + 1) * length // count)) for i in range(count)]
            axes.append([np.arange(*each) for each in ends])
    for at in np.ndindex(*results):
        taps = [axis[i] for axis, i in zip(axes, at, strict=True)]
        inside = [each[(each >= 0) & (each < n)] for each, n in zip(taps, sources, strict=True)]
        yield at, list(itertools.product(*inside)), math.prod(map(len, taps))


def _added(terms, like, size):
    """`terms` has a list for some pixels."""
    result = np.zeros(like.shape[: -len(size)] + size, like.dtype)
    for at, each in terms.items():
        result[..., *at] = dot_of_arrays(each, np.zeros_like(result[..., *at]))
    return canonical(result)


def _max_pool(x, size, *window):
    sources = x.shape[-len(size) :]
    values = np.full(x.shape[: -len(size)] + size, -np.inf, x.dtype)
    pixels = np.full(values.shape, -1, np.int64)
    for at, inside, _ in _windows(sources, size, *window[:4]):
        if inside:
            terms = x[..., *np.transpose(inside)]
            first = terms.argmax(-1)  # Which is that of a NaN, if there is one.
            values[..., *at] = np.take_along_axis(terms, first[..., None], -1)[..., 0]
            pixels[..., *at] = np.ravel_multi_index(np.transpose(inside), sources)[first]
    return canonical(values), pixels


def _max_pool_backward(grad, indices, size, *_):
    dims = len(size)
    result = np.zeros((*grad.shape[:-dims], math.prod(size)), grad.dtype)
    terms = collections.defaultdict(list)
    for at, pixel in np.ndenumerate(indices):
        if pixel >= 0:
            terms[*at[:-dims], pixel].append(grad[at])
    for at, each in terms.items():
        result[at] = dot_of_arrays(each, grad.dtype.type(0))
    return canonical(result).reshape(grad.shape[:-dims] + size)


def _mean_pool(x, size, kernel, stride, padding, counts_padding, divisor, backward, _):
    sizes = (size, x.shape[-len(size) :])[:: 1 if backward else -1]
    terms, divisors = collections.defaultdict(list), np.ones(sizes[1], x.dtype)
    for at, inside, padded in _windows(*sizes, kernel, stride, padding, (1, 1, 1)):
        divisors[at] = divisor or (padded if counts_padding else len(inside))
        for source in inside:
            if backward:
                terms[source].append(x[..., *at] / divisors[at])
            else:
                terms[at].append(x[..., *source])
    total = _added(terms, x, size)
    return total if backward else canonical(total / divisors)


def _nearest(sources, results, filter, factor):
    at, single = np.arange(results), np.float32
    if filter == "nearest" and results in (sources, 2 * sources):
        return at * sources // results
    scale = single(1 / factor) if factor else single(sources) / single(results)
    place = at.astype(single) * scale if filter == "nearest" else single((at + 0.5) * float(scale))
    return np.minimum(place.astype(int), sources - 1)


def _cubic(x, a):
    near, far = (a + 2) * x**3 - (a + 3) * x**2 + 1, a * (x**3 - 5 * x**2 + 8 * x - 4)
    return np.where(x < 1, near, np.where(x < 2, far, 0))


def _sinc(x):
    return np.where(x == 0, 1, np.sin(PI * x) / (PI * x))


_SHAPES = {
    "linear": lambda x: np.maximum(1 - x, 0),
    "cubic": lambda x: _cubic(x, -0.75),
    "smooth-linear": lambda x: np.maximum(1 - x, 0),
    "smooth-cubic": lambda x: _cubic(x, -0.5),
    "smooth-lanczos": lambda x: np.where(x < 3, _sinc(x) * _sinc(x / 3), 0),
}


def _exact_weights(sources, results, filter, align_corners, factor):
    """A row for each result."""
    wide = np.longdouble
    if sources == results and filter != "cubic":
        return np.eye(sources)
    scale = 1 / wide(factor) if factor else wide(sources) / results
    if align_corners:
        scale = wide(sources - 1) / (results - 1) if results > 1 else wide(0)
    at = np.arange(results)[:, None]
    if filter.startswith("smooth"):
        weights = _SHAPES[filter](
            abs(np.arange(sources) + 0.5 - scale * (at + 0.5)) / max(scale, 1)
        )
        return weights / weights.sum(1, keepdims=True)
    beyond = np.arange(-3, sources + 3)
    weights = _SHAPES[filter](
        abs(beyond - (scale * at if align_corners else scale * (at + 0.5) - 0.5))
    )
    return weights @ (beyond.clip(0, sources - 1)[:, None] == np.arange(sources))


def _weights(dtype, sources, results, filter, align_corners, factor):
    """The weights, and which of them are terms: a weight of zero still passes on a NaN."""
    backward = results < sources  # So that there are few impulses.
    ones = np.eye(min(sources, results), dtype=dtype)
    options = (max(sources, results),), filter, align_corners, backward, False, factor
    weights, spoilt = (raw["_resample"](x, *options) for x in (ones, np.where(ones, np.nan, ones)))
    weights, spoilt = (each if backward else each.T for each in (weights, spoilt))
    exact = _exact_weights(sources, results, filter, align_corners, factor)
    # A coordinate's rounding grows with it, and counts for less under a wider filter.
    reach = min(sources, results) if filter.startswith("smooth") else sources
    allowed = (16 + 2 * reach) * np.finfo(dtype).eps * abs(exact).max()
    assert abs(weights - exact).max() <= allowed
    return weights, np.isnan(spoilt)


def _resample(x, size, filter, align_corners, backward, _, *factors):
    dims = len(size)
    sizes = (size, x.shape[-dims:])[:: 1 if backward else -1]
    geometry = list(zip(*sizes, (*factors, None, None, None), strict=False))
    if filter.startswith("nearest"):
        chosen = [_nearest(a, b, filter, factor) for a, b, factor in geometry]
        if not backward:
            return x[..., *np.ix_(*chosen)]
        terms = collections.defaultdict(list)
        for at in np.ndindex(*sizes[1]):
            terms[tuple(each[i] for each, i in zip(chosen, at, strict=True))].append(x[..., *at])
        return _added(terms, x, size)
    shrinking = [dim for dim in range(-dims, 0) if size[dim] < x.shape[dim]]
    for dim in shrinking + [dim for dim in range(-1, -dims - 1, -1) if dim not in shrinking]:
        sources, results, factor = geometry[dim]
        weights, used = _weights(x.dtype, sources, results, filter, align_corners, factor)
        if np.array_equal(used, np.eye(sources) if sources == results else None):
            continue
        rows = np.moveaxis(x, dim, 0)
        pairs = zip(*((weights.T, used.T) if backward else (weights, used)), strict=True)
        sums = [
            dot_of_arrays(rows[among], np.zeros_like(rows[0]), row[among]) for row, among in pairs
        ]
        x = canonical(np.moveaxis(np.stack(sums), 0, dim))
    return x


def check_exactly(result, expected):
    both = (each if isinstance(each, tuple) else [each] for each in (result, expected))
    for found, right in zip(*both, strict=True):
        if found is not right:
            assert (found.dtype, found.shape) == (right.dtype, right.shape)
            assert found.tobytes() == right.tobytes()


@np.errstate(all="ignore")
def check(case, result):
    check_exactly(result, globals()[case.operator](*case.arguments()))
