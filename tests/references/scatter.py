"""Lists the terms of each element, and reduces each list by the documented rule."""

import collections
import math

import numpy as np


def _in_parts(values, size, zero):
    return [sum(values[i : i + size], zero) for i in range(0, len(values), size)]


def _reduced(own, terms, reduce, scale):
    """`own` holds the element itself, if that counts."""
    number = type(terms[0])
    if not issubclass(number, np.floating):
        return np.add.reduce(np.array(own + terms), dtype=number)
    zero = number(0)
    if reduce in ("amax", "amin"):
        result = getattr(np, reduce)(own + terms) + zero
    elif reduce == "prod":
        result = math.prod(terms, start=own[0])
    else:
        leaves = _in_parts([term * number(scale) for term in terms], 128, zero)
        result = sum(own, sum(_in_parts(leaves, 32, zero), zero))
        result = result / number(len(own + terms)) if reduce == "mean" else result
    return number("nan") if np.isnan(result) else result


def _scatter(_name, input, dim, span, index, _wraps, source, reduce, include_self, scale, _out):
    result, source = np.array(input, ndmin=1), np.atleast_1d(source)
    dim %= source.ndim
    sizes = result.shape[dim : dim + span]
    met = collections.defaultdict(list)
    for at, key in np.ndenumerate(np.broadcast_to(index, source.shape)):
        met[(*at[:dim], int(key) % np.prod(sizes), *at[dim + 1 :])].append(at)
    for at, places in met.items():
        to = (*at[:dim], *np.unravel_index(at[dim], sizes), *at[dim + 1 :])
        if reduce == "last":
            result[(*to, None)] = source[(*places[-1], None)]  # As arrays, which keep every bit.
        else:
            own = [result[to]] if include_self else []
            result[to] = _reduced(own, [source[each] for each in places], reduce, scale)
    return result.reshape(input.shape)


def _join_indices(_name, outer, outer_size, inner, inner_size):
    return np.ravel_multi_index((outer, inner), (outer_size, inner_size), mode="wrap")


@np.errstate(all="ignore")
def check(case, result):
    expected = globals()[case.operator](*case.arguments())
    assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
    assert result.tobytes() == expected.tobytes()
