"""What the table means for one overload of an operator."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError
from samebits._lowerings.operands import WORDS, cast, is_inexact
from samebits._lowerings.table import TABLE, NotCoveredError, Rule

COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

_PASSES = Rule(moves=True)
# Outside ATen, these do no arithmetic.
_COLLECTIVES = (
    "broadcast allgather _allgather gather scatter alltoall send recv barrier monitored_barrier"
)
_FOREIGN = ("profiler.", *(f"c10d.{name}" for name in _COLLECTIVES.split()))


def _through_composite(op: Any, *args: Any, **kwargs: Any) -> Any:
    # Not op.decompose, which prefers definitions in Python that plain calls never take.
    return op._op_dk(COMPOSITE, *args, **kwargs)


def _one_by_one(op: Any, *args: Any, **kwargs: Any) -> Any:
    """A `_foreach` operator, by the loop that torch has for every device."""
    result = op._op_dk(torch._C.DispatchKey.CompositeExplicitAutograd, *args, **kwargs)
    if op.overloadpacket.__name__.endswith("_"):
        torch.autograd.graph.increment_version(args[0])  # Which is left to the kernel.
    return result


def _as_aten(op: Any, *args: Any, **kwargs: Any) -> Any:
    return op.impl_aten(*args, **kwargs)


def _breaks_up(op: Any) -> Any:
    """The function that defines an operator by others, on every device, if there is one."""
    if op.namespace == "prims":  # torch's decompositions are written in these.
        return _as_aten
    if op.name().startswith("aten::_foreach_"):
        return _one_by_one
    has = functools.partial(torch._C._dispatch_has_kernel_for_dispatch_key, op.name())
    if torch._C._dispatch_has_kernel(op.name()) and has(COMPOSITE) and not has("CPU"):
        return _through_composite
    return None


class Overload:
    """An overload, and how to apply its rule.

    Attributes:
        rule: None if the operator is not covered, or if it breaks up.
        pieces: Takes the overload and its arguments, and calls the operators that define it.
        passes: Whether torch may run it, whatever the arguments.
        ours: Whether it is one of `torch.ops.samebits`.
        outs: The names of its `out` parameters.
    """

    def __init__(self, op: Any) -> None:
        self.op = op
        self.name = str(op.overloadpacket)
        short = op.overloadpacket.__name__
        self.ours = op.namespace == "samebits"
        self.outs = [each.name for each in op._schema.arguments if each.is_out]
        self._in_place = short.endswith("_") and not short.endswith("__")
        self.rule: Rule | None = None
        if op.namespace == "aten":
            self.rule = TABLE.get(short) or (TABLE.get(short[:-1]) if self._in_place else None)
        elif self.name.startswith(_FOREIGN):
            self.rule = _PASSES
        elif self.name in ("c10d.allreduce_", "c10d.reduce_"):
            self.rule = Rule(integers=True)
        self.pieces = None if self.rule is not None and self.rule.early else _breaks_up(op)
        if self.pieces is not None:
            self.rule = None
        self.passes = self.rule is not None and self.rule.moves and self.rule.run is None
        self._run: Any = None if self.rule is None else self.rule.run
        self._takes_into = (
            self._run is not None and "into" in inspect.signature(self._run).parameters
        )
        self._is_factory = not any(
            "Tensor" in str(each.type) for each in op._schema.arguments if not each.is_out
        )

    def computes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Whether a call belongs in an audit. Moves and integer work vary by device."""
        rule = self.rule
        return rule is None or not (
            rule.moves or (rule.integers and not Survey(args, kwargs).floating)
        )

    def inputs(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The arguments whose values count. The others may be uninitialised."""
        if self.rule is not None and self.rule.draws:
            return []
        named = [value for key, value in sorted(kwargs.items()) if key not in self.outs]
        return [args[1:] if kwargs.get("beta") == 0 else args, named]

    def compute(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Calls the rule's `run`. `store` then puts its result where the overload would."""
        if self.rule is not None and self.rule.borrowed:
            return self._run(self.op, *args, **kwargs)
        if self.outs:
            out = kwargs[self.outs[0]]
            kwargs = {key: value for key, value in kwargs.items() if key not in self.outs}
            if self._is_factory:
                kwargs |= {"dtype": out.dtype, "device": out.device}
        elif self._in_place and self._takes_into:
            return self._run(*args, **kwargs, into=args[0])
        return self._run(*args, **kwargs)

    def store(self, result: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """What the overload returns."""
        if not (self._in_place or self.outs):
            return result
        targets = [kwargs[name] for name in self.outs] or args[:1]
        values = result if isinstance(result, tuple | list) else [result]
        for target, value in zip(targets, values, strict=True):
            if not torch.can_cast(value.dtype, target.dtype):
                raise BadTypeError(
                    f"{self.name}: a {name_of(value.dtype)} result cannot be stored as "
                    f"{name_of(target.dtype)}"
                )
            if self._in_place and value.shape != target.shape:
                raise BadValueError(
                    f"{self.name}: a result of shape {tuple(value.shape)} cannot be stored in "
                    f"place of one of shape {tuple(target.shape)}"
                )
        for target, value in zip(targets, values, strict=True):
            if value is not target:
                if value.shape != target.shape:
                    target.resize_(value.shape)
                target.copy_(cast(value, target.dtype))
        return targets[0] if len(targets) == 1 else tuple(targets)


overload_of = functools.cache(Overload)


def is_dense(args: tuple[Any, ...]) -> bool:
    """False if the first argument is sparse or quantized, since moving such data can round it."""
    if not args or not isinstance(first := args[0], Tensor):
        return True
    return first.layout is torch.strided and not first.is_quantized


class Survey:
    """What kinds of arguments a call has.

    Attributes:
        floating: Whether a tensor, a dtype or a number is floating.
        meta: Whether the call is on tensors that hold no values.
    """

    floating = False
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
                elif is_inexact(each):
                    self.floating, self._lacking = True, f"for {name_of(each)}"
            elif kind is float:
                self.floating = True
            elif kind is list or kind is tuple:
                self._look_at(each)
            elif kind is complex:
                self.floating, self._lacking = True, "for a complex number"
            elif kind is torch.device and each.type not in ("cpu", "cuda"):
                self.meta, self._lacking = each.type == "meta", f"on {each.type}"

    def check(self) -> None:
        """Raises if no replacement can take these arguments."""
        if self._lacking:
            raise NotCoveredError(self._lacking)
