"""Gives each of torch's optimizers one path, whatever `foreach`, `fused` and `capturable` say.

Those choose between functions whose arithmetic differs, and their defaults go by the device.
"""

import functools
import inspect
import sys
from collections.abc import Callable, Iterable
from typing import Any

import torch

from samebits._core.errors import Error
from samebits._mode import joined_steps
from samebits._mode.state import THREAD
from samebits._torch import private


def is_unscaled(grads: Iterable[Any], scale: Any, found_inf: Any) -> bool:
    """Does what a GradScaler leaves to a step with `fused=True`. False if that is to be skipped."""
    if found_inf is not None and found_inf.item():
        return False
    if scale is not None:
        inverse = scale.double().reciprocal().float().reshape(())  # As the scaler has it.
        for grad in grads:
            grad.mul_(inverse.to(grad.device))
    return True


def refuse_capture(is_capturable: bool) -> None:
    """The one path reads the count of steps on the host."""
    if is_capturable and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():  # type: ignore[no-untyped-call]
        raise Error("reproducible: a CUDA graph cannot capture an optimizer's step")


def _by_single(stock: Callable[..., Any], single: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def step(params: Any, grads: Any, *lists: Any, **options: Any) -> Any:
        if not THREAD.blocks:
            return stock(params, grads, *lists, **options)
        refuse_capture(options.get("capturable", False))
        if "fused" in stock.__name__ and not is_unscaled(
            grads, options["grad_scale"], options["found_inf"]
        ):
            return None
        for key, plain in (("capturable", False), ("grad_scale", None), ("found_inf", None)):
            if key in options:
                options[key] = plain
        return joined_steps.take(single, (params, grads, *lists), options)

    return step


def _none_inside(stock: Callable[[], list[str]]) -> Callable[[], list[str]]:
    return functools.wraps(stock)(lambda: [] if THREAD.blocks else stock())


@functools.cache
def replacements() -> list[tuple[Any, str, Any, Any]]:
    """Each is a module of torch.optim, the name of a function in it, that function, and ours."""
    found = []
    for path, module in list(sys.modules.items()):
        names = vars(module) if path.startswith("torch.optim.") else {}
        for name, stock in names.items():
            if name == private.DEVICES_OF_FOREACH:  # Other optimizers and AveragedModel ask it.
                found.append((module, name, stock, _none_inside(stock)))
            elif inspect.isfunction(stock) and (match := private.PATH_OF_A_STEP.fullmatch(name)):
                single = names[private.SINGLE_TENSOR + match["optimizer"]]
                found.append((module, name, stock, _by_single(stock, single)))
    return found
