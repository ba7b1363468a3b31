"""Where two runs part, by their logs."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from samebits._cli.runs.logs import Log, Member, Step, members

_MOST_NAMES = 20


class Parting(NamedTuple):
    """The first step at which two logs do not agree.

    Attributes:
        is_an_end: Whether one of them merely lacks the step.
        step: Its number.
        agreed: The last step that was compared before it, or 0.
        report: What to tell the user.
    """

    is_an_end: bool
    step: int
    agreed: int
    report: str

    def advice(self) -> str:
        """How to get from the step to the operator."""
        steps = f"{self.agreed + 1}-{self.step}" if self.agreed + 1 < self.step else self.step
        return (
            f"to find the operator, repeat each run with `samebits run --audit {steps} FILE`, and"
            " give the two files to `samebits diff`"
        )


def _parameters(a: Step, b: Step) -> Iterator[str]:
    """Those that differ. A wrapper such as DistributedDataParallel changes all of their names."""
    if a.parameters.keys() == b.parameters.keys():
        return (name for name, each in a.parameters.items() if each != b.parameters[name])
    pairs = zip(a.parameters.items(), b.parameters.values(), strict=True)
    return (name for (name, ours), theirs in pairs if ours != theirs)


def compare_steps(a: Step, b: Step, member: Member, agreed: int) -> Parting | None:
    """How two lines for the same step differ, if they do."""
    counts = len(a.parameters), len(b.parameters)
    if counts[0] != counts[1]:
        text = f"{a.optimizer} has {counts[0]} parameters, against {b.optimizer}'s {counts[1]}"
    elif names := list(_parameters(a, b)):
        text = f"{len(names)} of {a.optimizer}'s {counts[0]} parameters differ"
        if len(names) > _MOST_NAMES:
            names[_MOST_NAMES:] = [f"and {len(names) - _MOST_NAMES} more"]
        text = "\n  ".join([text, *names])
    else:
        return None
    return Parting(False, a.step, agreed, f"the runs part at {member.at(a.step)}: {text}")


def ending(name: str, member: Member, step: int, agreed: int) -> Parting:
    """That a run lacks a step which the other has."""
    same = f", and is the same up to step {agreed}" if agreed else ""
    return Parting(True, step, agreed, f"{name} ends before {member.at(step)}{same}")


def _flat(header: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in header.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            flat[key] = value
    return flat


def compare_headers(a: dict[str, Any], b: dict[str, Any]) -> list[str]:
    """The lines of a report, or none if the headers are the same or one was cut off."""
    sides = _flat(a), _flat(b)

    def shown(key: str) -> list[str]:
        return [json.dumps(each[key]) if key in each else "absent" for each in sides]

    lines = [
        "  {}: {} against {}".format(key, *values)
        for key in sides[0] | sides[1]
        if len(set(values := shown(key))) > 1
    ]
    return ["the headers differ:", *lines] if a and b and lines else []


class Comparison(NamedTuple):
    """Of two runs: where they part, how many steps were the same, and how the headers differ."""

    parting: Parting | None
    same: int
    headers: list[str]


def _compare_logs(paths: list[Path], names: tuple[str, str], member: Member) -> Comparison:
    """A file that does not exist stands for a process that took no step."""
    logs = [Log(path) if path.exists() else None for path in paths]
    headers = compare_headers(*(log.header if log else {} for log in logs))
    shared = math.lcm(*(log.every for log in logs if log))
    streams = [
        (each for each in (log.steps() if log else ()) if not each.step % shared) for log in logs
    ]
    same = 0
    while True:
        a, b = (next(stream, None) for stream in streams)
        agreed = same * shared
        if a is None or b is None:
            shorter = names[a is not None]
            parting = None if a is b else ending(shorter, member, agreed + shared, agreed)
            return Comparison(parting, same, headers)
        if parting := compare_steps(a, b, member, agreed):
            return Comparison(parting, same, headers)
        same += 1


def compare_runs(a: Path, b: Path, names: tuple[str, str]) -> Comparison:
    """Compares two logs, and those of the other ranks beside them, to the earliest parting."""
    for path in (a, b):
        Log(path)  # Which raises unless it is one.
    everyone = sorted({*members(a), *members(b)})
    found = [_compare_logs([member.file(a), member.file(b)], names, member) for member in everyone]
    # A rank that stops brings the others to an end, so a difference counts before any end.
    parted = [each for each in found if each.parting]
    first = min(parted, key=lambda each: (each.parting or ())[:2], default=found[0])
    return first._replace(same=sum(each.same for each in found))
