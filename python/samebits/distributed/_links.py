"""How the ranks of a process group swap bytes, and when.

A reduction is several swaps with arithmetic between them, and every rank must see its swaps in one
order among the program's own collectives. NCCL only queues work on a stream, so the calling thread
issues it all. gloo makes its caller wait, so a thread of ours does, and sends tagged messages,
which have no place in the order of collectives.
"""

from __future__ import annotations

import concurrent.futures
import contextlib
import datetime
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

from samebits._core.errors import Error
from samebits._torch import private

# The last two of gloo's tags. Nothing is ever sent with the second.
_TAG, _SILENT_TAG = 2**31 - 1, 2**31 - 2

Job = Callable[[], None]


@contextlib.contextmanager
def exchange(title: str) -> Iterator[None]:
    """Gives a backend's error its likely cause."""
    try:
        yield
    except RuntimeError as error:
        raise Error(
            f"{title}: another rank has died, fallen silent or left the mode: {error}"
        ) from error


def finished(results: list[Tensor]) -> Future[list[Tensor]]:
    """A future of tensors, whose `wait` also waits for what the current stream holds now."""
    future: Future[list[Tensor]] = Future(devices=list({t.device for t in results if t.is_cuda}))
    future.set_result(results)
    return future


@functools.cache
def _side_stream(device: torch.device) -> Any:
    return torch.cuda.Stream(device, priority=-1)  # type: ignore[no-untyped-call]


def _fork(device: torch.device, tensors: Sequence[Tensor]) -> Any:
    """A stream that follows the current one from here, and may use the tensors. None on a CPU."""
    if device.type != "cuda":
        return None
    stream = _side_stream(device)
    stream.wait_stream(torch.cuda.current_stream(device))
    for each in tensors:
        each.record_stream(stream)
    return stream


def _on(stream: Any) -> contextlib.AbstractContextManager[Any]:
    return contextlib.nullcontext() if stream is None else torch.cuda.stream(stream)


def _on_the_host(target: Tensor) -> Tensor:
    return target if target.is_cpu else torch.empty_like(target, device="cpu")


class _Backlog:
    """A process group's jobs that have not yet run.

    Attributes:
        worker: Runs gloo's, in turn. Its thread starts with the first.
        last: The one that it was given last.
        coalesced: While torch holds back the group's collectives, the jobs that wait for the end.
    """

    def __init__(self) -> None:
        self.worker = concurrent.futures.ThreadPoolExecutor(1, "samebits collectives")
        self.last: concurrent.futures.Future[None] | None = None
        self.coalesced: list[Job] | None = None


_BACKLOGS: weakref.WeakKeyDictionary[dist.ProcessGroup, _Backlog] = weakref.WeakKeyDictionary()


def backlog_of(group: dist.ProcessGroup) -> _Backlog:
    """That of a group, which ends with it."""
    return _BACKLOGS.get(group) or _BACKLOGS.setdefault(group, _Backlog())


def drain(group: dist.ProcessGroup) -> None:
    """Waits for the jobs that a group's thread has been given."""
    if (last := backlog_of(group).last) is not None:
        last.result()


class Link:
    """Swaps by all-to-all, in the order of the stream. It serves NCCL, and any backend but gloo.

    Attributes:
        piece: The most bytes that a rank should receive in one swap. It has room for two.
    """

    piece = 32 << 20

    def __init__(self, title: str, group: dist.ProcessGroup, device: torch.device) -> None:
        self.title, self.group, self.device = title, group, device
        self.rank, self.ranks = group.rank(), group.size()

    def swap(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Job:
        """Starts to send each other rank a vector, and to receive one. Returns what waits for that.

        Both lists have an entry for this rank too, which is left alone.
        """
        sent, received = list(sent), list(received)
        for vectors in (sent, received):
            vectors[self.rank] = vectors[self.rank][:0]
        with exchange(self.title):
            work = dist.all_to_all(received, sent, self.group, async_op=True)
        return functools.partial(self._wait, [work])

    def _wait(self, works: list[Any]) -> None:
        with exchange(self.title):
            for work in works:
                work.wait()

    def run(self, job: Job) -> None:
        """Runs a job that swaps, after the earlier ones, on this thread and its current stream."""
        if (coalesced := backlog_of(self.group).coalesced) is None:
            job()
        else:
            coalesced.append(job)

    def start(self, job: Job, inputs: list[Tensor], results: list[Tensor]) -> Future[list[Tensor]]:
        """The same beside the caller's later work."""
        with _on(_fork(self.device, [*inputs, *results])):
            self.run(job)
            return finished(results)


class GlooLink(Link):
    """Swaps by messages, through the host's memory."""

    piece = 8 << 20

    def swap(self, sent: Sequence[Tensor], received: Sequence[Tensor]) -> Job:
        """As `Link.swap`."""
        # Each rank starts with its neighbour, so that they do not all turn to the same one.
        peers = [(self.rank + step) % self.ranks for step in range(1, self.ranks)]
        leaving = {peer: sent[peer].cpu() for peer in peers if sent[peer].numel()}
        landing = {peer: _on_the_host(received[peer]) for peer in peers if received[peer].numel()}
        with exchange(self.title):
            works = [self.group.recv([each], peer, _TAG) for peer, each in landing.items()]
            works += [self.group.send([each], peer, _TAG) for peer, each in leaving.items()]

        def wait() -> None:
            self._wait(works)
            for peer, values in landing.items():
                if values is not received[peer]:
                    received[peer].copy_(values)

        return wait

    def share(self, vector: Tensor) -> Callable[[], list[Tensor]]:
        """Starts to send all the others a vector. Returns what waits for every rank's.

        This is one of the group's collectives, so it is for the caller's thread and not for a job.
        On busy cores it is quicker than messages, which gloo writes from the posting thread.
        """
        sent = vector.cpu().expand(self.ranks - 1, -1).contiguous()
        received = torch.empty_like(sent)
        counts = [int(rank != self.rank) for rank in range(self.ranks)]
        with exchange(self.title):
            work = self.group.alltoall_base(received, sent, counts, counts)

        def wait() -> list[Tensor]:
            self._wait([work])
            others = received.to(vector.device).unbind()
            return [*others[: self.rank], vector, *others[self.rank :]]

        return wait

    def _hang_up(self) -> None:
        """Passes a failure on to the ranks that wait for this one.

        gloo has no call for that, but it closes all of a group's connections when a wait times out.
        """
        for peer in set(range(self.ranks)) - {self.rank}:
            with contextlib.suppress(RuntimeError):
                work = self.group.recv([torch.empty(1, device="cpu")], peer, _SILENT_TAG)
                work.wait(datetime.timedelta(milliseconds=1))

    def _run_now(self, job: Job) -> None:
        try:
            job()
        except BaseException:
            self._hang_up()
            raise

    def run(self, job: Job) -> None:
        """As `Link.run`."""
        drain(self.group)
        self._run_now(job)

    def start(self, job: Job, inputs: list[Tensor], results: list[Tensor]) -> Future[list[Tensor]]:
        """As `Link.start`."""
        stream = _fork(self.device, [*inputs, *results])
        is_inferring = torch.is_inference_mode_enabled()

        def complete(_: object) -> list[Tensor]:
            with _on(stream), torch.inference_mode(is_inferring):
                self._run_now(job)
            if stream is not None:
                stream.synchronize()
            return results

        # Only a callback can give a future an error that torch's C++ knows for one.
        turn: Future[None] = Future()
        future: Future[list[Tensor]] = turn.then(complete)
        backlog = backlog_of(self.group)
        try:
            backlog.last = backlog.worker.submit(turn.set_result, None)
        except RuntimeError:  # The main thread has ended, and the worker with it.
            drain(self.group)
            turn.set_result(None)
        return future


def link_of(title: str, group: dist.ProcessGroup, device: torch.device) -> Link:
    """The link for a group's tensors on a device. `title` opens its errors."""
    is_gloo = private.backend_of(group, device).name() == "gloo"
    return (GlooLink if is_gloo else Link)(title, group, device)
