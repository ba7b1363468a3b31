"""Entering and leaving, with the changes to torch that a dispatch mode cannot make.

They hold for the whole process while any thread is inside, so each behaves as stock torch on a
thread that is not.
"""

import contextlib
import threading
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils._python_dispatch import (
    _disable_current_modes,
    _get_current_dispatch_mode,
    _pop_mode_temporarily,
)

import samebits._torch.operators  # noqa: F401
from samebits._lowerings.table import TABLE
from samebits._mode import optimizers
from samebits._mode.audit import Audit
from samebits._mode.dispatch import Mode, current
from samebits._mode.overloads import COMPOSITE, overload_of
from samebits._mode.witness import Witness

_TRANSFORMS = "FuncTorchDynamicLayerFrontMode"


def _override(library: torch.library.Library, op: Any) -> None:
    overload = overload_of(op)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        if (mode := current()) is None:
            return op._op_dk(COMPOSITE, *args, **kwargs)
        return mode.run_early(overload, args, kwargs)

    def under_transform(keys: Any, *args: Any, **kwargs: Any) -> Any:
        if (mode := current()) is None:
            return transformed.call_boxed(keys, *args, **kwargs)
        mode.witness.gap(overload.name, "under torch.func")
        with _disable_current_modes():
            return transformed.call_boxed(keys, *args, **kwargs)

    if overload.outs:  # Those have no gradient, and reach the mode whole or as one product.
        return
    for key in ("AutogradCPU", "AutogradCUDA"):
        library.impl(op, kernel, key)  # type: ignore[no-untyped-call]
    # vmap and its kin come before autograd, and break these operators up in their own ways.
    transformed = torch.library.get_kernel(op, _TRANSFORMS)
    library.impl(op, under_transform, _TRANSFORMS, with_keyset=True)  # type: ignore[no-untyped-call]


class _UnlessInside:
    """A setting that is False on the threads that are inside a block."""

    def __init__(self, outside: bool) -> None:
        self.outside = outside

    def __bool__(self) -> bool:
        return current() is None and bool(self.outside)


def _restore_fast_path() -> None:
    if isinstance(setting := torch.backends.mha.get_fastpath_enabled(), _UnlessInside):
        torch.backends.mha.set_fastpath_enabled(setting.outside)


def _patch(undo: contextlib.ExitStack) -> None:
    def replace(owner: Any, name: str, value: Any) -> None:
        if name in vars(owner):
            undo.callback(setattr, owner, name, getattr(owner, name))
        else:
            undo.callback(delattr, owner, name)
        setattr(owner, name, value)

    library = undo.enter_context(torch.library._scoped_library("aten", "IMPL"))
    for name, rule in TABLE.items():
        if rule.early and (packet := getattr(torch.ops.aten, name, None)) is not None:
            for overload in packet.overloads():
                _override(library, getattr(packet, overload))

    undo.callback(register_optimizer_step_pre_hook(optimizers.before_step).remove)
    undo.callback(register_optimizer_step_post_hook(optimizers.after_step).remove)
    for kind in optimizers.STEPS:
        replace(kind, "_init_group", optimizers.gatherer(kind))

    # In inference, torch's transformer layers would each run as one fused operator.
    setting: Any = _UnlessInside(torch.backends.mha.get_fastpath_enabled())
    torch.backends.mha.set_fastpath_enabled(setting)
    undo.callback(_restore_fast_path)


class _Patches:
    """In place from the first entry of any thread to the last exit."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._undo = contextlib.ExitStack()
        # torch warns, once in a process, that an override hides a kernel of its own.
        with warnings.catch_warnings(action="ignore"), self:
            pass

    def __enter__(self) -> None:
        with self._lock, contextlib.ExitStack() as undo:
            if self._users == 0:
                _patch(undo)
                self._undo = undo.pop_all()
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if self._users == 0:
                self._undo.close()


_PATCHES = _Patches()


@contextlib.contextmanager
def inside(strict: bool, audit: Audit | None) -> Iterator[None]:
    """The mode. It takes the place of an enclosing one, whose audit it carries on."""
    with _PATCHES, contextlib.ExitStack() as stack:
        witness = Witness(strict, audit)
        if isinstance(outer := _get_current_dispatch_mode(), Mode):
            stack.enter_context(_pop_mode_temporarily())
            if audit is None and outer.records:
                witness = outer.witness
        # TorchScript's optimizer fuses operators out of sight, and has derivatives of its own.
        stack.enter_context(torch.jit.optimized_execution(False))  # type: ignore[attr-defined]
        with Mode(witness, records=witness.audit is not None):
            yield
