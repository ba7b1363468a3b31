"""The dispatch mode, which sends each operator where the table says."""

from typing import Any

import torch
from torch._ops import HigherOrderOperator
from torch.utils._python_dispatch import TorchDispatchMode

from samebits._functions.calls import call
from samebits._lowerings.table import NotCoveredError
from samebits._mode.overloads import COMPOSITE, Overload, Survey, is_dense, overload_of
from samebits._mode.witness import Witness

Arguments = tuple[Any, ...]


class Mode(TorchDispatchMode):
    """One `reproducible()` block, on one thread and in the backward passes that it starts.

    Attributes:
        witness: Hears of each gap, and of each result if `records`.
    """

    supports_higher_order_operators = True

    def __init__(self, witness: Witness, records: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.witness = witness
        self.records = records
        # An audit records a replacement, and not the operators that it is composed of.
        self._within = Mode(witness, records=False) if records else self

    def __torch_dispatch__(
        self, func: Any, types: Any, args: Arguments = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        kwargs = kwargs or {}
        if isinstance(func, HigherOrderOperator):  # Such as torch.cond, which hides what it calls.
            self.witness.gap(f"torch.{func.__name__}", "")
            return func(*args, **kwargs)
        overload = overload_of(func)
        if overload.passes and is_dense(args):
            return func(*args, **kwargs)
        if types and any(kind is not torch.Tensor for kind in types):
            return NotImplemented  # The subclass goes first, and calls on plain tensors.
        if overload.pieces is not None:
            return self._entered(overload.pieces, func, *args, **kwargs)
        rule = overload.rule
        if rule is not None and rule.early and not overload.outs:
            return self._entered(self.run_early, overload, args, kwargs)
        if not (self.records and overload.computes(args, kwargs)):
            return self._run(overload, args, kwargs)
        inputs = self.witness.digest(overload.inputs(args, kwargs))
        result = self._run(overload, args, kwargs)
        # The rest of this one's results are a buffer that only a CPU fills.
        self.witness.record(
            overload.name,
            inputs,
            result[0] if overload.name == "aten.log_sigmoid_forward" else result,
        )
        return result

    def _entered(self, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        """Calls a function under this mode, which torch leaves while it handles an operator."""
        torch._C._push_on_torch_dispatch_stack(self)
        try:
            return function(*args, **kwargs)
        finally:
            torch._C._pop_torch_dispatch_stack(None)

    def _replacement_suits(
        self, overload: Overload, args: Arguments, kwargs: dict[str, Any]
    ) -> bool:
        """False if torch may take the call. Raises if neither may."""
        rule = overload.rule
        if rule is not None and rule.moves and is_dense(args):
            return True
        survey = Survey(args, kwargs)
        if overload.ours or survey.meta:
            return False
        if rule is None:
            raise NotCoveredError
        if rule.integers and not survey.floating:
            return False
        survey.check()
        if rule.run is None:
            raise NotCoveredError("for floating-point numbers" if rule.integers else "")
        return True

    def _run(self, overload: Overload, args: Arguments, kwargs: dict[str, Any]) -> Any:
        try:
            if self._replacement_suits(overload, args, kwargs):
                rule: Any = overload.rule
                if rule.composed or rule.borrowed or rule.early:
                    result = self._within._entered(overload.compute, args, kwargs)
                else:
                    result = overload.compute(args, kwargs)
                return overload.store(result, args, kwargs)
        except NotCoveredError as gap:
            self.witness.gap(overload.name, str(gap))
        return overload.op(*args, **kwargs)

    def run_early(self, overload: Overload, args: Arguments, kwargs: dict[str, Any]) -> Any:
        """Runs an operator whose rule is `early`, with this mode in force."""
        try:
            if self._replacement_suits(overload, args, kwargs):
                return overload.compute(args, kwargs)
        except NotCoveredError as gap:
            self.witness.gap(overload.name, str(gap))
        return overload.op._op_dk(COMPOSITE, *args, **kwargs)


def current() -> Mode | None:
    """The innermost of this thread's modes, if it has one."""
    for depth in reversed(range(torch._C._len_torch_dispatch_stack())):
        if isinstance(mode := torch._C._get_dispatch_stack_at(depth), Mode):
            return mode
    return None


def call_ours(name: str, *args: Any) -> Any:
    """Runs our operator for an `early` rule, sparing inference a second trip through the mode."""
    mode = torch._C._get_dispatch_stack_at(torch._C._len_torch_dispatch_stack() - 1)
    if torch.is_grad_enabled() or not isinstance(mode, Mode) or mode.records:
        return call(name, *args)
    torch._C._pop_torch_dispatch_stack(None)
    try:
        return call(name, *args)
    finally:
        torch._C._push_on_torch_dispatch_stack(mode)
