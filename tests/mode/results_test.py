"""Results are ordinary torch tensors, and cost no more memory than they need."""

import subprocess
import sys

import pytest
import torch

import samebits
from tests.bits import assert_same
from tests.mode import samples


def test_storage_can_be_resized():
    with samebits.reproducible():
        y, z = torch.ones(2) + 1, torch.ones(2) + 1
        assert y.resize_(4).shape == (4,)
    assert_same(y[:2], torch.full((2,), 2.0))
    assert_same(torch.add(torch.ones(2**16), 1, out=z.resize_(0)), torch.full((2**16,), 2.0))
    assert samebits.audit(lambda: (torch.ones(2) + 1).resize_(4)).result.shape == (4,)
    assert samebits.exp(torch.ones(2)).resize_(9).shape == (9,)


@pytest.mark.parametrize(
    ("call", "strides"),
    [
        ("nn.LSTM(1, 4, batch_first=True)(ones(2, 3, 1))[0]", (4, 8, 1)),
        ("nn.GRU(1, 4, batch_first=True)(ones(2, 3, 1))[0]", (4, 8, 1)),
        ("ones(2, 3).T.addr(ones(3), ones(2))", (1, 3)),
        ("ones(2, 3).T.sort().values", (1, 3)),
        ("ones(2, 3).T + ones(2, 1, 1)", (6, 1, 3)),
        ("ones(1, 3, 4, 5).to(memory_format=channels_last) + ones(2, 1, 1, 1)", (60, 1, 15, 3)),
        ("nn.functional.dropout(ones(2, 3).T)", (1, 3)),
        (
            "nn.functional.scaled_dot_product_attention(*[ones(1, 2, 3, 4).transpose(1, 2)] * 3)",
            (24, 4, 12, 1),
        ),
    ],
)
def test_strides(call, strides):
    with samebits.reproducible():
        ours = eval(call, dict(vars(torch)))
    assert ours.stride() == eval(call, dict(vars(torch))).stride() == strides


def test_broadcasting_lays_results_out_as_torch_does():
    generator = torch.Generator().manual_seed(0)

    def operand():
        order = torch.randperm(4, generator=generator)
        sizes = torch.tensor([2, 3, 4, 5]).where(torch.rand(4, generator=generator) < 0.7, 1)
        dense = torch.ones(sizes[order].tolist()).permute(order.argsort().tolist())
        return dense[(0,) * int(torch.randint(2, (), generator=generator))]

    for _ in range(300):
        operands = [operand() for _ in range(3)]
        with samebits.reproducible():
            ours = torch.lerp(*operands)
        assert layout(ours) == layout(torch.lerp(*operands))


def layout(tensor):
    return [stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if size > 1]


@pytest.mark.filterwarnings("ignore:torch.searchsorted")
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0)])
def test_every_sample_has_torchs_strides_and_storage(order):
    given = {
        name: each.permute(order).contiguous().permute(order) if each.dim() == 3 else each
        for name, each in samples.inputs(torch.float32).items()
    }
    wrong = []
    for sample in samples.ALL:
        with samebits.reproducible():
            ours = samples.evaluate(sample, given, gradients=False)
        for found, stock in zip(ours, samples.evaluate(sample, given, False), strict=True):
            if torch.is_tensor(stock):
                forms = [(layout(t), t.untyped_storage().resizable()) for t in (found, stock)]
                wrong += [(sample, *forms)] * (forms[0] != forms[1])
    assert not wrong


def test_integers_stay_exact_beside_a_floating_number_and_into_out():
    x = torch.tensor([[1, 2], [3, 2**40 + 1]])
    calls = (
        lambda: torch.nn.functional.threshold(x, 2.5, -9),
        lambda: torch.nn.functional.linear(x, x, x[0], out=x.new_empty(0)),
    )
    for call in calls:
        with samebits.reproducible():
            found = call()
        assert found.tolist() == call().tolist()


def test_temporaries_are_bounded():
    script = """if True:
        import torch, samebits
        from torch.nn import functional as F

        def status(key):
            return next(int(s.split()[1]) for s in open("/proc/self/status") if s.startswith(key))

        x, index = torch.rand(4096, 4096), torch.randint(4096, (4096, 4096))
        h, y = x.bfloat16(), x.bfloat16()
        for call in (
            "x.var(); x.var(0); x.std(1); x.topk(5); x.view(-1).topk(5); x.amax(0); x.argmax();"
            "x.scatter_add_(1, index, x[:1].clone().expand_as(x)); x.logsumexp(1); x.norm(3);"
            "F.mse_loss(x, x); x.sum(dtype=torch.float64); x.prod(1); x.nansum(); x.T.sum();"
            "h.sum(0); h.var(); h.norm(); h.amax(1); h.logsumexp(1); h.mul_(h); F.mse_loss(h, h);"
            "samebits.softmax(h, 0, out=y); samebits.cross_entropy(h, index[0])"
        ).split(";"):
            with samebits.reproducible():
                open("/proc/self/clear_refs", "w").write("5")
                before = status("VmRSS")
                eval(call)
                print(call.strip(), (status("VmHWM") - before) // 1024)
    """
    lines = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert len(lines) == 24
    assert not [line for line in lines if int(line.split()[-1]) > 16]  # The tensor is 64 MiB.
