"""Attention in wider floats, one query at a time and over its unmasked keys alone."""

import numpy as np

from samebits._catalogue.inputs import HALVES
from samebits._core import native
from tests.bits import assert_same
from tests.references import halves, wide
from tests.references.random import unit_uniform


def _dropout_factors(shape, dtype, causal, p, key):
    factors = np.ones(shape, np.longdouble)
    for run, start in enumerate(range(0, shape[-2] if p else 0, 128)):
        part = factors[..., start : start + 128, :]
        part = part[..., : start + part.shape[-2]] if causal else part
        part[...] = (unit_uniform(key + np.array([0, run]), part.shape, dtype) >= p) / (1 - p)
    return factors


def _attend(grad, query, key, value, mask, causal, scale, p, random_key, dtype):
    """The result and the four gradients, each with the size of the terms behind it."""
    shape = (*query.shape[:-1], key.shape[-2])
    bias = np.broadcast_to(0 if mask is None else mask, shape)
    factors = _dropout_factors(shape, dtype, causal, p, random_key)
    shapes = (grad.shape, query.shape, key.shape, value.shape, shape)
    exact, sizes = ([np.zeros(each, np.longdouble) for each in shapes] for _ in range(2))
    for row in np.ndindex(*shape[:-1]):
        seen = ~(bias[row] <= np.finfo(dtype).min)
        seen[row[-1] + 1 :] &= not causal
        if not seen.any():
            continue
        keys = (*row[:-1], seen)
        q, k, v, g, kept = query[row], key[keys], value[keys], grad[row], factors[row][seen]
        scores = k @ q * scale + bias[row][seen]
        weights = np.exp(scores - scores.max())
        weights /= weights.sum()
        weights[weights.astype(dtype) == 0] = 0
        # A score's rounding error is its weight's relative error.
        slack = 1 + (abs(k) @ abs(q)).max() * scale
        for totals, f, sign, factor in ((exact, lambda x: x, -1, 1), (sizes, abs, 1, slack)):
            d_weights = f(v) @ f(g) * kept
            d_scores = weights * (d_weights + sign * (weights @ d_weights)) * factor
            totals[0][row] = (weights * kept) @ f(v) * factor
            totals[1][row] = d_scores @ f(k) * scale
            totals[2][keys] += np.outer(d_scores, f(q)) * scale
            totals[3][keys] += np.outer(weights * kept, f(g)) * factor
            totals[4][(*row, seen)] = d_scores
    return list(zip(exact, sizes, strict=True))


@np.errstate(all="ignore")
def check(case, result):
    arguments = list(map(wide.as_single, case.arguments()))
    if case.dtype in HALVES:
        single = native.raw[case.operator](*arguments)
        if case.operator == "_attention":
            assert_same(result, halves.narrowed(single, case.dtype))
        else:  # The mask's gradient stays float32.
            assert_same(result, [*(halves.narrowed(x, case.dtype) for x in single[:3]), single[3]])
        result = single
    arguments, dtype = wide.widened(arguments), arguments[0].dtype
    if case.operator == "_attention":
        grad = np.zeros(result.shape, np.longdouble)
        pairs = [(result, _attend(grad, *arguments, dtype)[0])]
        assert not np.signbit(result[result == 0]).any()
    else:
        pairs = list(zip(result, _attend(*arguments[:-1], dtype)[1:], strict=True))
        if not arguments[-1]:
            assert pairs.pop()[0] is None
    for actual, (exact, size) in pairs:
        wide.assert_close(actual, exact, dtype, size, epsilons=1.5)
