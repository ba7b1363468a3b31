"""Complex numbers as pairs of real ones: in a tensor's memory, and in an elementwise expression.

    @PairFormula
    def power_spectrum(z):
        return (z * z.conj()).real

Such an expression is a map program over the parts, so it needs no kernel of its own.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.formulas import Formula, Value, where
from samebits._lowerings.table import NotCoveredError

# The complex dtypes that are covered, and those of their parts.
PARTS = {torch.complex64: torch.float32, torch.complex128: torch.float64}

# Scaling by it is exact, and leaves room for sums and squares in either precision.
ROOMY = 2.0**60


class Pair:
    """A complex value. A real operand has the number 0 for its imaginary part."""

    def __init__(self, real: Any, imag: Any = 0) -> None:
        self.real, self.imag = real, imag

    @property
    def is_real(self) -> bool:
        """Whether it is known to be, before any element is seen."""
        return not isinstance(self.imag, Value) and self.imag == 0

    def each(self, function: Callable[[Any], Any]) -> "Pair":
        """With a function of each part."""
        return Pair(function(self.real), function(self.imag))

    def __add__(self, other: Any) -> "Pair":
        other = _as_pair(other)
        return Pair(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: Any) -> "Pair":
        other = _as_pair(other)
        return Pair(self.real - other.real, self.imag - other.imag)

    def __rsub__(self, other: float) -> "Pair":
        return Pair(other) - self

    def __mul__(self, other: Any) -> "Pair":
        """Nothing is fused, so the factors commute, and a number times its conjugate is real."""
        a, b = self, _as_pair(other)
        if a.is_real or b.is_real:
            factor, z = (b.real, a) if b.is_real else (a.real, b)
            return Pair(z.real * factor, 0 if z.is_real else z.imag * factor)
        return Pair(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)

    def __truediv__(self, other: Any) -> "Pair":
        """By Smith's method, which squares nothing, once both are clear of the range's ends."""
        other = _as_pair(other)
        if other.is_real:
            return Pair(self.real / other.real, 0 if self.is_real else self.imag / other.real)
        unit = where(other.extent().maximum(self.extent()) > ROOMY, 0.5, ROOMY)
        top, bottom = self * unit, other * unit
        is_wide = abs(bottom.real) >= abs(bottom.imag)
        top, bottom = (choose(is_wide, z, Pair(z.imag, z.real)) for z in (top, bottom))
        slope = where(bottom.imag, bottom.imag / bottom.real, 0)
        size = slope.multiply_add(bottom.imag, bottom.real)
        imag = (top.imag - slope * top.real) / size
        return Pair(slope.multiply_add(top.imag, top.real) / size, where(is_wide, imag, 0 - imag))

    def __rtruediv__(self, other: float) -> "Pair":
        return Pair(other) / self

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Pair":
        return self * -1

    def __abs__(self) -> Any:
        return abs(self.real) if self.is_real else self.real.hypot(self.imag)

    def conj(self) -> "Pair":
        """The conjugate."""
        return Pair(self.real, -self.imag)

    def turned(self) -> "Pair":
        """Times i."""
        return Pair(-self.imag, self.real)

    def extent(self) -> Any:
        """The larger of the parts' magnitudes."""
        return abs(self.real) if self.is_real else abs(self.real).maximum(abs(self.imag))

    def equals(self, other: Any) -> Value:
        """The comparison `==`."""
        other = _as_pair(other)
        return Value("equal", self.real, other.real, is_bool=True) & Value(
            "equal", self.imag, other.imag
        )


def _as_pair(value: Any) -> Pair:
    return value if isinstance(value, Pair) else Pair(value)


def choose(condition: Value, yes: Any, no: Any) -> Pair:
    """One of two values, which may be real."""
    yes, no = _as_pair(yes), _as_pair(no)
    return Pair(where(condition, yes.real, no.real), where(condition, yes.imag, no.imag))


def is_complex(operand: Any) -> bool:
    """Whether a tensor or a number is."""
    return operand.is_complex() if isinstance(operand, Tensor) else isinstance(operand, complex)


def part_dtype(dtype: torch.dtype) -> torch.dtype:
    """That of a complex dtype's parts, if it is covered."""
    if dtype not in PARTS:
        raise NotCoveredError(f"for {str(dtype).removeprefix('torch.')}")
    return PARTS[dtype]


def parts(operand: Any) -> tuple[Any, ...]:
    """The real and the imaginary parts of a complex operand, or else the operand alone.

    They are views, unless the tensor is lazy.
    """
    if not isinstance(operand, Tensor):
        return (operand.real, operand.imag) if isinstance(operand, complex) else (operand,)
    if not operand.is_complex():
        return (operand,)
    part_dtype(operand.dtype)
    return torch.view_as_real(resolved(operand)).unbind(-1)


def _precision(operands: list[Any]) -> torch.dtype:
    """The dtype of the parts of what torch promotes these parts to."""
    floating = [x for x in operands if isinstance(x, Tensor) and x.is_floating_point()]
    dtypes = {x.dtype for x in floating if x.dim()} or {x.dtype for x in floating}
    if (dtypes := dtypes or {torch.get_default_dtype()}) == {torch.float16}:
        raise NotCoveredError("for complex32")
    return torch.float64 if torch.float64 in dtypes else torch.float32


class PairFormula:
    """A function from up to four pairs to a pair, which is stored as complex, or to a value.

    Its operands are tensors and numbers, real or complex. It is traced once for each mixture.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self._formulas: dict[tuple[Any, ...], Formula] = {}

    def __call__(self, *operands: Any, dtype: torch.dtype | None = None) -> Any:
        """The result. `dtype` is that of the arithmetic, if not the one that torch would take."""
        split = [parts(each) for each in operands]
        flat = [part for each in split for part in each]
        key: tuple[Any, ...] = (dtype or _precision(flat), *map(len, split))
        if key not in self._formulas:
            self._formulas[key] = self._traced(*key)
        return self._formulas[key].run(*flat)

    def _traced(self, dtype: torch.dtype, *counts: int) -> Formula:
        def of_parts(*values: Value) -> Any:
            rest = iter(values)
            found = self._function(*(Pair(*(next(rest) for _ in range(n))) for n in counts))
            return (found.real, found.imag) if isinstance(found, Pair) else found

        names = [inspect.Parameter(f"x{i}", inspect.Parameter.POSITIONAL_ONLY) for i in range(8)]
        vars(of_parts)["__signature__"] = inspect.Signature(names[: sum(counts)])
        gives_pair = isinstance(of_parts(*(Value(each.name) for each in names)), tuple)
        return Formula(of_parts, dtype, dtype.to_complex() if gives_pair else None)


joined = PairFormula(lambda real, imag: Pair(real.real, imag.real))
conjugated = PairFormula(Pair.conj)
negated = PairFormula(Pair.__neg__)
_negated_real = Formula(lambda x: -x)


def is_lazy(tensor: Tensor) -> bool:
    """Whether a tensor is the conjugate or the negation of what its memory holds."""
    return tensor.is_conj() or tensor.is_neg()


def in_memory(tensor: Tensor) -> Tensor:
    """A view of what the memory holds."""
    tensor = tensor.conj() if tensor.is_conj() else tensor
    return torch.ops.aten._neg_view(tensor) if tensor.is_neg() else tensor


def resolved(tensor: Tensor, target: Tensor | None = None) -> Tensor:
    """What memory must hold for these values: plain memory, or that of a target of this dtype.

    torch's own kernels for this disagree on the signs of zeros and on NaN.
    """
    negates, conjugates = tensor.is_neg(), tensor.is_conj()
    if target is not None:
        negates, conjugates = negates != target.is_neg(), conjugates != target.is_conj()
    tensor = in_memory(tensor)
    if negates and tensor.is_complex():
        tensor = negated(tensor)
    elif negates:
        tensor = _negated_real(tensor) if tensor.is_floating_point() else -tensor
    return conjugated(tensor) if conjugates else tensor
