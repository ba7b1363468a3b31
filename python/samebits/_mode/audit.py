"""The record of one run, and its file. Users keep those: docs/reproducible.md gives the format."""

import dataclasses
import itertools
import json
import os
from pathlib import Path
from typing import Any, NamedTuple

_FORMAT = "samebits audit"
_VERSION = 1


class Gap(NamedTuple):
    """Something that stock torch ran: an operator, any dtype or option at fault, and the caller."""

    operator: str
    detail: str
    source: str

    def __str__(self) -> str:
        return (
            " ".join(filter(None, (self.operator, "is not covered", self.detail)))
            + f" ({self.source})"
        )


class Step(NamedTuple):
    """One operator, its caller, and the fingerprints of what went in and what came out."""

    operator: str
    source: str
    inputs: str
    result: str


@dataclasses.dataclass(repr=False)
class Audit:
    """What `audit` found.

    Attributes:
        result: What the function returned.
        gaps: Each `(operator, detail, source)` that is not covered, once.
        steps: Each `(operator, source, inputs, result)` in order, with two fingerprints.
    """

    result: Any = None
    gaps: list[Gap] = dataclasses.field(default_factory=list)
    steps: list[Step] = dataclasses.field(default_factory=list)

    def __repr__(self) -> str:
        summary = f"operators: {len(self.steps)}, gaps: {len(self.gaps)}"
        return "\n".join([summary, *map(str, self.gaps)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the gaps and the steps as JSON, for `python -m samebits diff`."""
        lists = {key: [each._asdict() for each in getattr(self, key)] for key in ("gaps", "steps")}
        Path(path).write_text(
            json.dumps({"format": _FORMAT, "version": _VERSION} | lists, indent=1)
        )


def load(path: str) -> Audit:
    """Reads what `save` wrote."""
    saved = json.loads(Path(path).read_bytes())
    if not isinstance(saved, dict) or saved.get("format") != _FORMAT:
        raise ValueError("it is JSON, but not an audit")
    if saved.get("version") != _VERSION:
        raise ValueError(f"it is an audit of version {saved.get('version')!r}, and not {_VERSION}")
    try:
        audit = Audit(
            None, [Gap(**each) for each in saved["gaps"]], [Step(**each) for each in saved["steps"]]
        )
    except (KeyError, TypeError):
        raise ValueError("it is an audit whose gaps or steps lack their fields") from None
    if not all(isinstance(field, str) for each in (*audit.gaps, *audit.steps) for field in each):
        raise ValueError("it is an audit with a field that is not a string")
    return audit


def parting(audits: tuple[Audit, Audit], names: tuple[str, str]) -> str | None:
    """Where two runs first differ, if they do."""
    for number, (a, b) in enumerate(itertools.zip_longest(audits[0].steps, audits[1].steps), 1):
        if a is None or b is None or a.operator != b.operator:
            sides = (
                f"{name} has ended"
                if step is None
                else f"{name} has {step.operator} ({step.source})"
                for name, step in zip(names, (a, b), strict=True)
            )
            return f"the runs take different paths at operator {number}: {', and '.join(sides)}"
        where = f"the runs part at operator {number}, {a.operator} ({a.source})"
        if a.inputs != b.inputs:
            return f"{where}: its inputs differ, though no earlier result does"
        if a.result != b.result:
            is_gap = any((gap.operator, gap.source) == a[:2] for gap in audits[0].gaps)
            return f"{where}: its results differ" + (", and it is not covered" if is_gap else "")
    return None
