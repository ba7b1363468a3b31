"""What kinds of arguments a call has."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._lowerings.operands import HALVES, WORDS, is_inexact
from samebits._lowerings.pairs import PARTS
from samebits._lowerings.table import NotCoveredError

_FOR_COMPLEX = {each: f"for {name_of(each)}" for each in PARTS}


def is_dense(args: tuple[Any, ...]) -> bool:
    """False if the first argument is sparse or quantized, since moving such data can round it."""
    if not args or not isinstance(first := args[0], Tensor):
        return True
    return first.layout is torch.strided and not first.is_quantized


class Survey:
    """Those of one call.

    Attributes:
        floating: Whether a tensor, a dtype or a number is floating.
        half: Whether a tensor or a dtype is in half precision.
        complex: If a tensor, a dtype or a number is complex, what completes "is not covered".
        meta: Whether the call is on tensors that hold no values.
    """

    floating = False
    half = False
    complex = ""
    meta = False
    _lacking = ""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._look_at(args)
        if kwargs:
            self._look_at(kwargs.values())

    def _look_at(self, values: Iterable[Any]) -> None:
        for each in values:
            if isinstance(each, Tensor):
                if not (each.is_cpu or each.is_cuda):
                    self._look_at([each.device])
                if each.layout is not torch.strided or each.is_nested or each.is_quantized:
                    self.floating, self._lacking = True, "for a sparse, nested or quantized tensor"
                each = each.dtype
            kind = type(each)
            if kind is torch.dtype:
                if each in WORDS:
                    self.floating = True
                    self.half |= each in HALVES
                elif each in PARTS:
                    self.floating, self.complex = True, _FOR_COMPLEX[each]
                elif is_inexact(each):
                    self.floating, self._lacking = True, f"for {name_of(each)}"
            elif kind is float:
                self.floating = True
            elif kind is list or kind is tuple:
                self._look_at(each)
            elif kind is complex:
                self.floating, self.complex = True, self.complex or "for a complex number"
            elif kind is torch.device and each.type not in ("cpu", "cuda"):
                self.meta, self._lacking = each.type == "meta", f"on {each.type}"

    def check(self) -> None:
        """Raises if no lowering can take these arguments."""
        if self._lacking:
            raise NotCoveredError(self._lacking)
