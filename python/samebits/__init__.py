"""Tensor operators and recurrent layers that return the same bits on every CPU and GPU.

Functions take torch tensors or NumPy arrays, and return the kind that they were given.
"""

import importlib as _importlib
import sys as _sys
import typing as _typing

from samebits import _released
from samebits._convert import convert
from samebits._core.errors import Error
from samebits._core.fingerprint import fingerprint
from samebits._core.runtime import info, set_num_threads
from samebits._functions.closeness import allclose, isclose
from samebits._functions.cross_entropy import cross_entropy
from samebits._functions.elementwise import elu, erf, exp, expm1, log, sigmoid, sqrt, tanh
from samebits._functions.embedding import embedding
from samebits._functions.lltm import lltm, lltm_cell
from samebits._functions.matmul import linear, matmul
from samebits._functions.normalization import layer_norm, log_softmax, softmax
from samebits._functions.random import Generator, dropout, rand, randn
from samebits._functions.ranges import arange, linspace
from samebits._functions.rearrange import flip, roll
from samebits._functions.reductions import mean, sum
from samebits._mode.enabling import disable, enable
from samebits._mode.reproducible import audit, reproducible
from samebits._program.api import export, load

__all__ = [
    "Error",
    "Generator",
    "allclose",
    "arange",
    "audit",
    "convert",
    "cross_entropy",
    "disable",
    "dropout",
    "elu",
    "embedding",
    "enable",
    "erf",
    "exp",
    "expm1",
    "export",
    "fingerprint",
    "flip",
    "info",
    "isclose",
    "layer_norm",
    "linear",
    "linspace",
    "lltm",
    "lltm_cell",
    "load",
    "log",
    "log_softmax",
    "matmul",
    "mean",
    "rand",
    "randn",
    "reproducible",
    "roll",
    "set_num_threads",
    "sigmoid",
    "softmax",
    "sqrt",
    "sum",
    "tanh",
]

if _typing.TYPE_CHECKING:
    from samebits import distributed as distributed
    from samebits import nn as nn
    from samebits import optim as optim
    from samebits import testing as testing
else:

    def __getattr__(name: str) -> object:
        # These can import torch, so they wait until they are asked for.
        if name in (
            "distributed",
            "nn",
            "optim",
            "testing",
        ):
            return _importlib.import_module(f"samebits.{name}")
        raise AttributeError(f"module 'samebits' has no attribute {name!r}")


_released.keep_old_names()

# An exported program names our operators, and needs them registered before it is loaded.
if _sys.modules.get("torch") is not None:
    _importlib.import_module("samebits._torch.operators")
