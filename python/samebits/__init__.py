"""Tensor operators and recurrent layers that return the same bits on every CPU and GPU.

Functions take torch tensors or NumPy arrays, and return the kind that they were given.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

from samebits._convert import convert
from samebits._elementwise import elu, exp, expm1, sigmoid, tanh
from samebits._errors import Error
from samebits._fingerprint import fingerprint
from samebits._lltm import lltm, lltm_cell
from samebits._matmul import linear, matmul
from samebits._runtime import info, set_num_threads

__all__ = [
    "Error",
    "convert",
    "elu",
    "exp",
    "expm1",
    "fingerprint",
    "info",
    "linear",
    "lltm",
    "lltm_cell",
    "matmul",
    "set_num_threads",
    "sigmoid",
    "tanh",
]

if _typing.TYPE_CHECKING:
    from samebits import nn as nn
else:

    def __getattr__(name: str) -> object:
        # These import torch, so they wait until they are asked for.
        if name in ("nn",):
            return _importlib.import_module(f"samebits.{name}")
        raise AttributeError(f"module 'samebits' has no attribute {name!r}")


# An exported program names our operators, and needs them registered before it is loaded.
if _sys.modules.get("torch") is not None:
    _importlib.import_module("samebits._torch")
