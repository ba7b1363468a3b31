"""Fake results for the map primitives, which have no rule in their declarations."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._lowerings.operands import arithmetic
from samebits._torch.shapes import reduced

_STORE = re.compile(r"store (\S+?)(?: (\w+))?;")


def _storage(program: str, default: str, tensors: Sequence[Tensor]) -> Any:
    """The program's dtype, as cc/ops/internal/map_operands.h finds it."""
    if named := re.match(r"in (\w+);", program):
        return getattr(torch, named[1])
    floating = [each for each in tensors if each.is_floating_point()]
    deciding = [each.dtype for each in [each for each in floating if each.dim()] or floating]
    return functools.reduce(torch.promote_types, deciding or [getattr(torch, default)])


def _broadcast(operands: Sequence[Any]) -> tuple[list[Tensor], Any]:
    tensors = [each for each in operands if isinstance(each, Tensor)]
    return tensors, torch.broadcast_shapes(*(each.shape for each in tensors))  # type: ignore[no-untyped-call]


def _device_of(tensors: Sequence[Tensor]) -> Tensor:
    """One that is on the result's device. A CPU tensor of no dims goes with any."""
    return next((each for each in tensors if not each.is_cpu), tensors[0])


def hint(size: Any) -> Any:
    """The example's, since comparing symbolic strides would constrain the sizes."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def dims_by_stride(tensor: Tensor) -> list[int]:
    """From the outermost in memory."""
    return sorted(range(tensor.dim()), key=lambda dim: -hint(tensor.stride(dim)))


def _laid_out(tensors: Sequence[Tensor], shape: Any, dtype: torch.dtype) -> Tensor:
    """Like the first operand that is not broadcast. No bit depends on it."""
    order = list(range(len(shape)))
    for each in tensors:
        is_whole = list(map(hint, each.shape)) == list(map(hint, shape))
        if is_whole and 0 not in map(hint, each.stride()):
            order = dims_by_stride(each)
            break
    strides, stride = list(shape), 1
    for dim in reversed(order):
        strides[dim], stride = stride, stride * shape[dim]
    return _device_of(tensors).new_empty_strided(shape, strides, dtype=dtype)


def mapped(program: str, default: str, out: Any, *operands: Any) -> tuple[str, list[Tensor]]:
    """The results, and the program with every dtype spelled out, so that it can be joined."""
    tensors, shape = _broadcast(operands)
    storage = _storage(program, default, tensors)
    stores = [
        (value, name_of(out.dtype) if out is not None else dtype or name_of(storage))
        for value, dtype in _STORE.findall(program)
    ]
    steps = _STORE.sub("", re.sub(r"^in \w+;", "", program)).strip()
    parts = (
        f"in {name_of(arithmetic(storage))};",
        steps,
        *("store {} {};".format(*s) for s in stores),
    )
    dtypes = [getattr(torch, dtype) for _, dtype in stores]
    complexes = [i for i, dtype in enumerate(dtypes) if dtype.is_complex]
    dtypes = [dtype for i, dtype in enumerate(dtypes) if i not in complexes[1::2]]
    return " ".join(filter(None, parts)), [_laid_out(tensors, shape, dtype) for dtype in dtypes]


def _summed(program: str, default: str, dims: Any, keepdim: bool, _: bool, *operands: Any) -> Any:
    tensors, shape = _broadcast(operands)
    dtype = _storage(program, default, tensors)
    return _device_of(tensors).new_empty(reduced(shape, dims, keepdim), dtype=dtype)


RULES: dict[str, Any] = {
    "_map_sum": _summed,
    "_map_sum_where": lambda _, *args: _summed(*args[:3], True, *args[3:]),
    "_refuse": lambda *_: (),
}
