"""One list of calls, with seeded inputs, that drives the selftest and every parity test.

Each family of operators has a module here that lists its cases, and a file in golden/ with the
fingerprint of each case's result. A test fails if an operator of the core has no case.
"""

import functools
import importlib
import json
from pathlib import Path

from samebits._catalogue.case import Case, OnHost

__all__ = ["FAMILIES", "Case", "OnHost", "cases", "golden", "golden_file"]

FAMILIES = (
    "attention",
    "bags",
    "channels",
    "closeness",
    "convolution",
    "distances",
    "elementwise",
    "factorizations",
    "formulas",
    "fourier",
    "halves",
    "matmul",
    "memory",
    "optimizers",
    "programs",
    "random",
    "ranges",
    "rearrange",
    "recurrent",
    "reductions",
    "rows",
    "sampling",
    "scatter",
    "selection",
    "special",
    "windows",
)


@functools.cache
def cases(*families: str) -> tuple[Case, ...]:
    """Those of some families, or of all."""
    modules = [importlib.import_module(f"{__name__}.{name}") for name in families or FAMILIES]
    return tuple(case for module in modules for case in module.cases())


def golden_file(family: str) -> Path:
    """Where a family's fingerprints are."""
    return Path(__file__).with_name("golden") / f"{family}.json"


@functools.cache
def golden() -> dict[str, str]:
    """The fingerprint of each case's result under numerics version 1, by the case's name."""
    tables = [json.loads(golden_file(family).read_bytes()) for family in FAMILIES]
    return {name: value for table in tables for name, value in table.items()}
