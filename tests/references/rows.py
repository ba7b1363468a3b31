"""Softmax, layer norm and cross-entropy in wider floats, and embeddings bit for bit.

Each function gives, for each result, its exact value and the size of the terms behind it.
"""

import numpy as np

from tests.bits import assert_same
from tests.references import wide
from tests.references.reductions import canonical


def _total(x, axis):
    return x.sum(axis if x.ndim else None, keepdims=True)


def _log_probabilities(x, dim):
    shifted = x - x.max(dim if x.ndim else None, keepdims=True, initial=-np.inf)
    return shifted - np.log(_total(np.exp(shifted), dim))


def softmax(x, dim):
    logs = _log_probabilities(x, dim)
    return [(np.exp(logs), np.nan_to_num(np.exp(logs) * -logs / 8))]


def log_softmax(x, dim):
    return [(_log_probabilities(x, dim), 1)]


def softmax_backward(g, y, dim):
    return [(y * (g - _total(g * y, dim)), abs(y) * _total(abs(g * y), dim))]


def log_softmax_backward(g, y, dim):
    return [(g - np.exp(y) * _total(g, dim), np.exp(y) * _total(abs(g), dim))]


def _normalized(x, shape, eps):
    dims = tuple(range(-len(shape), 0))
    # A nearly constant row has more digits in its mean than even these floats hold.
    x = x - np.nan_to_num(x[(..., *[slice(1)] * len(shape))], posinf=0, neginf=0)
    scale = 1 / np.sqrt(x.var(dims, keepdims=True) + eps)
    return (x - x.mean(dims, keepdims=True)) * scale, scale, dims


def layer_norm(x, shape, weight, bias, eps):
    n, _, _ = _normalized(x, shape, eps)
    return [(n * (1 if weight is None else weight) + (0 if bias is None else bias), 1)]


def _layer_norm(x, shape, weight, bias, eps):
    _, scale, dims = _normalized(x, shape, eps)
    return [*layer_norm(x, shape, weight, bias, eps), (x.mean(dims, keepdims=True), 1), (scale, 0)]


def layer_norm_backward(g, x, shape, weight, eps, *wanted):
    n, scale, dims = _normalized(x, shape, eps)
    # This pass starts from a rounded mean, and corrects that only if it is off by 1024 epsilons.
    slack = np.nan_to_num(np.minimum(abs(x.mean(dims, keepdims=True)) * scale, 1024) / 8)
    return _gradients(g, n, scale, dims, weight, *wanted, slack)


def _layer_norm_backward(g, x, shape, mean, scale, *rest):
    return _gradients(g, (x - mean) * scale, scale, tuple(range(-len(shape), 0)), *rest)


def _gradients(g, n, scale, dims, weight, for_weight, for_bias, slack=0):
    h = g * (1 if weight is None else weight)
    dx = (h - h.mean(dims, keepdims=True) - n * (h * n).mean(dims, keepdims=True)) * scale
    rows = tuple(range(n.ndim - len(dims)))
    terms = abs(g).sum(rows)
    return [
        (dx, abs(scale)),
        ((g * n).sum(rows), terms + abs(g * slack).sum(rows)) if for_weight else None,
        (g.sum(rows), terms) if for_bias else None,
    ]


def _loss_parts(x, target, weight, ignored, reduction, smoothing):
    """With the classes last: log probabilities, shares, kept rows, weights and the divisor."""
    last = lambda a: np.moveaxis(a, min(1, a.ndim - 1), -1)  # noqa: E731
    logs = _log_probabilities(last(x), -1)
    count = logs.shape[-1]
    weight = np.ones(count) if weight is None else weight
    if target.dtype.kind == "f":
        wanted, kept = last(target), np.ones(logs.shape[:-1], bool)
        divisor = kept.size
    else:
        wanted, kept = target[..., None] == np.arange(count), target != ignored
        divisor = (weight[target] * kept).sum()
    smoothing = np.longdouble(smoothing)
    shares = weight * (wanted * (1 - smoothing) + smoothing / count)
    return logs, shares, kept, weight, divisor if reduction == "mean" else 1


def cross_entropy(*arguments):
    logs, shares, kept, _, divisor = _loss_parts(*arguments)
    losses = np.where(kept, np.where(shares == 0, 0, -shares * logs).sum(-1), 0)
    return [(losses if arguments[4] == "none" else losses.sum() / divisor, 1)]


def cross_entropy_backward(g, *arguments):
    *arguments, for_target = arguments
    logs, shares, kept, weight, divisor = _loss_parts(*arguments)
    g = (g / divisor)[..., None]
    back = lambda a: np.moveaxis(a, -1, min(1, a.ndim - 1))  # noqa: E731
    dx = np.where(
        kept[..., None] & shares.any(-1, keepdims=True),
        g * (np.exp(logs) * _total(shares, -1) - shares),
        0,
    )
    size = abs(g) * ((np.exp(logs) + softmax(logs, -1)[0][1]) * _total(shares, -1) + shares)
    d_target = back(np.where(weight == 0, 0, -g * weight * (1 - arguments[5]) * logs)), 1
    return [(back(dx), back(size)), d_target if for_target else None]


def _embedding_backward(grad, indices, rows, padding, by_frequency):
    zero = np.zeros(grad.shape[-1], grad.dtype)
    result = np.zeros((rows, *zero.shape), grad.dtype)
    for row in set(indices.flat) - {padding}:
        terms = grad[indices == row]
        leaves = [sum(terms[i : i + 128], zero) for i in range(0, len(terms), 128)]
        total = sum((sum(leaves[i : i + 32], zero) for i in range(0, len(leaves), 32)), zero)
        result[row] = total / len(terms) if by_frequency else total
    return canonical(result)


@np.errstate(all="ignore")
def check(case, result):
    arguments = case.arguments()
    if case.operator == "embedding":
        return assert_same(result, arguments[1][arguments[0]])
    if case.operator == "embedding_backward":
        return assert_same(result, _embedding_backward(*arguments))
    expected = globals()[case.operator](*wide.widened(arguments))
    for actual, exact in zip(
        result if isinstance(result, tuple) else [result], expected, strict=True
    ):
        if exact is None:
            assert actual is None
        else:
            wide.assert_close(actual, exact[0], np.dtype(case.dtype), exact[1])
    return None
