"""The extension module in use, and its primitives."""

import contextlib
import importlib
import os
from collections.abc import Callable, Iterator
from typing import Any

from samebits._core.errors import BadValueError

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


configure()
