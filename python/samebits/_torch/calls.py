"""The two ways in which torch can run a primitive.

A plain eager call that needs a gradient takes an `autograd.Function`. Anything that watches or
transforms the call takes `torch.library`, which costs several times as much.
"""

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._torch import private

Arguments = tuple[Any, ...]

# A look at the arguments' types spares most calls an isinstance of each, which is slow to fail.
SAVED_TYPES = frozenset({torch.Tensor, torch.nn.Parameter, type(None)})
USUAL_TYPES = SAVED_TYPES | {bool, int, float, str, tuple}

# `operators` fills these: each primitive's `autograd.Function`, and the names of those whose last
# parameter is `keep`, which says whether backward will follow.
APPLY: dict[str, Any] = {}
KEEPING: set[str] = set()


class _Recording(threading.local):
    recorder: Any = None
    is_tracing = False  # Whether torch is making a graph for a recorder.


# What is writing down this thread's calls as a program, if anything is. Its fake tensors stand for
# plain ones that need no gradient.
RECORDING = _Recording()


def _as_tensors(args: Arguments) -> list[Any]:
    """Copies any NumPy arrays among torch tensors, so that autograd can keep them."""
    return [
        torch.from_numpy(a.astype(a.dtype.newbyteorder("="), order="C"))
        if isinstance(a, np.ndarray)
        else a
        for a in args
    ]


def _is_tracked(tensor: torch.Tensor) -> bool:
    """A transform's wrapper does not show what autograd records beneath it."""
    while not tensor.requires_grad:
        if torch.compiler.is_dynamo_compiling():
            return bool(private.are_transforms_active())
        if not private.is_transformed(tensor):
            return False
        tensor = private.unwrapped(tensor)
    return True


def needs_grad(args: Sequence[Any]) -> bool:
    """Whether autograd would record a call with these arguments."""
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and _is_tracked(each) for each in args
    )


def call_autograd(name: str, args: Arguments) -> Any:
    """Runs an operator on plain tensors, some of which need a gradient."""
    values = list(args) if USUAL_TYPES.issuperset(map(type, args)) else _as_tensors(args)
    if name in KEEPING:
        values[-1] = True
    return APPLY[name](*values)


def call_library(name: str, args: Arguments) -> Any:
    """Runs an operator through torch's dispatcher."""
    values = _as_tensors(args)
    if not torch.compiler.is_dynamo_compiling():
        for each in values:
            if isinstance(each, torch.Tensor):
                _refuse_unsupported(name, each)
    if name in KEEPING:
        values[-1] = needs_grad(values)
    return getattr(torch.ops.samebits, name).default(*values)


def _refuse_unsupported(name: str, tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise BadTypeError(f"{name}: tensors must be dense, got a sparse or nested one")


def call(name: str, *args: Any) -> Any:
    """Runs a primitive in the cheapest way that lets torch see what it must."""
    if torch.compiler.is_dynamo_compiling():
        return call_library(name, args)
    result = native.routed[name](*args)
    if result is ...:
        return call_autograd(name, args)
    return call_library(name, args) if result is NotImplemented else result


def call_into(out: Any, name: str, args: Arguments) -> Any:
    """Runs an operator with `out=`, as torch would: an empty `out` is resized first."""
    if needs_grad((out, *args)):
        raise Error(f"{name}: out= does not support gradients, but an argument requires them")
    if not isinstance(out, torch.Tensor):
        return native.raw[name](*args, out)
    if not torch.compiler.is_dynamo_compiling():
        if out.is_inference() and not torch.is_inference_mode_enabled():
            raise Error(f"{name}: out is an inference tensor, and inference mode is off")
        if out.numel() > 0 and native.routed[name](*args, out) is out:
            return out

    result = torch.as_tensor(call(name, *args))
    if (out.dtype, out.device) != (result.dtype, result.device):
        raise BadTypeError(
            f"{name}: out must be {result.dtype} on {result.device}, "
            f"got {out.dtype} on {out.device}"
        )
    if out.shape != result.shape:
        if out.numel() > 0:
            raise BadValueError(
                f"{name}: out must have shape {tuple(result.shape)}, got {tuple(out.shape)}"
            )
        out.resize_(result.shape)
    return out.copy_(result)
