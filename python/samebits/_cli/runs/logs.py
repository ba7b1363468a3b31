"""The log of a run's steps. Users keep these files: docs/logs.md gives the format."""

import glob
import itertools
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from samebits._core.errors import Error

_FORMAT = "samebits log"
_VERSION = 1
_OPENING = json.dumps({"format": _FORMAT})[:-1].encode()
_LONGEST_HEADER = 1 << 24
_FINGERPRINT = re.compile("[0-9a-f]{16}")


class Member(NamedTuple):
    """One process of a run: its rank, and its place among those of that rank that take steps."""

    rank: int = 0
    process: int = 1

    def file(self, first: str | Path) -> Path:
        """Its own file, beside that of the first member."""
        path = Path(first)
        rank = f".rank{self.rank}" if self.rank else ""
        process = f".process{self.process}" if self.process > 1 else ""
        return path.with_name(f"{path.stem}{rank}{process}{path.suffix}")

    def at(self, step: int) -> str:
        """Such as "step 18 of rank 1"."""
        process = f" of process {self.process}" if self.process > 1 else ""
        return f"step {step}{process}" + (f" of rank {self.rank}" if self.rank else "")


def members(first: str | Path) -> list[Member]:
    """The first member, and those that have a file beside its own."""
    path = Path(first)
    numbers = r"(?:\.rank([1-9][0-9]*))?(?:\.process([2-9]|[1-9][0-9]+))?"
    pattern = re.compile(re.escape(path.stem) + numbers + re.escape(path.suffix))
    found = {Member()}
    for each in path.parent.glob(f"{glob.escape(path.stem)}.*"):
        if match := pattern.fullmatch(each.name):
            found.add(Member(int(match[1] or 0), int(match[2] or 1)))
    return sorted(found)


class Step(NamedTuple):
    """One line: the step's number, the optimizer's class, and each parameter's fingerprint."""

    step: int
    optimizer: str
    parameters: dict[str, str]

    def line(self) -> str:
        """As it stands in the file."""
        return json.dumps(self._asdict()) + "\n"


def header_line(header: dict[str, Any]) -> str:
    """The first line of a file."""
    return json.dumps({"format": _FORMAT, "version": _VERSION} | header) + "\n"


def _first_line(path: Path) -> bytes:
    with path.open("rb") as file:
        start = file.read(8)
        return start + file.readline(_LONGEST_HEADER) if b"{" in start[:4] else start


def _value(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def is_log(path: Path) -> bool:
    """Whether a file opens as a log does. A kill before the first step leaves an empty one."""
    if not path.is_file():
        return False
    line = _first_line(path)
    if _OPENING.startswith(line[: len(_OPENING)]):
        return True
    return isinstance(header := _value(line), dict) and header.get("format") == _FORMAT


def _is_step(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and [type(value.get(key)) for key in Step._fields] == [int, str, dict]
        and all(
            isinstance(each, str) and _FINGERPRINT.fullmatch(each)
            for each in value["parameters"].values()
        )
    )


class Log:
    """A file to read, a line at a time.

    Attributes:
        path: Where it is.
        header: Its first line, or nothing if that was cut off.
        every: How many steps lie between two of its lines.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        if not is_log(path):
            raise self._unreadable("it is not a log" if path.exists() else "there is no such file")
        self.header: dict[str, Any] = next((value for _, value in self._lines()), {})
        self.every: int = self.header.get("every", 1)
        if self.header and (version := self.header.get("version")) != _VERSION:
            raise self._unreadable(f"it is a log of version {version!r}, and not {_VERSION}")
        if type(self.every) is not int or self.every < 1:
            raise self._unreadable(f"its `every` must be a positive integer, got {self.every!r}")

    def _unreadable(self, cause: str) -> Error:
        return Error(f"cannot read {self.path}: {cause}")

    def _lines(self) -> Iterator[tuple[int, Any]]:
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if isinstance(value := _value(line), dict):
                    yield number, value
                elif line.strip() and line.endswith(b"\n"):  # Or else a kill has cut it off.
                    raise self._unreadable(f"line {number} is not a JSON object")

    def steps(self) -> Iterator[Step]:
        """Each in turn."""
        later = itertools.islice(self._lines(), 1, None)
        lines = (line for line in later if not line[1].keys().isdisjoint(Step._fields))
        for count, (number, value) in enumerate(lines, 1):
            if not _is_step(value):
                raise self._unreadable(f"line {number} is not a step with its fingerprints")
            if value["step"] != count * self.every:
                raise self._unreadable(
                    f"line {number} has step {value['step']}, where {count * self.every} is due"
                )
            yield Step(*(value[key] for key in Step._fields))
