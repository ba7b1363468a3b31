"""Every name of torch's that we use and that torch does not promise to keep.

A name that this torch lacks is listed in `MISSING`, and raises when it is called.
"""

import pkgutil
from collections.abc import Callable
from typing import Any

import torch

from samebits._core.errors import Error

MISSING: list[str] = []


def _lacking(name: str) -> Callable[..., Any]:
    def refuse(*_: Any, **__: Any) -> Any:
        raise Error(f"samebits needs {name}, which torch {torch.__version__} lacks")

    MISSING.append(name)
    return refuse


def _find(name: str) -> Any:
    try:
        return pkgutil.resolve_name(name)
    except (AttributeError, ImportError):
        return _lacking(name.replace(":", "."))


ORDERED_EFFECT = _find("torch._library.effects:EffectType.ORDERED")


def autograd_function(name: str, forward: Any, backward: Any) -> Any:
    """The `apply` of a new `autograd.Function`, for calls that no transform is watching."""
    members = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
    function: Any = type(name, (torch.autograd.Function,), members)
    function._backward_cls.apply = backward  # torch's own looks `backward` up each time.
    return super(torch.autograd.Function, function).apply
