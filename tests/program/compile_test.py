"""The backend of torch.compile."""

import contextlib

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import samebits
from samebits._program import compiling
from tests.mode import models
from tests.program.support import differing, eagerly

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")  # Of torch's own imports.


@pytest.fixture(autouse=True)
def graphs(monkeypatch):
    """Those that the backend is given."""
    seen = []

    class Seen(compiling.Compiled):
        def __init__(self, *args):
            super().__init__(*args)
            seen.append(self)

    monkeypatch.setattr(compiling, "Compiled", Seen)
    yield seen
    torch.compiler.reset()


def _are_programs(graphs):
    return [each.program is not None for each in graphs]


def _step(function, model, *args):
    """The result, the gradients, the buffers, and what the generator gives next."""
    state = {name: each.clone() for name, each in model.state_dict().items()}
    torch.manual_seed(3)
    result = function(*args)
    grads = torch.autograd.grad(result, list(model.parameters()), result.detach())
    found = result, grads, [each.clone() for each in model.buffers()], torch.randint(99, (9,))
    model.load_state_dict(state)
    return found


@pytest.mark.parametrize("kind", ["llama", "lstm"])
def test_a_plain_compile_in_the_mode_trains_as_eager(kind, graphs):
    with samebits.reproducible():
        model, tokens = models.build(kind), torch.randint(models.SYMBOLS, (3, 7))
        if kind == "llama":
            del model.blocks[1]
        compiled = torch.compile(model, fullgraph=True, mode="max-autotune")
        assert not differing(_step(compiled, model, tokens), _step(model, model, tokens))
    assert _are_programs(graphs) == [True, True]


def test_draws_in_place_and_under_checkpoint():
    model = nn.Sequential(nn.Linear(5, 7), nn.Dropout(0.5), nn.LogSigmoid())

    def noisy(x):
        return checkpoint(model, x + torch.empty_like(x).normal_(), use_reentrant=False)

    with samebits.reproducible():
        x = torch.randn(3, 5)
        assert not differing(_step(torch.compile(noisy), model, x), _step(noisy, model, x))


def test_outside_a_block(graphs):
    model = nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.BatchNorm2d(4),
        nn.GELU(),
        nn.Dropout(0.3),
        nn.Upsample(scale_factor=1.5, mode="bilinear"),
    )
    x = torch.randn(2, 3, 9, 8)
    found = _step(torch.compile(model, backend=compiling.backend), model, x)
    with samebits.reproducible():
        expected = _step(model, model, x)
    assert not differing(found, expected)
    assert found[0].stride() == expected[0].stride()
    assert _are_programs(graphs) == [True, True]


@pytest.mark.parametrize("trains", [False, True])
def test_torchs_transformer_under_autocast(trains, graphs):
    def function(x):
        with torch.autocast("cpu", torch.bfloat16):
            return model(x).softmax(-1)

    with samebits.reproducible():
        model = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True).train(trains)
        x, compiled = torch.randn(2, 5, 8), torch.compile(function, fullgraph=True)
        if trains:
            assert not differing(_step(compiled, model, x), _step(function, model, x))
        else:
            assert not differing(eagerly(compiled, x), eagerly(function, x))
    assert _are_programs(graphs) == [True] * (1 + trains)


def test_a_whole_step_with_its_optimizer():
    def trained(wrap):
        torch.manual_seed(0)
        model, x = nn.Linear(200, 3), torch.randn(4, 200)
        optimizer = torch.optim.AdamW(model.parameters())

        @wrap
        def step():
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        step(), step()
        return model.state_dict()

    with samebits.reproducible():
        assert not differing(trained(torch.compile), trained(lambda step: step))


def test_sizes_that_vary_share_one_program(graphs):
    model = nn.Sequential(nn.Linear(9, 200), nn.RMSNorm(200), nn.Dropout(), nn.Linear(200, 2))

    def function(x):
        torch.rand(3)  # Which still takes its turn, once.
        return model(x).flatten().tanh() / x.shape[0]

    with samebits.reproducible():
        compiled = torch.compile(function, dynamic=True)
        for rows in (5, 3, 140):
            x = torch.randn(rows, 9) * torch.logspace(0, 30, rows)[:, None]
            assert not differing(_step(compiled, model, x), _step(function, model, x))
    assert _are_programs(graphs) == [True, True]


@pytest.mark.parametrize("in_block", [False, True])
def test_what_is_no_program_still_has_the_bits(in_block, graphs):
    def function(x):
        torch.rand(3)
        y = functional.softplus(x) + torch.randint(5, x.shape)
        if y.sum() > 0:
            y = y[y > 1].cumsum(0)
        return y.sqrt() * torch.rand_like(y)

    x = torch.randn(300)
    with samebits.reproducible() if in_block else contextlib.nullcontext():
        torch.manual_seed(0)
        found = torch.compile(function, backend=compiling.backend)(x)
    with samebits.reproducible():
        torch.manual_seed(0)
        assert not differing(found, function(x))
    assert set(_are_programs(graphs)) == {False, True}


def test_writes_and_views_are_as_eager(graphs):
    def function(x, y):
        x.mul_(y)
        z = x.sin()
        return z, z[1:], x.t()

    with samebits.reproducible():
        x, y = torch.randn(2, 3, 4).clone().unbind()
        given = x.clone(), x.clone()
        found = torch.compile(function)(given[0], y)
        assert not differing((found, given[0]), (function(given[1], y), given[1]))
    assert found[1].data_ptr() == found[0][1:].data_ptr()
    assert found[2].data_ptr() == given[0].data_ptr()
    assert _are_programs(graphs) == [True]


def test_errors_keep_their_kind():
    compiled = torch.compile(functional.embedding, backend=compiling.backend)
    with pytest.raises(IndexError, match=r"must lie in \[0, 2\), got 2"):
        compiled(torch.tensor([2]), torch.ones(2, 3))


def test_outside_the_mode_a_plain_compile_is_torchs(graphs):
    with samebits.reproducible():
        pass
    torch.compile(torch.sin, backend="eager")(torch.ones(2))
    assert not graphs


@pytest.mark.parametrize("numbers", [(-3, 4), (12, 3, -2, 1 << 62)])
def test_integers_that_are_no_lengths(numbers):
    def function(x, n):
        return x.sin() * n, n - 9

    x, compiled = torch.randn(3), torch.compile(function, backend=compiling.backend, dynamic=True)
    for n in numbers:
        found, expected = compiled(x, n), eagerly(function, x, n)
        assert not differing(found[0], expected[0])
        assert found[1] == expected[1]
