"""Joins map programs, which changes no bit: each step rounds as it would alone."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from samebits._core.dtypes import name_of
from samebits._program.graph import Statement, Value, are_same

# Those of cc/kernels/map.h and of the primitive.
_MOST = {"operands": 8, "results": 4, "tensors": 10, "numbers": 32, "values": 96, "registers": 12}

_COMPARISONS = ("less", "less_or_equal", "equal")


@dataclasses.dataclass(eq=False)
class _Step:
    """A formula's name and its arguments: steps, operands, and numbers as they are spelled."""

    name: str
    arguments: list[Any]


@dataclasses.dataclass
class _Map:
    """A program as `rules.mapped` spells it, with what it stores for each of its results."""

    arithmetic: str
    operands: list[Value]
    steps: list[_Step]
    stores: dict[Value, Any]

    @staticmethod
    def parse(statement: Statement) -> "_Map":
        first, *lines = (each.split() for each in statement.arguments[0].split(";")[:-1])
        operands = [
            each if isinstance(each, Value) else repr(float(each))
            for each in statement.arguments[3:]
        ]
        names: dict[str, Any] = {f"${i}": each for i, each in enumerate(operands)}
        steps: list[_Step] = []
        stored = []
        for name, *words in lines:
            arguments = [names.get(word, word) for word in words]
            if name == "store":
                stored.append(arguments[0])
            else:
                steps.append(names.setdefault(f"%{len(steps)}", _Step(name, arguments)))
        stores = dict(zip(statement.results, stored, strict=True))
        return _Map(first[1], list(dict.fromkeys(statement.operands())), steps, stores)

    def text(self) -> str:
        names: dict[Any, str] = {each: f"${i}" for i, each in enumerate(self.operands)}
        names |= {each: f"%{i}" for i, each in enumerate(self.steps)}
        lines = [["in", self.arithmetic]]
        lines += [[step.name, *(names.get(a, a) for a in step.arguments)] for step in self.steps]
        lines += [["store", names.get(a, a), name_of(to.dtype)] for to, a in self.stores.items()]
        return " ".join(" ".join(words) + ";" for words in lines)

    def fits(self) -> bool:
        tensors = [each for each in self.operands if each.dtype is not None]
        used = [each for step in self.steps for each in step.arguments] + [*self.stores.values()]
        literals = sum(isinstance(each, str) for each in used)
        held = [*tensors, *self.steps]
        last_use = {each: i for i, each in enumerate(held)}
        for i, step in enumerate(self.steps, len(tensors)):
            last_use |= dict.fromkeys(step.arguments, i)
        last_use |= dict.fromkeys(self.stores.values(), len(held))
        counts = {
            "operands": len(self.operands),
            "results": len(self.stores),
            "tensors": len(tensors) + len(self.stores),
            "numbers": len(self.operands) - len(tensors) + literals,
            "values": len(self.operands) + literals + len(self.steps),
            "registers": 1 + max(sum(last_use[e] > i for e in held[:i]) for i in range(len(held))),
        }
        return all(counts[name] <= most for name, most in _MOST.items())


def _joined(first: _Map, second: _Map, kept: Sequence[Value]) -> _Map | None:
    """One program for both, which also stores some results of the first."""
    steps, given = list(first.steps), dict[Any, Any]()
    for operand in second.operands:
        if operand not in first.stores:
            continue
        stored, dtype = first.stores[operand], operand.dtype
        if dtype is not torch.bool and name_of(dtype) != first.arithmetic:
            return None  # Storing it rounds it.
        if dtype is torch.bool and getattr(stored, "name", "") not in _COMPARISONS:
            steps.append(stored := _Step("where", [stored, "1", "0"]))
        given[operand] = stored
    for step in second.steps:
        given[step] = _Step(step.name, [given.get(each, each) for each in step.arguments])
        steps.append(given[step])
    operands = dict.fromkeys([*first.operands, *(e for e in second.operands if e not in given)])
    stores = {each: first.stores[each] for each in kept}
    stores |= {value: given.get(each, each) for value, each in second.stores.items()}
    both = _Map(first.arithmetic, list(operands), steps, stores)
    return both if both.fits() else None


def fused(statements: Sequence[Statement]) -> list[Statement]:
    """Each map takes in earlier ones of its shape, if nothing between them needs their results."""
    places = {each: i for i, each in enumerate(statements)}
    readers = collections.defaultdict(set)
    for statement in statements:
        for value in statement.operands():
            readers[value].add(statement)
    maps: dict[Statement, _Map] = {}

    def take_in(late: Statement, early: Statement) -> bool:
        first, second = maps[early], maps[late]
        others = {value: readers[value] - {late} for value in first.stores}
        if (
            first.arithmetic != second.arithmetic
            or not are_same(early.results[0].shape, late.results[0].shape)
            or any(places[each] < places[late] for group in others.values() for each in group)
            or (both := _joined(first, second, [v for v in others if others[v]])) is None
        ):
            return False
        for value in early.operands():
            readers[value] = readers[value] - {early} | {late}
        for value in first.stores:
            readers[value].discard(late)
            value.statement = late
        late.results = list(both.stores)
        late.arguments = [both.text(), both.arithmetic, None, *both.operands]
        maps[late] = both
        del maps[early], places[early]
        return True

    for statement in statements:
        is_map = statement.name == "_map" and statement.varies
        if is_map and not any(each.dtype.is_complex for each in statement.results):
            maps[statement] = _Map.parse(statement)
            while any(
                each.statement in maps and take_in(statement, each.statement)
                for each in list(statement.operands())
            ):
                pass
    return list(places)
