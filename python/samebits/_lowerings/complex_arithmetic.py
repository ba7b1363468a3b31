"""Making complex numbers, their arithmetic and comparisons, and their random draws."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.errors import BadTypeError, BadValueError, Error
from samebits._lowerings.comparisons import is_infinite, is_nan
from samebits._lowerings.formulas import Formula, Target, where
from samebits._lowerings.operands import HALVES, WORDS
from samebits._lowerings.pairs import (
    Pair,
    PairFormula,
    choose,
    conjugated,
    in_memory,
    is_complex,
    joined,
    negated,
    parts,
)
from samebits._lowerings.table import NotCoveredError, lowering_of, lowers, lowers_complex


def _from_reals(name: str, formula: PairFormula) -> None:
    @lowers(name, halves=True)
    def run(a: Tensor, b: Tensor) -> Any:
        if a.dtype is not b.dtype or a.dtype not in WORDS or a.dtype is torch.bfloat16:
            raise BadTypeError(
                f"{name}: the tensors must both be float32 or both float64, got {name_of(a.dtype)}"
                f" and {name_of(b.dtype)}"
            )
        if a.dtype in HALVES:
            raise NotCoveredError("for complex32")
        return formula(a, b)


_from_reals("complex", joined)
_from_reals("polar", PairFormula(lambda r, t: Pair(t.real.cos(), t.real.sin()) * r))

lowers("angle")(Formula(lambda x: where(is_nan(x), x * 1, where(x < 0, math.pi, 0))))


@lowers("conj_physical _conj_physical", moves=True)
def _conjugate(input: Tensor) -> Any:
    if input.is_meta:
        return torch.empty_like(input)
    return conjugated(input) if input.is_complex() else input.clone()


@lowers("neg_", integers=True, halves=True)
def _negate_in_place(input: Tensor) -> Tensor:
    """A lazy negation gets here as it is."""
    memory = in_memory(input)
    lowering_of("neg")(memory, into=memory)
    return input


lowers_complex("neg neg_")(negated)
multiply = PairFormula(Pair.__mul__)
_divide = PairFormula(Pair.__truediv__)


def _line_up(a: Any, b: Any) -> bool:
    """Whether each part of one operand meets just one part of the other."""
    are_tensors = isinstance(a, Tensor) and isinstance(b, Tensor)
    return are_tensors and a.dtype is b.dtype and a.shape == b.shape and a.is_complex()


def _adding(name: str, operation: Callable[[Pair, Pair], Pair]) -> Callable[..., Any]:
    plain = PairFormula(operation)
    scaled = PairFormula(lambda a, b, alpha: operation(a, b * alpha))

    @lowers_complex(name)
    def run(input: Any, other: Any, alpha: Any = 1, *, into: Target = None) -> Any:
        if is_complex(alpha) and not (is_complex(input) or is_complex(other)):
            raise Error(f"{name}: alpha must be real for real tensors, got {alpha}")
        if alpha != 1:
            return scaled(input, other, alpha)
        if not _line_up(input, other):
            return plain(input, other)
        a, b = torch.view_as_real(input), torch.view_as_real(other)
        total = lowering_of(name)(a, b, into=None if into is None else a)
        return torch.view_as_complex(total) if into is None else into

    return run


_adding("add", Pair.__add__)
_subtract = _adding("sub", Pair.__sub__)
lowers_complex("rsub")(lambda input, other, alpha=1: _subtract(other, input, alpha))
lowers_complex("mul")(multiply)


@lowers_complex("div")
def _div(input: Any, other: Any, *, rounding_mode: str | None = None) -> Any:
    if rounding_mode is not None:
        raise BadValueError(f"div: a complex quotient has no rounding_mode, got {rounding_mode!r}")
    return _divide(input, other)


def _adding_term(name: str, operation: Callable[[Pair, Pair], Pair]) -> None:
    formula = PairFormula(lambda x, a, b, value: x + operation(a, b) * value)
    lowers_complex(name)(lambda input, a, b, *, value=1: formula(input, a, b, value))


_adding_term("addcmul", Pair.__mul__)
_adding_term("addcdiv", Pair.__truediv__)


@lowers_complex("lerp")
@PairFormula
def _lerp(start: Pair, end: Pair, weight: Pair) -> Pair:
    is_near = abs(weight) < 0.5
    share = Pair(weight.real - ~is_near, weight.imag)
    return choose(is_near, start, end) + (end - start) * share


lowers_complex("eq")(PairFormula(Pair.equals))
_differs = lowers_complex("ne")(PairFormula(lambda a, b: ~a.equals(b)))
lowers_complex("equal")(lambda a, b: a.shape == b.shape and not _differs(a, b).any())
lowers_complex("isnan")(PairFormula(lambda z: ~z.equals(z)))
lowers_complex("isinf")(PairFormula(lambda z: is_infinite(z.real) | is_infinite(z.imag)))


@lowers_complex("linspace")
def _linspace(start: Any, end: Any, steps: int, *, dtype: Any = None, **options: Any) -> Any:
    dtype = dtype or torch.get_default_dtype().to_complex()
    if not dtype.is_complex:
        raise BadTypeError(f"linspace: complex ends need a complex dtype, got {name_of(dtype)}")
    ends = [(*parts(each), 0)[:2] for each in (start, end)]
    line = lowering_of("linspace")
    return joined(
        *(line(*each, steps, dtype=dtype.to_real(), **options) for each in zip(*ends, strict=True))
    )


# Each part of a normal draw has half its variance.
_PART_OF_DEVIATION = 0.7071067811865476


@lowers_complex("uniform")
def _uniform(
    input: Tensor, low: float = 0, high: float = 1, *, generator: Any = None, into: Target = None
) -> Tensor:
    target = torch.empty_like(input) if into is None else into
    both = torch.view_as_real(target)
    lowering_of("uniform")(both, low, high, generator=generator, into=both)
    return target


@lowers_complex("normal_")
def _normal_(input: Tensor, mean: float = 0, std: float = 1, *, generator: Any = None) -> Tensor:
    deviation = std * _PART_OF_DEVIATION
    lowering_of("normal_")(torch.view_as_real(input), mean, deviation, generator=generator)
    return input


@lowers_complex("normal")
def _normal(
    mean: Any, std: Any = 1, size: Any = None, *, generator: Any = None, **options: Any
) -> Any:
    if size is not None:
        return _normal_(torch.empty(size, **options), mean, std, generator=generator)
    if is_complex(std):
        raise BadTypeError("normal: std must be real")
    deviation = (
        lowering_of("mul")(std, _PART_OF_DEVIATION)
        if torch.is_tensor(std)
        else std * _PART_OF_DEVIATION
    )
    draw = lowering_of("normal")
    return joined(*(draw(each, deviation, generator=generator) for each in parts(mean)))


def _factories(name: str, draw: Callable[..., Tensor]) -> None:
    @lowers_complex(name)
    def create(size: Any, *, generator: Any = None, **options: Any) -> Tensor:
        return draw(torch.empty(size, **options), generator=generator)

    @lowers_complex(f"{name}_like")
    def create_like(input: Tensor, *, generator: Any = None, **options: Any) -> Any:
        target = torch.empty_like(input, **options)
        real = lowering_of(f"{name}_like")
        return (draw if target.is_complex() else real)(target, generator=generator)


_factories("rand", _uniform)
_factories("randn", _normal_)

# These come down to casts, moves and indexed sums, which all take complex numbers.
for _name in """
    all allclose any count_nonzero logical_and logical_not logical_or logical_xor nonzero
    reflection_pad1d_backward reflection_pad2d_backward reflection_pad3d_backward scatter_add
    unfold_backward replication_pad1d_backward replication_pad2d_backward
    replication_pad3d_backward
    """.split():  # noqa: SIM905
    lowers_complex(_name)(lowering_of(_name))


@lowers_complex("index_add")
def _index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Any = 1, into: Target = None
) -> Any:
    if is_complex(alpha) and not input.is_complex():
        raise BadTypeError(f"index_add: alpha must be real for real tensors, got {alpha}")
    terms = source if alpha == 1 else multiply(source, alpha)
    return lowering_of("index_add")(input, dim, index, terms, into=into)
