"""Runs a function on the ranks of a real process group, over the loopback interface."""

import datetime
import multiprocessing
import os
import tempfile
import traceback
from pathlib import Path

import torch
import torch.distributed as dist


def _serve(function, backend, rank, ranks, store, pipe):
    os.environ["GLOO_SOCKET_IFNAME"] = os.environ["NCCL_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)  # OpenMP's workers do not survive a fork.
    timeout = datetime.timedelta(seconds=600)  # Far longer than the test waits.
    dist.init_process_group(backend, f"file://{store}", timeout, ranks, rank)
    try:
        pipe.send(function(rank))
    except Exception as error:
        traceback.print_exc()
        pipe.send(error)
    pipe.poll(None)  # Leaving would close its connections, and so tell the others of a failure.


def _receive(pipe):
    assert pipe.poll(120), "a rank hangs"
    try:
        return pipe.recv()
    except EOFError:
        return None


def on_ranks(ranks, function, backend="gloo", start="fork"):
    """What function(rank) returns or raises in each of some processes. None for one that dies."""
    context, processes, pipes = multiprocessing.get_context(start), [], []
    with tempfile.TemporaryDirectory() as folder:
        try:
            for rank in range(ranks):
                mine, theirs = context.Pipe()
                arguments = function, backend, rank, ranks, Path(folder, "store"), theirs
                processes.append(context.Process(target=_serve, args=arguments))
                processes[-1].start()
                theirs.close()
                pipes.append(mine)
            return [_receive(pipe) for pipe in pipes]
        finally:
            for process in processes:
                process.kill()
                process.join()


def bytes_sent(function):
    """What this rank writes to its sockets during a call, as the kernel counts it."""

    def written():
        return int(Path("/proc/self/io").read_text().split()[3])

    before = written()
    function()
    dist.barrier()
    return written() - before
