"""Random numbers. Floats are ours, and integers come from torch's CPU generator on any device."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._functions.random import draw_key, dropout
from samebits._lowerings.formulas import Formula, Target, step, where
from samebits._lowerings.losses import outside_unit
from samebits._lowerings.operands import HALVES, WORDS, as_words, cast, require
from samebits._lowerings.ordering import topk
from samebits._lowerings.table import NotCoveredError, lowers
from samebits._torch import private

aten = torch.ops.aten


def on_cpu(generator: torch.Generator | None) -> torch.Generator | None:
    """The generator, if it is one that is covered."""
    if generator is not None and generator.device.type != "cpu":
        raise NotCoveredError("with a generator that is not on the CPU")
    return generator


def draw(name: str, target: Tensor, generator: Any, *scalars: float | None) -> Tensor:
    """Fills the target with the primitive "rand" or "randn"."""
    require(target.dtype)
    key = draw_key(name, on_cpu(generator), for_torch=True)
    try:
        raw[name](key, target.shape, *scalars, target, target)
    except BadValueError as error:  # Only these two operators pass on the caller's numbers.
        called = {"rand": "uniform", "randn": "normal"}[name]
        raise BadValueError(called + str(error).removeprefix(name)) from None
    return target


def unit_uniform(like: Tensor, generator: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Uniform in [0, 1)."""
    return draw("rand", like.new_empty(like.shape, dtype=dtype), generator, 0, 1)


def _factories(name: str, *scalars: float | None) -> None:
    @lowers(name, draws=True, halves=True)
    def create(size: Any, *, generator: Any = None, **options: Any) -> Tensor:
        return draw(name, torch.empty(size, **options), generator, *scalars)

    @lowers(f"{name}_like", draws=True, halves=True)
    def create_like(input: Tensor, *, generator: Any = None, **options: Any) -> Tensor:
        return draw(name, torch.empty_like(input, **options), generator, *scalars)


_factories("rand", 0, 1)
_factories("randn", 0, 1, None, None)


@lowers("uniform", draws=True, halves=True)
def _uniform(
    input: Tensor, low: float = 0, high: float = 1, *, generator: Any = None, into: Target = None
) -> Tensor:
    return draw("rand", torch.empty_like(input) if into is None else into, generator, low, high)


@lowers("normal_", draws=True, halves=True)
def _normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    return draw("randn", input, generator, mean, std, None, None)


@lowers("normal_functional", draws=True, halves=True)
def _normal_functional(input: Tensor, *args: Any, **named: Any) -> Tensor:
    return _normal_(torch.empty_like(input), *args, **named)


negative = Formula(lambda x: ~(x >= 0))


@lowers("normal", draws=True)
def _normal(
    mean: Any, std: Any = 1, size: Any = None, *, generator: Any = None, **options: Any
) -> Tensor:
    if size is not None:
        return _normal_(torch.empty(size, **options), mean, std, generator=generator)
    like = step("add", mean, std)
    negative.refuse(std, because="normal: std must be at least 0")
    return step("multiply_add", _normal_(like, generator=generator), std, mean).contiguous()


@lowers("bernoulli", draws=True)
def _bernoulli(
    input: Tensor, p: Any = None, *, generator: Any = None, into: Target = None
) -> Tensor:
    if p is None:
        p = input if into is None else 0.5
    outside_unit.refuse(p, because="bernoulli: p must lie in [0, 1]")
    unit = unit_uniform(input, generator, input.dtype if input.dtype in WORDS else torch.float32)
    return cast(step("less", unit, p), input.dtype)


_waiting = Formula(lambda unit, least: -unit.maximum(least).log())


def waiting_times(like: Tensor, generator: Any, dtype: torch.dtype | None = None) -> Tensor:
    """Exponential, with a mean of 1, and never 0 or infinite."""
    unit = unit_uniform(like, generator, dtype)
    times: Tensor = _waiting(unit, torch.finfo(unit.dtype).eps / 4)
    return times


@lowers("exponential", draws=True)
def _exponential(input: Tensor, rate: float = 1, *, generator: Any = None) -> Tensor:
    if not rate > 0:
        raise BadValueError(f"exponential: lambd must be positive, got {rate}")
    return step("divide", waiting_times(input, generator), rate)


_bad_total = Formula(lambda total: ~((total > 0) & (total < torch.inf)))
_positive = Formula(lambda x: x > 0)
_too_few = Formula(lambda found, wanted: found < wanted)
# The quotient of a tiny weight may be 0, and must still come before a weight of 0.
_speed = Formula(lambda weight, time: where(weight, weight / time, -1))


@lowers("multinomial", halves=True)
def _multinomial(
    input: Tensor, count: int, replacement: bool = False, *, generator: Any = None
) -> Tensor:
    require(input.dtype)
    if input.dim() not in (1, 2) or input.shape[-1] == 0 or count <= 0:
        raise BadValueError(
            "multinomial: needs weights of 1 or 2 dims with at least one category, and at least one"
            f" sample, got shape {tuple(input.shape)} and {count}"
        )
    if not replacement and count > input.shape[-1]:
        raise BadValueError(
            f"multinomial: cannot draw {count} of {input.shape[-1]} without replacement"
        )
    weights = cast(input, torch.float64)
    running = raw["_scan"](weights, -1, False)
    totals = running[..., -1:]
    because = "multinomial: the weights must be finite, at least 0, and not all 0"
    negative.refuse(input, because=because)
    _bad_total.refuse(totals, because=because)
    if not replacement and count > 1:  # The first to arrive, when each weight is a rate.
        _too_few.refuse(
            _positive.sum(weights, dim=[-1]),
            count,
            because=f"multinomial: cannot draw {count} without replacement, as fewer weights are"
            " above 0",
        )
        first: Tensor = topk(_speed(weights, waiting_times(weights, generator)), count)[1]
        return first
    unit = unit_uniform(totals.expand(*totals.shape[:-1], count), generator)
    # Numbers that are not negative are in the order of their bits.
    places = as_words(step("multiply", unit, totals)).minimum(as_words(totals) - 1)
    return torch.searchsorted(as_words(running), places.contiguous(), right=True)


def _whole_bounds(name: str, dtype: Any, bounds: Sequence[Any]) -> Sequence[Any]:
    """Those of `randint`. In half precision they move inward, so no draw rounds beyond them."""
    if dtype not in HALVES:
        return bounds
    low, high = (0, *bounds)[-2:]
    limits = torch.finfo(dtype)
    digits = 2 - math.frexp(limits.eps)[1]

    def floor(number: int) -> int:
        lost = max(abs(number).bit_length() - digits, 0)
        return number >> lost << lost

    if not limits.min <= low <= -floor(-low) <= floor(high - 1) <= high - 1 <= limits.max:
        raise BadValueError(
            f"{name}: the range from {low} up to {high} must fit {name_of(dtype)}, and hold one of"
            " its numbers"
        )
    return -floor(-low), floor(high - 1) + 1


def _integers(name: str) -> None:
    @lowers(name, draws=True, halves=True)
    def create(
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        pin_memory: Any = None,
        generator: Any = None,
        **options: Any,
    ) -> Tensor:
        if name == "randint":
            args = (*_whole_bounds(name, dtype, args[:-1]), args[-1])
        elif dtype in HALVES and args[0] - 1 > 2 / torch.finfo(dtype).eps:
            raise BadValueError(f"randperm: {name_of(dtype)} lacks some numbers below {args[0]}")
        is_exact = dtype is not None and dtype not in WORDS
        drawn = getattr(torch, name)(
            *args,
            dtype=dtype if is_exact else torch.int64,
            device="cpu",
            generator=on_cpu(generator),
        )
        result = cast(drawn, dtype).to(device)
        return result.pin_memory() if pin_memory else result


_integers("randint")
_integers("randperm")


@lowers("random", draws=True, halves=True)
def _random(input: Tensor, *bounds: int | None, generator: Any = None) -> Tensor:
    is_floating = input.dtype in WORDS
    if is_floating and (not bounds or bounds[-1] is None):
        raise NotCoveredError("for floating-point numbers without an upper bound")
    drawn = torch.empty(
        input.shape, dtype=torch.int64 if is_floating else input.dtype, device="cpu"
    )
    aten.random_(drawn, *_whole_bounds("random", input.dtype, bounds), generator=on_cpu(generator))
    return cast(drawn, input.dtype).to(input.device)


@lowers("randint_like", draws=True, halves=True)
def _randint_like(input: Tensor, *bounds: Any, generator: Any = None, **options: Any) -> Tensor:
    target = torch.empty_like(input, **options)
    return target.copy_(_random(target, *map(int, bounds), generator=generator))


@lowers("dropout", early=True, halves=True)
def _dropout(input: Tensor, p: float, train: bool) -> Tensor:
    result = dropout(input, p, train)
    if result is input or input.is_contiguous() or private.are_transforms_active():
        return result
    return torch.empty_like(input).copy_(result)  # torch keeps the input's layout.


@lowers("dropout_", early=True, halves=True)
def _dropout_(input: Tensor, p: float, train: bool) -> Tensor:
    return dropout(input, p, train, inplace=True)


lowers("native_dropout_backward")(Formula(lambda grad, kept, scale: grad * (kept * scale)))


@lowers("native_dropout")
def _native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    factors = _dropout(torch.ones_like(input), p, train is not False)
    return step("multiply", input, factors), cast(factors, torch.bool)
