"""torch's optimizers inside the mode.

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


def _is_covered(optimizer: Optimizer) -> bool:
    kind: Any = type(optimizer)
    step = inspect.unwrap(kind.step)
    if step.__module__.startswith("samebits."):
        return True
    is_stock = any(step is inspect.unwrap(each.step) for each in STEPS)
    return is_stock and inspect.unwrap(getattr(kind, private.GATHERER)).__module__ == __name__


def _witness() -> Witness | None:
    block = None if torch.compiler.is_dynamo_compiling() else current()
    return None if block is None else block.witness


def before_step(optimizer: Optimizer, *_: Any) -> None:
    """A hook that reports any other optimizer."""
    if (witness := _witness()) is not None and not _is_covered(optimizer):
        witness.gap(_name(optimizer), "")


def after_step(optimizer: Optimizer, *_: Any) -> None:
    """A hook that records the new parameters, which no dispatch mode sees being written."""
    if (witness := _witness()) is not None and witness.audit is not None:
        params = [param for group in optimizer.param_groups for param in group["params"]]
        rates = [group.get("lr") for group in optimizer.param_groups]
        with private.without_dispatch_modes():
            inputs = witness.digest([[param.grad for param in params], rates])
            witness.record(_name(optimizer), inputs, params)


def _is_unscaled(optimizer: Optimizer) -> bool:
    """Does what a GradScaler leaves to a step with `fused=True`. False if that is to be skipped."""
    found, scale = (getattr(optimizer, key, None) for key in ("found_inf", "grad_scale"))
    if found is not None and found.item():
        return False
    if scale is not None:
        inverse = scale.double().reciprocal().float().reshape(())  # As the scaler has it.
        for _, param in _steps.with_gradients(optimizer):
            param.grad.mul_(inverse.to(param.device))  # type: ignore[union-attr]
    return True


def _take(step: Callable[[Optimizer], None], optimizer: Optimizer, witness: Witness) -> bool:
    if not _is_covered(optimizer):
        return False
    try:
        if _is_unscaled(optimizer):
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
