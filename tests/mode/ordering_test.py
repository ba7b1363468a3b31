"""Sorting, choosing and searching: their layouts, their errors and the memory that they take."""

import os
import subprocess
import sys

import pytest
import torch

import samebits
from tests.bits import assert_same, other_settings

LAYOUTS = [
    lambda: torch.rand(2, 3).T,
    lambda: torch.rand(2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
    lambda: torch.rand(4, 6, 5).permute(2, 0, 1)[::2],
    lambda: torch.rand(3, 1, 4).permute(1, 2, 0),
    lambda: torch.rand(3, 1).expand(3, 4),
    lambda: torch.rand(2, 3).T > 0.5,
]


@pytest.mark.parametrize("make", LAYOUTS)
def test_results_are_laid_out_as_torchs(make):
    x = make()

    def strides():
        found = [*x.sort(), *x.sort(0), *x.max(1), x.amin(0), *x.float().topk(1, 0)]
        return [each.stride() for each in found]

    expected = strides()
    with samebits.reproducible():
        assert strides() == expected


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.int64])
@pytest.mark.parametrize("dim", [0, 1])
def test_topk_is_the_start_of_a_stable_sort(dtype, dim):
    """Long enough for each thread to take a row, and for k to pass what is held in scratch."""
    generator = torch.Generator().manual_seed(0)
    x = torch.randint(-5000, 5000, (3, 80_000), generator=generator).to(dtype).movedim(1, dim)
    values, indices = x.sort(dim=dim, stable=True, descending=True)
    for _ in other_settings():
        for k in (1, 7, 3000, 70_000):
            with samebits.reproducible():
                found = x.topk(k, dim)
            assert_same(found, (values.narrow(dim, 0, k), indices.narrow(dim, 0, k)))


@pytest.mark.parametrize(
    ("name", "call"),
    [
        ("topk", lambda x: x.topk(4)),
        ("topk", lambda x: x.topk(-1)),
        ("topk", lambda x: x.topk(1, 2)),
        ("amax", lambda x: x[:0].amax()),
        ("amin", lambda x: x.amin((0, 0))),
        ("aminmax", lambda x: x[:0].aminmax(dim=0)),
        ("max", lambda x: x[:0].max(0)),
        ("min", lambda x: x[:0].min()),
        ("argmin", lambda x: x[:0].argmin()),
        ("searchsorted", lambda x: torch.searchsorted(x, x[:1])),
        ("searchsorted", lambda x: torch.searchsorted(x, 1.0)),
        ("searchsorted", lambda x: torch.searchsorted(x, x, side="up")),
        ("searchsorted", lambda x: torch.searchsorted(x, x, side="left", right=True)),
        ("searchsorted", lambda x: torch.searchsorted(x, x, sorter=torch.full((2, 3), 3))),
        ("searchsorted", lambda x: torch.searchsorted(x, x, sorter=torch.arange(3))),
        ("bucketize", lambda x: torch.bucketize(x, x[0, 0])),
    ],
)
def test_errors_name_the_operator(name, call):
    with samebits.reproducible(), pytest.raises(samebits.Error, match=f"^{name}: "):
        call(torch.ones(2, 3))


def test_topk_takes_little_memory_beside_its_results():
    script = """
import pathlib, torch, samebits
peak = lambda: int(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
torch.set_num_threads(2)
x = torch.rand(2**24)
with samebits.reproducible():
    x[:9].topk(2)
    before = peak()
    x.topk(10), x.view(2**12, -1).topk(10), x.view(2**12, -1).topk(10, 0), x.topk(2**20)
print((peak() - before) // 1024)
"""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    mebibytes = int(subprocess.check_output([sys.executable, "-c", script], env=environment))
    assert mebibytes < 12 + 8  # The last results take 12.
