"""Derivatives of a fused primitive beyond its own backward, by way of its composed form."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import Error
from samebits._torch import private
from samebits._torch.calls import call

Values = Sequence[Any]


def replaced(values: Values, places: Sequence[int], new: Values) -> list[Any]:
    """The values, with others in some places."""
    return list((dict(enumerate(values)) | dict(zip(places, new, strict=True))).values())


def pulled_back(function: Callable[..., Values], inputs: Values, grads: Values) -> Values:
    """The gradients of the inputs, through the function alone. In grad mode they have a graph."""
    if private.are_transforms_active() or any(map(private.is_transformed, inputs)):
        live = [each.view_as(each) for each in inputs]  # Rid of transforms that have ended.
        found: Values = torch.func.vjp(lambda *x: list(function(*x)), *live)[1](list(grads))
        return found
    creates = torch.is_grad_enabled()
    with torch.enable_grad():
        views = [each.view_as(each) for each in inputs]
        pairs = [
            pair for pair in zip(function(*views), grads, strict=True) if pair[0].requires_grad
        ]
    if not pairs:
        return [torch.zeros_like(each) for each in inputs]
    results, grads = zip(*pairs, strict=True)
    return torch.autograd.grad(results, views, grads, create_graph=creates, materialize_grads=True)


def is_half(value: Any) -> bool:
    """Whether it is a tensor in half precision."""
    return isinstance(value, Tensor) and value.dtype in (torch.float16, torch.bfloat16)


def _results(composed: Callable[..., Any], args: Values) -> Values:
    """Half precision is widened first, and rounded last."""
    results = composed(*(call("cast", each, "float32") if is_half(each) else each for each in args))
    results = results if isinstance(results, tuple) else (results,)
    if not is_half(args[0]):
        return results
    return [
        None if each is None else call("cast", each, name_of(args[0].dtype)) for each in results
    ]


def _present(values: Values) -> list[int]:
    return [place for place, each in enumerate(values) if each is not None]


def gradients(
    composed: Callable[..., Any], args: Values, places: Sequence[int], grads: Values
) -> Values:
    """Those of the arguments in some places, given the results', with None for zeros."""
    used = _present(grads)

    def run(*wanted: Tensor) -> Values:
        results = _results(composed, replaced(args, places, wanted))
        return [results[i] for i in used]

    return pulled_back(run, [args[i] for i in places], [grads[i] for i in used])


def tangents(composed: Callable[..., Any], args: Values, _: Any, *given: Any) -> Values:
    """Those of the results, given the arguments', with None for zeros."""
    places = _present(given)
    duals = [private.make_dual(args[i], given[i], 0) for i in places]
    results = _results(composed, replaced(args, places, duals))
    return [None if each is None else private.unpack_dual(each, 0)[1] for each in results]


class _Lazy(torch.autograd.Function):
    """The values of `fused(*tensors)`, with the derivatives of `slow(used, *tensors)`."""

    generate_vmap_rule = True

    @staticmethod
    def forward(fused: Callable[..., Values], _: Any, *tensors: Tensor) -> Any:
        return tuple(fused(*tensors))

    @staticmethod
    def setup_context(ctx: Any, inputs: Values, _: Any) -> None:
        ctx.slow = inputs[1]
        ctx.save_for_backward(*inputs[2:])
        ctx.set_materialize_grads(private.are_transforms_active())  # vmap's rule takes no None.

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        tensors, used = ctx.saved_tensors, _present(grads)
        places = [i for i, need in enumerate(ctx.needs_input_grad[2:]) if need and used]
        found = places and pulled_back(
            lambda *wanted: ctx.slow(used, *replaced(tensors, places, wanted)),
            [tensors[i] for i in places],
            [grads[i] for i in used],
        )
        return None, None, *replaced([None] * len(tensors), places, found)


class Aside:
    """An argument that the first derivative does not need, and that may change before it."""

    def __init__(self, tensor: Tensor) -> None:
        self._tensor, self._version = tensor, self._version_of(tensor)

    @staticmethod
    def _version_of(tensor: Tensor) -> Any:
        return None if tensor.is_inference() else private.version_of(tensor)

    def unchanged(self) -> Tensor:
        """The tensor, for a higher derivative."""
        if self._version_of(self._tensor) != self._version:
            raise Error("a state or a bias that a second derivative needs was changed in place")
        return self._tensor


def differentiable(
    backward: Callable[..., Values], composed: Callable[..., Any]
) -> Callable[..., Values]:
    """A fused backward, whose gradients keep their bits and take the composed form's derivatives.

    What has been saved for it starts with all the primitive's arguments.
    """

    def run(needs: Sequence[bool], saved: Values, *grads: Any) -> Values:
        if not (torch.is_grad_enabled() or private.is_in_forward_mode()):
            return backward(needs, saved, *grads)
        values = [x.unchanged() if isinstance(x, Aside) else x for x in (*saved, *grads)]
        places = [i for i, need in enumerate(needs) if need]
        held = [i for i, each in enumerate(values) if isinstance(each, Tensor)]
        # The node holds the tensors, where autograd can free them.
        tensors, rest = [values[i] for i in held], replaced(values, held, [None] * len(held))
        count = len(saved)

        def fused(*now: Tensor) -> Values:
            every = replaced(rest, held, now)
            found = backward(needs, every[:count], *every[count:])
            return [found[i] for i in places]

        def slow(used: Sequence[int], *now: Tensor) -> Values:
            every = replaced(rest, held, now)
            return gradients(
                composed, every[: len(needs)], [places[i] for i in used], every[count:]
            )

        if private.is_in_forward_mode():  # A Function would lose the tangents of its tangents.
            pairs = fused(*map(Tensor.detach, tensors)), slow(range(len(places)), *tensors)
            found = [value - (other.detach() - other) for value, other in zip(*pairs, strict=True)]
        else:
            found = _Lazy.apply(fused, slow, *tensors)  # type: ignore[no-untyped-call]
        return replaced([None] * len(needs), places, found)

    return run
