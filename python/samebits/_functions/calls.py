"""The way from a function to its primitive: straight to the core, or by way of torch."""

import functools
import importlib
import sys
from typing import Any

from samebits._core.native import raw, routed


@functools.cache
def _glue() -> Any:
    """Quicker than import statements, which are what the compiler can follow."""
    importlib.import_module("samebits._torch.operators")
    return importlib.import_module("samebits._torch.calls")


def call(name: str, *args: Any) -> Any:
    """Runs an operator, by way of torch if torch has to see it."""
    compiler = sys.modules.get("torch.compiler")  # Attributes of torch itself are slow to find.
    if compiler is not None and compiler.is_dynamo_compiling():
        import samebits._torch.calls as glue
        import samebits._torch.operators  # noqa: F401

        return glue.call_library(name, args)
    result = routed[name](*args)
    if result is ...:
        return _glue().call_autograd(name, args)
    return _glue().call_library(name, args) if result is NotImplemented else result


def call_into(out: Any, name: str, *args: Any) -> Any:
    """Runs an operator whose last parameter is `out`, and returns that."""
    torch = sys.modules.get("torch")
    if torch is not None and any(isinstance(each, torch.Tensor) for each in (out, *args)):
        import samebits._torch.calls as glue
        import samebits._torch.operators  # noqa: F401

        return glue.call_into(out, name, args)
    return raw[name](*args, out)
