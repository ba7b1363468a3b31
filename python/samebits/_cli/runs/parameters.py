"""The names and the fingerprints of an optimizer's parameters, as a log has them."""

import gc
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import Module
from torch.utils.weak import WeakIdKeyDictionary

from samebits._core import dtypes
from samebits._core.fingerprint import fingerprint
from samebits._core.shards import local

# Words to a row. Being prime, it keeps the rows from lining up with a tensor's own.
_WIDTH = 1021
_ROW_BYTES = 8 * _WIDTH
# Few enough to be in a core's cache still, when they are added for the second time.
_ROWS_TO_A_THREAD = 64
# Each goes through all of Python's objects, and a program may make an optimizer for every step.
_MOST_SEARCHES = 32


def _bytes_of(param: Any) -> Tensor:
    """In row-major order, and aligned for words."""
    tensor = param.detach().to_dense().resolve_conj().resolve_neg().contiguous()
    data: Tensor = tensor.as_strided((tensor.numel(),), (1,)).view(torch.uint8)
    return data.clone() if data.storage_offset() % 8 else data


def _summary(data: Tensor) -> Tensor:
    """The bytes of the rows' sums, of the columns' sums, and of what fills no row."""
    whole = len(data) // _ROW_BYTES * _ROW_BYTES
    if whole == 0:
        return data
    words = data[:whole].view(torch.int64).view(-1, _WIDTH)
    height = _ROWS_TO_A_THREAD * torch.get_num_threads() if data.is_cpu else len(words)
    rows, columns = [], []
    for band in torch.split(words, height):
        columns.append(band.sum(0))
        rows.append(band.sum(1))
    total = torch.stack(columns).sum(0) if len(columns) > 1 else columns[0]
    return torch.cat([torch.cat([*rows, total]).view(torch.uint8), data[whole:]])


def fingerprints(params: list[Tensor]) -> list[str]:
    """Sixteen hex digits for each, as docs/logs.md defines them.

    SHA-256 of all the bytes would take a fifth of a small step on a CPU, and longer than the step
    on a GPU. Sums of integers are exact on any device, and leave it a thousandth of them.
    """
    shards = [local(each) for each in params]
    summaries = [_summary(_bytes_of(each)) for each in shards]  # A GPU does all before we wait.
    return [
        fingerprint([dtypes.name_of(each.dtype), list(each.shape), np.from_dlpack(summary.cpu())])[
            :16
        ]
        for each, summary in zip(shards, summaries, strict=True)
    ]


def _outermost_modules() -> list[Module]:
    modules = [
        each
        for each in gc.get_objects()
        if issubclass(type(each), Module) and "_modules" in vars(each)  # Or it is being built.
    ]
    inner = {id(child) for module in modules for child in Module.children(module)}
    return [module for module in modules if id(module) not in inner]


class Names:
    """An optimizer seldom knows its parameters' names, so they are looked for in the modules."""

    def __init__(self) -> None:
        self._known: Any = WeakIdKeyDictionary()
        self._searches = 0

    def _search(self, params: list[Tensor]) -> None:
        wanted = {id(each) for each in params}
        holders = [
            (type(module).__name__, names)
            for module in _outermost_modules()
            if (
                names := {
                    id(param): name
                    for name, param in Module.named_parameters(module)
                    if id(param) in wanted
                }
            )
        ]
        # The order of Python's objects may vary, and must not matter.
        holders.sort(key=lambda each: (-len(each[1]), each[0], list(each[1].values())))
        is_one = not holders or all(names.keys() <= holders[0][1].keys() for _, names in holders)
        for param in params:
            found = (
                names[id(param)] if is_one else f"{kind}.{names[id(param)]}"
                for kind, names in holders
                if id(param) in names
            )
            self._known.setdefault(param, next(found, ""))

    def of(self, groups: list[dict[str, Any]]) -> dict[str, Tensor]:
        """The groups' parameters in order. One with no name, or a repeated one, has its place."""
        params = [param for group in groups for param in group["params"]]
        for group in groups:
            for param, name in zip(group["params"], group.get("param_names", ()), strict=False):
                self._known[param] = name
        if self._searches < _MOST_SEARCHES and not all(each in self._known for each in params):
            self._searches += 1
            self._search(params)
        named: dict[str, Tensor] = {}
        for place, param in enumerate(params):
            name = self._known.get(param, "")
            named[name if name and name not in named else f"{name}#{place}"] = param
        return named
