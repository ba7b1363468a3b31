"""The extension module in use, and the way into it."""

import contextlib
import functools
import importlib
import os
import sys
from collections.abc import Callable, Iterator
from typing import Any

from samebits._errors import BadValueError

BINDINGS = ("nanobind", "pybind11")

# Both map an operator's name to its function. _nanobind.pyi tells them apart.
routed: dict[str, Callable[..., Any]] = {}
raw: dict[str, Callable[..., Any]] = {}

settings: dict[str, Any] = {
    "binding": os.environ.get("SAMEBITS_BINDING") or BINDINGS[0],
    "threads": 0,
    "isa": None,
}


def module(binding: str | None = None) -> Any:
    """The extension module of a binding, by default the one in use."""
    return importlib.import_module(f"samebits._{binding or settings['binding']}")


def configure(**changes: Any) -> None:
    """Changes some of the settings for the whole process."""
    wanted = settings | changes
    if wanted["binding"] not in BINDINGS:
        raise BadValueError(
            f"SAMEBITS_BINDING must be {' or '.join(BINDINGS)}, got {wanted['binding']!r}"
        )
    extension = module(wanted["binding"])
    extension.configure(wanted["threads"], wanted["isa"])
    settings.update(wanted)
    for name in extension.operators():
        routed[name] = getattr(extension, name)
        raw[name] = getattr(extension, f"raw_{name}")


@contextlib.contextmanager
def using(**changes: Any) -> Iterator[None]:
    """Changes some of the settings for a while, to show that they change no result."""
    before = dict(settings)
    configure(**changes)
    try:
        yield
    finally:
        configure(**before)


@functools.cache
def _glue() -> Any:
    """Quicker than an import statement, which is what the compiler can follow."""
    return importlib.import_module("samebits._torch")


def call(name: str, *args: Any) -> Any:
    """Runs an operator, by way of torch if torch has to see it."""
    compiler = sys.modules.get("torch.compiler")  # Attributes of torch itself are slow to find.
    if compiler is not None and compiler.is_dynamo_compiling():
        import samebits._torch as glue

        return glue.call_library(name, args)
    result = routed[name](*args)
    if result is ...:
        return _glue().call_autograd(name, args)
    return _glue().call_library(name, args) if result is NotImplemented else result


def call_into(out: Any, name: str, *args: Any) -> Any:
    """Runs an operator whose last parameter is `out`, and returns that."""
    torch = sys.modules.get("torch")
    if torch is not None and any(isinstance(each, torch.Tensor) for each in (out, *args)):
        import samebits._torch as glue

        return glue.call_into(out, name, args)
    return raw[name](*args, out)


configure()
