"""Unmodified PyTorch code on samebits."""

import contextlib
import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from samebits._core import native
from samebits._core.errors import BadTypeError, Error
from samebits._mode.audit import Audit
from samebits._mode.state import LOCK, THREAD, Block

Function = TypeVar("Function", bound=Callable[..., Any])


@functools.cache
def import_blocks(name: str) -> Any:
    """The module that enters and leaves blocks, and needs torch."""
    with LOCK:  # A fork in the middle of an import would leave the child half a module.
        try:
            importlib.import_module("torch")
        except ImportError as error:
            raise Error(f"{name}: torch is not installed") from error
        return importlib.import_module("samebits._mode.blocks")


class _Block(contextlib.AbstractContextManager[None]):
    def __init__(self, strict: bool, record: Audit | None = None) -> None:
        self._strict = strict
        self._record = record
        self._entered: dict[Block, None] = {}

    def __enter__(self) -> None:
        blocks = import_blocks("reproducible" if self._record is None else "audit")
        block = blocks.new(self._strict, self._record)
        self._entered[block] = None
        try:
            blocks.enter(block)
        except BaseException as error:
            self.__exit__(type(error), error, None)
            raise

    def _leave(self, kind: object, *_: object) -> None:
        entered = list(self._entered)
        for block in ([each for each in entered if each.siblings is THREAD.blocks] or entered)[-1:]:
            import_blocks("reproducible").leave(block, has_failed=kind not in (None, GeneratorExit))
            del self._entered[block]

    # Ctrl-C can stop a Python function before its first line.
    __exit__: Any = native.module().insistent(_leave)

    def __call__(self, function: Function) -> Function:
        """Runs a function inside a block, or a generator from each resumption to its `yield`."""
        import_blocks("reproducible")
        from samebits._torch.private import context_decorator

        if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
            raise BadTypeError(
                "reproducible: a block holds for a whole thread, so it cannot decorate an async"
                " function; put `with` around the parts that do not await"
            )
        wrapped: Function = context_decorator(lambda: _Block(self._strict), function)
        return wrapped


def reproducible(*, strict: bool = True) -> _Block:
    """Runs torch's operators on samebits, so that a model gives the same bits everywhere.

    It covers forward, backward, initialisation, sampling, and the steps of torch's dense
    optimizers, in float32, float64, bfloat16 and float16, and under autocast. It holds for the
    calling thread, and serves as a decorator too; `enable` and `samebits run` cover a whole
    program, with its threads and processes. docs/reproducible.md has its limits.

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
    return _Block(strict)


def audit(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Audit:
    """Calls `fn(*args, **kwargs)` once as under `reproducible`, but lets torch fill every gap.

    Returns:
        An object with the function's `result`, its `gaps`, and the `steps` that hold a fingerprint
        for each operator. Printing it lists the gaps. Its `save(path)` writes a file, and
        `python -m samebits diff` on two of those names the first operator at which they part.

    Example:
        >>> report = samebits.audit(torch.linalg.eig, torch.ones(3, 3))
        >>> [gap.operator for gap in report.gaps]
        ['aten.linalg_eig']
    """
    if not callable(fn):
        raise BadTypeError(f"audit: fn must be callable, got {type(fn).__name__}")
    record = Audit()
    try:
        with _Block(False, record):
            record.result = fn(*args, **kwargs)
    except Exception as error:
        error.add_note(f"Until then, samebits.audit had found {record}")
        raise
    return record
