"""A program in the making: statements, each of which defines its values once and for all."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch

from samebits._core.dtypes import name_of

Shape = tuple[Any, ...]  # Of integers and of torch's symbolic ones.

SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool


class UnrecordableError(Exception):
    """Something that no program can do. The text says what."""


def key_of(value: Any) -> Any:
    """What tells arguments apart. Comparing symbolic sizes would constrain them."""
    if isinstance(value, list | tuple):
        return tuple(map(key_of, value))
    if isinstance(value, SYMBOLIC):
        expression = value.node.expr
        return repr(int(expression)) if expression.is_Integer else expression
    return value if isinstance(value, Value) else repr(value)


def are_same(a: Any, b: Any) -> bool:
    """Whether sizes, or shapes, are equal for every input."""
    return bool(key_of(a) == key_of(b))


def broadcast(*shapes: Shape) -> Shape:
    """The shape of a result, given that they do broadcast."""
    rank = max(map(len, shapes), default=0)
    padded = [(1,) * (rank - len(shape)) + tuple(shape) for shape in shapes]
    columns = zip(*padded, strict=True)
    return tuple(next((n for n in sizes if not are_same(n, 1)), 1) for sizes in columns)


@dataclasses.dataclass(eq=False)
class Statement:
    """A line of docs/model-format.md.

    Attributes:
        varies: Whether it depends on an input. The others run once, when the program is loaded.
    """

    graph: "Graph"
    name: str
    arguments: list[Any]
    varies: bool
    results: list["Value"] = dataclasses.field(default_factory=list)

    def operands(self) -> Iterator["Value"]:
        """The values that it reads."""
        for argument in self.arguments:
            for each in argument if isinstance(argument, list) else [argument]:
                if isinstance(each, Value):
                    yield each


@dataclasses.dataclass(eq=False, repr=False)
class Value:
    """A tensor, or a number if it has no dtype. It has no strides: those are the runner's."""

    statement: Statement
    shape: Shape = ()
    dtype: Any = None

    @property
    def graph(self) -> "Graph":
        """The one that it belongs to."""
        return self.statement.graph

    @property
    def rank(self) -> int:
        """The number of dims."""
        return len(self.shape)

    def _view(self, name: str, *args: Any, shape: Sequence[Any], dtype: Any = None) -> "Value":
        return self.graph.tensor(name, self, *args, shape=shape, dtype=dtype or self.dtype)

    def reshape(self, shape: Sequence[Any]) -> "Value":
        """The same elements in row-major order."""
        return self if are_same(shape, self.shape) else self._view("reshape", shape, shape=shape)

    def expand(self, shape: Sequence[Any]) -> "Value":
        """Broadcast."""
        return self if are_same(shape, self.shape) else self._view("expand", shape, shape=shape)

    def permute(self, dims: Iterable[int]) -> "Value":
        """With these dims in this order."""
        order = [dim % self.rank for dim in dims]
        if order == sorted(order):
            return self
        return self._view("permute", order, shape=[self.shape[dim] for dim in order])

    def move(self, dims: Sequence[int], to: int) -> "Value":
        """With some dims side by side, after `to` of the others."""
        rest = [dim for dim in range(self.rank) if dim not in dims]
        return self.permute([*rest[:to], *dims, *rest[to:]])

    def flatten(self, count: int) -> "Value":
        """As a matrix, whose rows are the first `count` dims."""
        return self.reshape((math.prod(self.shape[:count]), math.prod(self.shape[count:])))

    def resized(self, dim: int, size: Any) -> Shape:
        """The shape, with another size in one dim."""
        return tuple(size if i == dim % self.rank else n for i, n in enumerate(self.shape))

    def slice(self, dim: int, start: Any, length: Any, step: Any = 1) -> "Value":
        """Some elements of a dim."""
        if are_same((start, length, step), (0, self.shape[dim], 1)):
            return self
        return self._view("slice", dim, start, length, step, shape=self.resized(dim, length))

    def bitcast(self, dtype: torch.dtype) -> "Value":
        """The same bytes. If the dtype has another size, so has the last dim."""
        if dtype is self.dtype:
            return self
        shape = self.shape
        if dtype.itemsize != self.dtype.itemsize:
            shape = self.resized(-1, shape[-1] * self.dtype.itemsize // dtype.itemsize)
        return self._view("bitcast", name_of(dtype), shape=shape, dtype=dtype)


def _word(value: Any, numbers: dict[Value, int]) -> str:
    if isinstance(value, Value):
        return f"%{numbers[value]}"
    if isinstance(value, list):
        return f"[{' '.join(_word(each, numbers) for each in value)}]"
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if value is None or isinstance(value, bool):
        return str(value).lower()
    is_long = isinstance(value, int) and -(1 << 63) <= value < 1 << 63
    return repr(int(value) if is_long else float(value))


class Graph:
    """Statements in the order of their making. One that repeats an earlier one is not made.

    Attributes:
        number_of: Gives the value of a symbolic number.
        effects: The statements that must run though nothing reads their results.
    """

    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.effects: list[Statement] = []
        self.number_of: Any = None
        self._known: dict[Any, Statement] = {}

    def argument(self, value: Any) -> Any:
        """With a value in the place of each symbolic number."""
        if isinstance(value, list | tuple):
            return [self.argument(each) for each in value]
        return self.number_of(value) if isinstance(value, SYMBOLIC) else value

    def add(self, name: str, args: Sequence[Any], results: Sequence[Any]) -> list[Value]:
        """The values of a statement, given a shape and a dtype for each."""
        arguments = [self.argument(each) for each in args]
        while arguments and arguments[-1] is None:
            arguments.pop()
        key = name, key_of(arguments)
        if key not in self._known:
            statement = self._known[key] = Statement(self, name, arguments, name == "input")
            statement.varies |= any(each.statement.varies for each in statement.operands())
            statement.results = [Value(statement, tuple(shape), dtype) for shape, dtype in results]
            self.statements.append(statement)
            if not results:
                self.effects.append(statement)
        return self._known[key].results

    def tensor(self, name: str, *args: Any, shape: Sequence[Any], dtype: Any) -> Value:
        """The value of a statement that has one."""
        return self.add(name, args, [(shape, dtype)])[0]

    def constant(self, bits: int, dtype: torch.dtype) -> Value:
        """A tensor of no dims, from the low bytes of an integer."""
        wrapped = (bits + (1 << 63)) % (1 << 64) - (1 << 63)
        return self.tensor("constant", name_of(dtype), wrapped, shape=(), dtype=dtype)


def in_order(roots: Iterable[Statement]) -> list[Statement]:
    """Each root in turn, after whatever it needs that has not come yet."""
    order: dict[Statement, None] = {}
    pending = list(roots)[::-1]
    while pending:
        needed = [each.statement for each in pending[-1].operands() if each.statement not in order]
        if needed:
            pending += needed[::-1]
        else:
            order[pending.pop()] = None
    return list(order)


def _shorten_views(statements: Sequence[Statement]) -> None:
    """Has a view skip one of its kind before it. The recorder needs them all until now."""
    for each in statements:
        if each.name in ("reshape", "bitcast", "permute"):
            before = each.arguments[0].statement
            if before.name == each.name == "permute":
                each.arguments[1] = [before.arguments[1][dim] for dim in each.arguments[1]]
            if before.name == each.name:
                each.arguments[0] = before.arguments[0]


def schedule(graph: Graph, keeps_inputs: bool = True) -> list[Statement]:
    """What must run: the inputs, the checks of their sizes, and each weight once it is needed."""
    _shorten_views(graph.statements)
    needed = set(in_order(graph.effects))
    ranks = {"input": 0, "require": 1, "output": 3}
    roots = [
        each
        for each in graph.statements
        if (keeps_inputs and each.name == "input")
        or (each in needed and (each.varies or not each.results))
    ]
    # An output that is constant must still be made before the first output.
    roots += [
        value.statement for each in roots if each.name == "output" for value in each.operands()
    ]
    return in_order(sorted(roots, key=lambda each: ranks.get(each.name, 2)))


def text_of(statements: Iterable[Statement]) -> str:
    """The program."""
    numbers: dict[Value, int] = {}
    lines = []
    for statement in statements:
        words = [statement.name, *(_word(each, numbers) for each in statement.arguments)]
        defined = [f"%{numbers.setdefault(each, len(numbers))}" for each in statement.results]
        lines.append(" ".join([*defined, "=", *words] if defined else words) + "\n")
    return "".join(lines)
