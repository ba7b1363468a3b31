"""From a file to a function. It needs no torch."""

import importlib
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError, Error

FORMAT = 1  # kModelFormat.
OUTPUT = "output"  # What the names of outputs start with.

_DEEPEST = 32


class Port(NamedTuple):
    """An input or an output of a model. A size that varies is None."""

    name: str
    dtype: str
    shape: tuple[int | None, ...]


def _ports(given: Any) -> tuple[Port, ...]:
    return tuple(
        Port(name.decode(errors="replace"), dtype, tuple(None if n < 0 else n for n in shape))
        for name, dtype, shape in given
    )


def _leaves(name: str, nest: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(nest, "_asdict"):  # torch names the fields of a named tuple.
        nest = nest._asdict()
    if isinstance(nest, Mapping | list | tuple):
        for key, each in nest.items() if isinstance(nest, Mapping) else enumerate(nest):
            yield from _leaves(f"{name}.{key}", each)
    elif nest is not None:
        yield name, np.asarray(nest) if isinstance(nest, np.generic) else nest


def _nest(leaves: list[tuple[list[str], Any]]) -> Any:
    """From each leaf's path. Positions that have no gap make a tuple."""
    if len(leaves) == 1 and not leaves[0][0]:
        return leaves[0][1]
    groups: dict[Any, list[Any]] = {}
    for path, leaf in leaves:
        key, *rest = path or [""]
        is_position = key.isascii() and key.isdigit() and len(key) < 10 and str(int(key)) == key
        groups.setdefault(int(key) if is_position else key, []).append((rest, leaf))
        if not path and len(groups[""]) > 1:
            raise BadValueError("Model: the names of the outputs do not make a nest")
    parts = {key: _nest(group) for key, group in groups.items()}
    return tuple(parts.values()) if list(parts) == list(range(len(parts))) else parts


class Model:
    """What `samebits.load` returns. Threads may share it.

    Attributes:
        inputs: Each one's `name`, `dtype` and `shape`, in the order of the C++ API.
        outputs: Likewise.
    """

    def __init__(self, path: Any, device: Any, memory_limit: int) -> None:
        like: Any = np.empty(0)
        if str(device) != "cpu":
            if str(device).partition(":")[0] != "cuda":
                raise BadValueError(f"load: device must be 'cpu' or 'cuda', got {device!r}")
            if not native.module().describe()["cuda"]:
                raise Error(
                    f"load: device is {device!r}, but there is no GPU that samebits can use"
                )
            like = importlib.import_module("torch").empty(1, device=device)
        self._run, *ports = native.module().load_model(os.fsencode(path), like, memory_limit)
        self.inputs, self.outputs = map(_ports, ports)
        self._parameters = list(dict.fromkeys(each.name.partition(".")[0] for each in self.inputs))
        self._paths = [each.name.split(".", _DEEPEST) for each in self.outputs]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """The outputs, as arrays or as tensors as the inputs are, in tuples and dicts."""
        if len(args) > len(self._parameters) or kwargs.keys() & self._parameters[: len(args)]:
            raise BadTypeError(f"Model: it takes each of {', '.join(self._parameters)} once")
        nests = dict(zip(self._parameters, args, strict=False)) | kwargs
        given = dict(leaf for name, nest in nests.items() for leaf in _leaves(name, nest))
        names = [each.name for each in self.inputs]
        extra = given.keys() - names
        if missing := [name for name in names if name not in given]:
            instead = f"; got {min(extra)!r}, which is no input" if extra else ""
            if isinstance(nests.get(missing[0]), Mapping | list | tuple):
                kind = type(nests[missing[0]]).__name__
                instead = f"; it must be a tensor or an array, got {kind}"
            raise BadTypeError(f"Model: the input {missing[0]!r} is missing{instead}")
        if extra:
            raise BadTypeError(f"Model: there is no input {min(extra)!r}")
        results = self._run(*(given[name] for name in names))
        nest = _nest(list(zip(self._paths, results, strict=True)))
        return nest[OUTPUT] if isinstance(nest, dict) and list(nest) == [OUTPUT] else nest
