"""Interception by a dispatch mode: for audits, and on a torch whose lower key cannot serve.

It follows the same table as the keys do, at several times their cost for each call.
"""

from typing import Any

import torch

from samebits._mode import running
from samebits._mode.overloads import overload_of
from samebits._mode.state import in_force
from samebits._torch import private


class _Mode(private.DispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if (block := in_force()) is None or private.is_faking():
            return func(*args, **kwargs)
        witness = block.witness
        if isinstance(
            func, private.HigherOrderOperator
        ):  # Such as torch.cond, which hides its calls.
            witness.gap(f"torch.{func.__name__}", "")
            return func(*args, **kwargs)
        overload = overload_of(func)
        if not overload.passes and any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # The subclass goes first, and calls on plain tensors.
        if overload.stays_inside:
            private.push_dispatch_mode(self)  # torch takes it off while it handles an operator.
            try:
                return running.run(overload, *args, **kwargs)
            finally:
                private.pop_dispatch_mode(None)
        if witness.audit is None or not overload.computes(args, kwargs):
            return running.run(overload, *args, **kwargs)
        inputs = witness.digest(overload.inputs(args, kwargs))
        result = running.run(overload, *args, **kwargs)
        # The rest of this one's results are a buffer for its backward.
        is_padded = overload.name == "aten.log_sigmoid_forward"
        witness.record(overload.name, inputs, result[0] if is_padded else result)
        return result


def place(wanted: bool) -> None:
    """Puts the mode on this thread's stack, or takes it from wherever it lies there."""
    stack = [private.dispatch_mode_at(i) for i in range(private.count_dispatch_modes())]
    found = [i for i, mode in enumerate(stack) if isinstance(mode, _Mode)]
    if wanted and not found:
        private.push_dispatch_mode(_Mode())
    elif found and not wanted:
        for _ in stack[found[0] :]:
            private.pop_dispatch_mode(None)
        for mode in stack[found[0] + 1 :]:
            private.push_dispatch_mode(mode)
