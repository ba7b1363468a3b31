"""Entering and leaving.

Either one changes the list of open blocks, and then has torch's settings follow that list. So the
order of leaving does not matter, and whatever is interrupted can be done again.
"""

import torch

import samebits._torch.operators  # noqa: F401
from samebits._core.errors import Error
from samebits._mode import host_math, keys, patches, watching
from samebits._mode.audit import Audit
from samebits._mode.state import LOCK, OPEN, THREAD, Block, current
from samebits._mode.witness import Witness
from samebits._torch import private


def _settle() -> None:
    block = current()
    with LOCK:
        if block is not None:
            keys.register()
            host_math.follow()
        patches.apply(bool(OPEN))
    is_watched = block is not None and (block.witness.audit is not None or not keys.HAS_LOWER)
    keys.include(upper=block is not None, lower=block is not None and not is_watched)
    watching.place(is_watched)

    # Autograd's threads for GPUs number their nodes apart, which reorders the sums of second
    # derivatives. TorchScript's optimizer fuses out of sight, and has derivatives of its own.
    if block is not None and THREAD.settings is None:
        THREAD.settings = private.is_multithreading(), private.is_optimizing_scripts()
    if THREAD.settings is not None:
        multithreading, optimizing = THREAD.settings if block is None else (False, False)
        # An inference_mode that began before the block and ended in it has put its own back.
        multithreading |= block is None and private.is_multithreading()
        torch.autograd.set_multithreading_enabled(multithreading)
        private.optimize_scripts(optimizing)
        if block is None:
            THREAD.settings = None


def new(strict: bool, audit: Audit | None) -> Block:
    """A block for this thread. Within an audit, it carries that on."""
    outer = current()
    carries_on = audit is None and outer is not None and outer.witness.audit is not None
    return Block(outer.witness if outer and carries_on else Witness(strict, audit), THREAD.blocks)


def _check_that_the_mode_held() -> None:
    if not keys.are_included():
        raise Error(
            "reproducible: the mode was lost within a block, when an inference_mode that had begun"
            " before it ended; end them in the reverse order of their start"
        )


def enter(block: Block) -> None:
    """Opens a block. If this raises, `leave` must follow all the same."""
    if block.siblings:
        _check_that_the_mode_held()
    THREAD.has_entered = True
    block.suspended = keys.resume()
    OPEN.append(block)
    block.siblings.insert(0 if block.is_lasting else len(block.siblings), block)
    _settle()


def leave(block: Block, has_failed: bool) -> None:
    """Closes a block. If this raises, it must be called again."""
    if block.siblings is THREAD.blocks:
        if not (has_failed or block.is_checked):
            block.is_checked = True
            _check_that_the_mode_held()
        keys.resume(block.suspended)
    for blocks in (block.siblings, OPEN):
        if block in blocks:
            blocks.remove(block)
    _settle()
