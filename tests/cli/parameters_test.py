"""The names and the fingerprints that a log gives parameters."""

import itertools
import random

import numpy as np
import pytest
import torch
from torch import distributed, nn
from torch.distributed.tensor import DTensor, Shard

import samebits
from samebits._cli.runs import parameters
from samebits._cli.runs.parameters import Names, fingerprints

ROW = 1021
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.skipif("not torch.cuda.is_available()"))]


def by_the_manual(dtype, shape, data):
    """docs/logs.md, in Python's integers."""
    count = len(data) // (8 * ROW)
    words = [int.from_bytes(data[i : i + 8], "little") for i in range(0, count * 8 * ROW, 8)]
    rows = [words[i : i + ROW] for i in range(0, len(words), ROW)]
    sums = [sum(each) % 2**64 for each in (*rows, *zip(*rows, strict=True))]
    summary = b"".join(each.to_bytes(8, "little") for each in sums) + data[count * 8 * ROW :]
    return samebits.fingerprint([dtype, shape, np.frombuffer(summary, np.uint8)])[:16]


def of(tensor):
    return fingerprints([tensor])[0]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", ["float32", "float64", "bfloat16", "complex64", "uint8"])
def test_fingerprints_follow_the_manual(dtype, device, monkeypatch):
    monkeypatch.setattr(parameters, "_ROWS_TO_A_THREAD", 1)
    kind = getattr(torch, dtype)
    row = 8 * ROW // kind.itemsize
    for size in (1, row - 1, row, row + 1, 2 * row, 7 * row + 3):
        data = random.Random(size).randbytes(size * kind.itemsize)
        tensor = torch.frombuffer(bytearray(data), dtype=kind).to(device)
        assert of(tensor) == by_the_manual(dtype, [size], data), size
    assert of(torch.empty(0, 3, dtype=kind, device=device)) == by_the_manual(dtype, [0, 3], b"")


def test_released_fingerprints_never_change():
    tensors = [torch.arange(6000.0).view(3, -1), torch.tensor(1.0), torch.ones(5).bfloat16()]
    assert fingerprints(tensors) == ["8d39ec7e5cb6beba", "a413c9088b3a9c14", "8d79487326b39450"]


def test_the_layout_does_not_count_and_the_shape_does():
    x = torch.randn(4, 30, 10, 10)
    shifted = torch.cat([torch.ones(1), x.flatten()])[1:].view(x.shape)
    for same in (x.to(memory_format=torch.channels_last), shifted, x.to_sparse(), nn.Parameter(x)):
        assert of(same) == of(x)
    assert of(torch.ones(1).expand(5000)) == of(torch.ones(5000))
    assert len({of(x), of(x.view(4, -1)), of(x.view(torch.int32))}) == 3


def test_a_dtensor_stands_for_its_shard(monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
    try:
        x, mesh = torch.randn(3000), distributed.init_device_mesh("cpu", (1,))
        assert of(nn.Parameter(DTensor.from_local(x, mesh, [Shard(0)]))) == of(x)
    finally:
        distributed.destroy_process_group()


def test_changes_that_cancel_in_a_plain_sum_are_seen():
    x = torch.randn(4, 1024, dtype=torch.float64)
    changed = [-x, x.flip(0), x.flip(1), x.roll(1), x.T.reshape(x.shape)]
    for places in itertools.combinations((0, 1, ROW, ROW + 1, 4095), 2):
        y = x.clone()
        y.view(torch.int64).view(-1)[list(places)] += torch.tensor([1, -1])
        changed.append(y)
    corners = x.clone()
    corners.view(torch.int64)[:2, :2] += torch.tensor([[1, -1], [-1, 1]])
    assert of(x) not in fingerprints([*changed, corners])


def names(*params, finder=None):
    return list((finder or Names()).of(torch.optim.SGD(*params).param_groups))


def test_names_are_those_of_the_outermost_module():
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2, bias=False)))
    assert names(model.parameters()) == ["0.weight", "0.bias", "1.0.weight"]
    assert names(model[1].parameters()) == ["1.0.weight"]
    groups = [{"params": model[1].parameters()}, {"params": [torch.ones(1), model[0].bias]}]
    assert names(groups) == ["1.0.weight", "#1", "0.bias"]
    assert names([("given", model[0].bias)]) == ["given"]


def test_several_modules_are_told_apart():
    modules = nn.Linear(1, 1, bias=False), nn.PReLU(), nn.PReLU()
    found = names([each.weight for each in modules])
    assert found == ["Linear.weight", "PReLU.weight", "PReLU.weight#2"]


def test_the_search_for_names_is_not_repeated_without_end(monkeypatch):
    monkeypatch.setattr(parameters, "_MOST_SEARCHES", 2)
    finder, modules = Names(), [nn.PReLU() for _ in range(3)]
    found = [names(modules[i].parameters(), finder=finder) for i in (0, 0, 1, 2, 0)]
    assert found == [["weight"], ["weight"], ["weight"], ["#0"], ["weight"]]
