"""Elementwise expressions in Python, which run as one map program.

    @Formula
    def leaky_relu(x, slope):
        return where(x > 0, x, x * slope)

The function is called once, on stand-ins. Each operation rounds as it would alone, and the program
takes tensors and numbers with torch's broadcasting, promotion and layout. For half precision it
computes in float32, and rounds once as it stores a result or a sum.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from samebits._core.dtypes import name_of
from samebits._core.native import raw

Target = Tensor | None

_NAMES = {each: name_of(each) for each in (torch.float16, torch.bfloat16, torch.float64)}


class Value:
    """An operand, or a formula of cc/numerics/pointwise.h applied to values and numbers.

    A comparison gives 1 or 0, and is stored as a bool.
    """

    def __init__(self, name: str, *arguments: "Value | float", is_bool: bool = False) -> None:
        self.name, self.arguments, self.is_bool = name, arguments, is_bool

    def __add__(self, other: "Value | float") -> "Value":
        return Value("add", self, other)

    def __sub__(self, other: "Value | float") -> "Value":
        return Value("subtract", self, other)

    def __rsub__(self, other: float) -> "Value":
        return Value("subtract", other, self)

    def __mul__(self, other: "Value | float") -> "Value":
        return Value("multiply", self, other)

    def __truediv__(self, other: "Value | float") -> "Value":
        return Value("divide", self, other)

    def __rtruediv__(self, other: float) -> "Value":
        return Value("divide", other, self)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> "Value":
        return self * -1

    def __abs__(self) -> "Value":
        return Value("copysign", self, 1)

    def __lt__(self, other: "Value | float") -> "Value":
        return Value("less", self, other, is_bool=True)

    def __le__(self, other: "Value | float") -> "Value":
        return Value("less_or_equal", self, other, is_bool=True)

    def __gt__(self, other: "Value | float") -> "Value":
        return Value("less", other, self, is_bool=True)

    def __ge__(self, other: "Value | float") -> "Value":
        return Value("less_or_equal", other, self, is_bool=True)

    def equals(self, other: "Value | float") -> "Value":
        """The comparison `==`."""
        return Value("equal", self, other, is_bool=True)

    def __invert__(self) -> "Value":
        return self.equals(0)

    def __and__(self, other: "Value") -> "Value":
        return Value("where", self, other, 0, is_bool=True)

    def __or__(self, other: "Value") -> "Value":
        return Value("where", self, 1, other, is_bool=True)

    def __getattr__(self, name: str) -> Callable[..., "Value"]:
        """Any other formula is a method, as in `x.exp()` or `x.maximum(0)`."""
        return functools.partial(Value, name, self)


def where(condition: Value, yes: Value | float, no: Value | float) -> Value:
    """One of two values, with every bit kept."""
    return Value("where", condition, yes, no)


class Formula:
    """A function from values to a value, or to a tuple of up to four.

    Args:
        function: Its parameters are the operands, of which there are at most eight.
        dtype: That of the arithmetic, if not the one that the operands promote to.
        result: That of the results, if not the arithmetic's.
        count: How many operands there are, if the function takes any number.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        dtype: torch.dtype | None = None,
        result: torch.dtype | None = None,
        count: int | None = None,
    ) -> None:
        self._function = function
        self._variants: dict[tuple[Any, Any], Formula] = {}
        count = count or len(inspect.signature(function).parameters)
        operands = [Value(f"${i}") for i in range(count)]
        names = {operand: operand.name for operand in operands}
        self._steps: list[list[str]] = []

        def word(value: Value | float) -> str:
            if not isinstance(value, Value):
                return repr(value)
            if value not in names:
                self._steps.append([value.name, *map(word, value.arguments)])
                names[value] = f"%{len(self._steps) - 1}"
            return names[value]

        found = function(*operands)
        stores = []
        for each in found if isinstance(found, tuple) else [found]:
            stored = result or (torch.bool if each.is_bool else None)
            stores.append(["store", word(each), *([name_of(stored)] if stored else [])])
        statements = [*([["in", name_of(dtype)]] if dtype else []), *self._steps, *stores]
        self.text = " ".join(" ".join(words) + ";" for words in statements)

    def run(self, *operands: Any, into: Target = None) -> Any:
        """The result, which is `into` if one is given."""
        default = torch.get_default_dtype()
        if not isinstance(operands[0], Tensor) and not any(map(torch.is_tensor, operands)):
            # torch passes a number in place of a tensor that it made from one.
            return self.run(*operands, torch.empty((), dtype=torch.bool, device="cpu"), into=into)
        return raw["_map"](self.text, _NAMES.get(default, "float32"), into, *operands)

    # Calling the object costs a tiny call a tenth more than calling its method.
    __call__ = run

    def using(self, dtype: torch.dtype | None, result: torch.dtype | None = None) -> "Formula":
        """The same with other dtypes, for the arithmetic and for the results."""
        if (dtype, result) not in self._variants:
            self._variants[dtype, result] = Formula(self._function, dtype, result)
        return self._variants[dtype, result]

    def sum(
        self, *operands: Any, dim: Sequence[int] = (), keepdim: bool = False, mean: bool = False
    ) -> Tensor:
        """The sum or the mean of the result, which is never held whole. No dims means all."""
        default = _NAMES.get(torch.get_default_dtype(), "float32")
        total: Tensor = raw["_map_sum"](self.text, default, dim, keepdim, mean, *operands)
        return total

    def sum_where(
        self, wanted: Tensor, *operands: Any, dim: Sequence[int], mean: bool = False
    ) -> Tensor:
        """The same with the dims kept, and zero where not wanted. A CPU is quick if none is."""
        default = _NAMES.get(torch.get_default_dtype(), "float32")
        total: Tensor = raw["_map_sum_where"](wanted, self.text, default, dim, mean, *operands)
        return total

    def refuse(self, *operands: Any, because: str) -> None:
        """Raises a ValueError if the result is true anywhere. On a GPU, it waits for the stream."""
        if not any(map(torch.is_tensor, operands)):
            operands = (*operands, torch.empty((), dtype=torch.bool, device="cpu"))
        raw["_refuse"](self.sum(*operands), because)

    def stepwise(self, *operands: Any) -> Any:
        """The last step's result, with each step in the dtype that its own arguments promote to."""
        values = {f"${i}": each for i, each in enumerate(operands)}
        for i, (name, *words) in enumerate(self._steps):
            arguments = [values[word] if word in values else float(word) for word in words]
            values[f"%{i}"] = step(name, *arguments)
        return values[f"%{len(self._steps) - 1}"]


@functools.cache
def single(name: str, count: int) -> Formula:
    """One formula of the core, on `count` operands."""
    functions: list[Callable[..., Value]] = [
        lambda a: Value(name, a),
        lambda a, b: Value(name, a, b),
        lambda a, b, c: Value(name, a, b, c),
    ]
    return Formula(functions[count - 1])


def step(name: str, *operands: Any, into: Target = None) -> Tensor:
    """Runs one formula of the core."""
    result: Tensor = single(name, len(operands)).run(*operands, into=into)
    return result


def iterate(name: str, *operands: Any, key: Target = None) -> Tensor:
    """Runs a formula of cc/numerics/iterations.h, whose result is float64. A draw takes a key."""
    result: Tensor = raw["_iterate"](name, key, *operands)
    return result


identity = Formula(lambda x: x)
