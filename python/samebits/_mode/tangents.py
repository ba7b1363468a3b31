"""Forward mode for the operators to which torch gives no tangent, or a faulty one.

A rule takes a function for the one result that has a tangent, the arguments less their tangents,
the operator's results, and the tangents by the places of their arguments. It returns that result's.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._torch import private
from samebits._torch.calls import needs_grad
from samebits._torch.higher import replaced

Values = Sequence[Any]
Tangents = dict[int, Tensor]
Rule = Callable[[Any, Values, Values, Tangents], Any]


def _listed(results: Any) -> Values:
    return results if isinstance(results, tuple) else (results,)


def _recorded(op: Any, args: Values, places: Sequence[int]) -> tuple[Tensor, list[Tensor]]:
    """The result once more, and the inputs of its graph."""
    inputs = [private.tracked(args[i].view_as(args[i])) for i in places]
    return op(*replaced(args, places, inputs)), inputs


def _transposed(op: Any, args: Values, _: Values, tangents: Tangents) -> Any:
    """The inputs' gradients are linear in the result's, and forward mode is the transposed map."""
    # Some of torch's gradients have the right tangents only when they are recorded.
    creates = private.are_transforms_active() or needs_grad([*args, *tangents.values()])
    with torch.enable_grad():
        result, inputs = _recorded(op, args, list(tangents))
        grad = private.tracked(torch.zeros_like(result))
        grads = torch.autograd.grad(result, inputs, grad, create_graph=True)
    pairs = [pair for pair in zip(grads, tangents.values(), strict=True) if pair[0].requires_grad]
    if not pairs:
        return torch.zeros_like(result)
    grads, given = zip(*pairs, strict=True)
    return torch.autograd.grad(grads, grad, given, create_graph=creates)[0]


def _grouped(add_up: Callable[..., Tensor]) -> Rule:
    """For one in which each element of the input counts towards a single one of the result.

    `add_up` takes the operator, its arguments with a term for each element, and its result.
    """

    def rule(op: Any, args: Values, results: Values, tangents: Tangents) -> Any:
        creates = needs_grad(args)
        with torch.enable_grad():
            result, inputs = _recorded(op, args, [0])
        slopes = torch.autograd.grad(result, inputs, torch.ones_like(result), create_graph=creates)
        return add_up(op, [slopes[0] * tangents[0], *args[1:]], results[0])

    return rule


def _of_segments(op: Any, args: Values, _: Tensor) -> Any:
    return op(args[0], "sum", initial=0)


def _as(form: Callable[..., Tensor]) -> Rule:
    """That of the same function in other operators."""

    def rule(_: Any, args: Values, __: Values, tangents: Tangents) -> Any:
        duals = [private.make_dual(args[i], each, 0) for i, each in tangents.items()]
        return private.unpack_dual(form(*replaced(args, list(tangents), duals)), 0)[1]

    return rule


def _distances(a: Tensor, b: Tensor, p: float, *_: Any) -> Any:
    return torch.linalg.vector_norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


def _distances_within(x: Tensor, p: float = 2) -> Any:
    first, second = torch.triu_indices(len(x), len(x), 1, device=x.device)
    return torch.linalg.vector_norm(x[first] - x[second], p, -1)


def _bags(op: Any, args: Values, results: Values, tangents: Tangents) -> Any:
    if len(chosen := results[3]):  # The rows that hold the maxima, or −1 for an empty bag.
        return tangents[0].gather(0, chosen.clamp(min=0)).masked_fill(chosen < 0, 0)
    terms = [op(*replaced(args, [place], [each])) for place, each in tangents.items()]
    return functools.reduce(operator.add, terms)


def _gamma(_: Any, args: Values, results: Values, tangents: Tangents) -> Any:
    return tangents[0] * torch.ops.aten._standard_gamma_grad(args[0], results[0])


# torch's tangents of the last three take LU factors for constants, so their derivatives are wrong.
_TRANSPOSED = """
    cholesky conv_tbc grid_sampler_2d grid_sampler_3d huber_loss_backward igamma igammac
    index_reduce native_dropout_backward ormqr soft_margin_loss_backward special_zeta
    scatter_reduce.two special_zeta.self_scalar
    _euclidean_dist _grouped_mm _pack_padded_sequence linalg_det linalg_slogdet _linalg_solve_ex
"""

# By overload.
RULES: dict[str, Rule] = {
    **dict.fromkeys(_TRANSPOSED.split(), _transposed),
    **dict.fromkeys(
        ("_ctc_loss", "_ctc_loss.Tensor"), _grouped(lambda _, args, __: args[0].sum((0, 2)))
    ),
    **dict.fromkeys(
        ("multi_margin_loss", "multilabel_margin_loss_forward"),
        _grouped(lambda _, args, result: args[0].sum(-1 if result.dim() else None)),
    ),
    "segment_reduce": _grouped(_of_segments),
    "_cdist_forward": _as(_distances),
    "_pdist_forward": _as(_distances_within),
    **dict.fromkeys(("_embedding_bag", "_embedding_bag_forward_only"), _bags),
    "_standard_gamma": _gamma,
}
# torch has formulas for this one's other reductions, and gives a product the tangent 0.
_ONLY_IF = {"scatter_reduce.two": lambda *args: args[4] == "prod"}


def with_rule(name: str, op: Any, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """A kernel for the upper key, which leaves any call without a tangent to another."""
    rule = RULES[name]
    applies: Callable[..., bool] = _ONLY_IF.get(name, lambda *_: True)
    at = 1 if name == "linalg_slogdet" else 0  # Which result has the tangent.

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not (private.is_in_forward_mode() and private.is_autograd_next(keys) and applies(*args)):
            return kernel(keys, *args, **kwargs)
        pairs = {i: private.unpack_dual(x, 0) for i, x in enumerate(args) if torch.is_tensor(x)}
        tangents = {i: pair[1] for i, pair in pairs.items() if pair[1] is not None}
        if not tangents:
            return kernel(keys, *args, **kwargs)
        primals = replaced(args, list(tangents), [pairs[i][0] for i in tangents])
        results = _listed(op(*primals, **kwargs))
        tangent = rule(
            lambda *a, **k: _listed(op(*a, **kwargs | k))[at], primals, results, tangents
        )
        duals = replaced(results, [at], [private.make_dual(results[at], tangent, 0)])
        return tuple(duals) if len(duals) > 1 else duals[0]

    return run
