"""Operators that move data, but round a number or convert a dtype on the way."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits._core.native import raw
from samebits._lowerings.formulas import Formula, Target, step, where
from samebits._lowerings.operands import (
    HALVES,
    WORDS,
    arithmetic,
    as_words,
    cast,
    is_inexact,
    word_of,
)
from samebits._lowerings.pairs import in_memory, is_lazy, joined, parts, resolved
from samebits._lowerings.table import Rule, enter, lowers

aten = torch.ops.aten


@lowers("_to_copy", moves=True)
def _to_copy(input: Any, **options: Any) -> Any:
    if not isinstance(input, Tensor):  # torch passes a number in place of a tensor made from one.
        input = torch.from_numpy(np.array(input))
        # vmap converts the number beside a sample of no dims, which alone would meet it unrounded.
        options["dtype"] = arithmetic(options.get("dtype") or input.dtype)
    result = cast(input, options.get("dtype"))
    stays = options.get("device") in (None, input.device) and not options.get("pin_memory")
    same_form = options.get("memory_format") in (None, torch.preserve_format)
    return (
        result if result is not input and stays and same_form else aten._to_copy(result, **options)
    )


@lowers("clone", moves=True)
def _clone(input: Tensor, *, memory_format: Any = None) -> Tensor:
    if is_lazy(input) and not input.is_meta:
        input = resolved(input)
        if memory_format in (None, torch.preserve_format):
            return input
    return input.clone(memory_format=memory_format)


@lowers("copy", moves=True)
def _copy(input: Tensor, source: Any, non_blocking: bool = False, *, into: Target = None) -> Tensor:
    if not isinstance(source, Tensor):  # torch passes a number in place of a tensor made from one.
        return fill(input, source, into=into)
    source = source if input.is_meta else cast(source, input.dtype)
    target = torch.empty_like(input) if into is None else into
    if (is_lazy(source) or is_lazy(target)) and not (source.is_meta or target.is_meta):
        in_memory(target).copy_(resolved(source, target), non_blocking)
        return target
    return target.copy_(source, non_blocking)


@lowers("_local_scalar_dense", moves=True)
def _item(input: Tensor) -> Any:
    # torch's own widening would flush a subnormal.
    if input.dtype is torch.complex64:
        return cast(input, torch.complex128).item()
    return (cast(input, torch.float64) if input.dtype in WORDS else input).item()


def _joins(name: str, join: Callable[..., Tensor]) -> None:
    @lowers(name, moves=True)
    def run(tensors: Sequence[Tensor], *args: int) -> Any:
        if len(dtypes := {each.dtype for each in tensors}) > 1:
            dtype = functools.reduce(torch.promote_types, dtypes)
            tensors = [cast(each, dtype) for each in tensors]
        return join(tensors, *args)


def _embeds(name: str) -> None:
    @lowers(name, moves=True)
    def run(input: Tensor, source: Tensor, *args: Any) -> Any:
        return getattr(aten, name)(input, cast(source, input.dtype), *args)


_joins("cat", torch.cat)
_joins("stack", torch.stack)
_joins("block_diag", aten.block_diag)
lowers("_chunk_cat", moves=True)(lambda *args: aten._chunk_cat(*args))  # Whose `out` may round.
for _name in ("as_strided", "diagonal", "select", "slice"):
    _embeds(f"{_name}_scatter")


def gathered(input: Tensor, dim: int, index: Tensor, **options: Any) -> Tensor:
    """As words, since on the CPU torch's own takes half precision through float32."""
    if input.dtype not in HALVES:  # Its `out` is, which is an error.
        return torch.gather(input, dim, index, **options)
    return torch.gather(as_words(input), dim, index, **options).view(input.dtype)


enter("gather", Rule(moves=True, halves=gathered))

_chosen = Formula(where)


@lowers("where", moves=True)
def _where(condition: Tensor, input: Tensor, other: Tensor) -> Tensor:
    dtype = torch.result_type(input, other)
    # A program would not keep the bits of a NaN in half precision.
    if (
        dtype in WORDS
        and dtype not in HALVES
        and condition.dtype is torch.bool
        and not input.is_meta
    ):
        chosen: Tensor = _chosen.using(dtype)(condition, input, other)
        return chosen
    yes, no = (cast(each, dtype) for each in (input, other))
    return torch.where(condition, yes, no)


def writing(function: Any, target: Tensor, *args: Any) -> Tensor:
    """Calls function(target, *args), whose last argument is a number to be written to `target`."""
    *rest, number = args
    if isinstance(number, Tensor) and not number.is_meta:
        number = _item(number)
    if target.is_meta or not is_inexact(target.dtype):
        function(target, *rest, number)
    elif target.is_complex():
        for part, value in zip(parts(target), (number.real, number.imag), strict=True):
            writing(function, part, *rest, value)
    else:
        function(as_words(target), *rest, word_of(number, target.dtype))
    return target


@lowers("fill", moves=True)
def fill(input: Tensor, value: Any, *, into: Target = None) -> Tensor:
    """A tensor like `input` that holds one number."""
    return writing(Tensor.fill_, torch.empty_like(input) if into is None else into, value)


@lowers("masked_fill", moves=True)
def _masked_fill(input: Tensor, mask: Tensor, value: Any, *, into: Target = None) -> Tensor:
    if into is None:
        into = torch.broadcast_tensors(input, mask)[0].clone(memory_format=torch.contiguous_format)  # type: ignore[no-untyped-call]
    return writing(Tensor.masked_fill_, into, mask, value)


@lowers("index_fill", moves=True)
def _index_fill(
    input: Tensor, dim: int, index: Tensor, value: Any, *, into: Target = None
) -> Tensor:
    return writing(Tensor.index_fill_, input.clone() if into is None else into, dim, index, value)


@lowers("constant_pad_nd", moves=True)
def _pad(input: Tensor, pad: Sequence[int], value: Any = 0) -> Any:
    if input.is_meta or not is_inexact(input.dtype):
        return aten.constant_pad_nd(input, pad, value)
    if input.is_complex():
        real, imag = parts(input)
        return joined(_pad(real, pad, value.real), _pad(imag, pad, value.imag))
    return aten.constant_pad_nd(as_words(input), pad, word_of(value, input.dtype)).view(input.dtype)


@lowers("_unsafe_masked_index", moves=True)
def _masked_index(input: Tensor, mask: Tensor, indices: Any, value: Any) -> Any:
    if not is_inexact(input.dtype):
        return aten._unsafe_masked_index(input, mask, indices, value)
    words = aten._unsafe_masked_index(as_words(input), mask, indices, word_of(value, input.dtype))
    return words.view(input.dtype)


@lowers("full", moves=True)
def _full(size: Sequence[int], value: Any, *, dtype: Any = None, **options: Any) -> Tensor:
    if dtype is None and isinstance(value, complex):
        dtype = torch.get_default_dtype().to_complex()
    elif dtype is None and not isinstance(value, float):
        dtype = type(value)
    return writing(Tensor.fill_, torch.empty(size, dtype=dtype, **options), value)


@lowers("scalar_tensor", moves=True)
def _scalar_tensor(value: Any, **options: Any) -> Tensor:
    return writing(Tensor.fill_, torch.empty((), **options), value)


@lowers("full_like", moves=True)
def _full_like(input: Tensor, value: Any, **options: Any) -> Tensor:
    return writing(Tensor.fill_, torch.empty_like(input, **options), value)


@lowers("new_full", moves=True)
def _new_full(input: Tensor, size: Sequence[int], value: Any, **options: Any) -> Tensor:
    return writing(Tensor.fill_, input.new_empty(size, **options), value)


@lowers("arange", integers=True, halves=True)
def _arange(*numbers: Any, **options: Any) -> Any:
    numbers = tuple(int(each) if isinstance(each, bool) else each for each in numbers)
    start, end, step = (0, *numbers, 1) if len(numbers) == 1 else (*numbers, 1)[:3]
    return raw["arange"](start, end, step, torch.empty(0, **options))


@lowers("linspace", halves=True)
def _linspace(start: Any, end: Any, steps: int, **options: Any) -> Any:
    ends = (_item(each) if isinstance(each, Tensor) else each for each in (start, end))
    return raw["linspace"](*ends, steps, torch.empty(0, **options))


@lowers("logspace", halves=True)
def _logspace(start: Any, end: Any, steps: int, base: float = 10, **options: Any) -> Tensor:
    """The exponents and the powers are in float64."""
    dtype = options.get("dtype") or torch.get_default_dtype()
    exponents = _linspace(start, end, steps, **options | {"dtype": torch.float64})
    return cast(step("pow", base, exponents), dtype)
