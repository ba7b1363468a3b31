"""Joins a convolution with the batch norm, the shortcut and the ReLU after it, bit for bit."""

import collections
from collections.abc import Sequence
from typing import Any

import torch

from samebits._program.graph import Statement, Value, are_same

_NORM = "subtract $0 $1; multiply_add %0 $2 $3; store %1"
_SHORTCUT = "add $0 $1; store %0"
_RELU = "maximum $0 0; store %0"


def _starts_unit(statement: Statement) -> bool:
    if statement.name != "_convolution" or not statement.varies:
        return False
    transposed, _, groups, channels_last = statement.arguments[6:10]
    result = statement.results[0]
    is_plain = not transposed and groups == 1 and channels_last
    return is_plain and result.rank == 4 and result.dtype is torch.float32


def joined(statements: Sequence[Statement]) -> list[Statement]:
    """Each unit takes the place of its last step."""
    readers = collections.defaultdict(list)
    for statement in statements:
        for value in statement.operands():
            readers[value].append(statement)

    gone: set[Statement] = set()

    def take(chain: list[Statement], steps: str, shape: Sequence[Any] = ()) -> list[Any] | None:
        """Adds the next map if it has these steps, and gives its other operands, of that shape."""
        value = chain[-1].results[0]
        if len(readers[value]) != 1 or readers[value][0] in gone:
            return None
        (reader,) = readers[value]
        if reader.name != "_map" or reader.arguments[0] != f"in float32; {steps} float32;":
            return None
        others = [each for each in reader.arguments[3:] if each is not value]
        if (steps != _SHORTCUT and reader.arguments[3] is not value) or not all(
            isinstance(each, Value) and each.dtype is value.dtype and are_same(each.shape, shape)
            for each in others
        ):
            return None
        chain.append(reader)
        return others

    for first in filter(_starts_unit, statements):
        chain, shape = [first], first.results[0].shape
        norm = take(chain, _NORM, (shape[1], 1, 1)) or [None] * 3
        shortcut = take(chain, _SHORTCUT, shape) or [None]
        rectifies = take(chain, _RELU) is not None
        if len(chain) > 1:
            gone.update(chain[:-1])
            chain[-1].name = "convolution_unit"
            chain[-1].arguments = [*first.arguments[:6], *norm, *shortcut, rectifies]
    return [each for each in statements if each not in gone]
