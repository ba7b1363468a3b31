"""Reordering elements."""

from collections.abc import Sequence
from typing import Any

from samebits._core.types import Array
from samebits._functions.calls import call


def _listed(integers: Any) -> Any:
    if hasattr(integers, "tolist"):
        integers = integers.tolist()
    return tuple(integers) if isinstance(integers, list | tuple | range) else (integers,)


def flip(input: Array, dims: int | Sequence[int]) -> Array:
    """A row-major copy with some dims reversed: result[…, i, …] = input[…, size − 1 − i, …].

    It takes any dtype, keeps every bit, and is differentiable to any order.

    Args:
        input: Of any shape. With no dims of its own, it takes dim 0 or −1.
        dims: In any order. Negative ones count from the end, and none at all gives a copy.

    Raises:
        Error: For a dim that is out of range or given twice.

    Example:
        >>> samebits.flip(torch.tensor([[0, 1, 2], [3, 4, 5]]), (-1,)).tolist()
        [[2, 1, 0], [5, 4, 3]]
    """
    result: Array = call("flip", input, dims if type(dims) is tuple else _listed(dims))
    return result


def roll(
    input: Array, shifts: int | Sequence[int], dims: int | Sequence[int] | None = None
) -> Array:
    """A row-major copy with some dims rotated: result[…, (i + shift) mod size, …] = input[…, i, …].

    It takes any dtype, keeps every bit, and is differentiable to any order.

    Args:
        input: Of any shape.
        shifts: One for each of `dims`, of either sign. Those of a repeated dim add up.
        dims: Without them, one shift rotates all the elements in row-major order.

    Raises:
        Error: For a dim that is out of range, or the wrong number of shifts.

    Example:
        >>> samebits.roll(np.arange(5), 2).tolist()
        [3, 4, 0, 1, 2]
    """
    shifts = (shifts,) if type(shifts) is int else _listed(shifts)
    result: Array = call("roll", input, shifts, () if dims is None else _listed(dims))
    return result
