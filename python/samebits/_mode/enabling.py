"""The mode for a whole program.

Each thread that it reaches has one lasting block, beneath any that the thread enters itself.
"""

import contextlib
import functools
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from samebits._core.errors import BadTypeError, Error
from samebits._mode.reproducible import import_blocks
from samebits._mode.state import LOCK, OPEN, THREAD, Block

if TYPE_CHECKING:
    from samebits._mode.witness import Witness

# That of all the lasting blocks, so that a gap gives one warning. It is None unless enabled.
_witness: "Witness | None" = None


def _leave(among: list[Block]) -> None:
    for block in [each for each in among if each.is_lasting]:
        import_blocks("disable").leave(block, has_failed=True)


def _join() -> None:
    with LOCK:
        if _witness is None or any(block.is_lasting for block in THREAD.blocks):
            return
        try:
            import_blocks("enable").enter(Block(_witness, THREAD.blocks, is_lasting=True))
        except BaseException:
            _leave(THREAD.blocks)
            raise


@contextlib.contextmanager
def _life_of_a_thread() -> Iterator[None]:
    _join()
    try:
        yield
    finally:
        with LOCK:
            _leave(THREAD.blocks)


def _for_a_child() -> tuple[Any, ...]:
    if _witness is not None:
        return enable, _witness.strict
    # Only a fork server's child can be in the mode, and another may be unable to import us yet.
    return exec, f"import sys\nif ours := sys.modules.get({__name__!r}): ours.disable()", {}


@functools.cache
def _reach_what_starts_later() -> None:
    from samebits._mode import inheritance

    inheritance.in_new_threads(_life_of_a_thread)
    inheritance.in_spawned_processes(_for_a_child)
    os.register_at_fork(after_in_child=_join)


def enable(strict: bool = True) -> None:
    """Runs torch's operators on samebits from now on, as inside `reproducible()`.

    It holds for the calling thread, and for every thread and Python process that starts later,
    forked or spawned. A thread that is already running must call it too. It seeds nothing, and
    NumPy's arithmetic stays NumPy's. docs/running.md has its limits, and `samebits run`, which
    does this for a program that has no such line.

    Args:
        strict: As in `reproducible`. The latest call sets it for every thread, but a block of
            `reproducible` keeps its own.

    Raises:
        Error: Inside `torch.inference_mode`, whose end would turn the mode off again.

    Example:
        >>> from concurrent.futures import ThreadPoolExecutor
        >>> samebits.enable()
        >>> layer, x = torch.nn.Linear(300, 50), torch.randn(8, 300)
        >>> with ThreadPoolExecutor() as pool:
        ...     torch.equal(pool.submit(layer, x).result()[3], layer(x[3]))
        True
        >>> samebits.disable()
    """
    global _witness
    if not isinstance(strict, bool):
        raise BadTypeError(f"enable: strict must be True or False, got {type(strict).__name__}")
    import_blocks("enable")
    from samebits._mode import inheritance
    from samebits._mode.witness import Witness

    is_new_here = not any(block.is_lasting for block in THREAD.blocks)
    if is_new_here and sys.modules["torch"].is_inference_mode_enabled():
        raise Error("enable: the end of this inference_mode would undo it; call it before that")
    with LOCK:
        _reach_what_starts_later()
        _witness = _witness or Witness(strict, None)
        _witness.strict = strict
        inheritance.tell_processes(os.environ, strict)
        try:
            _join()
        except BaseException:
            if not any(block.is_lasting for block in OPEN):
                disable()
            raise


def disable() -> None:
    """Ends what `enable` began, on every thread, and for the processes that start later.

    Open blocks of `reproducible()` stay in force, and so do processes that are already running.

    Example:
        >>> samebits.enable()
        >>> samebits.disable()
    """
    global _witness
    from samebits._mode import inheritance

    with LOCK:
        _witness = None
        inheritance.tell_processes(os.environ, None)
        _leave(OPEN)
