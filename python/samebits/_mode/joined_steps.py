"""Joins the elementwise operators of an optimizer's step, which changes no bit.

torch's own single-tensor function runs once, on stand-ins, for all the parameters whose steps are
alike. What it did to each tensor then takes one pass over memory. A step that does anything else,
such as a reduction, is left to run an operator at a time.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd.graph import increment_version

from samebits._lowerings.arithmetic import sign
from samebits._lowerings.formulas import Formula, Value, where
from samebits._mode.keys import suspended
from samebits._torch import private
from samebits._torch.calls import SAVED_TYPES

# The tensors of one parameter: itself, its gradient, and its state, with None for what is unused.
Row = Sequence[Any]
# A formula, the places in a row of its operands, and that of its result.
Pass = tuple[Formula, list[int], int]


class _NotElementwiseError(AttributeError):
    """A step has asked more of a stand-in than it can record."""


# Each rounds as the operator's lowering does.
_METHODS: dict[str, Callable[..., Value]] = {
    "abs": abs,
    "add": lambda a, b, alpha=1: a + b if alpha == 1 else b.multiply_add(alpha, a),
    "addcdiv": lambda x, a, b, value=1: (a / b).multiply_add(value, x),
    "addcmul": lambda x, a, b, value=1: (a * b).multiply_add(value, x),
    "clamp": lambda x, low, high: x.maximum(low).minimum(high),
    "clone": lambda x, memory_format=None: x,
    "copy": lambda _, source: source,
    "div": lambda a, b: a / b,
    "eq": Value.equals,
    "gt": lambda a, b: a > b,
    "lerp": lambda a, b, weight: a.lerp(b, weight),
    "lt": lambda a, b: a < b,
    "mul": lambda a, b: a * b,
    "sign": sign,
    "sqrt": lambda x: x.sqrt(),
    "sub": lambda a, b: a - b,
}


def _operand(given: Any) -> Any:
    if isinstance(given, _StandIn):
        return given.value
    if not (isinstance(given, int | float) or (isinstance(given, Tensor) and not given.dim())):
        raise _NotElementwiseError
    return float(given)


class _StandIn:
    """For a tensor of the parameter's shape and dtype."""

    is_sparse = False

    def __init__(self, value: Value) -> None:
        self.value = value

    def __getattr__(self, name: str) -> Callable[..., "_StandIn"]:
        if name.removesuffix("_") not in _METHODS:
            raise _NotElementwiseError
        return functools.partial(self._call, name)

    def _call(self, name: str, *args: Any, **kwargs: Any) -> "_StandIn":
        named = {key: _operand(each) for key, each in kwargs.items() if key != "memory_format"}
        value = _METHODS[name.removesuffix("_")](self.value, *map(_operand, args), **named)
        if not name.endswith("_"):
            return _StandIn(value)
        self.value = value
        return self

    def __neg__(self) -> "_StandIn":
        return _StandIn(-self.value)

    def __mul__(self, other: Any) -> "_StandIn":
        return self.mul(other)

    def __truediv__(self, other: Any) -> "_StandIn":
        return self.div(other)

    def __rtruediv__(self, other: Any) -> "_StandIn":
        return _StandIn(1 / self.value * _operand(other))  # As torch has it.

    def __setitem__(self, mask: Any, other: Any) -> None:
        self.value = where(_operand(mask), _operand(other), self.value)

    @classmethod
    def __torch_function__(cls, function: Any, _: Any, args: Any, kwargs: Any = None) -> Any:
        if function is torch.is_complex:
            return False
        if function is not torch.maximum or not kwargs:
            raise _NotElementwiseError
        return kwargs["out"].copy_(_StandIn(Value("maximum", *map(_operand, args))))


def _sources(value: Any, held: dict[Value, int]) -> set[int]:
    """The places that a value is computed from, with −1 for one that has been overwritten."""
    if not isinstance(value, Value):
        return set()
    if value in held or not value.arguments:
        return {held.get(value, -1)}
    return set().union(*(_sources(each, held) for each in value.arguments))


def _pass(result: Value, held: dict[Value, int], target: int) -> Pass:
    places = sorted(_sources(result, held))

    def compute(*operands: Value) -> Any:
        @functools.cache
        def rebuilt(value: Value) -> Value:
            if value in held:
                return operands[places.index(held[value])]
            parts = (rebuilt(x) if isinstance(x, Value) else x for x in value.arguments)
            return Value(value.name, *parts)

        return rebuilt(result)

    return Formula(compute, count=len(places)), places, target


def _passes(before: dict[int, Value], after: dict[int, Value]) -> list[Pass]:
    """In an order in which none overwrites what a later one needs. The parameter's goes late."""
    held = {value: place for place, value in before.items()}
    order = sorted(before, key=lambda place: place == 0)
    waiting = [place for place in order if after[place] is not before[place]]
    passes = []
    while waiting:
        for place in waiting:
            left = {value: at for value, at in held.items() if at != place} | {after[place]: place}
            if not any(-1 in _sources(after[other], left) for other in waiting):
                passes.append(_pass(after[place], held, place))
                waiting.remove(place)
                held = left
                break
        else:  # Each needs another's old values, so one waits in a new tensor.
            value = next(after[place] for place in waiting if after[place] not in held)
            passes.append(_pass(value, held, spare := max([*before, *held.values()]) + 1))
            held[value] = spare
    return passes


def _kind(row: Row) -> Any:
    """What steps must share to be alike: a dtype, and the numbers in their state, such as counts.

    None for one that is not to be joined.
    """
    shape, dtype, numbers = row[0].shape, row[0].dtype, []
    if not shape or dtype not in (torch.float32, torch.float64):
        return None
    for each in row:
        if each is None:
            continue
        if type(each) not in SAVED_TYPES or each.layout is not torch.strided:
            return None
        if not (own := each.shape):
            numbers.append((each.dtype, each.item()))
        elif own != shape or each.dtype is not dtype:
            return None
    return dtype, *numbers


@suspended
def _by_kind(rows: Sequence[Row]) -> dict[Any, list[Row]]:
    kinds: dict[Any, list[Row]] = {}
    for row in rows:
        kinds.setdefault(_kind(row), []).append(row)
    return kinds


@suspended
def _run(passes: Sequence[Pass], numbers: dict[int, Tensor], rows: Sequence[Row]) -> None:
    for row in rows:
        held: dict[int, Any] = {place: x for place, x in enumerate(row) if place not in numbers}
        for formula, places, target in passes:
            held[target] = formula.run(*[held[place] for place in places], into=held.get(target))
        increment_version([held[target] for _, _, target in passes])
        for place, number in numbers.items():
            row[place].copy_(number)


def _take_joined(step: Callable[[Sequence[Row]], None], rows: Sequence[Row]) -> bool:
    present = {place: each for place, each in enumerate(rows[0]) if each is not None}
    numbers = {place: each.clone() for place, each in present.items() if not each.dim()}
    before = {place: Value("tensor") for place in present if place not in numbers}
    stand_ins = {place: _StandIn(value) for place, value in before.items()}
    try:
        step([[(stand_ins | numbers).get(place) for place in range(len(rows[0]))]])
        passes = _passes(before, {place: each.value for place, each in stand_ins.items()})
    except (_NotElementwiseError, TypeError):  # Nothing has been written.
        return False
    _run(passes, numbers, rows)
    return True


def take(single: Callable[..., Any], lists: Sequence[Sequence[Any]], options: Any) -> None:
    """As `single(*lists, **options)`. A list is empty, or has an entry for each parameter."""
    params = lists[0]
    is_watched = torch.is_grad_enabled() or any(each() for each in private.WATCHERS)
    is_whole = all(each is not None and all(x is not None for x in each) for each in lists)
    if is_watched or not is_whole or len(set(map(id, params))) < len(params):
        single(*lists, **options)
        return

    def step(rows: Sequence[Row]) -> None:
        columns = zip(lists, zip(*rows, strict=True), strict=True)
        single(*(list(column) if given else given for given, column in columns), **options)

    rows = list(zip(*(each or [None] * len(params) for each in lists), strict=True))
    for kind, alike in _by_kind(rows).items():
        if kind is None or not _take_joined(step, alike):
            step(alike)
