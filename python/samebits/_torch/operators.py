"""Turns one description of an operator into both of torch's ways to run it.

A plain eager call that needs a gradient takes an `autograd.Function`. Anything that watches or
transforms the call takes `torch.library`, which costs several times as much.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd import forward_ad

from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._functions import calls

Arguments = tuple[Any, ...]

# A look at the arguments' types spares most calls an isinstance of each, which is slow to fail.
_SAVED_TYPES = frozenset({torch.Tensor, torch.nn.Parameter, type(None)})
_USUAL_TYPES = _SAVED_TYPES | {bool, int, float, str, tuple}

_APPLY: dict[str, Any] = {}
_KEEPS: dict[str, bool] = {}


def define(
    name: str,
    schema: str,
    fake: Callable[..., Any],
    save: Callable[[Arguments, Any], Sequence[Any]] | None = None,
    backward: Callable[..., Sequence[torch.Tensor | None]] | None = None,
    *,
    autocast: bool = True,
) -> None:
    """Registers an operator of the core's list.

    Args:
        name: The operator.
        schema: Its torch schema, without `out`. A last parameter `bool keep` is set here, to say
            whether backward will follow. Where the core returns None, torch gets an empty tensor.
        fake: Gives results of the right shapes and dtypes.
        save: Picks what backward needs from the arguments and the result.
        backward: Takes which arguments need a gradient, what `save` picked, and then the result's
            gradients, with None for zeros. Returns the gradients of the leading arguments. Without
            it, differentiating raises.
        autocast: Whether half precision is widened to float32 under autocast.
    """

    def setup_context(ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx.set_materialize_grads(False)
        tensors, constants = list(save(inputs, output)) if save else [], {}
        for index, each in enumerate(tensors):
            kind = type(each)
            if kind not in _SAVED_TYPES and (kind in _USUAL_TYPES or not torch.is_tensor(each)):
                tensors[index], constants[index] = None, each
        ctx.save_for_backward(*tensors)
        ctx.constants = constants

    def differentiate(ctx: Any, *grads: torch.Tensor | None) -> Arguments:
        needs = ctx.needs_input_grad
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * len(needs)
        if backward is None:
            raise Error(f"{name.removesuffix('_backward')}: a second derivative is not implemented")
        kept = list(ctx.saved_tensors)
        for index, each in ctx.constants.items():
            kept[index] = each
        found = backward(needs, kept, *grads)
        return tuple([found[i] if need else None for i, need in enumerate(needs)])

    def forward(ctx: Any, *args: Any) -> Any:
        result = native.raw[name](*args)
        setup_context(ctx, args, result)
        return result

    def kernel(*args: Any) -> Any:
        result = native.raw[name](*args)
        if isinstance(result, bool):
            return torch.tensor(result, device="cpu")
        if not isinstance(result, tuple):
            return result
        like = next(each for each in result if each is not None)
        return tuple(like.new_empty(0) if each is None else each for each in result)

    members = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    title = "Samebits" + name.title().replace("_", "")
    function: Any = type(title, (torch.autograd.Function,), members)
    # Function.apply first looks for functorch transforms, which the bridge has just ruled out.
    _APPLY[name] = super(torch.autograd.Function, function).apply
    function._backward_cls.apply = differentiate  # torch's own looks `backward` up each time.
    _KEEPS[name] = "bool keep)" in schema

    op = torch.library.custom_op(f"samebits::{name}", kernel, mutates_args=(), schema=schema)
    op.register_fake(fake)
    op.register_autograd(differentiate, setup_context=setup_context)
    for device_type in ("cpu", "cuda") if autocast else ():
        op.register_autocast(device_type, torch.float32)


def _as_tensors(args: Arguments) -> list[Any]:
    """Copies any NumPy arrays among torch tensors, so that autograd can keep them."""
    return [
        torch.from_numpy(a.astype(a.dtype.newbyteorder("="), order="C"))
        if isinstance(a, np.ndarray)
        else a
        for a in args
    ]


def needs_grad(args: Sequence[Any]) -> bool:
    """Whether autograd would record a call with these arguments."""
    return torch.is_grad_enabled() and any(
        isinstance(each, torch.Tensor) and each.requires_grad for each in args
    )


def call_autograd(name: str, args: Arguments) -> Any:
    """Runs an operator on plain tensors, some of which need a gradient."""
    values = list(args) if _USUAL_TYPES.issuperset(map(type, args)) else _as_tensors(args)
    if _KEEPS[name]:
        values[-1] = True
    return _APPLY[name](*values)


def call_library(name: str, args: Arguments) -> Any:
    """Runs an operator through torch's dispatcher."""
    values = _as_tensors(args)
    if not torch.compiler.is_dynamo_compiling():
        for each in values:
            if isinstance(each, torch.Tensor):
                _refuse_unsupported(name, each)
    if _KEEPS[name]:
        values[-1] = needs_grad(values)
    return getattr(torch.ops.samebits, name).default(*values)


def _refuse_unsupported(name: str, tensor: torch.Tensor) -> None:
    if tensor.layout != torch.strided or tensor.is_nested:
        raise BadTypeError(f"{name}: tensors must be dense, got a sparse or nested one")
    # torch.library would drop the tangent without a word.
    if forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise Error(f"{name}: forward-mode differentiation is not implemented")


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

    result = torch.as_tensor(calls.call(name, *args))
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
