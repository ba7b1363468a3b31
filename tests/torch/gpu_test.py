"""The catalogue on a real GPU, with torch's tensors, streams and graphs."""

import numpy as np
import pytest
import torch

import samebits
from samebits import _catalogue
from samebits._cli.selftest import mismatches, to_torch
from samebits._core import native
from tests.bits import assert_same
from tests.mode import models, parallel, samples, vision_models
from tests.ranks import on_ranks

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

DENSE = [case for case in _catalogue.cases() if not case.sparse]


def upload(array):
    return to_torch(array, "cuda")


@pytest.mark.parametrize("binding", native.BINDINGS)
@pytest.mark.parametrize("family", _catalogue.FAMILIES)
def test_equals_the_cpu(binding, family):
    cases = [case for case in _catalogue.cases(family) if not case.sparse]
    with native.using(binding=binding):
        found = {case.name: samebits.fingerprint(case.run(upload)) for case in cases}
    assert found == {case.name: samebits.fingerprint(case.run()) for case in cases}


def test_64_bit_indices():
    if torch.cuda.mem_get_info()[0] < 40 << 30:
        pytest.skip("needs 40 GiB of free GPU memory")

    def run(case):
        torch.cuda.empty_cache()
        return case.run(upload)

    assert not mismatches(run, [case for case in _catalogue.cases() if case.sparse])


def test_work_follows_the_current_stream():
    """The inputs arrive late on a side stream, so a kernel on any other would read zeros."""

    def late(array):
        final = upload(array)
        tensor = torch.zeros_like(final)
        torch.cuda._sleep(500_000)
        return tensor.copy_(final)

    with torch.cuda.stream(torch.cuda.Stream()):
        assert not mismatches(lambda case: case.run(late), DENSE)


def _doubled_by_name(x):
    return samebits.matmul(x, torch.full((1, 1), 2.0, device=x.device))


@samebits.reproducible()
def _doubled_in_the_mode(x):
    return x * 2


@pytest.mark.parametrize("doubled", [_doubled_by_name, _doubled_in_the_mode])
def test_results_honour_record_stream(doubled):
    """A side stream reads a freed result late, so it would see what took over that memory."""
    torch.cuda.empty_cache()
    ones, side = torch.ones(1 << 18, 1, device="cuda"), torch.cuda.Stream()
    seen = torch.zeros_like(ones)
    torch.full_like(ones, 7)  # Loading a kernel would wait for the side stream.
    result = doubled(ones)
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        torch.cuda._sleep(500_000_000)
        seen.copy_(result)
    result.record_stream(side)
    address = result.data_ptr()
    del result
    successors = [torch.full_like(ones, 7) for _ in range(8)]
    torch.cuda.synchronize()
    assert address not in [each.data_ptr() for each in successors]
    assert_same(seen, np.full(seen.shape, 2, np.float32))


@pytest.mark.parametrize("doubled", [_doubled_by_name, _doubled_in_the_mode])
def test_results_are_resizable(doubled):
    result = doubled(torch.ones(3, 1, device="cuda"))
    assert result.untyped_storage().resizable()
    result.resize_(1 << 20)[3:] = 5
    assert_same(result, np.repeat(np.float32([2, 5]), [3, (1 << 20) - 3]))


@pytest.mark.parametrize("family", ["elementwise", "matmul", "memory", "recurrent"])
@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_graph_capture(family):
    def replay(case):
        arguments = case.arguments(upload)
        native.raw[case.operator](*arguments)  # Loads the kernels.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda.synchronize()
            graph.capture_begin()
            try:
                result = native.raw[case.operator](*arguments)
            finally:
                graph.capture_end()
        graph.replay()
        return result

    def all_on_the_gpu(case):
        return not any(isinstance(each, np.ndarray) for each in case.arguments(lambda _: None))

    cases = [case for case in _catalogue.cases(family) if not case.sparse and all_on_the_gpu(case)]
    assert not mismatches(replay, cases)


def test_a_graph_replays_a_lookup_and_its_gradient_on_new_indices():
    def both(ids, table):
        rows = native.raw["embedding"](ids, table)
        return rows, native.raw["embedding_backward"](rows, ids, len(table))

    ids, table = torch.randint(50, (2, 3000)), torch.randn(50, 20)
    given = ids[0].cuda(), table.cuda()
    both(*given)  # Loads the kernels.
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        found = both(*given)
    given[0].copy_(ids[1])
    graph.replay()
    for actual, expected in zip(found, both(ids[1], table), strict=True):
        assert_same(actual, expected)


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_ragged_lengths_refuse_capture():
    layer, x = samebits.nn.GRU(3, 4).cuda(), torch.ones(2, 2, 3, device="cuda")
    with (
        pytest.raises(samebits.Error, match="CUDA graph"),
        torch.cuda.graph(torch.cuda.CUDAGraph()),
    ):
        layer(x, lengths=[1, 2])


# The catalogue's sizes reach the large tiles only on the emulated GPU, which has few processors.
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    "sizes", [(1500, 4300, 1501), (2048, 512, 2048), (700, 300, 700), (64, 9000, 64)]
)
def test_large_products(sizes, dtype):
    m, k, n = sizes
    a, b = torch.randn(m, k, dtype=dtype), torch.randn(k, n, dtype=dtype)
    expected = samebits.matmul(a, b)
    for left in (a.cuda(), a.T.contiguous().cuda().T):
        for right in (b.cuda(), b.T.contiguous().cuda().T):
            assert_same(samebits.matmul(left, right), expected)


@pytest.mark.parametrize("name", ["LLTM", "LSTM", "GRU"])
@pytest.mark.parametrize("sizes", [(300, 16, 128), (40, 32, 256), (20, 3, 700), (4, 300, 512)])
def test_layers_with_autograd(name, sizes):
    steps, batch, size = sizes
    layer, x = getattr(samebits.nn, name)(33, size), torch.randn(steps, batch, 33)

    def run(device, lengths):
        leaves = [x.to(device).requires_grad_(), *layer.to(device).parameters()]
        output = layer(leaves[0], lengths=lengths)[0]
        return [t.cpu() for t in (output, *torch.autograd.grad(output, leaves, output))]

    for lengths in (None, torch.randint(steps + 1, (batch,))):
        assert_same(run("cuda", lengths), run("cpu", lengths))


def test_mixed_devices_are_refused():
    with pytest.raises(samebits.Error, match="other must be on cuda:0 as input is, got cpu"):
        samebits.matmul(torch.ones(2, device="cuda:0"), torch.ones(2))


@pytest.mark.parametrize("sample", samples.ALL)
def test_mode_equals_the_cpu(sample):
    assert samples.fingerprint(sample, torch.Tensor.cuda) == samples.fingerprint(sample)


@pytest.mark.parametrize("kind", [*models.KINDS, *vision_models.KINDS])
def test_training_in_the_mode_equals_the_cpu(kind):
    family = models if kind in models.KINDS else vision_models
    assert family.trained_fingerprint(kind, "cuda") == family.trained_fingerprint(kind)


@samebits.reproducible()
def _gradient_penalty(device):
    """The weights serve several times, so each gradient is a sum whose order autograd chooses."""
    torch.manual_seed(0)
    x, weight, bias = (
        torch.randn(shape).to(device).requires_grad_() for shape in [(40, 33), (33, 33), (33,)]
    )
    y = x
    for activation in (torch.tanh, torch.sigmoid, torch.nn.functional.gelu):
        y = y + activation(torch.nn.functional.linear(y, weight / 6, bias)) * x
    loss = y.log_softmax(1).square().mean()
    slopes = torch.autograd.grad(loss, [x, weight], create_graph=True)
    penalty = loss + sum(each.square().sum() for each in slopes)
    return torch.autograd.grad(penalty, [x, weight, bias])


def test_second_derivatives_in_the_mode_equal_the_cpu():
    assert_same(_gradient_penalty("cuda"), _gradient_penalty("cpu"))


@pytest.mark.parametrize(("backend", "ranks"), [("nccl", 1), ("gloo", 2)])
def test_collectives_equal_the_cpu(backend, ranks):
    found = on_ranks(ranks, parallel.on_one_gpu, backend, "spawn")
    assert found == [parallel.trained_alone(ranks)] * ranks
