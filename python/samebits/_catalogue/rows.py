"""Softmax, layer norm, embeddings and cross-entropy."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from samebits._catalogue.case import Case
from samebits._catalogue.inputs import FLOATS, Array, Inputs, ill_conditioned, laid_out

Arguments = tuple[Any, ...]

# Shape and dim. The longest row takes more than one lap of a GPU's warps.
_SOFTMAXES = {
    "rows": ((70, 253), -1),
    "short": ((9, 3), 1),
    "long": ((1, 37_000), 1),
    "columns": ((2, 45, 37), 1),
    "long columns": ((4100, 2), 0),
    "edges": ((30, 21), 1),
    "edges, columns": ((21, 30), 0),
    "transposed": ((5, 40), 1),
    "empty": ((3, 0), 1),
    "0-dim": ((), 0),
}


def _logits(variant: str, new: Inputs, *shape: int) -> Array:
    if variant.startswith("edges"):
        return new.spiked(new.uniform(*shape, exponent=7), 15)
    layout = "transposed" if variant == "transposed" else "plain"
    return laid_out(new.uniform(*shape, exponent=3), layout)


def _softmax(variant: str, new: Inputs) -> Arguments:
    shape, dim = _SOFTMAXES[variant]
    return _logits(variant, new, *shape), dim


def _softmax_backward(variant: str, new: Inputs) -> Arguments:
    shape, dim = _SOFTMAXES[variant]
    return _logits(variant, new, *shape), new.uniform(*shape), dim


# Shape, how many dims are normalised, and whether there are a weight and a bias.
_NORMS = {
    "rows": ((70, 253), 1, True, True),
    "long": ((2, 3, 1500), 2, True, False),
    "many rows": ((4200, 5), 1, True, True),
    "plain": ((2, 3, 32), 1, False, False),
    "one": ((5, 1), 1, False, True),
    "edges": ((30, 11), 1, True, True),
    "transposed": ((5, 40), 1, True, True),
    "empty": ((0, 4), 1, True, True),
}


def _layer_norm(variant: str, new: Inputs) -> Arguments:
    shape, dims, *present = _NORMS[variant]
    affine = [new.uniform(*shape[-dims:]) if each else None for each in present]
    values = _logits(variant, new, *shape)
    if variant == "edges":  # The largest numbers only show where the squares overflow.
        values[np.abs(values) == np.finfo(new.dtype).max] = 0
    return values, shape[-dims:], *affine, 1e-5


def _layer_norm_backward(variant: str, new: Inputs) -> Arguments:
    input, shape, weight, bias, eps = _layer_norm(variant, new)
    grad = new.uniform(*input.shape)
    return grad, input, shape, weight, eps, weight is not None, bias is not None


def _layer_norm_backward_from_moments(variant: str, new: Inputs) -> Arguments:
    grad, input, shape, weight, _, *wanted = _layer_norm_backward(variant, new)
    moments = (*input.shape[: -len(shape)], *[1] * len(shape))
    return grad, input, shape, new.uniform(*moments), new.uniform(*moments), weight, *wanted


# The length of a row, and eps. Without an eps, only rows that are not constant have a result.
_HARD_NORMS = {"hard": (45, 1e-12), "hard, long": (4200, 1e-5), "hard, no eps": (7, 0.0)}


def _hard_layer_norm(variant: str, new: Inputs) -> Arguments:
    size, eps = _HARD_NORMS[variant]
    rows = ill_conditioned(new, size)
    rows = rows[6::7] if size > 99 else rows if eps else rows[18:-1]
    return rows, (size,), new.uniform(size), new.uniform(size), eps


def _hard_layer_norm_backward(variant: str, new: Inputs) -> Arguments:
    input, shape, weight, _, eps = _hard_layer_norm(variant, new)
    return new.uniform(*input.shape), input, shape, weight, eps, True, True


def _indices(new: Inputs, limit: int, *shape: int) -> Array:
    return np.asarray(new.words(*shape) % limit).astype(np.int64)


# The indices' shape, the table's, padding_idx and scale_grad_by_freq.
_EMBEDDINGS = {
    "plain": ((20, 45), (30, 77), None, False),
    "many repeats": ((9000,), (2, 3), None, False),
    "options": ((7, 9), (40, 8), 3, True),
    "int32, transposed": ((4, 5), (6, 9), None, False),
    "0-dim": ((), (3, 5), None, False),
    "empty": ((0,), (3, 5), None, False),
}


def _embedding(variant: str, new: Inputs) -> Arguments:
    shape, table, *options = _EMBEDDINGS[variant]
    indices, weight = _indices(new, table[0], *shape), new.bits(*table)
    if variant == "int32, transposed":
        indices, weight = (laid_out(a, "transposed") for a in (indices.astype(np.int32), weight))
    return indices, weight, *options


def _embedding_backward(variant: str, new: Inputs) -> Arguments:
    indices, weight, *options = _embedding(variant, new)
    grad = new.uniform(*indices.shape, weight.shape[1])
    return new.spiked(grad, 50) if variant == "options" else grad, indices, len(weight), *options


# The input's shape, the kind of target, whether there is a weight, the reduction, the smoothing.
_LOSSES = {
    "mean": ((70, 253), "classes", False, "mean", 0.0),
    "every option": ((40, 5), "classes", True, "mean", 0.1),
    "sum": ((9, 32), "classes", True, "sum", 0.0),
    "long": ((3, 9000), "classes", False, "none", 0.2),
    "images": ((3, 4, 5, 2), "classes", True, "none", 0.0),
    "one row": ((7,), "classes", False, "mean", 0.0),
    "edges": ((30, 9), "classes", False, "none", 0.0),
    "all ignored": ((4, 1), "classes", True, "mean", 0.0),
    "empty": ((0, 3), "classes", False, "sum", 0.0),
    "probabilities": ((6, 37), "probabilities", False, "mean", 0.0),
    "no share": ((24, 5), "classes", True, "none", 0.0),
    "no share, smoothed": ((24, 5), "classes", True, "none", 0.1),
    "no share, probabilities": ((24, 5), "probabilities", True, "none", 0.0),
    "probabilities, every option": ((2, 5, 3), "probabilities", True, "none", 0.3),
}


def _cross_entropy(variant: str, new: Inputs) -> Arguments:
    shape, kind, weighted, reduction, smoothing = _LOSSES[variant]
    classes = shape[min(1, len(shape) - 1)]
    if kind == "classes":
        target, ignored = _indices(new, classes, *(shape[:1] + shape[2:] if shape[1:] else ())), 0
    else:
        target, ignored = np.abs(new.uniform(*shape)), -100
    weight = np.abs(new.uniform(classes)) if weighted else None
    input = _logits(variant, new, *shape)
    if variant == "edges":
        input[np.abs(input) == np.finfo(new.dtype).max] = 0
    if variant.startswith("no share") and weight is not None:
        weight[1], input[:, 1], input[::6, 2] = 0, -np.inf, -np.inf
        if kind == "classes":
            target[:4] = 1
        else:
            target[:, 2], target[:4] = 0, 0
        input[1], input[2, 0], input[3, 0] = -np.inf, np.inf, np.nan
    return input, target, weight, ignored, reduction, smoothing


def _cross_entropy_backward(variant: str, new: Inputs) -> Arguments:
    shape, kind, _, reduction, _ = _LOSSES[variant]
    grad = new.uniform(*(shape[:1] + shape[2:] if reduction == "none" else ()))
    return grad, *_cross_entropy(variant, new), kind == "probabilities"


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for name, variants, forward, backward in (
            ("softmax", _SOFTMAXES, _softmax, _softmax_backward),
            ("log_softmax", _SOFTMAXES, _softmax, _softmax_backward),
            ("layer_norm", _NORMS, _layer_norm, _layer_norm_backward),
            (
                "_layer_norm",
                ("rows", "long", "empty"),
                _layer_norm,
                _layer_norm_backward_from_moments,
            ),
            ("layer_norm", _HARD_NORMS, _hard_layer_norm, _hard_layer_norm_backward),
            ("embedding", _EMBEDDINGS, _embedding, _embedding_backward),
            ("cross_entropy", _LOSSES, _cross_entropy, _cross_entropy_backward),
        ):
            for variant in variants:
                yield Case(name, dtype, variant, partial(forward, variant))
                yield Case(f"{name}_backward", dtype, variant, partial(backward, variant))
