"""What the table means for one overload of an operator."""

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

import torch

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._lowerings.formulas import Formula
from samebits._lowerings.operands import cast
from samebits._lowerings.refusals import (
    CHECKS,
    EXACT_OUTS,
    STORE_NUMBERS,
    WRITE_APART,
    numbers_fit_half,
    refuse_overlap,
)
from samebits._lowerings.table import FOR_COMPLEX, TABLE, NotCoveredError, Rule
from samebits._mode.halves import Widened
from samebits._mode.survey import Survey
from samebits._torch import private

if torch.distributed.is_available():
    from samebits._mode import collectives

# These only write their first argument.
_SCATTERS = (
    "c10d.reduce_scatter_",
    "c10d._reduce_scatter_base_",
    "c10d.reduce_scatter_tensor_coalesced_",
)

# torch takes a TypeError from `x += y` to mean that Python should try `x = x + y`.
_AUGMENTED = ("add", "sub", "mul", "div", "pow")


def _kernel_of(op: Any, key: str) -> Callable[..., Any]:
    # Not op.decompose, which prefers definitions in Python that plain calls never take.
    return functools.partial(private.keyed_call_of(op), private.key_named(key))


def _one_by_one(op: Any, *args: Any, **kwargs: Any) -> Any:
    """A `_foreach` operator, by the loop that torch has for every device."""
    result = _kernel_of(op, "CompositeExplicitAutograd")(*args, **kwargs)
    if op.overloadpacket.__name__.endswith("_"):
        torch.autograd.graph.increment_version(args[0])  # Which is left to the kernel.
    return result


def _pieces_of(op: Any) -> Callable[..., Any] | None:
    """The function that defines an operator by others, on every device, if there is one."""
    if op.name().startswith("aten::_foreach_"):
        return functools.partial(_one_by_one, op)
    return _kernel_of(op, "CompositeImplicitAutograd") if private.is_composite(op.name()) else None


def falls_through(name: str, rule: Rule | None) -> bool:
    """Whether torch may run an operator unseen, since what it then calls is seen in turn."""
    if name.startswith(("samebits::", "profiler::")) or (rule is not None and rule.inert):
        return True
    return private.is_composite(name) and not private.has_kernel_for(name, "CUDA")


class Overload:
    """An overload, and how to apply its rule.

    Attributes:
        title: Its name in an error, which is that of the function that users call.
        rule: None if the operator is not covered, or if it breaks up.
        pieces: Calls the operators that define it, if it breaks up.
        stock: Leaves a call to torch.
        for_floats: Runs a call with dense arguments, of which one is float32 or float64.
        for_integers: The same for a call with none that is floating.
        for_halves: The same for a call with one in half precision.
        for_complex: The same for a call with a complex one, if that is covered.
        stays_inside: Whether those four call operators that must meet the table in turn.
        passes: Whether torch may run it, whatever the dtypes.
        ours: Whether it is one of `torch.ops.samebits`.
        parameters: The names of all its parameters.
        outs: The names of its `out` parameters.
    """

    def __init__(self, op: Any) -> None:
        self.op = op
        self.name = str(op.overloadpacket)
        short = op.overloadpacket.__name__
        self.title = re.sub("^_?(native_)?|2d_forward|_forward|_kernel", "", short)
        parameters = private.schema_of(op).arguments
        self.ours = op.namespace == "samebits"
        self.parameters = [each.name for each in parameters]
        self.outs = [each.name for each in parameters if each.is_out]
        self._in_place = short.endswith("_") and not short.endswith("__")
        self._stem = short[:-1] if self._in_place else short
        self._writes_apart = torch.Tag.pointwise in op.tags or self._stem in WRITE_APART
        self._is_factory = not any("Tensor" in str(p.type) for p in parameters if not p.is_out)

        rule = None
        if op.namespace == "aten":
            rule = TABLE.get(short) or TABLE.get(self._stem)
        elif op.namespace == "profiler":
            rule = Rule(moves=True)
        elif torch.distributed.is_available():
            rule = collectives.rule_of(self.name)
        is_early = rule is not None and rule.early
        self.pieces = None if is_early else _pieces_of(op)
        self.rule = rule = None if self.pieces else rule
        self.passes = rule is not None and rule.moves and rule.run is None
        self.stays_inside = is_early or self.pieces is not None
        self.stock: Callable[..., Any] = op
        if self.stays_inside:  # Calling the operator itself would then come back here.
            self.stock = _pieces_of(op) or _kernel_of(op, "CompositeExplicitAutograd")
        is_stock = self.pieces or self.passes or self.ours
        self.for_floats = self.stock if is_stock else self._lowering(in_half=False)
        is_stock = is_stock and not (rule is not None and callable(rule.halves))
        self.for_halves = self.stock if is_stock else self._lowering(in_half=True)
        self.for_integers = self.stock if rule is not None and rule.integers else self.for_floats
        self.for_complex = self.for_floats if rule is not None and rule.complex else None
        if rule is not None and (run := FOR_COMPLEX.get(short if short in TABLE else self._stem)):
            self.for_complex = self._lowering(in_half=False, run=run)

    def _lowering(self, in_half: bool, run: Any = None) -> Callable[..., Any]:
        rule = self.rule
        run = run or (rule and (rule.halves if in_half and callable(rule.halves) else rule.run))
        if rule is None or run is None:
            detail = "for floating-point numbers" if rule is not None and rule.integers else ""

            def refuse(*_: Any, **__: Any) -> Any:
                raise NotCoveredError(detail)

            return refuse

        if self.op.namespace != "aten" and rule.run:  # A collective writes its own results.
            return rule.run
        run = run.run if isinstance(run, Formula) else run
        takes_into = "into" in inspect.signature(run).parameters
        if in_half and not (rule.halves or rule.moves or isinstance(rule.run, Formula)):
            run = Widened(self.op, self.title, run, rule.early)

        def to_outs(*args: Any, **kwargs: Any) -> Any:
            targets = [kwargs.pop(name) for name in self.outs]
            if self._is_factory:
                kwargs |= {"dtype": targets[0].dtype, "device": targets[0].device}
            elif rule.accumulates:
                kwargs["dtype"] = self._accumulator(args[0], kwargs.get("dtype"), targets[0])
            return self._store(run(*args, **kwargs), targets)

        def in_place(*args: Any, **kwargs: Any) -> Any:
            if self._writes_apart:
                refuse_overlap(self.title, args[0], args[1:])
            try:
                result = run(*args, **kwargs, into=args[0]) if takes_into else run(*args, **kwargs)
                return result if result is args[0] else self._store(result, [args[0]])
            except BadTypeError as error:
                if self._stem in _AUGMENTED:
                    raise Error(*error.args) from None
                raise

        has_target = self._in_place and private.schema_of(self.op).returns
        return self._checked(to_outs if self.outs else in_place if has_target else run, in_half)

    def _checked(self, run: Callable[..., Any], in_half: bool) -> Callable[..., Any]:
        """The function, after the checks that the operator has, if it has any."""
        names = dict.fromkeys((self._stem, self.op.overloadpacket.__name__))
        checks = [check for name in names for check in CHECKS.get(name, ())]
        if in_half and self._stem in STORE_NUMBERS:
            checks.append(numbers_fit_half)
        apart = self.outs if self._writes_apart else []

        def checked(*args: Any, **kwargs: Any) -> Any:
            for check in checks:
                check(self.title, args, kwargs)
            for name in apart:
                refuse_overlap(self.title, kwargs[name], args)
            return run(*args, **kwargs)

        return checked if checks or apart else run

    def _accumulator(self, input: torch.Tensor, dtype: Any, out: torch.Tensor) -> Any:
        if dtype not in (None, out.dtype):
            raise BadTypeError(
                f"{self.title}: out must have the dtype {name_of(dtype)}, got {name_of(out.dtype)}"
            )
        is_floating = all(each.is_floating_point() for each in (input, out)) or all(
            each.is_complex() for each in (input, out)
        )
        return out.dtype if is_floating and out.itemsize > input.itemsize else dtype

    def _store(self, result: Any, targets: list[torch.Tensor]) -> Any:
        values = result if isinstance(result, tuple | list) else [result]
        for target, value in zip(targets, values, strict=True):
            if value.dtype is not target.dtype and (
                (self.outs and self._stem in EXACT_OUTS)
                or not torch.can_cast(value.dtype, target.dtype)
            ):
                raise BadTypeError(
                    f"{self.title}: a {name_of(value.dtype)} result cannot be stored as "
                    f"{name_of(target.dtype)}"
                )
            if self._in_place and value.shape != target.shape:
                raise BadValueError(
                    f"{self.title}: a result of shape {tuple(value.shape)} cannot be stored in "
                    f"place of one of shape {tuple(target.shape)}"
                )
        for target, value in zip(targets, values, strict=True):
            if value is not target:
                if value.shape != target.shape:
                    layout = torch.empty_like(value, device="meta").stride()
                    target.resize_(value.shape).as_strided_(value.shape, layout)
                target.copy_(cast(value, target.dtype))
        return targets[0] if len(targets) == 1 else tuple(targets)

    def computes_in_complex(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
        """Of a call with a complex argument: False if that is only an `out` for a real result."""
        if self._is_factory or not self.outs:
            return True
        return bool(Survey(args, {k: v for k, v in kwargs.items() if k not in self.outs}).complex)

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
        skips_first = kwargs.get("beta") == 0 or self.name in _SCATTERS
        return [args[1:] if skips_first else args, named]


overload_of = functools.cache(Overload)


def overload_named(name: str) -> Overload:
    """That of a name such as "aten::add.Tensor"."""
    namespace, _, rest = name.partition("::")
    packet, _, overload = rest.partition(".")
    return overload_of(
        getattr(getattr(getattr(torch.ops, namespace), packet), overload or "default")
    )
