"""Every case of the catalogue gives the CPU's bits on the emulated GPU, through each binding."""

import functools
import os
from pathlib import Path
from typing import ClassVar

import numpy as np
from absl.testing import parameterized

from tests.emulator import gpu

# isort: split
import samebits
from samebits import _catalogue
from samebits._core import native
from tests.emulator import reach

# Operators that must bring an answer to the host.
MAY_WAIT = frozenset(
    [
        "_bags",
        "_refuse",
        "_join_indices",
        "_scatter",
        "_search",  # To check a sorter.
        "_square",
        "allclose",
        "compare",
        "cross_entropy",
        "cross_entropy_backward",
        "embedding",
        "embedding_backward",
    ]
)

# Each binding gets a machine of its own, so that the two runs of a case also differ in the
# kernels and grids that the launchers choose, and in whether the device is the current one.
MACHINES = {"nanobind": (0, 2), "pybind11": (1, 12)}

# What no call of a reasonable size can reach: the kernels, and how the line of their source starts.
UNREACHABLE = {
    # nvcc unrolls these loops four times. One has seven turns at most, and the other always two.
    ("choose_in_block",): "for (int warp = 0; warp < warp_in_block(); ++warp)",
    ("sort_tile",): "for (auto i = static_cast<int>(threadIdx.x); i < kTile / 2;",
    # A bad index is an error, which another test makes.
    ("resolve",): "if (!p.job.resolve(",
    # These take a matrix of more than a group of rows and of columns.
    ("run_team",): ("SAMEBITS_ROLLED for (int level = 0;", "for (int first = 0; first < count;"),
    # Weights of more than one group of leaves do not fit shared memory.
    ("forward_persistent", "backward_persistent"): "for (int first = 0; first < count; first +=",
    # These ask only for a packed sequence, whose schedule is always ragged.
    (
        "forward_persistent",
        "backward_persistent",
        "forward_gates",
        "backward_gates",
        "move_rows",
    ): "return is_ragged() ? first_rows[t] : t * batch;",
}


def run(case, convert):
    """The case's results, then its array arguments as the call leaves them."""
    given = []
    result = case.run(lambda array: given.append(convert(array)) or given[-1])
    return [*(result if isinstance(result, tuple) else [result]), *given]


class ParityTest(parameterized.TestCase):
    checked: ClassVar[set] = set()

    def assert_same_bits(self, actual, expected, what):
        self.assertEqual((actual.dtype, actual.shape), (expected.dtype, expected.shape), what)
        as_bytes = [np.ascontiguousarray(a).view(f"V{a.itemsize}") for a in (actual, expected)]
        wrong = np.flatnonzero(as_bytes[0] != as_bytes[1])
        if wrong.size:
            first = [
                (a.flat[wrong[0]], a.flat[wrong[0]].tobytes().hex()) for a in (actual, expected)
            ]
            self.fail(f"{what}: {wrong.size} elements differ, from {wrong[0]}: GPU, CPU = {first}")

    def check_on_device(self, case, expected, device):
        waits = gpu.synchronisations()
        actual = run(case, functools.partial(gpu.upload, device=device))
        if case.operator not in MAY_WAIT:
            self.assertEqual(gpu.synchronisations(), waits, "the operator waited for the device")
        self.assertEqual(gpu.current_device(), 0)
        for index, (on_gpu, on_cpu) in enumerate(zip(actual, expected, strict=True)):
            if isinstance(on_cpu, np.ndarray):
                self.assertEqual(on_gpu.__dlpack_device__(), (2, device))
                self.assert_same_bits(gpu.download(on_gpu), on_cpu, f"array {index}")
            else:
                self.assertEqual(on_gpu, on_cpu)

    def check(self, case):
        self.addCleanup(gpu.take_findings)
        self.checked.add(case)
        expected = run(case, lambda array: array)
        for binding in native.BINDINGS:
            device, multiprocessors = MACHINES[binding]
            gpu.set_multiprocessors(multiprocessors)
            allocations = gpu.live_allocations()
            with native.using(binding=binding):
                self.check_on_device(case, expected, device)
            self.assertEmpty(gpu.take_findings())
            self.assertLessEqual(gpu.live_allocations(), allocations, "device memory leaked")

    @parameterized.named_parameters((f"_{case.name}", case) for case in _catalogue.cases())
    def test_case(self, case):
        self.check(case)

    def check_the_rest(self):
        for case in _catalogue.cases():
            if case not in self.checked:
                self.check(case)

    def test_every_kernel_is_launched(self):
        self.check_the_rest()
        counts = gpu.launch_counts()
        self.assertNotEmpty(counts)
        unused = [kernel for kernel, launches in counts.items() if launches == 0]
        self.assertFalse(unused, "no case launches:\n" + "\n".join(unused))

    def test_every_branch_is_reached(self):
        self.check_the_rest()
        outcomes = gpu.instruction_outcomes()
        located = {Path(each).name: Path(each) for each in os.environ["LOCATED_PTX"].split()}
        self.assertCountEqual([Path(path).name for path in outcomes], located)
        lacking = reach.unreached(
            (Path(path).read_text(), located[Path(path).name].read_text(), of_lines)
            for path, of_lines in outcomes.items()
        )
        for kernels, start in UNREACHABLE.items():
            excused = {x for x in lacking if x.kernel in kernels and x.text.startswith(start)}
            self.assertCountEqual({x.kernel for x in excused}, kernels, f"reached: {start}")
            lacking -= excused
        if lacking:
            self.fail("\n".join(["cases are missing:", *map(str, sorted(lacking))]))

    @parameterized.parameters(np.int32, np.int64)
    def test_a_bad_index_is_the_error_of_the_cpu(self, dtype):
        indices, table = np.zeros(700, dtype), np.ones((3, 2))
        indices[[300, 600]] = -1, 3
        for place in (np.asarray, gpu.upload):
            with self.assertRaisesRegex(IndexError, r"\[0, 3\), got -1 at position 300"):
                native.raw["embedding"](place(indices), place(table))
        self.assertEmpty(gpu.take_findings())

    def test_a_finding_is_an_error(self):
        with self.assertRaisesRegex(samebits.Error, r"(?s)uninitialised read.*\.ptx:\d+.*kernel"):
            samebits.exp(gpu.DeviceArray.empty_like(gpu.upload(np.ones(3))))
        self.assertLen(gpu.take_findings(), 1)
