"""torch's SGD, Adam and AdamW inside the mode, where they take our fused steps.

Their `step` cannot be swapped, since schedulers and hooks hold on to it. But it gathers its work by
calling `_init_group`. Ours takes the whole step there, and gathers nothing.
"""

import inspect
import weakref
from collections.abc import Callable
from typing import Any

import torch

from samebits._core.errors import BadTypeError, BadValueError
from samebits._mode.keys import suspended
from samebits._mode.single_tensor import is_unscaled, refuse_capture
from samebits._mode.state import current
from samebits._mode.witness import Witness
from samebits._torch import private
from samebits.optim import _steps

Optimizer = torch.optim.Optimizer
# AdamW inherits from Adam, until torch.compile gives it an `_init_group` of its own.
STEPS: dict[Any, Callable[[Optimizer], None]] = {
    torch.optim.SGD: _steps.sgd,
    torch.optim.AdamW: _steps.adam,
    torch.optim.Adam: _steps.adam,
}

# Whether each optimizer's present step has been taken by us.
_taken: weakref.WeakKeyDictionary[Optimizer, bool] = weakref.WeakKeyDictionary()


def _name(optimizer: Optimizer) -> str:
    return f"{type(optimizer).__name__}.step"


def _params(optimizer: Optimizer) -> list[Any]:
    return [param for group in optimizer.param_groups for param in group["params"]]


def _witness() -> Witness | None:
    block = None if torch.compiler.is_dynamo_compiling() else current()
    return None if block is None else block.witness


def after_step(optimizer: Optimizer, *_: Any) -> None:
    """A hook that records the new parameters, which no dispatch mode sees a fused step write."""
    if (witness := _witness()) is not None and witness.audit is not None:
        params = _params(optimizer)
        rates = [group.get("lr") for group in optimizer.param_groups]
        with private.without_dispatch_modes():
            inputs = witness.digest([[param.grad for param in params], rates])
            witness.record(_name(optimizer), inputs, params)


def _is_called_by_torchs_step() -> bool:
    """A subclass that calls `_init_group` itself wants the lists, for a step of its own."""
    frame = inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith((__name__, "torch._")):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("torch.optim.")


def _needs_torchs_step(param: Any) -> bool:
    """A complex parameter does, and a DTensor whose gradient has yet to be sharded as it is."""
    return param.grad is not None and (
        param.is_complex()
        or getattr(param, "placements", None) != getattr(param.grad, "placements", None)
    )


def _take(step: Callable[[Optimizer], None], optimizer: Optimizer, witness: Witness) -> bool:
    if (
        not _is_called_by_torchs_step()
        or any(group.get("differentiable") for group in optimizer.param_groups)
        or any(map(_needs_torchs_step, _params(optimizer)))
    ):
        return False
    refuse_capture(any(group.get("capturable") for group in optimizer.param_groups))
    found, scale = (getattr(optimizer, key, None) for key in ("found_inf", "grad_scale"))
    try:
        if is_unscaled((param.grad for _, param in _steps.with_gradients(optimizer)), scale, found):
            suspended(step)(optimizer)
    except (BadTypeError, BadValueError) as error:  # It checks everything before it writes.
        witness.gap(_name(optimizer), f"as it is ({error})")
        return False
    return True


def _gatherer(kind: Any) -> Any:
    stock = getattr(kind, private.GATHERER)

    def gather(optimizer: Optimizer, group: Any, *lists: Any) -> Any:
        if (witness := _witness()) is not None:
            if group is optimizer.param_groups[0]:
                _taken[optimizer] = _take(STEPS[kind], optimizer, witness)
            if _taken.get(optimizer):
                return False
        return stock(optimizer, group, *lists)

    vars(gather)["replaces"] = vars(kind).get(private.GATHERER)
    return gather


def take_over(kind: Any, wanted: bool) -> None:
    """Gives a class our `_init_group`, or gives it back what it had."""
    own: Any = vars(kind).get(private.GATHERER)
    is_ours = getattr(own, "__module__", None) == __name__
    if wanted and not is_ours:
        setattr(kind, private.GATHERER, _gatherer(kind))
    elif is_ours and not wanted:
        if own.replaces is None:
            delattr(kind, private.GATHERER)
        else:
            setattr(kind, private.GATHERER, own.replaces)
