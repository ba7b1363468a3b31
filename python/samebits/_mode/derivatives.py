"""Amendments to torch's formulas for derivatives, where those are silently wrong.

torch's autograd nodes stay, so what they get right keeps its bits. An amendment sees a call above
autograd, and gives its node a hook if there is something to mend.
"""

import functools
import math
import threading
from collections.abc import Callable, Container, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from samebits._lowerings.batch_norm import along_channels, other_dims
from samebits._lowerings.moments import FAR, LIMITS
from samebits._lowerings.operands import HALVES, WORDS
from samebits._torch import private
from samebits._torch.higher import pulled_back, replaced

Tensors = Sequence[Any]

_THREAD = threading.local()
_make_dual: Any = forward_ad.make_dual
_unpack_dual: Any = forward_ad.unpack_dual


def _may_be_any(rows: Tensor) -> bool:
    """On a GPU, it waits for the stream. That spares ordinary calls a hook, and what it holds."""
    return private.are_transforms_active() or type(rows) is not Tensor or bool(rows.any())


def _mend(result: Tensor, right: Callable[..., Tensors]) -> None:
    """`right` takes the inputs' gradients and then the results', and gives the former mended."""

    @torch.no_grad()
    def hook(found: Tensors, given: Tensors) -> None:
        if any(each is not None for each in given):
            for target, mended in zip(found, right(found, *given), strict=True):
                if target is not None:
                    target.copy_(mended)

    result.grad_fn.register_hook(hook)  # type: ignore[union-attr]


def _dims(input: Tensor, dim: Sequence[int] | None) -> tuple[list[int], list[int]]:
    """Those that are reduced, and the result's shape if it keeps them."""
    dims = [each % input.dim() for each in dim] if dim and input.dim() else range(input.dim())
    return list(dims), [1 if i in dims else size for i, size in enumerate(input.shape)]


def _may_have_wrong_slopes(norm: Tensor, p: Any) -> bool:
    """Torch divides |x|^(p − 1) by norm^(p − 1). The gradient is often as small as 1 / norm."""
    if p in (None, 0, 1, 2) or math.isinf(p):
        return False
    limits, norm = LIMITS[norm.dtype], norm.detach()
    power = norm ** (abs(p - 1) + 1)
    is_extreme = (power > limits.power(3 / 4)) | (power < limits.power(-3 / 4))
    return _may_be_any(is_extreme & (norm > 0) & norm.isfinite())


def _norm_gradient(x: Tensor, norm: Tensor, p: float, grad: Tensor) -> tuple[Tensor, Tensor]:
    """Where a step of torch's leaves the range, and the gradient from ratios, which do not."""
    limits, power = LIMITS[norm.dtype], norm ** (p - 1)
    step = (grad / power if p > 1 else grad * power).abs()
    fits = limits.is_normal(power) & (limits.is_normal(step) | (grad == 0))
    slopes = torch.where(x == 0, 0, x.sign() * (x.abs() / norm) ** (p - 1))
    return ~fits & (norm > 0) & norm.isfinite(), grad * slopes


def _norm(results: Tensors, input: Tensor, p: Any = 2, dim: Any = None, *_: Any, **__: Any) -> None:
    if not _may_have_wrong_slopes(results[0], p):
        return
    shape = _dims(input, dim)[1]
    x, norm = input.detach(), results[0].detach().reshape(shape)

    def right(found: Tensors, grad: Tensor) -> Tensors:
        return [torch.where(*_norm_gradient(x, norm, p, grad.reshape(shape)), found[0])]

    _mend(results[0], right)


def _dist(results: Tensors, input: Tensor, other: Tensor, p: Any = 2) -> None:
    if not _may_have_wrong_slopes(results[0], p):
        return
    x, norm = input.detach() - other.detach(), results[0].detach()

    def right(found: Tensors, grad: Tensor) -> Tensors:
        wrong, of_input = _norm_gradient(x, norm, p, grad)
        return [
            None if each is None else torch.where(wrong, mended.sum_to_size(each.shape), each)
            for each, mended in zip(found, (of_input, -of_input), strict=True)
        ]

    _mend(results[0], right)


def _spread(
    is_root: bool,
    results: Tensors,
    input: Tensor,
    dim: Any = None,
    *,
    correction: Any = None,
    keepdim: bool = False,
) -> None:
    """Torch subtracts a mean in the input's dtype, and divides by twice a standard deviation."""
    dims, shape = _dims(input, dim)
    terms = math.prod(input.shape[each] for each in dims)
    freedom = terms - (1 if correction is None else correction)
    if freedom <= 0 or not input.numel():
        return
    x, limits = input.detach(), LIMITS[input.dtype]
    spread = results[0].detach().reshape(shape)
    spread = spread.clone() if is_root else spread.sqrt()
    mean = x.mean(dims, keepdim=True)
    is_huge = ~mean.isfinite() | (spread > limits.power(3 / 4))
    is_tiny = (spread > 0) & (spread < limits.smallest)
    if not _may_be_any(is_huge | is_tiny | (mean.abs() > FAR * spread)):
        return
    unit = torch.ones_like(mean).masked_fill(is_huge, limits.power(-1 / 2))
    unit = unit.masked_fill(is_tiny, limits.power(1 / 2))
    rough = x * unit
    rough = rough - rough.mean(dims, keepdim=True)
    drift = rough.mean(dims, keepdim=True)
    deviations = rough - drift
    # Unlike the spread, the mean magnitude cannot underflow.
    wrong = drift.abs() > FAR * limits.epsilon * deviations.abs().mean(dims, keepdim=True)
    wrong = wrong | (~mean.isfinite() & drift.isfinite())
    if is_root:
        wrong = wrong | is_tiny | (spread > limits.largest / 8 / terms)
        slopes = torch.where(spread == 0, 0, deviations / (spread * unit) / freedom)
    else:
        slopes = deviations * 2 / freedom / unit

    def right(found: Tensors, grad: Any, of_mean: Any = None) -> Tensors:
        if grad is None:
            return found
        mended = grad.reshape(shape) * slopes
        mended = mended if of_mean is None else mended + of_mean.reshape(shape) / terms
        return [torch.where(wrong, mended, found[0])]

    _mend(results[0], right)


def _following(input: Tensor, dims: Sequence[int], mean: Tensor, scale: Tensor) -> list[Tensor]:
    """The same values as a row's moments, with the derivatives that they have in the input."""

    def change(terms: Tensor) -> Tensor:
        average = terms.mean(list(dims), keepdim=True)
        return average.detach() - average

    mean = mean - change(input - mean)
    return [mean, scale * (1 - change(((input - mean) * scale).square())).rsqrt()]


def _with_moving_moments(
    results: Tensors, tracked: Callable[[], list[Any]], backward: Callable[..., Tensors]
) -> None:
    """Torch's second derivative of a norm is right, but its graph takes the moments for constants.

    `tracked` gives the node's inputs, with moments that follow. `backward` gives their results.
    """
    if getattr(_THREAD, "is_repeating", False):
        return

    def hook(found: Tensors, given: Tensors) -> Any:
        if not torch.is_grad_enabled() or all(each is None for each in found):
            return None
        inputs = tracked()
        places = [place for place, each in enumerate(found) if each is not None]
        used = [i for i, each in enumerate(given) if each is not None and results_exist[i]]

        def again(*wanted: Tensor) -> Tensors:
            now = replaced(inputs, places, wanted)
            _THREAD.is_repeating = True
            try:
                every = backward(*now)
            finally:
                _THREAD.is_repeating = False
            return [every[i] for i in used]

        mended = pulled_back(again, [inputs[i] for i in places], [given[i] for i in used])
        return tuple(replaced(found, places, mended))

    results_exist = [each is not None for each in results]
    results[results_exist.index(True)].grad_fn.register_hook(hook)


def _layer_norm_backward(
    results: Tensors, grad: Tensor, input: Tensor, shape: Sequence[int], *rest: Any
) -> None:
    op, dims = torch.ops.aten.native_layer_norm_backward, range(-len(shape), 0)
    _with_moving_moments(
        results,
        lambda: [grad, input, *_following(input, dims, *rest[:2]), rest[2]],
        lambda *now: op(*now[:2], shape, *now[2:], *rest[3:]),
    )


def _batch_norm_backward(
    results: Tensors, grad: Tensor, input: Tensor, weight: Any, *rest: Any
) -> None:
    def tracked() -> list[Any]:
        moments = _following(input, other_dims(input), *along_channels(input, *rest[2:4]))
        return [grad, input, weight, *(each.flatten() for each in moments)]

    op, is_training = torch.ops.aten.native_batch_norm_backward, rest[4]
    if is_training:
        _with_moving_moments(
            results, tracked, lambda *now: op(*now[:3], *rest[:2], *now[3:], *rest[4:])
        )


def _with_moving_tangent(
    results: Tensors, input: Tensor, dims: Sequence[int], weight: Any, bias: Any, *moments: Tensor
) -> Any:
    """Likewise for forward mode's tangent, which keeps its value and takes another's graph."""
    if private.is_batched(results[0]):  # It comes here again, once vmap has unwrapped it.
        return results
    primal, tangent = _unpack_dual(results[0])
    if tangent is None or primal.dtype not in WORDS:
        return results
    mean, scale = _following(input, dims, *moments)
    other = (input - mean) * scale * (1 if weight is None else weight)
    other = _unpack_dual(other if bias is None else other + bias).tangent
    tangent = tangent.detach() - (other.detach() - other)
    return _make_dual(primal, tangent.to(primal.dtype)), *results[1:]


def _with_rounded_tangent(results: Tensors, *_: Any) -> Any:
    """From statistics in float32, torch's formula gives a result in half precision a wider one."""
    if results[0].dtype not in HALVES or private.is_batched(results[0]):
        return results
    if (dual := _unpack_dual(results[0])).tangent is None:
        return results
    return _make_dual(dual.primal, dual.tangent.to(dual.primal.dtype)), *results[1:]


def _layer_norm(
    results: Tensors, input: Tensor, shape: Sequence[int], weight: Any, bias: Any, _: float
) -> Any:
    return _with_moving_tangent(results, input, range(-len(shape), 0), weight, bias, *results[1:])


def _batch_norm(results: Tensors, input: Tensor, *rest: Any) -> Any:
    is_training = rest[-3]
    if not (is_training and private.is_in_forward_mode()):
        return _with_rounded_tangent(results)
    of_channels = along_channels(input, *rest[:2], *results[1:])
    return _with_moving_tangent(results, input, other_dims(input), *of_channels)


def _when_recorded(
    amendment: Callable[..., None], dtypes: Container[Any] = LIMITS
) -> Callable[..., Any]:
    def amend(result: Any, /, *args: Any, **kwargs: Any) -> Any:
        if torch.is_grad_enabled():
            results = result if isinstance(result, tuple) else (result,)
            first = next((each for each in results if each is not None), args[0])
            is_covered = first.dtype in dtypes and args[0].dtype in dtypes and not first.is_meta
            if is_covered and first is not args[0] and first.grad_fn is not None:
                amendment(results, *args, **kwargs)
        return result

    return amend


def _determinant(results: Tensors, input: Tensor) -> None:
    """Under a dispatch mode, torch's recorded gradient goes by singular vectors for every matrix.

    That has other bits, and no derivative where singular values are equal, as the identity's are.
    """

    def hook(found: Tensors, given: Tensors) -> Any:
        if not torch.is_grad_enabled() or found[0] is None:
            return None
        det = input.det()[..., None, None]
        is_singular = det.abs() < 100 * torch.finfo(det.dtype).eps  # As torch has it.
        eye = torch.eye(input.shape[-1], dtype=det.dtype, device=det.device)
        inverse = torch.linalg.inv_ex(torch.where(is_singular, eye, input)).inverse
        regular = given[0][..., None, None] * det * inverse.mT
        is_any = private.innermost(is_singular).any()  # Under vmap, among all the samples.
        return (torch.where(is_singular, found[0], regular) if is_any else regular,)

    results[0].grad_fn.register_hook(hook)


_NORMS = "Scalar ScalarOpt_dim ScalarOpt_dtype ScalarOpt_dim_dtype"

# By overload. Each takes a call's result and then its arguments, and returns the result.
AMENDMENTS: dict[str, Callable[..., Any]] = {
    "native_layer_norm": _layer_norm,
    "native_layer_norm_backward": _when_recorded(_layer_norm_backward, WORDS),
    "native_group_norm": _with_rounded_tangent,
    "native_batch_norm": _batch_norm,
    "_native_batch_norm_legit": _batch_norm,
    "_native_batch_norm_legit.no_stats": _batch_norm,
    "native_batch_norm_backward": _when_recorded(_batch_norm_backward, WORDS),
    "dist": _when_recorded(_dist),
    "linalg_det": _when_recorded(_determinant),
    "linalg_vector_norm": _when_recorded(_norm),
    **{f"norm.{each}": _when_recorded(_norm) for each in _NORMS.split()},
    **{
        f"{name}.correction": _when_recorded(functools.partial(_spread, name.startswith("std")))
        for name in ("var", "var_mean", "std", "std_mean")
    },
}
