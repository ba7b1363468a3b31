"""Registers a torch operator and an `autograd.Function` for each of the core's declarations."""

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import torch

from samebits._core import native
from samebits._core.errors import Error
from samebits._torch import batching, private, random, shapes  # noqa: F401
from samebits._torch.calls import (
    APPLY,
    KEEPING,
    SAVED_TYPES,
    USUAL_TYPES,
    Arguments,
    needs_grad,
)
from samebits._torch.derivatives import DERIVATIVES

# Each primitive's rule for fake tensors. Like the core, it gives None for what was not asked for.
RULES: dict[str, Any] = {}

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")  # type: ignore[no-untyped-call]


def without_none(result: Any) -> Any:
    """Torch's operators have an empty tensor in the place of None, and a tensor for a bool."""
    if isinstance(result, bool):
        return torch.tensor(result, device="cpu")
    if not isinstance(result, tuple):
        return result
    like = next(each for each in result if each is not None)
    return tuple(like.new_empty(0) if each is None else each for each in result)


def _apart(values: Sequence[Any]) -> tuple[list[Any], dict[int, Any]]:
    """The tensors, with None in the place of anything else, and the rest by place."""
    tensors, constants = list(values), {}
    for index, each in enumerate(tensors):
        kind = type(each)
        if kind not in SAVED_TYPES and (kind in USUAL_TYPES or not torch.is_tensor(each)):
            tensors[index], constants[index] = None, each
    return tensors, constants


def _together(tensors: Sequence[Any], constants: dict[int, Any]) -> list[Any]:
    values = list(tensors)
    for index, each in constants.items():
        values[index] = each
    return values


def _is_floating(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.is_floating_point()


class _Autograd:
    """How autograd records one primitive, whether it is called directly or as an operator."""

    def __init__(self, name: str) -> None:
        self._name = name
        rules: tuple[Any, Any, Any] = DERIVATIVES.get(name, (None, None, None))
        self._save, self._backward, self._tangents = rules
        title = "Samebits" + name.title().replace("_", "")
        self.apply = private.autograd_function(title, self._directly, self._gradients)
        self._apply = private.autograd_function(
            title, self._below, self._gradients_of_operator, self._jvp
        )

    def _keep(self, ctx: Any, args: Arguments, result: Any) -> None:
        ctx.set_materialize_grads(False)
        tensors, ctx.constants = _apart(self._save(args, result) if self._save else ())
        ctx.save_for_backward(*tensors)
        if self._name in KEEPING:
            ctx.mark_non_differentiable(result[-1])

    def _directly(self, ctx: Any, *args: Any) -> Any:
        result = native.raw[self._name](*args)
        self._keep(ctx, args, result)
        return result

    def kernel(self, op: Any, keys: Any, *args: Any) -> Any:
        """The operator's for autograd. Under torch.func, each transform calls it in its turn."""
        modes = torch.is_grad_enabled(), private.is_forward_grad_enabled()
        run = functools.partial(private.below_autograd, op, keys, modes)
        if not (private.is_in_forward_mode() or needs_grad(args)):
            return run(*args)
        with private.single_level_functions():
            return self._apply(*args, run)

    def _below(self, ctx: Any, *given: Any) -> Any:
        args, run = given[:-1], given[-1]
        result = run(*args)
        self._keep(ctx, args, result)
        tensors, ctx.arguments = _apart(args)
        ctx.save_for_forward(*tensors, *(result if isinstance(result, tuple) else [result]))
        return result

    def _gradients(self, ctx: Any, *grads: Any, needs: Any = None, saved: Any = None) -> Arguments:
        needs = needs or ctx.needs_input_grad
        if grads[0] is None and all(grad is None for grad in grads):
            return (None,) * len(needs)
        if self._backward is None:
            raise Error(f"{self._name}: it has no derivative")
        found = self._backward(needs, _together(saved or ctx.saved_tensors, ctx.constants), *grads)
        return tuple([found[i] if need else None for i, need in enumerate(needs)])

    def _gradients_of_operator(self, ctx: Any, *grads: Any) -> Arguments:
        # The function that torch.func.vjp returns runs after its transform has ended.
        saved = [x if x is None else private.unwrapped_if_ended(x) for x in ctx.saved_tensors]
        return *self._gradients(ctx, *grads, needs=ctx.needs_input_grad[:-1], saved=saved), None

    def _jvp(self, ctx: Any, *given: Any) -> Any:
        count = len(given) - 1
        tensors, results = ctx.saved_tensors[:count], ctx.saved_tensors[count:]
        if not any(map(_is_floating, results)):
            return (None,) * len(results)
        if self._tangents is None:
            raise Error(f"{self._name}: it has no derivative")
        with private.forward_grad(True):  # For the transforms around this one.
            primals = [private.unpack_dual(x, 0)[0] if _is_floating(x) else x for x in tensors]
            found = self._tangents(_together(primals, ctx.arguments), results[0], *given[:count])
            # What stands in for an absent result needs one too, but what backward keeps takes none.
            tangents = [
                found[i] if i < len(found) and found[i] is not None else torch.zeros_like(result)
                for i, result in enumerate(results)
            ]
        return (*tangents[:-1], None) if self._name in KEEPING else tuple(tangents)


def _register(name: str, signature: str, results: str, any_dtype: bool) -> None:
    schema = signature.removeprefix(name).replace(", Tensor? out)", ")")
    rule = RULES[name] = shapes.compiled(re.findall(r"(\w+)[,)]", schema.split("->")[0]), results)
    if "bool keep)" in schema:
        KEEPING.add(name)
    autograd = _Autograd(name)
    APPLY[name] = autograd.apply

    _LIBRARY.define(name + schema, tags=[torch.Tag.pt2_compliant_tag])  # type: ignore[no-untyped-call]
    op = getattr(torch.ops.samebits, name).default
    kernels: dict[str, Callable[..., Any]] = {
        "CompositeExplicitAutograd": private.uncompiled(
            lambda _, *args: without_none(native.raw[name](*args))
        ),
        "Autograd": functools.partial(autograd.kernel, op),
        private.BATCHED: lambda _, *args: batching.apply(op, args, batching.RULES.get(name)),
    }
    for key, kernel in kernels.items():
        _LIBRARY.impl(name, kernel, key, with_keyset=True)  # type: ignore[no-untyped-call]
    torch.library.register_fake(op, lambda *args: without_none(rule(*args)), lib=_LIBRARY)
    for device_type in () if any_dtype else ("cpu", "cuda"):
        torch.library.register_autocast(op, device_type, torch.float32, lib=_LIBRARY)


for _name, _declaration in native.module().operators().items():
    if _declaration[1]:
        _register(_name, *_declaration)
