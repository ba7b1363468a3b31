"""Entering and leaving, among tasks, threads, signals and forks."""

import asyncio
import concurrent.futures
import contextlib
import itertools
import os
import signal
import subprocess
import sys
import threading

import pytest
import torch

import samebits
from tests.mode import settings


@pytest.fixture(autouse=True, params=settings.WAYS_IN)
def way_in(request):
    with settings.intercepting(request.param):
        yield


def draw():
    return torch.rand(4, generator=torch.Generator().manual_seed(0)).tolist()


def state():
    return [
        draw(),
        torch.optim.Adam._init_group,
        torch.backends.mha.get_fastpath_enabled() is True,
        torch._C._get_graph_executor_optimize(),
        torch._C._is_multithreading_enabled(),
        repr(torch._C._dispatch_tls_local_include_set()),
    ]


STOCK = state()
OURS = samebits.reproducible()(draw)()


def test_a_block_changes_all_of_the_state_and_leaving_restores_it():
    with samebits.reproducible():
        assert all(inside != outside for inside, outside in zip(state(), STOCK, strict=True))
    assert state() == STOCK
    with pytest.raises(KeyError), samebits.reproducible():
        raise KeyError
    assert state() == STOCK


def test_tasks_leave_in_any_order():
    async def task(turns):
        with samebits.reproducible():
            for _ in range(turns):
                await asyncio.sleep(0)
            return draw()

    async def both():
        return await asyncio.gather(task(1), task(3))

    assert asyncio.run(both()) == [OURS, OURS]
    assert state() == STOCK


def test_an_inference_mode_that_outlasts_a_block_does_not_bring_it_back():
    block, inference = samebits.reproducible(), torch.inference_mode()
    with torch._C._PreserveDispatchKeyGuard(), torch.autograd.set_multithreading_enabled(True):
        block.__enter__()
        inference.__enter__()
        block.__exit__(None, None, None)
        inference.__exit__(None, None, None)
        if not torch._C._dispatch_tls_is_dispatch_key_included(torch._C.DispatchKey.Python):
            assert draw() == STOCK[0]
    assert state() == STOCK


def test_an_inference_mode_that_ends_within_a_block_is_reported():
    inference = torch.inference_mode()
    inference.__enter__()
    with pytest.raises(samebits.Error, match="mode was lost"), samebits.reproducible():
        inference.__exit__(None, None, None)
    assert state() == STOCK


def test_ctrl_c_at_any_moment_leaves_the_mode_off():
    """Python takes a signal where a function starts, and where a built-in one returns."""

    def is_interrupted(moment):
        left = itertools.count(moment, -1)

        def interrupt(frame, event, _):
            if event in ("call", "c_return") and next(left) == 0:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            with samebits.reproducible():
                torch.ones(1).exp()
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    with samebits.reproducible():
        torch.ones(1).exp()
    moment = 0
    while is_interrupted(moment):
        assert state() == STOCK, moment
        moment += 1
    assert moment > 50
    assert samebits.reproducible()(draw)() == OURS


def test_one_object_serves_several_threads():
    block, entered, left = samebits.reproducible(), threading.Event(), threading.Event()

    def outlast():
        with block:
            entered.set()
            left.wait()
            inside = draw()
        return inside, draw()

    with concurrent.futures.ThreadPoolExecutor(1) as pool, contextlib.ExitStack() as undo:
        undo.callback(left.set)
        with block:
            assert pool.submit(draw).result() == STOCK[0]
            later = pool.submit(outlast)
            entered.wait()
        found = draw()
        left.set()
        assert (found, later.result()) == (STOCK[0], (OURS, STOCK[0]))
    assert state() == STOCK


@contextlib.contextmanager
def another_thread_entering_and_leaving():
    done = threading.Event()

    def churn():
        while not done.is_set():
            with samebits.reproducible():
                pass

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        try:
            yield
        finally:
            done.set()
            sys.setswitchinterval(interval)
        churning.result()


def test_other_threads_stay_stock():
    layer, x = torch.nn.Linear(300, 2), torch.randn(3, 300)

    def step():
        weight = layer.weight.detach().clone().requires_grad_()
        torch.nn.functional.linear(x, weight).square().sum().backward()
        torch.optim.Adam([weight]).step()
        return samebits.fingerprint(weight)

    expected = step()
    with another_thread_entering_and_leaving():
        assert {step() for _ in range(100)} == {expected}


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_fork_while_another_thread_enters_and_leaves():
    with another_thread_entering_and_leaving():
        for _ in range(15):
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(int(samebits.reproducible()(draw)() != OURS or state() != STOCK))
            assert os.waitpid(child, 0)[1] == 0


@pytest.mark.parametrize("way_in", ["keys"], indirect=True)
def test_a_block_works_while_the_interpreter_exits():
    script = """if True:
        import atexit
        atexit.register(lambda: print(draw()))
        import torch, samebits
        @samebits.reproducible()
        def draw():
            return torch.rand(4, generator=torch.manual_seed(0)).tolist()
        draw()
    """
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == f"{OURS}\n"
