"""What the library runs on."""

import operator
from typing import Any

from samebits._core import native
from samebits._core.errors import BadTypeError, BadValueError

_MAX_THREADS = 1024


def info() -> dict[str, Any]:
    """Describes this process's samebits. None of it changes a result, except `numerics`.

    Returns:
        A dict with `version`; `numerics`, the version of the arithmetic; `binding`; `isa`, the
        instruction set in use, and `isas`, all that this CPU has; `threads`; `cuda`, the names of
        the GPUs, if any; and `built_with_cuda`.

    Example:
        >>> samebits.info()["numerics"]
        1
    """
    return {"binding": native.settings["binding"], **native.module().describe()}


def set_num_threads(n: int) -> None:
    """Sets the number of CPU threads, which changes no result.

    Until this is called, samebits follows `torch.get_num_threads()` once torch has been imported,
    and otherwise uses every core that the process may run on.

    Raises:
        Error: If `n` is not an integer from 1 to 1024.

    Example:
        >>> samebits.set_num_threads(2)
        >>> samebits.info()["threads"]
        2
    """
    if not hasattr(n, "__index__"):
        raise BadTypeError(f"set_num_threads: n must be an integer, got {type(n).__name__}")
    if not 1 <= operator.index(n) <= _MAX_THREADS:
        raise BadValueError(f"set_num_threads: n must lie in [1, {_MAX_THREADS}], got {n}")
    native.configure(threads=operator.index(n))
