"""The changes to torch's Python that no dispatch key can make.

They hold for the whole process, so each behaves as stock torch on a thread that is not in a block.
"""

import contextlib
import functools
import importlib
import sys
from collections.abc import Callable
from typing import Any

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook

from samebits._mode import autocast, optimizers, single_tensor
from samebits._mode.state import THREAD, current
from samebits._torch import private


class _UnlessInside:
    """A setting that is False on the threads that are inside a block."""

    def __init__(self, outside: bool) -> None:
        self.outside = outside

    def __bool__(self) -> bool:
        return not THREAD.blocks and bool(self.outside)


def _or_inside(question: Callable[[], bool]) -> Callable[[], bool]:
    return functools.wraps(question)(
        lambda: (bool(THREAD.blocks) and not THREAD.may_compile) or question()
    )


def _as_on_the_cpu(
    native: Callable[..., Any], decomposed: Callable[..., Any]
) -> Callable[..., Any]:
    return functools.wraps(decomposed)(
        lambda *args: (native if THREAD.blocks else decomposed)(*args)
    )


def _replicate(input: Any, padding: Any) -> Any:
    return private.native_pad(input, padding, "replicate")


def _interpolate(input: Any, *args: Any) -> Any:
    return private.NATIVE_INTERPOLATIONS[input.dim()](input, *args)


def _and_outside(question: Callable[..., bool]) -> Callable[..., bool]:
    return lambda *args: not THREAD.blocks and question(*args)


def _new_unseen(kind: Any, *args: Any, **kwargs: Any) -> Any:
    """A dispatch mode, such as an audit's, would hand the constructor a plain tensor."""
    with private.without_dispatch_modes() if THREAD.blocks else contextlib.nullcontext():
        return torch.Tensor.__new__(kind, *args, **kwargs)


def _or_gap(is_unavailable: Callable[[], bool]) -> Callable[[], bool]:
    @functools.wraps(is_unavailable)
    def ask() -> bool:
        answer = is_unavailable()
        if answer and (block := current()) is not None:
            block.witness.gap("torch.amp", "for CUDA without a GPU, where torch turns it off")
        return answer

    return ask


def _followed(name: str, after: Callable[[], None]) -> tuple[str, Any, Any]:
    """The name of one of torch's functions, that function, and one that then calls `after`."""
    stock = getattr(torch, name)

    @functools.wraps(stock)
    def both(*args: Any, **kwargs: Any) -> None:
        stock(*args, **kwargs)
        after()

    return name, stock, both


_OF_AUTOCAST = [
    _followed(name, after)
    for name, after in (
        ("set_autocast_enabled", autocast.follow),
        ("set_autocast_cpu_enabled", autocast.follow),  # Which is deprecated.
        ("clear_autocast_cache", autocast.forget_weights),
    )
    if hasattr(torch, name)
]


def _with_our_backend(compile: Callable[..., Any]) -> Callable[..., Any]:
    """Inductor would round in its own way, so a block has ours in its place."""

    @functools.wraps(compile)
    def run(*args: Any, **kwargs: Any) -> Any:
        if THREAD.blocks and kwargs.get("backend") in (None, "inductor", "samebits"):
            kwargs["backend"] = importlib.import_module("samebits._program.compiling").backend
        return compile(*args, **kwargs)

    return run


@functools.cache
def _patch_for_good() -> None:
    # Removing a hook would break another thread's step, which may be iterating over them.
    register_optimizer_step_post_hook(optimizers.after_step)
    torch.compile = _with_our_backend(torch.compile)
    # It leaves code as it is under a dispatch mode, and so must any other backend in a block.
    for module in filter(None, map(sys.modules.get, private.ASKERS_OF_DISPATCH_MODES)):
        for name in private.QUESTIONS_OF_DISPATCH_MODES:
            if hasattr(module, name):
                setattr(module, name, _or_inside(getattr(module, name)))
    for (path, name), wrap in (
        (private.DECOMPOSED_PADDING, functools.partial(_as_on_the_cpu, _replicate)),
        (private.DECOMPOSED_INTERPOLATION, functools.partial(_as_on_the_cpu, _interpolate)),
        (private.QUESTION_OF_AMP, _or_gap),
    ):
        home = importlib.import_module(path)
        setattr(home, name, wrap(getattr(home, name)))
    if torch.distributed.is_available():
        from samebits._mode import collectives

        collectives.follow_coalescing()
    for name in private.QUESTIONS_OF_FUSED_ATTENTION:
        if hasattr(private.NATIVE, name):
            setattr(private.NATIVE, name, _and_outside(getattr(private.NATIVE, name)))


def apply(wanted: bool) -> None:
    """Puts the changes in place, or takes away those that torch.compile would otherwise meet."""
    if wanted:
        _patch_for_good()
        # Importing it would take seconds.
        if bias := getattr(sys.modules.get("torch.nn.attention.bias"), "CausalBias", None):
            bias.__new__ = staticmethod(_new_unseen)
    for name, stock, ours in _OF_AUTOCAST:
        setattr(torch, name, ours if wanted else stock)
    for home, name, stock, ours in single_tensor.replacements():
        setattr(home, name, ours if wanted else stock)
    for kind in optimizers.STEPS:
        optimizers.take_over(kind, wanted)
    # In inference, torch's transformer layers would each run as one fused operator.
    setting: Any = torch.backends.mha.get_fastpath_enabled()
    if wanted != isinstance(setting, _UnlessInside):
        changed: Any = _UnlessInside(setting) if wanted else setting.outside
        torch.backends.mha.set_fastpath_enabled(changed)
