"""How the threads and the Python processes that start later come to be in the mode."""

import _thread
import contextlib
import functools
import multiprocessing.spawn
import os
import threading
from collections.abc import Callable, MutableMapping
from pathlib import Path
from typing import Any

# samebits/_startup/sitecustomize.py reads it, in each Python that has that folder on its path.
VARIABLE = "SAMEBITS_ENABLE"
_STARTUP = str(Path(__file__).absolute().parents[1] / "_startup")


def tell_processes(environment: MutableMapping[str, str], strict: bool | None) -> None:
    """Has each Python that starts in an environment call `enable(strict)`, or with None, not."""
    given = environment.get("PYTHONPATH")
    path = [each for each in given.split(os.pathsep) if each != _STARTUP] if given else []
    if strict is None:
        environment.pop(VARIABLE, None)
    else:
        environment[VARIABLE] = "strict" if strict else "lenient"
        path.insert(0, _STARTUP)
    if path:
        environment["PYTHONPATH"] = os.pathsep.join(path)
    else:
        environment.pop("PYTHONPATH", None)


class _Call:
    """Calls a function in the process that unpickles it."""

    def __init__(self, function: Callable[..., None], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Callable[..., None], tuple[Any, ...]]:
        return self._call


def in_spawned_processes(call: Callable[[], tuple[Any, ...]]) -> None:
    """From now on, a child that multiprocessing does not simply fork starts with a call.

    The parent asks `call` anew for each, for a function and its arguments. The environment cannot
    do that, nor can it reach the children of a fork server that is already running.
    """
    stock = multiprocessing.spawn.get_preparation_data

    @functools.wraps(stock)
    def prepare(name: str) -> dict[str, Any]:
        return stock(name) | {call.__module__: _Call(*call())}

    multiprocessing.spawn.get_preparation_data = prepare


def in_new_threads(context: Callable[[], contextlib.AbstractContextManager[None]]) -> None:
    """From now on, each thread that Python starts runs inside a context."""
    stock_start, stock_start_new = threading.Thread.start, _thread.start_new_thread

    def inside(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        with context():
            function(*args, **kwargs)

    @functools.wraps(stock_start)
    def start(self: threading.Thread) -> None:
        # A subclass may have a `run` of its own, so this thread's is shadowed until it begins.
        attributes, run = vars(self), self.run
        own = {"run": run} if "run" in attributes else {}

        def begin() -> None:
            del attributes["run"]
            attributes.update(own)
            inside(run)

        if self.ident is None:  # Or else it is about to be refused.
            attributes["run"] = begin
        stock_start(self)

    @functools.wraps(stock_start_new)
    def start_new(function: Any, /, *arguments: Any) -> int:
        wrapped = functools.partial(inside, function) if callable(function) else function
        return stock_start_new(wrapped, *arguments)

    threading.Thread.start = start  # type: ignore[method-assign]
    _thread.start_new_thread = start_new
