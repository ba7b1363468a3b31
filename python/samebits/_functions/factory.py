"""Runs the operators that make a tensor from no other.

Such an operator ends its parameters with `like` and `out`. `like` is an empty tensor or array,
from which the call learns all that other calls learn from their inputs: the dtype, the device, the
library to return a result of, and that library's stream and allocator.
"""

import importlib
import sys
from typing import Any

import numpy as np

from samebits._core import dtypes, native
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._functions import calls

# A plain CPU tensor for each dtype, since making one costs as much as a small call does.
_LIKES: dict[Any, Any] = {}

# What a small call asks of torch. Looking each up anew would add a fifth to its time.
_from_torch: tuple[Any, ...] = ()


def create(
    name: str,
    args: tuple[Any, ...],
    out: Any,
    dtype: Any,
    layout: Any,
    device: Any,
    requires_grad: bool,
    integral: bool = False,
) -> Any:
    """Calls an operator with `args` and a `like`, giving torch's meaning to the other arguments.

    Without `dtype` or `out`, the result is int64 if `integral`, and else of torch's default dtype.
    """
    if _from_torch and out is None and layout is None and device is None and not requires_grad:
        is_compiling, count_modes, default_device, default_dtype, int64 = _from_torch
        # A default device is a torch function mode, or else a default tensor type.
        if not (is_compiling() or count_modes()) and default_device() == "cpu":
            wanted = (int64 if integral else default_dtype()) if dtype is None else dtype
            like = _LIKES.get(wanted) if type(wanted) is type(int64) else None
            if like is not None:
                result = native.routed[name](*args, like)
                if result is not NotImplemented:
                    return result

    if out is not None:
        dtype = getattr(out, "dtype", None) if dtype is None else dtype
        device = getattr(out, "device", None) if device is None else device
    torch = sys.modules.get("torch")
    if torch is None or (dtype is not None and type(dtype) is not torch.dtype):
        if isinstance(dtype, np.dtype) or (type(dtype) is type and issubclass(dtype, np.generic)):
            if requires_grad or layout is not None or str(device) not in ("None", "cpu"):
                raise BadValueError(
                    f"{name}: a NumPy array has no gradient, layout or device; give a torch dtype"
                )
            return _call(name, args, np.empty(0, dtype), out)
        torch = _import_torch(name)
    if dtype is None:
        dtype = torch.int64 if integral else torch.get_default_dtype()
    if layout is not None and layout != torch.strided:
        raise BadValueError(f"{name}: layout must be torch.strided, got {layout}")

    like = _empty(torch, name, dtype, device)
    if requires_grad and not like.is_floating_point():
        raise BadTypeError(f"{name}: {dtypes.name_of(like.dtype)} cannot require a gradient")
    if not torch.compiler.is_dynamo_compiling():
        _remember(torch, like)
    result = _call(name, args, like, out)
    return result.requires_grad_() if requires_grad else result


def _call(name: str, args: tuple[Any, ...], like: Any, out: Any) -> Any:
    if out is None:
        return calls.call(name, *args, like)
    return calls.call_into(out, name, *args, like)


def _remember(torch: Any, like: Any) -> None:
    global _from_torch
    from samebits._torch import private

    if like.dtype in _LIKES or type(like) is not torch.Tensor or not like.is_cpu:
        return
    if not (private.are_transforms_active() or private.count_dispatch_modes()):
        _LIKES[like.dtype] = like
        _from_torch = (
            torch.compiler.is_dynamo_compiling,
            private.count_function_modes,
            private.default_device,
            torch.get_default_dtype,
            torch.int64,
        )


def _import_torch(name: str) -> Any:
    try:
        return importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"{name}: torch is not installed; give a NumPy dtype for an array") from error


def _empty(torch: Any, name: str, dtype: Any, device: Any) -> Any:
    if not isinstance(dtype, torch.dtype) and dtype not in (bool, int, float, complex):
        raise BadTypeError(f"{name}: dtype must be one of torch's or NumPy's, got {dtype!r}")
    try:
        like = torch.empty(0, dtype=dtype, device=device)
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).partition("\n")[0]
        raise BadValueError(f"{name}: cannot use device {device!r}: {reason}") from error
    if like.device.type not in ("cpu", "cuda", "meta"):
        raise BadValueError(f"{name}: device must be the CPU or a CUDA device, got {like.device}")
    return like
