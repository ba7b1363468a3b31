"""Compares two checkpoints, tensor by tensor, two logs, step by step, or two audits."""

import collections
import dataclasses
import filecmp
import sys
from pathlib import Path
from typing import Any

import numpy as np

from samebits._cli.checkpoints import files, folders
from samebits._cli.checkpoints.values import Opaque, reading
from samebits._cli.pairing import Found, Pair, Place, Walk, may_hold_tensors
from samebits._cli.runs import comparing, logs
from samebits._core.errors import Error
from samebits._mode import audit
from samebits.testing._comparing import Rule, differs

_SAME, _DIFFERENT, _TROUBLE = 0, 1, 2

# Of values other than tensors, in one file. Two seeds differ in 624 numbers, and two tokenizers in
# many thousands.
_MOST_REPORTS = 20
_RULE = Rule("diff")


def _differences(pair: Pair) -> list[str | None]:
    """A report if the pair differs, None if it counts as one of the same, or else nothing."""
    a, b = pair.a, pair.b
    if pair.found is not Found.LEAVES:
        return [pair.text]
    if isinstance(a, Opaque):
        return [None if filecmp.cmp(a.path, b.path, shallow=False) else "its bytes differ"]
    if type(a) is type(b) and type(a) in (int, float) and a == b != 0:  # For a large JSON file.
        return [None]
    return [str(each) if differs(each) else None for each in _RULE.findings(a, b)]


@dataclasses.dataclass
class _Report:
    """Prints differences as they are found, and at the end what was not compared."""

    only_tensors: bool
    same: int = 0
    different: int = 0
    same_tensors: int = 0
    different_tensors: int = 0
    troubles: int = 0
    others: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    left_out: dict[str, list[str]] = dataclasses.field(default_factory=dict)

    def leave_out(self, what: object, why: str) -> None:
        self.left_out.setdefault(why, []).append(str(what) or "the file")

    def take(self, pair: Pair) -> None:
        if pair.found is Found.TROUBLE:
            self.troubles += 1
            _complain(pair.text)
        elif pair.found is Found.SKIPPED:
            self.leave_out(pair.place, "hidden, or neither a file nor a folder of its own")
        elif pair.found is Found.NOTES:
            parts = Walk(("", "")).pairs(pair.a, pair.b, pair.place)
            if any(any(_differences(part)) for part in parts):
                self.leave_out(pair.place, "metadata or attributes, which differ")
        else:
            for report in _differences(pair):
                self._count(pair, report)

    def _count(self, pair: Pair, report: str | None) -> None:
        if report is None:
            is_tensor = isinstance(pair.a, np.ndarray)
            self.same_tensors += is_tensor
            self.same += is_tensor or not self.only_tensors
            return
        if may_hold_tensors(pair.a) or may_hold_tensors(pair.b):
            self.different_tensors += 1
        elif self.only_tensors:
            what = "of unknown format" if isinstance(pair.a, Opaque) else "not a tensor"
            self.leave_out(pair.place, f"{what}, and different")
            return
        else:
            self.others[pair.place.file] += 1
            if self.others[pair.place.file] > _MOST_REPORTS:
                report = None
        self.different += 1
        if report:
            print(_at(pair.place, report))

    def finish(self) -> int:
        for file, count in self.others.items():
            if count > _MOST_REPORTS:
                print(_at(Place(file), f"{count - _MOST_REPORTS} more differ, and are not tensors"))
        for why, names in self.left_out.items():
            if len(names) > _MOST_REPORTS:
                names[_MOST_REPORTS:] = [f"and {len(names) - _MOST_REPORTS} more"]
            print(f"not compared ({why}):", *names, sep="\n  ")
        if self.different and self.same_tensors and not (self.different_tensors or self.troubles):
            print(f"no tensor differs, of {self.same_tensors}: --tensors compares those alone")
        unread = f", {self.troubles} not read" if self.troubles else ""
        print(f"{self.same} same, {self.different} different{unread}")
        return _TROUBLE if self.troubles else _DIFFERENT if self.different else _SAME


def _at(place: Place, text: str) -> str:
    return f"{place}: {text}" if any(place) else text


def _complain(text: str) -> None:
    print(f"diff: {text.removeprefix('diff: ')}", file=sys.stderr)


def _load(name: str) -> Any:
    path = Path(name)
    with reading(name):
        if name and path.is_dir():
            return folders.load(path)
        try:
            return files.load(path)
        except files.JsonFileError:
            saved = files.load_json(path)
        return files.load_sharded(path, saved) if files.is_index(saved) else audit.load(name)


def _diff_audits(first: Any, second: Any, names: tuple[str, str]) -> int:
    for name, each in zip(names, (first, second), strict=True):
        if not isinstance(each, audit.Audit):
            raise Error(f"{name} is a checkpoint, which cannot be compared with an audit")
    parting = audit.parting((first, second), names)
    print(parting or f"{len(first.steps)} operators, all the same")
    return _DIFFERENT if parting else _SAME


def _is_log(name: str) -> bool:
    with reading(name):
        return logs.is_log(Path(name)) and Path(name).stat().st_size > 0


def _diff_logs(a: str, b: str) -> int:
    parting, same, headers = comparing.compare_runs(Path(a), Path(b), (a, b))
    if parting is None and same == 0:
        raise Error(f"found no step that both {a} and {b} have")
    print(parting.report if parting else f"{same} steps, all the same", *headers, sep="\n")
    ranks = logs.Log(Path(a)).header.get("ranks")
    present = {member.rank for member in logs.members(a)}
    if isinstance(ranks, int) and len(present) < ranks:
        print(f"only {len(present)} of the {ranks} ranks have a log beside {a}")
    if parting is not None and not parting.is_an_end:
        print(parting.advice())
    return _DIFFERENT if parting else _SAME


def _diff_checkpoints(loaded: list[Any], names: tuple[str, str], only_tensors: bool) -> int:
    report = _Report(only_tensors)
    are_folders = [isinstance(each, folders.Folder) for each in loaded]
    if sum(are_folders) == 1:
        side = are_folders.index(True)
        folder, file = loaded[side], Path(names[1 - side]).name
        with reading(names[side]):
            chosen = file if file in folder.entries else folder.weights()
        loaded[side] = folder.entries.pop(chosen)
        for name in folder.entries:
            report.leave_out(Place(name), f"beside {chosen} in {names[side]}")
    for pair in Walk(names).pairs(loaded[0], loaded[1], Place()):
        report.take(pair)
        del pair  # Before the next tensors are read.
    status = report.finish()
    if status == _SAME and report.same == 0 and (only_tensors or all(are_folders)):
        raise Error(f"found no tensor in {names[0]} and {names[1]}")
    return status


def diff(a: str, b: str, only_tensors: bool = False) -> int:
    """Prints how `a` differs from `b`, and returns what the Unix diff would."""
    try:
        if _is_log(a) or _is_log(b):
            return _diff_logs(a, b)
        loaded = [_load(a), _load(b)]
        if any(isinstance(each, audit.Audit) for each in loaded):
            return _diff_audits(loaded[0], loaded[1], (a, b))
        return _diff_checkpoints(loaded, (a, b), only_tensors)
    except Exception as error:  # Left to Python, it would exit with 1, which reports a difference.
        _complain(str(error) or type(error).__name__)
        return _TROUBLE
