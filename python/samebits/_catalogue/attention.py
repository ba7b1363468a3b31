"""Scaled dot-product attention."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from samebits._catalogue.case import Case, OnHost
from samebits._catalogue.inputs import FLOATS, HALVES, MANY_DIMS, Array, Inputs, laid_out
from samebits._core import native
from samebits._core.dtypes import name_of


class _Shape(NamedTuple):
    leading: tuple[int, ...]
    queries: int
    keys: int
    features: int = 5
    values: int = 3
    mask: str = ""
    causal: bool = False
    dropout: float = 0.0


# The sizes lie on both sides of a leaf, and of a group or a block.
_VARIANTS = {
    "plain": _Shape((2, 2), 9, 37, 20, 33),
    "causal": _Shape((2,), 150, 140, causal=True),
    "causal, more keys": _Shape((), 3, 7, causal=True),
    "padded": _Shape((3, 2), 5, 300, mask="padding"),
    "padded, wide": _Shape((2, 2), 9, 140, 4, 37, mask="padding"),
    "long, padded": _Shape((2, 1), 1, 4300, 2, 2, mask="padding"),
    "three blocks": _Shape((), 8, 2 * 4096 + 700, 1, 1),  # Two add up alike in either order.
    "many queries": _Shape((), 4230, 2, 2, 1),
    "window": _Shape((1,), 20, 200, mask="window"),
    "holes": _Shape((2,), 7, 140, 4, 9, mask="holes"),
    "dropout": _Shape((2,), 131, 9, mask="window", dropout=0.25),
    "shared heads": _Shape((2, 3), 4, 11, mask="holes", causal=True),
    "transposed": _Shape((2,), 6, 10, mask="window"),
    "edges": _Shape((12,), 3, 4),
    "no keys": _Shape((2,), 3, 0),
    "no queries": _Shape((2,), 0, 3),
}


def _masked(shape: _Shape, new: Inputs) -> Array:
    query, key = np.arange(shape.queries)[:, None], np.arange(shape.keys)
    if shape.mask == "padding":  # At both ends, and all of the third sequence.
        sequence = np.arange(shape.leading[0])[:, None, None, None]
        return np.asarray((key < 45 * sequence) | (key >= shape.keys - 20) | (sequence == 2))
    if shape.mask == "window":
        return np.asarray((key < query % 7 * 2) | (key > query + 150))
    return np.asarray(
        (new.words(shape.keys) % 3 == 0) | (new.words(shape.queries, shape.keys) % 5 == 0)
    )


def _forward(variant: str, new: Inputs) -> tuple[Any, ...]:
    shape = _VARIANTS[variant]
    query = new.uniform(*shape.leading, shape.queries, shape.features, exponent=1)
    key, value = (new.uniform(*shape.leading, shape.keys, size) for size in shape[3:5])
    mask = None
    if shape.mask:
        masked = _masked(shape, new)
        marks = np.array([-np.inf, np.finfo(new.dtype).min], new.dtype)
        mask = np.where(masked, marks[new.words(*masked.shape) % 2], new.uniform(*masked.shape))
        unseen = np.broadcast_to(masked.all(-2), key.shape[:-1])
        key[unseen], value[unseen] = np.nan, np.inf
    tensors: list[Any] = [query, key, value, mask]
    if variant == "shared heads":
        tensors[1:3] = (np.broadcast_to(each[:, :1], each.shape) for each in (key, value))
    elif variant == "transposed":
        tensors = [laid_out(each, "transposed") for each in tensors]
    elif variant == "edges":
        query[0, 0, 0], key[1, 2, 1], value[2, 1, 0], value[3, 0, 2] = (
            np.nan,
            np.nan,
            np.nan,
            np.inf,
        )
        query[4], query[5], value[6] = 0, new.uniform(3, 5, exponent=12), new.subnormal(4, 3)
    random_key = OnHost(new.words(2).view(np.int64)) if shape.dropout else None
    return *tensors, shape.causal, 0.375, shape.dropout, random_key


def _backward(variant: str, new: Inputs) -> tuple[Any, ...]:
    shape = _VARIANTS[variant]
    grad = new.uniform(*shape.leading, shape.queries, shape.values)
    return grad, *_forward(variant, new), shape.mask in ("window", "holes")


def _in_half(
    build: Callable[[Inputs], tuple[Any, ...]], count: int, new: Inputs
) -> tuple[Any, ...]:
    """Rounds the first `count` arguments. The mask stays float32."""
    arguments = build(Inputs(str(new.words(1)[0]), "float32"))
    rounded = (native.raw["cast"](each, name_of(new.dtype)) for each in arguments[:count])
    return *rounded, *arguments[count:]


def _more_blocks_than_lanes(new: Inputs) -> tuple[Any, ...]:
    key, value = new.uniform(2, 32 * 4096 + 700, 1)
    return new.uniform(1, 1), key, value, None, False, 0.375, 0.0, None


def _many_dims(new: Inputs) -> tuple[Any, ...]:
    tensors = (laid_out(new.uniform(*MANY_DIMS, 2), "sliced") for _ in range(4))
    return *tensors, False, 0.375, 0.0, None


def _many_dims_with_nan(new: Inputs) -> tuple[Any, ...]:
    arguments = _many_dims(new)
    arguments[2][..., 0, 0] = np.nan
    return arguments


def cases() -> Iterator[Case]:
    """The family's cases."""
    for dtype in FLOATS:
        for variant in _VARIANTS:
            yield Case("_attention", dtype, variant, partial(_forward, variant))
            yield Case("_attention_backward", dtype, variant, partial(_backward, variant))
    yield Case("_attention", "float32", "33 blocks", _more_blocks_than_lanes)
    yield Case("_attention", "float32", "many dims", _many_dims)
    yield Case("_attention", "float32", "many dims, NaN", _many_dims_with_nan)
    for dtype in HALVES:
        for variant in ("plain", "padded", "holes", "dropout", "edges", "no keys"):
            forward, backward = (partial(each, variant) for each in (_forward, _backward))
            yield Case("_attention", dtype, variant, partial(_in_half, forward, 3))
            yield Case("_attention_backward", dtype, variant, partial(_in_half, backward, 4))
