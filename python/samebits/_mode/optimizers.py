"""torch's optimizers inside the mode.

Their `step` cannot be swapped, since schedulers and hooks hold on to it. But it gathers its work by
calling `_init_group`. Ours takes the whole step there, and gathers nothing.
"""

import inspect
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from samebits._core.errors import BadTypeError, BadValueError
from samebits._mode.dispatch import Mode, current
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


def _is_covered(optimizer: Optimizer) -> bool:
    kind: Any = type(optimizer)
    step = inspect.unwrap(kind.step)
    if step.__module__.startswith("samebits."):
        return True
    is_stock = any(step is inspect.unwrap(each.step) for each in STEPS)
    return is_stock and inspect.unwrap(kind._init_group).__module__ == __name__


def before_step(optimizer: Optimizer, *_: Any) -> None:
    """A hook that reports any other optimizer."""
    if (mode := current()) is not None and not _is_covered(optimizer):
        mode.witness.gap(_name(optimizer), "")


def after_step(optimizer: Optimizer, *_: Any) -> None:
    """A hook that records the new parameters, which no dispatch mode sees being written."""
    if (mode := current()) is not None and mode.records:
        params = [param for group in optimizer.param_groups for param in group["params"]]
        rates = [group.get("lr") for group in optimizer.param_groups]
        with _disable_current_modes():
            inputs = mode.witness.digest([[param.grad for param in params], rates])
            mode.witness.record(_name(optimizer), inputs, params)


def _take(step: Callable[[Optimizer], None], optimizer: Optimizer, mode: Mode) -> bool:
    if not _is_covered(optimizer):
        return False
    if any(getattr(optimizer, key, None) is not None for key in ("grad_scale", "found_inf")):
        mode.witness.gap(_name(optimizer), "with fused=True under a GradScaler")
        return False
    try:
        step(optimizer)
    except (BadTypeError, BadValueError) as error:  # It checks everything before it writes.
        mode.witness.gap(_name(optimizer), f"as it is ({error})")
        return False
    return True


def gatherer(kind: Any) -> Callable[..., Any]:
    """What stands in for a class's `_init_group`."""
    stock = kind._init_group

    def init_group(optimizer: Optimizer, group: Any, *lists: Any) -> Any:
        if (mode := current()) is not None:
            if group is optimizer.param_groups[0]:
                _taken[optimizer] = _take(STEPS[kind], optimizer, mode)
            if _taken.get(optimizer):
                return False
        return stock(optimizer, group, *lists)

    return init_group
