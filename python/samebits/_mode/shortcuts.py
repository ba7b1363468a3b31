"""Kernels that keep torch's own formulas, above the lowerings, to the ones that we rely on."""

from collections.abc import Callable, Iterator
from typing import Any

import torch

from samebits._lowerings import composed_losses, solving
from samebits._mode import tangents
from samebits._mode.derivatives import AMENDMENTS
from samebits._mode.overloads import overload_named
from samebits._mode.state import in_force
from samebits._torch import private

_UPPER = private.key_named(private.UPPER)
PREPARED = composed_losses.PREPARED | solving.PREPARED

# Where no dispatch mode is active, torch has shortcuts that change the formulas of these, or that
# compute unseen. Each has a test of its arguments for whether that can happen.
_SHORTCUTS: dict[str, Callable[..., bool]] = {
    "aten::cross_entropy_loss": lambda *args: len(args) > 5,
    "aten::cumprod_backward": lambda *_: True,
    "aten::max_pool1d": lambda *_: True,
}
# The same holds for the derivatives of these: in forward mode, and for the first kind in backward.
_BACKWARD_SHORTCUTS = """
    binary_cross_entropy binary_cross_entropy_with_logits masked_fill.Tensor masked_fill_.Tensor max
    median min nanmedian prod prod.dim_int
"""
_FORWARD_SHORTCUTS = """
    native_batch_norm _native_batch_norm_legit _native_batch_norm_legit.no_stats native_group_norm
    native_layer_norm _batch_norm_no_update _batch_norm_with_update
"""
# These have `include_self`. Each comes with its overload, and what writes a number at its indices.
_EXCLUDING = (
    ("scatter_reduce", ".two", torch.scatter),
    ("index_reduce", "", lambda x, dim, index, value: x.index_fill(dim, index.long(), value)),
)


class _Bystander(private.DispatchMode):  # type: ignore[misc]
    """Changes nothing, but that a dispatch mode is active."""

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return func(*args, **(kwargs or {}))


def _without_shortcut(function: Any, could_take_one: Callable[..., bool]) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        if private.count_dispatch_modes() or not could_take_one(*args):
            return function(*args, **kwargs)
        with _Bystander():
            return function(*args, **kwargs)

    return run


def _passing_on(name: str, could_take_one: Callable[..., bool]) -> Callable[..., Any]:
    """A kernel for the upper key that only keeps torch from a shortcut."""
    run = _without_shortcut(
        overload_named(name).op.redispatch, lambda _, *args: could_take_one(*args)
    )
    return lambda keys, /, *args, **kwargs: run(keys.remove(_UPPER), *args, **kwargs)


def _watch_node(*_: Any) -> None:
    # Autograd puts the thread's state back after each node.
    if in_force() is not None and not private.count_dispatch_modes():
        private.push_dispatch_mode(_Bystander())


def _watching_node(kernel: Any) -> Callable[..., Any]:
    def run(*args: Any, **kwargs: Any) -> Any:
        result = kernel(*args, **kwargs)
        if torch.is_grad_enabled() and (node := private.base_of(result).grad_fn) is not None:
            node.register_prehook(_watch_node)
        return result

    return run


def _without_excluded_values(op: Any, name: str, fill: Any) -> Callable[..., Any]:
    """Torch's gradient of an extreme has a share for an equal value that `include_self` left out.

    So NaN, which equals nothing, first takes the place of those values.
    """

    def run(
        keys: Any, /, input: Any, dim: int, index: Any, src: Any, reduce: str, **options: Any
    ) -> Any:
        is_tracked = torch.is_grad_enabled() and (input.requires_grad or src.requires_grad)
        if not is_tracked or reduce not in ("amax", "amin") or options.get("include_self", True):
            return op.redispatch(keys.remove(_UPPER), input, dim, index, src, reduce, **options)
        if "_." in str(op):  # In place, which must change nothing if it fails.
            return input.copy_(getattr(input, name)(dim, index, src, reduce, **options))
        start = fill(input, dim, index, torch.nan) if input.is_floating_point() else input
        return op.redispatch(keys.remove(_UPPER), start, dim, index, src, reduce, **options)

    return run


def _prepared(name: str) -> Callable[..., Any]:
    kernel = _passing_on(name, _SHORTCUTS.get(name, lambda *_: False))

    def run(keys: Any, /, *args: Any, **kwargs: Any) -> Any:
        return kernel(keys, *(PREPARED[name](*args, **kwargs) if in_force() else args), **kwargs)

    return run


def _ctc_loss(keys: Any, /, input: Any, targets: Any, frames: Any, sizes: Any, *rest: Any) -> Any:
    """Under a transform, torch fails to make a tensor of the lengths."""
    if private.are_transforms_active():
        lengths = (torch.tensor(each, dtype=torch.int64, device="cpu") for each in (frames, sizes))
        return torch.ops.aten.ctc_loss.Tensor(input, targets, *lengths, *rest)
    op = torch.ops.aten.ctc_loss.IntList
    return op.redispatch(keys.remove(_UPPER), input, targets, frames, sizes, *rest)


def _whole_under_transforms(op: Any, kernel: Any) -> Callable[..., Any]:
    """Torch puts other arithmetic in this operator's place as it enters a transform.

    So an operator of ours enters for it, and calls it from within.
    """
    short, bracket, rest = str(private.schema_of(op)).removeprefix("aten::").partition("(")
    if not hasattr(torch.ops.samebits_whole, short):
        torch.library.define(f"samebits_whole::{short}", bracket + rest)
        for key in ("CompositeImplicitAutograd", private.BATCHED):
            torch.library.impl(f"samebits_whole::{short}", key, lambda *args: op(*args))
    ours = getattr(torch.ops.samebits_whole, short).default
    return lambda keys, /, *args: (
        ours(*args) if private.is_transform_next(keys) else kernel(keys, *args)
    )


def _amended(kernel: Any, amendment: Callable[..., Any]) -> Callable[..., Any]:
    return lambda keys, /, *args, **kwargs: amendment(
        kernel(keys, *args, **kwargs), *args, **kwargs
    )


def _for_formulas() -> Iterator[tuple[str, str, Callable[..., Any]]]:
    yield "aten::ctc_loss.IntList", private.UPPER, _ctc_loss
    for name in PREPARED:
        yield name, private.UPPER, _prepared(name)
    for name, test in _SHORTCUTS.items():
        if name not in PREPARED:
            yield name, private.UPPER, _passing_on(name, test)
        # Another dispatch mode's handler calls it with the upper key off.
        yield name, private.LOWER, _without_shortcut(overload_named(name).pieces, test)
    shortened = (*_BACKWARD_SHORTCUTS.split(), *_FORWARD_SHORTCUTS.split())
    for short in dict.fromkeys([*shortened, *AMENDMENTS]):
        in_forward = private.is_in_forward_mode if short in shortened else bool
        kernel = _passing_on(f"aten::{short}", lambda *_, test=in_forward: test())
        if short in _BACKWARD_SHORTCUTS.split():
            kernel = _watching_node(kernel)
        if short in AMENDMENTS:
            kernel = _amended(kernel, AMENDMENTS[short])
        yield f"aten::{short}", private.UPPER, kernel
    for short, overload, fill in _EXCLUDING:
        for name in (f"aten::{short}{overload}", f"aten::{short}_{overload}"):
            kernel = _without_excluded_values(overload_named(name).op, short, fill)
            yield name, private.UPPER, kernel


def kernels() -> list[tuple[str, str, Callable[..., Any]]]:
    """Each with its operator and its dispatch key."""
    found = {(name, key): kernel for name, key, kernel in _for_formulas()}
    for short in tangents.RULES:
        name = f"aten::{short}"
        kernel = found.get((name, private.UPPER)) or _passing_on(name, lambda *_: False)
        found[name, private.UPPER] = tangents.with_rule(short, overload_named(name).op, kernel)
    loss = overload_named("aten::binary_cross_entropy_with_logits").op
    place = loss.name(), private.UPPER
    found[place] = _whole_under_transforms(loss, found[place])
    return [(*place, kernel) for place, kernel in found.items()]
