"""Unmodified PyTorch code on samebits."""

import contextlib
import importlib
from collections.abc import Callable, Iterator
from typing import Any

from samebits._audit import Audit
from samebits._errors import BadTypeError, Error


def _inside(name: str, strict: bool, record: Audit | None) -> Any:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"{name}: torch is not installed") from error
    from samebits._mode.patches import inside

    return inside(strict, record)


@contextlib.contextmanager
def reproducible(*, strict: bool = True) -> Iterator[None]:
    """Runs torch's operators on samebits, so that a model gives the same bits everywhere.

    It covers forward, backward, initialisation, sampling, and the steps of torch's SGD, Adam and
    AdamW, in float32 and float64. It holds for the calling thread, and serves as a decorator too.
    docs/reproducible.md has its limits.

    Args:
        strict: Whether an operator, dtype or option that is not covered is an error. If not, torch
            runs it, with one warning for each.

    Raises:
        Error: For what is not covered, with its name and the line that called it.

    Example:
        >>> with samebits.reproducible():
        ...     model = torch.nn.Sequential(torch.nn.Linear(300, 50), torch.nn.GELU())
        ...     x = torch.randn(8, 300)
        ...     torch.equal(model(x)[3], model(x[3]))
        True
    """
    with _inside("reproducible", strict, None):
        yield


def audit(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Audit:
    """Calls `fn(*args, **kwargs)` once as under `reproducible`, but lets torch fill every gap.

    Returns:
        An object with the function's `result`, its `gaps`, and the `steps` that hold a fingerprint
        for each operator. Printing it lists the gaps. Its `save(path)` writes a file, and
        `python -m samebits diff` on two of those names the first operator at which they part.

    Example:
        >>> report = samebits.audit(lambda x: x.lgamma().exp(), torch.ones(3))
        >>> [gap.operator for gap in report.gaps]
        ['aten.lgamma']
    """
    if not callable(fn):
        raise BadTypeError(f"audit: fn must be callable, got {type(fn).__name__}")
    record = Audit()
    with _inside("audit", False, record):
        record.result = fn(*args, **kwargs)
    return record
