"""The one table of ATen operators. A name stands for all its overloads, in place and `out=` too.

An operator that is not here is not covered, unless torch defines it by other operators for every
device: the table then meets those instead.
"""

import dataclasses
from collections.abc import Callable
from typing import Any, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class NotCoveredError(Exception):
    """A lowering has met a dtype or an option that it lacks. It has changed nothing yet.

    The text completes "is not covered", as in "for complex64".
    """


@dataclasses.dataclass(frozen=True)
class Rule:
    """What becomes of an operator.

    Attributes:
        run: Its lowering, which takes its arguments less any `out`. It runs outside the mode, and
            may ask torch only for moves and integer work. If it has a keyword `into`, an in-place
            call names its target there, and may be given that back. Without `run`, the operator
            passes through if `moves` or `integers` says so.
        moves: It only moves data, whatever the dtype. A `run` then rounds what has to be converted
            on the way, or settles the order of writes.
        integers: It passes through when no argument is floating.
        early: torch would break it up by device or layout, so it is caught above autograd. `run`
            stays inside the mode, and is written in operators that are differentiable.
        accumulates: It computes in its `dtype`, which is also that of any `out`.
        draws: Its result is random, and its tensors may be uninitialised.
        inert: It need not be looked at, as any operator that it calls on values is seen in turn.
        halves: `run` takes bfloat16 and float16 as they are, and rounds only its results. So does
            any that `moves` or is one Formula. Any other is given float32 copies. A function here
            takes the place of `run` for calls in half precision.
        complex: `run` takes complex numbers too, as any does that `moves`. Another operator is
            covered for those if it has a function under `lowers_complex`.
    """

    run: Callable[..., Any] | None = None
    moves: bool = False
    integers: bool = False
    early: bool = False
    accumulates: bool = False
    draws: bool = False
    inert: bool = False
    halves: bool | Callable[..., Any] = False
    complex: bool = False


TABLE: dict[str, Rule] = {}
FOR_COMPLEX: dict[str, Callable[..., Any]] = {}


def enter(names: str, rule: Rule) -> None:
    """Gives a rule to some operators, whose names have spaces between them."""
    for name in names.split():
        if TABLE.setdefault(name, rule) is not rule:
            raise KeyError(f"{name} has two rules")


def lowers(names: str, **traits: Any) -> Callable[[Function], Function]:
    """Enters a function as the lowering of some operators."""

    def decorate(function: Function) -> Function:
        enter(names, Rule(function, **traits))
        return function

    return decorate


def lowers_complex(names: str) -> Callable[[Function], Function]:
    """Enters a function to take the place of `run`, for calls with a complex argument or dtype."""

    def decorate(function: Function) -> Function:
        for name in names.split():
            if FOR_COMPLEX.setdefault(name, function) is not function:
                raise KeyError(f"{name} has two lowerings for complex numbers")
        return function

    return decorate


def lowering_of(name: str, for_complex: bool = False) -> Any:
    """An operator's lowering, for another lowering to call."""
    return FOR_COMPLEX[name] if for_complex else TABLE[name].run
