"""Comparing results, and checking gradients. Only the gradient checks need torch."""

import importlib as _importlib
import typing as _typing

from samebits.testing._comparing import Comparison, assert_close, assert_same_bits, compare

__all__ = [
    "Comparison",
    "assert_close",
    "assert_same_bits",
    "compare",
    "gradcheck",
    "gradgradcheck",
]

if _typing.TYPE_CHECKING:
    from samebits.testing._gradcheck import gradcheck, gradgradcheck
else:

    def __getattr__(name: str) -> object:
        if name in ("gradcheck", "gradgradcheck"):
            return getattr(_importlib.import_module("samebits.testing._gradcheck"), name)
        raise AttributeError(f"module 'samebits.testing' has no attribute {name!r}")
