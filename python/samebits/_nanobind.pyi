from collections.abc import Callable
from typing import Any

def operators() -> list[str]:
    """The name of every operator in the core's list."""

def configure(threads: int, isa: str | None, /) -> None:
    """Sets the thread count and the instruction set. Zero and None choose the defaults."""

def describe() -> dict[str, Any]:
    """What `samebits.info` reports, but for the binding."""

def __getattr__(name: str) -> Callable[..., Any]:
    """Two functions for each operator, which take its arguments by position.

    `name` returns Ellipsis instead of a result if autograd must record the call, and NotImplemented
    if it must go through torch.library. `raw_name` always computes.
    """
