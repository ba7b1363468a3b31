"""Registers a torch operator and an `autograd.Function` for each of the core's declarations."""

import re
from typing import Any

import torch

from samebits._core import native
from samebits._core.errors import Error
from samebits._torch import private, random, shapes  # noqa: F401
from samebits._torch.calls import (
    APPLY,
    KEEPING,
    SAVED_TYPES,
    USUAL_TYPES,
    Arguments,
)
from samebits._torch.derivatives import DERIVATIVES

# Each primitive's rule for fake tensors. Like the core, it gives None for what was not asked for.
RULES: dict[str, Any] = {}


def _without_none(result: Any) -> Any:
    """Torch's operators have an empty tensor in the place of None, and a tensor for a bool."""
    if isinstance(result, bool):
        return torch.tensor(result, device="cpu")
    if not isinstance(result, tuple):
        return result
    like = next(each for each in result if each is not None)
    return tuple(like.new_empty(0) if each is None else each for each in result)


def _register(name: str, signature: str, results: str, any_dtype: bool) -> None:
    schema = signature.removeprefix(name).replace(", Tensor? out)", ")")
    rule = RULES[name] = shapes.compiled(re.findall(r"(\w+)[,)]", schema.split("->")[0]), results)
    save, backward = DERIVATIVES.get(name, (None, None))

    def setup_context(ctx: Any, inputs: Arguments, output: Any) -> None:
        ctx.set_materialize_grads(False)
        tensors, constants = list(save(inputs, output)) if save else [], {}
        for index, each in enumerate(tensors):
            kind = type(each)
            if kind not in SAVED_TYPES and (kind in USUAL_TYPES or not torch.is_tensor(each)):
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

    title = "Samebits" + name.title().replace("_", "")
    APPLY[name] = private.autograd_function(title, forward, differentiate)
    if "bool keep)" in schema:
        KEEPING.add(name)

    op = torch.library.custom_op(
        f"samebits::{name}",
        lambda *args: _without_none(native.raw[name](*args)),
        mutates_args=(),
        schema=schema,
    )
    op.register_fake(lambda *args: _without_none(rule(*args)))
    op.register_autograd(differentiate, setup_context=setup_context)
    for device_type in () if any_dtype else ("cpu", "cuda"):
        op.register_autocast(device_type, torch.float32)


for _name, _declaration in native.module().operators().items():
    if _declaration[1]:
        _register(_name, *_declaration)
