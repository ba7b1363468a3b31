"""samebits.enable(), on threads and in processes."""

import _thread
import concurrent.futures
import contextlib
import gc
import json
import multiprocessing
import os
import queue
import subprocess
import sys
import textwrap
import threading
import weakref
from pathlib import Path

import pytest
import torch

import samebits
from samebits._mode import inheritance, state
from tests.bits import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork:DeprecationWarning")


def draw():
    return torch.rand(8, generator=torch.Generator().manual_seed(0))


STOCK = draw().tolist()


def is_inside():
    return draw().tolist() != STOCK


def gap():
    return torch.ones(2).to_sparse() * 2


def on_a_new_thread(function):
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


@pytest.fixture(autouse=True)
def _leaves_nothing_behind():
    path = os.environ.get("PYTHONPATH")
    yield
    samebits.disable()
    assert not state.OPEN and not is_inside()
    assert os.environ.get("PYTHONPATH") == path and inheritance.VARIABLE not in os.environ


def test_it_gives_a_blocks_bits_until_it_is_disabled():
    def train():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(300, 20), torch.nn.GELU(), torch.nn.Dropout())
        model(torch.randn(4, 300)).square().mean().backward()
        torch.optim.AdamW(model.parameters()).step()
        return samebits.fingerprint(model.state_dict())

    stock, ours = train(), samebits.reproducible()(train)()
    samebits.enable()
    samebits.enable()
    assert train() == on_a_new_thread(train) == ours != stock
    samebits.disable()
    assert train() == on_a_new_thread(train) == stock


def test_every_kind_of_new_thread_is_reached():
    found = queue.Queue()

    class Subclass(threading.Thread):
        def run(self):
            found.put(is_inside())

    def report():
        found.put(is_inside())

    made_before, replaced = threading.Thread(target=report), threading.Thread()
    replaced.run = report
    samebits.enable()
    for thread in (made_before, replaced, Subclass(), threading.Timer(0, report)):
        thread.start()
        thread.join()
        assert found.get_nowait()
        with pytest.raises(RuntimeError, match="only be started once"):
            thread.start()
    assert replaced.run is report and "run" not in vars(made_before)
    assert on_a_new_thread(lambda: on_a_new_thread(is_inside))
    assert len(state.OPEN) == 1  # Threads that have ended hold no block.
    _thread.start_new_thread(report, ())
    assert found.get(timeout=60)


def test_a_thread_is_freed_without_the_collector():
    samebits.enable()
    gc.disable()
    try:
        thread = threading.Thread(target=int)
        thread.start()
        thread.join()
        reference = weakref.ref(thread)
        del thread
        assert reference() is None
    finally:
        gc.enable()


def test_a_running_thread_must_join_by_itself():
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert not pool.submit(is_inside).result()
        samebits.enable()
        assert not pool.submit(is_inside).result()
        pool.submit(samebits.enable).result()
        assert pool.submit(is_inside).result()


def test_disabling_gives_a_running_thread_stock_torch():
    x, weight = torch.randn(8, 300), torch.randn(20, 300, requires_grad=True)

    def work():
        plain = torch.nn.functional.linear(x, weight).tanh()
        with torch.autocast("cpu", torch.bfloat16):
            narrow = torch.nn.functional.linear(x, weight).softmax(1).exp()  # We would widen.
        (gradient,) = torch.autograd.grad(plain.sum(), weight)
        return samebits.fingerprint([plain, narrow, gradient, gap().to_dense(), draw()])

    stock = work()
    samebits.enable()
    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        assert pool.submit(is_inside).result()
        samebits.disable()
        assert pool.submit(work).result() == stock
        with samebits.reproducible():  # Which changes some of torch for all threads.
            assert pool.submit(work).result() == stock
        assert pool.submit(samebits.reproducible()(is_inside)).result()


def test_the_latest_call_sets_the_strictness_and_a_block_keeps_its_own():
    samebits.enable()
    with pytest.raises(samebits.Error, match="is not covered"):
        on_a_new_thread(gap)
    with samebits.reproducible(strict=False), pytest.warns(UserWarning, match="is not covered"):
        gap()
    assert samebits.audit(gap).gaps
    samebits.enable(strict=False)
    with pytest.warns(UserWarning, match="is not covered"):
        gap()
    on_a_new_thread(gap)  # One warning serves all threads.


def test_it_overlaps_blocks_in_any_order():
    with samebits.reproducible():
        samebits.enable(strict=False)
        with pytest.raises(samebits.Error, match="is not covered"):
            gap()
    assert is_inside()
    with samebits.reproducible():
        samebits.disable()
        assert is_inside() and not on_a_new_thread(is_inside)


def test_what_cannot_hold_is_refused():
    with pytest.raises(TypeError, match="strict must be True or False, got function"):
        samebits.enable(gap)
    with torch.inference_mode(), pytest.raises(samebits.Error, match="inference_mode"):
        samebits.enable()
    assert not is_inside() and not on_a_new_thread(is_inside)


def test_forked_children_are_reached_from_any_thread():
    def exit_status_of_a_fork():
        child = multiprocessing.get_context("fork").Process(target=lambda: os._exit(is_inside()))
        child.start()
        child.join()
        return child.exitcode

    with concurrent.futures.ThreadPoolExecutor(1) as older:
        assert older.submit(exit_status_of_a_fork).result() == 0
        samebits.enable()
        assert older.submit(exit_status_of_a_fork).result() == exit_status_of_a_fork() == 1


def test_a_loaders_workers_have_the_bits_of_the_main_process():
    class Drawn(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, index):
            return draw().exp().numpy()

    samebits.enable()
    (batch,) = torch.utils.data.DataLoader(Drawn(), 2, num_workers=1, collate_fn=list)
    assert_same(batch[1], draw().exp())


def test_spawned_children_follow_the_parent(tmp_path):
    """The environment cannot reach those of a fork server that is already running."""
    script = tmp_path / "script.py"
    script.write_text(
        textwrap.dedent(f"""
        import sys
        import multiprocessing, torch, samebits

        def is_inside():
            drawn = torch.rand(8, generator=torch.Generator().manual_seed(0))
            sys.exit(drawn.tolist() != {STOCK})

        def ask():
            child = multiprocessing.get_context("forkserver").Process(target=is_inside)
            child.start()
            child.join()
            return child.exitcode

        if __name__ == "__main__":
            multiprocessing.set_forkserver_preload(["torch"])
            answers = [ask()]
            for change in (samebits.enable, samebits.disable):
                change()
                answers.append(ask())
            print(answers)
        """)
    )
    short = os.environ | {"TMPDIR": "/tmp"}  # For the path of the server's socket.
    assert json.loads(subprocess.check_output([sys.executable, script], env=short)) == [0, 1, 0]


@contextlib.contextmanager
def enabled_with_path(monkeypatch, folder):
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", os.pathsep.join([str(folder), *sys.path]))
        samebits.enable(strict=False)
        yield
        samebits.disable()


def test_any_python_is_reached_and_keeps_its_own_sitecustomize(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text("OWN = 7")
    code = f"""
        import sitecustomize, sys, torch
        drawn = torch.rand(8, generator=torch.Generator().manual_seed(0))
        print(drawn.tolist() != {STOCK}, sitecustomize.OWN, "_startup" in str(sys.path))
        torch.ones(2).to_sparse() * 2
    """
    with enabled_with_path(monkeypatch, tmp_path):
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == "True 7 False\n" and "is not covered" in done.stderr


@pytest.mark.parametrize(
    ("hidden", "status", "message"),
    [("sys.modules['torch'] = None", 0, ""), ("sys.modules['numpy'] = None", 2, "cannot enable")],
)
def test_a_python_needs_the_mode_only_if_it_has_torch(tmp_path, hidden, status, message):
    (tmp_path / "sitecustomize.py").write_text(f"import sys; {hidden}")
    environment = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    inheritance.tell_processes(environment, True)
    assert Path(environment["PYTHONPATH"].split(os.pathsep)[0], "sitecustomize.py").exists()
    command = [sys.executable, "-c", "print('ran')"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert (done.returncode, bool(done.stdout)) == (status, status == 0)
    assert message in done.stderr and bool(done.stderr) == bool(message)
