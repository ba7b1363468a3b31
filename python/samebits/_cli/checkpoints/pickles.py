"""Reading a pickle as data.

A pickle is a program that names classes and functions, and calls them. Here no name is ever looked
up: each gets a stand-in, which only records how it was called and what was put into its result.
`value_of` then turns the records of well-known names into values, and any other into an `Object`.
"""

import itertools
import pickle
import re
import struct
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import PurePosixPath, PureWindowsPath
from typing import IO, Any, ClassVar

import numpy as np

from samebits._cli.checkpoints.values import Lazy, Name, Object, native

PLAIN = frozenset((str, bytes, int, float, bool, type(None)))

# Modules that have had other names, in some version of Python or of NumPy.
_RENAMED = {
    "__builtin__": "builtins",
    "copy_reg": "copyreg",
    "numpy._core.multiarray": "numpy.core.multiarray",
    "numpy._core.numeric": "numpy.core.numeric",
    "pathlib._local": "pathlib",
}
_DEEPEST_KEY = 6


class Record:
    """The result of a call in a pickle. What was called is a subclass, made for its name."""

    name: ClassVar[str]
    meanings: ClassVar["Meanings"]
    numbers: ClassVar[Iterator[int]]
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    state: Any
    entries: list[tuple[Any, Any]]
    elements: list[Any]
    number: int

    def __new__(cls, /, *args: Any, **keywords: Any) -> Any:
        if cls.name == "builtins.getattr" and isinstance(args[0], type):
            # A nested class, which must be a class here too.
            return cls.called(f"{name_of(args[0])}.{args[1]}")
        self = super().__new__(cls)
        self.args, self.keywords, self.state = args, keywords, None
        self.entries, self.elements, self.number = [], [], next(cls.numbers)
        return self

    def __call__(self, /, *args: Any) -> Any:
        return self.called("operator.call")(self, *args)

    @classmethod
    def called(cls, name: str) -> type["Record"]:
        """The stand-in for another name in the same pickle."""
        return type("Record", (cls,), {"name": name})

    def __hash__(self) -> int:
        return self.number  # Not an address, so that equal files give sets in one order.

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries.append((key, value))

    def extend(self, elements: Iterable[Any]) -> None:
        """Takes the elements of a list's subclass."""
        self.elements.extend(elements)


Meanings = Mapping[str, Callable[[Record], Any]]


# The unpickler in Python. The one in C allocates a table as long as any index that a file gives.
class Reader(pickle._Unpickler):
    """Loads one pickle. `meanings` says what the records of further names stand for."""

    def __init__(self, file: IO[bytes], meanings: Meanings) -> None:
        # Python 2 kept text and bytes in one type, which `bytes_of` recovers from this.
        super().__init__(file, encoding="utf-8", errors="surrogateescape")
        shared = {"meanings": {**_MEANINGS, **meanings}, "numbers": itertools.count()}
        self._base: type[Record] = type("Record", (Record,), shared)

    def load(self) -> Any:
        """The pickle's value, with a record for each object."""
        try:
            return super().load()
        except (EOFError, LookupError, struct.error) as error:
            raise ValueError("its pickle is damaged or cut short") from error

    def find_class(self, module: str, name: str) -> type[Record]:
        """Gives a stand-in, whatever the name."""
        return self._base.called(f"{_RENAMED.get(module, module)}.{name}")


def name_of(stand_in: Any) -> str:
    """The name in the pickle of a class, function or constant."""
    return str(stand_in.name)


def value_of(x: Any) -> Any:
    """What `x` stands for, at its top level: its parts may still be records, or lazy."""
    while isinstance(x, Lazy | Record):
        x = x.read() if isinstance(x, Lazy) else x.meanings.get(x.name, as_object)(x)
    if isinstance(x, type):
        return Name(name_of(x))
    if isinstance(x, bytearray):
        return bytes(x)
    if isinstance(x, set | frozenset):
        return Object("a set", _keyed((each, None) for each in x))
    return _keyed(x.items()) if type(x) is dict and not PLAIN.issuperset(map(type, x)) else x


def as_object(record: Record) -> Object:
    """All that was saved of an object. Its entries go by their keys, or else its attributes do."""
    has_attributes = type(record.state) is dict and not record.entries
    parts = _keyed(record.state.items() if has_attributes else record.entries)
    for name, part in ("args", record.args), ("kwargs", record.keywords), ("list", record.elements):
        if part:
            parts[Name(name)] = part
    if record.state is not None and not has_attributes:
        parts[Name("state")] = record.state
    return Object(record.name, parts)


def _keyed(entries: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """Entries by keys that are equal between files. Others, such as tensors, go by position."""
    keyed: dict[Any, Any] = {}
    for position, (key, value) in enumerate(entries):
        try:
            name = _key(key, _DEEPEST_KEY)
        except LookupError:
            name = Name(f"entry {position}")
            value = key, value
        if name in keyed:
            name, value = Name(f"entry {position}"), (key, value)
        keyed[name] = value
    return keyed


def _key(x: Any, depth: int) -> Any:
    if type(x) in PLAIN:
        return x
    if depth == 0 or _has_keys(x):  # Which may lead back to this one.
        raise LookupError
    x = value_of(x)
    if isinstance(x, np.ndarray):
        raise LookupError
    if isinstance(x, tuple | list):
        return tuple(_key(each, depth - 1) for each in x)
    if isinstance(x, dict):
        parts = sorted(f"{key!r}: {_key(each, depth - 1)!r}" for key, each in x.items())
        return Name(f"{getattr(x, 'kind', '')}({', '.join(parts)})")
    return x


def _has_keys(x: Any) -> bool:
    if isinstance(x, Record):
        return bool(x.entries) or x.name.endswith((".set", ".frozenset", ".Counter"))
    return isinstance(x, dict | set | frozenset)


def bytes_of(x: Any) -> bytes:
    """The bytes that `x` stands for, however the pickle's protocol spells them."""
    x = value_of(x)
    if isinstance(x, str):
        return x.encode("utf-8", "surrogateescape")
    return bytes(memoryview(x))


def _encoded(record: Record) -> Any:
    """Protocol 2, which torch writes, has no bytes, and spells them as text."""
    text, encoding = record.args
    return text.encode("latin1") if encoding == "latin1" else as_object(record)


def _mapping(record: Record) -> dict[Any, Any]:
    """Its attributes are left out: a state dict's are its layers' version numbers."""
    first = record.args[0] if record.args else ()
    given = first.items() if isinstance(first, dict) else first if isinstance(first, list) else ()
    return _keyed([*given, *record.entries])


def _array(dtype: Record, shape: Any, fortran: bool, data: Any) -> Any:
    code, order = dtype.args[0], dtype.state[1]
    if re.fullmatch(r"[biufcSU]\d+", code):
        strided = np.ndarray(shape, order + code, bytes_of(data), order="F" if fortran else "C")
        return native(strided)
    if isinstance(data, list):
        return Object("an array of objects", {Name("shape"): shape, Name("list"): data})
    # Records and dates, whose dtype is itself compared as an object.
    raw = np.frombuffer(bytes_of(data), np.uint8)
    parts = {"dtype": dtype, "shape": shape, "fortran": fortran, "bytes": raw}
    return Object("an array", {Name(name): part for name, part in parts.items()})


def _reconstructed(record: Record) -> Any:
    shape, dtype, fortran, data = record.state[-4:]
    return _array(dtype, shape, fortran, data)


def _from_buffer(record: Record) -> Any:
    data, dtype, shape, order = record.args[:4]
    if order == "K":  # Contiguous once its axes are permuted.
        return _array(dtype, shape, False, data).transpose(record.args[4])
    return _array(dtype, shape, order == "F", data)


def _scalar(record: Record) -> Any:
    dtype, data = record.args
    if dtype.args[0][0] not in "biufc":
        return as_object(record)
    return _array(dtype, (), False, data)[()]


_MEANINGS: Meanings = {
    "_codecs.encode": _encoded,
    "builtins.bytearray": lambda record: b"".join(map(bytes_of, record.args[:1])),
    "builtins.bytes": lambda record: b"".join(map(bytes_of, record.args[:1])),
    "builtins.complex": lambda record: complex(*record.args),
    "builtins.frozenset": lambda record: set(*record.args),
    "builtins.set": lambda record: set(*record.args),
    "collections.Counter": _mapping,
    "collections.OrderedDict": _mapping,
    "collections.defaultdict": _mapping,
    "numpy.core.multiarray._reconstruct": _reconstructed,
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "pathlib.PosixPath": lambda record: PurePosixPath(*record.args),
    "pathlib.WindowsPath": lambda record: PureWindowsPath(*record.args),
}
