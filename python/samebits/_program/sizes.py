"""torch's symbolic sizes, which are SymPy expressions, as statements on the inputs' own."""

import functools
import re
from typing import Any

import sympy

from samebits._program.graph import Graph, UnrecordableError, Value

REFUSAL = "the sizes must satisfy"

# By the name of the expression's class. The first kind may have more than two arguments.
_JOINING = {
    "Add": "add",
    "Mul": "multiply",
    "Max": "maximum",
    "Min": "minimum",
    "And": "and",
    "Or": "or",
}
_BINARY = {
    **dict.fromkeys(("FloorDiv", "CleanDiv"), "floor_divide"),
    **dict.fromkeys(("Mod", "PythonMod"), "remainder"),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), "divide"),
    "StrictLessThan": "less",
    "LessThan": "less_or_equal",
    "PowByNatural": "power",
    "Equality": "equal",
    "Unequality": "differ",
}


class Sizes:
    """Those of one graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._known: dict[Any, Any] = {}
        self._names: dict[str, str] = {}
        self._dims: list[tuple[Any, Value, str]] = []
        graph.number_of = lambda number: self._of(number.node.expr)

    def formula(self, name: str, *operands: Any) -> Value:
        """One of cc/program/integers.h, on numbers."""
        return self._graph.tensor("number", name, *operands, shape=(), dtype=None)

    def define(self, number: Any, value: Value) -> None:
        """Says how a symbolic number is computed, unless that is known."""
        self._known.setdefault(number.node.expr, value)

    def add_dim(self, size: Any, input: Value, dim: int, name: str) -> None:
        """Takes note of a size of an input that varies: a symbol, or a multiple of one and more."""
        value = self._graph.tensor("size", input, dim, shape=(), dtype=None)
        self._dims.append((size, value, name))
        expression = size.node.expr
        for symbol in expression.free_symbols - self._known.keys():
            offset, factor = expression.subs(symbol, 0), expression.coeff(symbol)
            if not (offset.is_Integer and factor.is_Integer and factor):
                continue  # Another dim must give it.
            if expression != symbol:
                name = f"({name} - {offset}) / {factor}"
                value = self.formula("subtract", value, int(offset))
                value = self.formula("floor_divide", value, int(factor))
            self._known[symbol], self._names[str(symbol)] = value, name

    def fixed_dim(self) -> str | None:
        """The name of a size that was to vary, if tracing has come to depend on its value."""
        return next((name for size, _, name in self._dims if size.node.expr.is_number), None)

    def _of(self, expression: Any) -> Any:
        if expression not in self._known:
            self._known[expression] = self._compute(expression)
        return self._known[expression]

    def _compute(self, expression: Any) -> Any:
        kind = type(expression).__name__
        if expression.is_Integer or expression in (sympy.true, sympy.false):
            return int(bool(expression)) if kind.startswith("Boolean") else int(expression)
        if expression.is_Float:
            return float(expression)
        if expression.is_Symbol:
            raise UnrecordableError("a size depends on a tensor's values")
        args = [self._of(each) for each in expression.args]
        is_real = kind in ("Add", "Mul") and not expression.is_integer
        if kind in _JOINING and not (is_real and len(args) > 2):  # Whose order would be lost.
            return functools.reduce(functools.partial(self.formula, _JOINING[kind]), args)
        if kind in _BINARY or (kind == "Pow" and expression.is_integer):
            return self.formula(_BINARY.get(kind, "power"), *args)
        if kind in ("StrictGreaterThan", "GreaterThan"):
            return self.formula(_BINARY[kind.replace("Greater", "Less")], *args[::-1])
        if kind == "Not":
            return self.formula("equal", *args, 0)
        if kind == "ToFloat":
            return self.formula("multiply", *args, 1.0)
        if kind == "OpaqueUnaryFn_sqrt":
            return self.formula("sqrt", *args)
        if kind in ("FloorToInt", "CeilToInt", "TruncToInt"):
            down = self.formula("floor", *args)
            up = self.formula("floor", self.formula("multiply", *args, -1.0))
            up = self.formula("subtract", 0, up)
            toward_zero = self.formula("maximum", down, self.formula("minimum", up, 0))
            return {"F": down, "C": up, "T": toward_zero}[kind[0]]
        raise UnrecordableError(f"a program cannot compute {self._spelled(expression)}")

    def _spelled(self, expression: Any) -> str:
        signs = {sympy.Eq: "==", sympy.Ne: "!="}
        sign = signs.get(type(expression))
        text = f"{expression.lhs} {sign} {expression.rhs}" if sign else str(expression)
        return re.sub(r"\w+", lambda word: self._names.get(word[0], word[0]), text)

    def require(self, condition: Any) -> None:
        """Has the program refuse inputs for which an expression is false."""
        if condition is not sympy.true:
            message = f"{REFUSAL} {self._spelled(condition)[:1000]}"
            self._graph.add("require", [self._of(condition), message], [])

    def require_assumptions(self, environment: Any) -> None:
        """The same for all that tracing has assumed. Like torch, it takes 0 and 1 for any size."""
        for size, value, name in self._dims:
            if (expected := self._of(size.node.expr)) is not value:
                message = f"{REFUSAL} {name} == {self._spelled(size.node.expr)}"
                self._graph.add("require", [self.formula("equal", value, expected), message], [])
        for symbol in [each for each in self._known if each.is_Symbol]:
            bounds = environment.var_to_range[symbol]
            if bounds.lower > 2:
                self.require(sympy.Ge(symbol, bounds.lower, evaluate=False))
            if bounds.upper.is_Integer:
                self.require(sympy.Le(symbol, bounds.upper, evaluate=False))
        for guard in environment.guards if self._dims else ():
            condition = environment.replace(guard.expr)
            if condition.free_symbols <= self._known.keys():  # Or it is about a weight.
                self.require(condition)
