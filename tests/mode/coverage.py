"""docs/coverage.md, from the table itself."""

import textwrap

from samebits._lowerings.table import TABLE

_INTRODUCTION = """\
# What `reproducible()` covers

`tools/bazel run //tests/mode:update` writes this page from the table that the mode runs on. A name
is an ATen operator with all its overloads, in place and `out=` too. torch defines many others by
these on every device, such as `softmax`, `layer_norm`, `einsum`, `reshape`, `cross_entropy_loss`
and the `_foreach` operators. Those are covered if their parts are. **Any other operator is not
covered**, and neither is arithmetic in complex numbers or in floats of under 16 bits. What is
covered in float32 is covered [in bfloat16 and float16](half.md) too.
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


def page():
    parts = [_INTRODUCTION]
    for title, belongs in _SECTIONS.items():
        names = sorted(
            (name for name, rule in TABLE.items() if belongs(rule)), key=lambda n: (n.strip("_"), n)
        )
        parts.append(f"## {title}\n\n{textwrap.fill(' '.join(f'`{n}`' for n in names), 105)}\n")
    return "\n".join(parts)
