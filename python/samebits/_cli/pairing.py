"""Walking two checkpoints side by side."""

import dataclasses
import enum
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any, NamedTuple

import numpy as np

from samebits._cli.checkpoints import folders
from samebits._cli.checkpoints.pickles import PLAIN, value_of
from samebits._cli.checkpoints.values import (
    Annotated,
    Object,
    Opaque,
    ReadError,
    printable,
    reading,
)
from samebits._core import dtypes

_NOT_VALUES = folders.Folder, Opaque, dict, list, tuple


class Place(NamedTuple):
    """Where a value lies: its file within the folder, if it is in one, and the keys within that."""

    file: str = ""
    keys: str = ""

    def __str__(self) -> str:
        return printable(self.file) + self.keys

    def at(self, key: Any) -> "Place":
        """The place of a part."""
        return Place(self.file, f"{self.keys}[{key!r}]")


class Found(enum.Enum):
    """What the walk came to."""

    LEAVES = enum.auto()  # Two values with no parts, yet to be compared.
    MISMATCH = enum.auto()  # A difference of form. The values are those that it leaves unpaired.
    NOTES = enum.auto()  # Two sets of metadata or attributes.
    SKIPPED = enum.auto()
    TROUBLE = enum.auto()


class Pair(NamedTuple):
    """One step of the walk."""

    found: Found
    place: Place
    a: Any = None
    b: Any = None
    text: str = ""


@dataclasses.dataclass
class Walk:
    """Yields pairs, and holds on to no tensor once its pair has been taken."""

    sides: tuple[str, str]
    # Objects may refer to each other in circles. The values keep the ids in the keys from reuse.
    _met: dict[tuple[int, int], Any] = dataclasses.field(default_factory=dict)

    def pairs(self, first: Any, second: Any, place: Place) -> Iterator[Pair]:
        """All that there is to say of two values."""
        if type(first) in PLAIN and type(second) in PLAIN:
            yield Pair(Found.LEAVES, place, first, second)
            return
        ids = id(first), id(second)
        if ids in self._met:
            return
        try:
            (a, notes_a), (b, notes_b) = self._read(first, 0, place), self._read(second, 1, place)
        except ReadError as error:
            yield Pair(Found.TROUBLE, place, text=str(error))
            return
        self._met[ids] = first, second
        if notes_a or notes_b:
            yield Pair(Found.NOTES, place, notes_a, notes_b)
        if isinstance(a, folders.Folder) and isinstance(b, folders.Folder):
            yield from self._folders(a, b, place.file and f"{place.file}/")
        elif isinstance(a, dict) and isinstance(b, dict):
            if _kind(a) != _kind(b):
                yield Pair(Found.MISMATCH, place, text=f"{_kind(a)}, expected {_kind(b)}")
            if place.keys.endswith("['best_k_models']"):
                a, b = _by_file_name(a), _by_file_name(b)
            for key in b | a:
                if key in a and key in b:
                    yield from self.pairs(a[key], b[key], place.at(key))
                else:
                    only = f"only in {self.sides[key in b]}"
                    yield Pair(Found.MISMATCH, place.at(key), a.get(key), b.get(key), only)
        elif isinstance(a, list | tuple) and isinstance(b, list | tuple):
            if len(a) != len(b):
                lengths = f"length {len(a)}, expected {len(b)}"
                yield Pair(Found.MISMATCH, place, a[len(b) :], b[len(a) :], lengths)
            for key, (x, y) in enumerate(zip(a, b, strict=False)):
                yield from self.pairs(x, y, place.at(key))
        elif _kind(a) != _kind(b) and (isinstance(a, _NOT_VALUES) or isinstance(b, _NOT_VALUES)):
            yield Pair(Found.MISMATCH, place, a, b, f"{_kind(a)}, expected {_kind(b)}")
        else:
            yield Pair(Found.LEAVES, place, a, b)
        # A container that is saved twice counts twice. Objects can have too many paths for that.
        if not isinstance(a, Object):
            del self._met[ids]

    def _read(self, x: Any, side: int, place: Place) -> tuple[Any, Any]:
        file = Path(self.sides[side], place.file)
        with reading(f"{place.keys} in {file}" if place.keys else file):
            x = value_of(x)
            return (value_of(x.value), x.notes) if isinstance(x, Annotated) else (x, {})

    def _folders(self, a: folders.Folder, b: folders.Folder, prefix: str) -> Iterator[Pair]:
        for name in sorted({*a.skipped, *b.skipped}):
            yield Pair(Found.SKIPPED, Place(prefix + name))
        for ours, theirs in folders.paired(a, b):
            place = Place(f"{prefix}{ours or theirs}")
            x, y = a.entries.get(ours or ""), b.entries.get(theirs or "")
            if ours and theirs:
                yield from Walk(self.sides).pairs(x, y, place)
            else:
                yield Pair(Found.MISMATCH, place, x, y, f"only in {self.sides[ours is None]}")


def may_hold_tensors(x: Any) -> bool:
    """Whether there is an array in `x`, or something that cannot be read."""
    return any(
        pair.found is Found.TROUBLE or isinstance(pair.a, np.ndarray)
        for pair in Walk(("", "")).pairs(x, x, Place())
    )


def _by_file_name(scores: dict[Any, Any]) -> dict[Any, Any]:
    """Lightning keeps its best scores, as tensors, under paths that start with the run's folder."""
    renamed = {PureWindowsPath(str(key)).name: score for key, score in scores.items()}
    return renamed if len(renamed) == len(scores) else scores


def _kind(x: Any) -> str:
    if isinstance(x, Object):
        return printable(x.kind)
    if isinstance(x, np.ndarray):
        return f"a tensor of {dtypes.name_of(x.dtype)}"
    names = {dict: "a mapping", folders.Folder: "a folder", Opaque: "a file of unknown format"}
    return names.get(type(x), type(x).__name__)
