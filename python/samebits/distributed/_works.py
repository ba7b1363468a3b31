"""A future as the `Work` that torch's collectives return.

torch can wrap a future in one, and its C++ may hold that for as long as it likes. But its `wait`
ignores an error and takes no timeout, and Python cannot derive from it. So `Work`'s methods are
replaced, by ones that differ for our works only.
"""

import contextlib
import datetime
import functools
import threading
import weakref
from collections.abc import Callable
from typing import Any

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from samebits._core.errors import Error
from samebits._torch import private

_FOREVER = datetime.timedelta(0)

_FUTURES: weakref.WeakKeyDictionary[dist.Work, Future[Any]] = weakref.WeakKeyDictionary()
# While a work has a Python object, torch returns that one. This keeps it on its way through C++.
_LATEST = threading.local()


def _wait(future: Future[Any], timeout: datetime.timedelta = _FOREVER) -> bool:
    if timeout and not future.done():
        done = threading.Event()
        future.add_done_callback(lambda _: done.set())
        if not done.wait(timeout.total_seconds()):
            raise Error(f"wait: the collective has not ended after {timeout.total_seconds()} s")
    try:
        future.wait()
    except RuntimeError as error:
        raise Error(f"wait: {error}") from None
    return True


def _is_completed(future: Future[Any]) -> bool:
    """A future on a GPU is done once its work is queued, so the stream has yet to wait for it."""
    if not future.done():
        return False
    with contextlib.suppress(Error):  # Which is for `wait` to raise.
        _wait(future)
    return True


def _when_done(future: Future[Any]) -> Future[Any]:
    """Callbacks then run on the caller's thread: in the mode, and in one order on every rank."""
    if not future.done():
        _wait(future)
    return future


def _or_ours(stock: Callable[..., Any], ours: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(stock)
    def method(work: dist.Work, *args: Any, **kwargs: Any) -> Any:
        if (future := _FUTURES.get(work)) is None:
            return stock(work, *args, **kwargs)
        vars(_LATEST).clear()
        return ours(future, *args, **kwargs)

    return method


@functools.cache
def _replace_methods() -> None:
    for name, ours in (
        *((name, _wait) for name in ("wait", "synchronize", "block_current_stream")),
        ("is_completed", _is_completed),
        ("get_future", _when_done),
    ):
        setattr(dist.Work, name, _or_ours(getattr(dist.Work, name), ours))


def boxed(future: Future[list[Tensor]]) -> Any:
    """The work, as an operator returns it."""
    _replace_methods()
    _LATEST.work = work = private.work_from_future(future)
    _FUTURES[work] = future
    return work.boxed()


class _Awaited(dist.Work):
    def __init__(self, future: Future[list[Tensor]]) -> None:
        super().__init__()
        self._future = future

    def wait(self, timeout: datetime.timedelta = _FOREVER) -> bool:
        return _wait(self._future, timeout)


def register(future: Future[list[Tensor]], results: list[Tensor]) -> None:
    """Has `wait_tensor` wait for the future, as it does after a functional collective."""
    for each in results:
        private.register_work(each, _Awaited(future))
