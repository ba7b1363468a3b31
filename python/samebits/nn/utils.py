"""Gradient clipping, with the same bits everywhere."""

import collections.abc as _abc

import torch as _torch

from samebits._core import errors as _errors
from samebits._functions import calls as _calls
from samebits._functions import reductions as _reductions

__all__ = ["clip_grad_norm_"]


def clip_grad_norm_(
    parameters: _torch.Tensor | _abc.Iterable[_torch.Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> _torch.Tensor:
    """Multiplies every gradient by min(1, max_norm / (norm + 1e-6)), in place.

    Args:
        parameters: Those without a gradient are passed over. Their order counts.
        max_norm: The limit.
        norm_type: The order of the norm: positive, or infinite.
        error_if_nonfinite: Whether to raise, and change nothing, if the norm is NaN or infinite.
        foreach: Has no effect.

    Returns:
        The norm before clipping: that of the gradients' own norms.

    Example:
        >>> weight = torch.zeros(2, requires_grad=True)
        >>> weight.grad = torch.tensor([3.0, 4.0])
        >>> samebits.nn.utils.clip_grad_norm_(weight, 1.0).item()
        5.0
    """
    listed = [parameters] if isinstance(parameters, _torch.Tensor) else parameters
    grads = [each.grad for each in listed if each.grad is not None]
    if not grads:
        return _torch.tensor(0.0)
    name, call, order = "clip_grad_norm_", _calls.call, float(norm_type)
    if not order > 0:
        raise _errors.BadValueError(f"{name}: norm_type must be positive, got {norm_type}")

    def like(number: _torch.Tensor, dtype: _torch.dtype, device: _torch.device) -> _torch.Tensor:
        if number.dtype != dtype:
            number = _reductions.converted(name, number, dtype)
        return number.to(device)

    with _torch.no_grad():
        mixed = any(grad.dtype != grads[0].dtype for grad in grads)
        widest = _torch.float64 if mixed else grads[0].dtype
        norms = [like(call("norm", g, order, (), False), widest, grads[0].device) for g in grads]
        total: _torch.Tensor = call("norm", _torch.stack(norms), order, (), False)
        if error_if_nonfinite and not total.isfinite():
            raise _errors.Error(f"{name}: the norm of the gradients is {total.item()}")
        scale = call("clip_scale", total, float(max_norm), 1e-6)
        for grad in grads:
            _calls.call_into(grad, "multiply", grad, like(scale, grad.dtype, grad.device))
    return total
