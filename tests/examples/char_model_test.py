"""The character model's checkpoint has one fingerprint, however and wherever it is trained."""

import contextlib
import functools
import os
import re
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from absl.testing import parameterized

from benchmarks.stock_run import StockRun
from examples import char_training
from examples.char_training import Run, Settings
from samebits._core import native
from tests import bits

# Of a run with no flags.
FINGERPRINT = "99cd3f0f92d2ca9e9c86142a7cb2c400fb865be6f18a9a1d26b9239f85c3f56c"

SMALL = Settings(size=16, window=6, steps=200)
SMALL_FLAGS = ["--size=16", "--window=6", "--steps=200"]
EXAMPLE = ["-m", "examples.char_model"]
TEXT = torch.tensor(list(Path(char_training.__file__).with_name("lighthouse.txt").read_bytes()))
TEXT = TEXT.to(torch.uint8)


def environment(**variables):
    shared = {"PYTHONPATH": os.pathsep.join(sys.path), "GLOO_SOCKET_IFNAME": "lo"}
    # There are more threads than cores, and one that spins keeps its partner waiting.
    shared["OMP_WAIT_POLICY"] = "passive"
    return os.environ | shared | variables


def run_example(flags, processes=None, **variables):
    torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
    torchrun += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    command = [sys.executable, *(torchrun if processes else []), *EXAMPLE, *flags]
    done = subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True, timeout=280
    )
    assert done.returncode == 0, done.stderr[-4000:]
    assert "One fingerprint." in done.stdout
    return done.stdout


def fingerprint_in(output):
    (found,) = re.findall(r"checkpoint fingerprint: (\w+)", output)
    return found


@functools.cache
def small_run():
    run = Run(TEXT, SMALL)
    for _ in range(SMALL.steps):
        run.step()
    return run


@contextlib.contextmanager
def started(ranks, flags):
    """The example's processes, with the variables that torchrun would give them."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "WORLD_SIZE": str(ranks)}
    with contextlib.ExitStack() as stack:
        processes = []
        for rank in range(ranks):
            variables = environment(RANK=str(rank), OMP_NUM_THREADS="1", **world)
            processes.append(subprocess.Popen([sys.executable, *EXAMPLE, *flags], env=variables))
            stack.enter_context(processes[-1])
            stack.callback(processes[-1].kill)
        yield processes


class FingerprintTest(parameterized.TestCase):
    @parameterized.named_parameters(("cpu", "cpu"), ("cuda", "cuda"))
    def test_default_run_on(self, device):
        if device == "cuda" and not torch.cuda.is_available():
            self.skipTest("torch sees no GPU")
        self.assertEqual(fingerprint_in(run_example([f"--device={device}"])), FINGERPRINT)

    def test_the_readme_states_the_fingerprint(self):
        self.assertIn(FINGERPRINT, Path("README.md").read_text(encoding="utf-8"))

    def test_three_processes_with_every_setting_changed(self):
        output = run_example(
            SMALL_FLAGS,
            processes=3,
            SAMEBITS_BINDING="pybind11",
            SAMEBITS_ISA="scalar",
            OMP_NUM_THREADS="1",
            ATEN_CPU_CAPABILITY="default",
            GLIBC_TUNABLES="glibc.cpu.hwcaps=-FMA,-FMA4,-AVX2",
        )
        self.assertEqual(fingerprint_in(output), small_run().fingerprint())

    def test_a_run_killed_on_four_processes_resumes_on_two(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "run.pt")
        flags = [*SMALL_FLAGS, f"--checkpoint={path}", "--checkpoint_every=7"]
        with started(4, flags) as processes:
            deadline = time.monotonic() + 200
            while not path.exists():
                self.assertLess(time.monotonic(), deadline)
                self.assertEqual([each.poll() for each in processes], [None] * 4)
                time.sleep(0.01)
            processes[0].kill()
            self.assertNotIn(0, [each.wait(60) for each in processes])
        output = run_example(flags, processes=2)
        self.assertBetween(int(re.search(r"resumed after step (\d+)", output)[1]), 7, 196)
        self.assertEqual(fingerprint_in(output), small_run().fingerprint())

    def test_threads_and_the_floating_point_mode_change_nothing(self):
        torch.set_flush_denormal(True)
        self.addCleanup(torch.set_flush_denormal, False)
        with bits.rounding_upwards(), native.using(threads=3):
            found = small_run.__wrapped__().fingerprint()
        torch.set_flush_denormal(False)
        self.assertEqual(found, small_run().fingerprint())

    @parameterized.parameters("lstm", "gru")
    def test_other_cells(self, cell):
        found = set()
        for _ in bits.other_settings():
            run = Run(TEXT, Settings(cell, size=16, window=6, steps=3))
            self.assertGreater(run.step(), [run.step(), run.step()][-1])
            found.add(run.fingerprint())
        self.assertLen(found, 1)


class RunTest(parameterized.TestCase):
    def test_the_final_loss_is_on_a_par_with_stock_pytorchs(self):
        stock = StockRun(TEXT, SMALL)
        theirs = statistics.mean([stock.step() for _ in range(SMALL.steps)][-30:])
        self.assertAlmostEqual(
            statistics.mean(small_run().losses[-30:]), theirs, delta=0.04 * theirs
        )

    def test_checkpoints_stay_whole_and_belong_to_one_run(self):
        path = Path(self.enterContext(tempfile.TemporaryDirectory()), "run.pt")
        small_run().save(path)

        def fail_halfway(_, file):
            file.write(b"half")
            raise OSError("the disk is full")

        with mock.patch("torch.save", fail_halfway), self.assertRaises(OSError):
            small_run().save(path)
        run = Run(TEXT, SMALL)
        run.load(path)
        self.assertEqual(run.fingerprint(), small_run().fingerprint())
        with self.assertRaisesRegex(ValueError, "is of the run"):
            Run(TEXT[1:], SMALL).load(path)
        path.write_bytes(path.read_bytes()[:999])
        with self.assertRaisesRegex(ValueError, "cannot be read as a checkpoint"):
            run.load(path)
