"""Half precision for a lowering that knows only float32 and float64.

Its operands are widened, and its results rounded once. Which results those are, and to which dtype,
follows from the operator's schema, so a new lowering needs no word about it.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError
from samebits._lowerings.operands import HALVES, cast, common_dtype
from samebits._torch import private

# torch promotes the operands of these, and of all that it tags as pointwise. Any other operator's
# must have one dtype, but for those with no dims.
_PROMOTING = ("addr", "bernoulli", "dist", "linalg_vecdot", "normal", "_weight_norm")


def _floating(values: Iterable[Any]) -> Iterator[Tensor]:
    for each in values:
        if isinstance(each, list | tuple):
            yield from _floating(each)
        elif isinstance(each, Tensor) and each.is_floating_point():
            yield each


class Widened:
    """One overload's lowering, for calls that have an argument in half precision.

    A normalisation, such as batch norm, may have parameters in float32 beside its input. The
    statistics that it saves stay float32, and those that it updates are written back.
    """

    def __init__(self, op: Any, title: str, run: Callable[..., Any], is_early: bool) -> None:
        self._title, self._run = title, run
        # Above autograd, the conversions have gradients.
        self._convert: Callable[[Tensor, torch.dtype], Tensor] = Tensor.to if is_early else cast
        short = op.overloadpacket.__name__
        parameters = [each for each in private.schema_of(op).arguments if not each.is_out]
        self._names = [each.name for each in parameters]
        self._normalises = "_norm" in short and "weight" in self._names
        self._is_backward = "backward" in short
        self._promotes = torch.Tag.pointwise in op.tags or short.rstrip("_") in _PROMOTING
        self._written = [each.name for each in parameters[1:] if each.is_write]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """The results, as the lowering gives them."""
        given = dict(zip(self._names, args, strict=False)) | kwargs
        first, others = self._dtypes(given)
        copies: dict[int, Tensor] = {}

        def widen(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return type(value)(map(widen, value))
            if not isinstance(value, Tensor):
                return torch.float32 if type(value) is torch.dtype and value in HALVES else value
            if value.dtype in HALVES and id(value) not in copies:
                copies[id(value)] = self._convert(value, torch.float32)
            return copies.get(id(value), value)

        def narrow(value: Any, dtype: torch.dtype) -> Any:
            is_wide = isinstance(value, Tensor) and value.dtype is torch.float32
            return self._convert(value, dtype) if is_wide and dtype in HALVES else value

        results = self._run(*map(widen, args), **{key: widen(kwargs[key]) for key in kwargs})
        for target in map(given.get, self._updated(given)):
            if target is not None and id(target) in copies:
                target.copy_(cast(copies[id(target)].detach(), target.dtype))
        if not isinstance(results, list | tuple):
            return narrow(results, first)
        return type(results)(narrow(each, others if i else first) for i, each in enumerate(results))

    def _dtypes(self, given: dict[str, Any]) -> tuple[torch.dtype, torch.dtype]:
        """That of the first floating result, and that of the others."""
        tensors = list(_floating(given.values()))
        dtypes = dict.fromkeys(each.dtype for each in tensors if each.dim())
        if self._normalises and tensors[0].dtype in HALVES:
            dtypes.pop(torch.float32, None)
        if len(dtypes) > 1 and not self._promotes:
            raise BadTypeError(
                f"{self._title}: the tensors must have one dtype, got"
                f" {' and '.join(map(name_of, dtypes))}"
            )
        if not self._normalises:
            dtype = given.get("dtype") or common_dtype(tensors)
            return dtype, dtype
        like = tensors[0] if given.get("weight") is None else given["weight"]
        return tensors[0].dtype, like.dtype if self._is_backward else torch.float32

    def _updated(self, given: dict[str, Any]) -> list[str]:
        """The schemas of most normalisations leave out that they write their running statistics."""
        trains = given.get("training") or given.get("use_input_stats")
        return ["running_mean", "running_var"] if self._normalises and trains else self._written
