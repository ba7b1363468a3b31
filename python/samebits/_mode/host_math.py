"""Keeps `**` and `math` off libm inside a block, whose last bit varies between machines."""

import contextlib
import functools
import importlib

from samebits._core import native
from samebits._mode.state import THREAD
from samebits._torch import private

# The compiled parts of Python that call libm. The first stands for the interpreter.
_MODULES = ("builtins", "math", "cmath", "_statistics")


@functools.cache
def _redirect() -> None:
    for name in _MODULES:
        with contextlib.suppress(ImportError):
            native.module().redirect_libm(importlib.import_module(name))
    # For the gradient of `number ** tensor`. This function lies in the library that has it.
    native.module().redirect_log(private.address_of("is_key_excluded"))


def follow() -> None:
    """From now on, this thread's arithmetic is correctly rounded whenever it has an open block."""
    _redirect()
    if THREAD.host_math is None:
        THREAD.host_math = native.module().round_math_while(THREAD.blocks)
