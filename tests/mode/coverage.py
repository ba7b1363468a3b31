"""docs/coverage.md, from the table itself."""

import json
import textwrap
from pathlib import Path

from samebits._lowerings.table import FOR_COMPLEX, TABLE

COUNT = Path(__file__).with_name("opinfo_count.json")

_INTRODUCTION = """\
# What `reproducible()` covers

`tools/bazel run //tests/mode:update` writes this page from the table that the mode runs on. A name
is an ATen operator with all its overloads, in place and `out=` too. torch defines many others by
these on every device, such as `softmax`, `layer_norm`, `einsum`, `reshape`, `cross_entropy_loss`
and the `_foreach` operators. Those are covered if their parts are. **Any other operator is not
covered**, and neither is arithmetic in floats of under 16 bits. What is covered in float32 is
covered [in bfloat16 and float16](half.md) too, unless it factorizes a matrix or its result is
complex.
"""

_SECTIONS = {
    "Lowered onto our primitives": lambda r: r.run and not (r.moves or r.early),
    "Lowered before torch can break them up": lambda r: r.run and r.early,
    "Moved by torch, once we have rounded any number and settled the order of writes": (
        lambda r: r.run and r.moves
    ),
    "Passed through, since they only move data": lambda r: not r.run and r.moves,
    "Passed through for integers, and not covered for floats": lambda r: not r.run and r.integers,
}


def _listed(names):
    return textwrap.fill(" ".join(f"`{name}`" for name in names), 105)


def _count():
    found = json.loads(COUNT.read_bytes())
    total, left, wrong = found["operators"], found["left"], found["wrong"]
    covered = total - len(left) - len(wrong)
    text = (
        f"Of the {total} float32 operators in OpInfo, the database of torch {found['torch']}'s own"
        f" tests, **{covered} are covered, and {len(wrong) or 'none'} wrong**."
        " Covered means that every sample runs in strict mode and agrees with stock torch, forward"
        " and backward, in float32 and float64. `tools/bazel run //tests/mode:opinfo_count`"
        " [counts them](testing.md#counting-what-is-covered). These are left:"
    )
    parts = ["## How much of torch that is", textwrap.fill(text, 105), _listed(left)]
    return "\n\n".join([*parts, *([f"These are wrong: {_listed(wrong)}"] if wrong else [])]) + "\n"


def _in_order(names):
    return sorted(names, key=lambda name: (name.strip("_"), name))


def _complex():
    names = _in_order(name for name, rule in TABLE.items() if rule.complex or name in FOR_COMPLEX)
    text = "These take [complex64 and complex128](fourier.md), as do all that move data:"
    return f"## For complex numbers\n\n{text}\n\n{_listed(names)}\n"


def page():
    parts = [_INTRODUCTION, _count()]
    for title, belongs in _SECTIONS.items():
        names = _in_order(name for name, rule in TABLE.items() if belongs(rule))
        parts.append(f"## {title}\n\n{_listed(names)}\n")
    return "\n".join([*parts, _complex()])
