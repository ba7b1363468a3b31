"""Which blocks are open, on this thread and in the process."""

import dataclasses
import os
import threading
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from samebits._mode.witness import Witness


@dataclasses.dataclass(eq=False)
class Block:
    """One entry into `reproducible()` or `audit`, or one thread's part in `enable()`.

    Attributes:
        witness: Hears of each gap, and in an audit of each result.
        siblings: The open blocks of its thread.
        is_lasting: Whether it stands for `enable()`.
        is_checked: Whether leaving has looked to see that the mode still held.
        suspended: Which dispatch keys were out of force at its entry, as they are within a gap.
    """

    witness: "Witness"
    siblings: list["Block"]
    is_lasting: bool = False
    is_checked: bool = False
    suspended: tuple[bool, ...] = ()


class _Thread(threading.local):
    def __init__(self) -> None:
        # In the order of their entry. Tasks that share the thread leave them in any order.
        self.blocks: list[Block] = []
        self.has_entered = False
        self.may_compile = False  # Whether it is in a function that has our own backend.
        self.host_math: object = None  # Keeps Python's arithmetic following `blocks`.
        self.settings: Any = None  # torch's, as they were before the first block.


THREAD = _Thread()
OPEN: list[Block] = []

# Guards the changes to torch that hold for the whole process. A fork waits for them to be whole.
LOCK = threading.RLock()


def _keep_own_blocks() -> None:
    OPEN[:] = THREAD.blocks
    LOCK.release()


os.register_at_fork(
    before=LOCK.acquire, after_in_parent=LOCK.release, after_in_child=_keep_own_blocks
)


def current() -> Block | None:
    """This thread's innermost block, if it has one."""
    return THREAD.blocks[-1] if THREAD.blocks else None


def in_force() -> Block | None:
    """The block that a call belongs to, given that torch's dispatcher has sent it our way.

    A thread that has never entered one is working for a thread that has, whose dispatch keys torch
    has handed on. Any other has been given stale keys back, as `inference_mode` does when it ends.
    """
    blocks = (THREAD.blocks if THREAD.has_entered else OPEN)[-1:]
    return blocks[0] if blocks else None
