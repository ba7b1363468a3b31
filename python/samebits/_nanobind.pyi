from collections.abc import Callable
from types import ModuleType
from typing import Any

def operators() -> dict[str, tuple[str, str, bool]]:
    """Each primitive's declaration: its signature, its results and whether it takes any dtype."""

def configure(threads: int, isa: str | None, /) -> None:
    """Sets the thread count and the instruction set. Zero and None choose the defaults."""

def describe() -> dict[str, Any]:
    """What `samebits.info` reports, but for the binding."""

def freeze(weights: dict[str, Any], /) -> Any:
    """A function that runs the recurrent layer of this state dict, on a packed copy of it.

    It takes (input, h, c, lengths, batch_sizes, unsorted_indices, batch_first) to (output, h, c),
    or to Ellipsis or NotImplemented as an operator does. `freeze` itself returns NotImplemented if
    torch is watching, or if the weights have no plain memory.
    """

def load_model(path: bytes, like: Any, memory_limit: int, /) -> tuple[Any, Any, Any]:
    """The model in a file, on the device of a tensor or an array, and its inputs and outputs.

    It takes its inputs by position to a tuple. Each of those is listed as (name, dtype, shape).
    """

def load_program(text: str, like: Any, /) -> Callable[..., tuple[Any, ...]]:
    """The same for a trusted program that has no weights. It may be given `like` again, last."""

def check_program(text: str, /) -> None:
    """Raises unless a file may hold a program of this length and these operations."""

def kernel(
    keys: tuple[int, ...], thread: Any, usual: dict[Any, int], plan: Callable[[], Any], /
) -> Callable[..., Any]:
    """A kernel for torch's dispatcher, which runs with up to two dispatch keys out of force.

    Its first call asks `plan` for five functions. A call whose arguments are plain goes to the
    third if one is in half precision, or else to the second if one is floating, or else to the
    first. Plain are numbers, dense tensors on the CPU or CUDA, and the keys of `usual`, whose
    values are places among those three. Any other call goes to the fourth, and so does every call
    while `thread.blocks` is empty. The fifth takes over when one of the first three raises, with
    (exception, args[, kwargs]).
    """

def suspended(keys: tuple[int, ...], function: Callable[..., Any], /) -> Callable[..., Any]:
    """The function, run with up to two dispatch keys out of force."""

def insistent(function: Callable[..., Any], /) -> Any:
    """A method that calls the function until it returns, and then raises what first stopped it."""

def redirect_libm(module: ModuleType, /) -> None:
    """Has the library that holds a compiled module call us in place of libm, for good."""

def redirect_log(address: int, /) -> None:
    """The same for `log` alone, and the library that holds an address."""

def round_math_while(blocks: list[Any], /) -> object:
    """Makes this thread's redirected calls correctly rounded whenever the list is not empty.

    That holds until the result is dropped. Every other call goes on to libm.
    """

def __getattr__(name: str) -> Callable[..., Any]:
    """Two functions for each operator, which take its arguments by position.

    `name` returns Ellipsis instead of a result if autograd must record the call, and NotImplemented
    if it must go through torch.library. `raw_name` always computes.
    """
