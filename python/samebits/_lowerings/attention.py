"""Scaled dot-product attention. cc/numerics/attention.h has its arithmetic."""

import functools

import torch
from torch import Tensor

from samebits._core import exact
from samebits._core.errors import BadTypeError, BadValueError
from samebits._functions.random import draw_key
from samebits._lowerings.operands import HALVES, arithmetic
from samebits._lowerings.table import lowers
from samebits._torch.calls import call, needs_grad

_NAME = "scaled_dot_product_attention"
_default_scale = functools.lru_cache(exact.inverse_root)


def _bias(mask: Tensor, dtype: torch.dtype) -> Tensor:
    if mask.dtype is dtype:
        return mask
    if mask.dtype is not torch.bool and not mask.is_floating_point():
        raise BadTypeError(f"{_NAME}: attn_mask must be bool or floating, got {mask.dtype}")
    for dim, stride in enumerate(mask.stride()):
        if stride == 0 and mask.shape[dim] > 1 and not needs_grad([mask]):
            mask = mask.narrow(dim, 0, 1)
    if mask.dtype is not torch.bool:
        return mask.to(dtype).masked_fill(mask == torch.finfo(mask.dtype).min, -torch.inf)
    return torch.full_like(mask, -torch.inf, dtype=dtype).masked_fill_(mask, 0)


def _broadcasts(tensors: list[Tensor]) -> bool:
    return not tensors[0].shape[:-2] == tensors[1].shape[:-2] == tensors[2].shape[:-2]


@lowers(_NAME, early=True, halves=True)
def _attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    tensors = [query, key, value]
    if min(each.dim() for each in tensors) < 2 + enable_gqa:
        raise BadValueError(
            f"{_NAME}: query, key and value must have at least {2 + enable_gqa} dims"
        )
    dtype = query.dtype
    by_tokens = query.dim() == 4 and query.stride(1) < query.stride(2)
    by_tokens = by_tokens and query.shape[1] > 1 and query.shape[2] > 1
    bias = None if attn_mask is None else _bias(attn_mask, arithmetic(dtype))
    widens = (
        dtype in HALVES
        and needs_grad(tensors)
        and dtype is key.dtype is value.dtype
        and _broadcasts(tensors)
    )
    if widens:  # The gradients of shared heads are added up before they are rounded.
        query, key, value = tensors = [each.float() for each in tensors]
    grouped = enable_gqa and not query.shape[-3] == key.shape[-3] == value.shape[-3]
    if grouped:
        heads, shared = query.shape[-3], key.shape[-3]
        if not all(each.shape[-3] and heads % each.shape[-3] == 0 for each in (key, value)):
            raise BadValueError(
                f"{_NAME}: the heads of key and value must divide the {heads} of query, got"
                f" {shared} and {value.shape[-3]}"
            )
        if shared != value.shape[-3]:
            key, value = (
                each.repeat_interleave(heads // each.shape[-3], -3) for each in (key, value)
            )
            shared = heads
        # A group of heads is one more dim, which key and value are broadcast along.
        tensors = [torch.unflatten(query, -3, (shared, -1)), key.unsqueeze(-3), value.unsqueeze(-3)]
        if bias is not None and bias.dim() > 2:
            bias = torch.unflatten(bias, -3, (shared if bias.shape[-3] > 1 else 1, -1))
    if _broadcasts(tensors):
        common = torch.broadcast_shapes(*(each.shape[:-2] for each in tensors))  # type: ignore[no-untyped-call]
        tensors = [each.expand(*common, -1, -1) for each in tensors]

    scale = _default_scale(query.shape[-1]) if scale is None else scale
    random_key = draw_key(_NAME, None, for_torch=True) if dropout_p > 0 else None
    result: Tensor = call("_attention", *tensors, bias, is_causal, scale, dropout_p, random_key)
    result = result.to(dtype) if widens else result
    result = result.flatten(-4, -3) if grouped else result
    if by_tokens:
        return result.transpose(1, 2).contiguous().transpose(1, 2)  # As torch lays it out.
    return result
