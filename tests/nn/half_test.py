"""Functions called by name, and the layers, in bfloat16 and float16."""

import copy

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_leaves

import samebits
from samebits import fingerprint, nn

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)

_LAYERS = {
    "LSTM": lambda: nn.LSTM(5, 7, 2, dropout=0.2, bidirectional=True),
    "GRU": lambda: nn.GRU(5, 7, 3),
    "LayerNorm": lambda: nn.LayerNorm(5),
    "Linear": lambda: nn.Linear(5, 7),
    "Dropout": nn.Dropout,
}


def with_gradients(layer, x):
    torch.manual_seed(0)
    leaves = [x.clone().requires_grad_(), *layer.parameters()]
    results = tree_leaves(layer(leaves[0]))
    weights = [each.detach().sign() for each in results]
    return [*results, *torch.autograd.grad(results, leaves, weights)]


@pytest.mark.parametrize("kind", _LAYERS)
def test_a_layer_gives_its_float32_results_rounded_once(kind, dtype):
    torch.manual_seed(0)
    layer, x = _LAYERS[kind]().to(dtype), torch.randn(6, 3, 5, dtype=dtype)
    wide = with_gradients(copy.deepcopy(layer).float(), x.float())
    assert fingerprint(with_gradients(layer, x)) == fingerprint([each.to(dtype) for each in wide])


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
@torch.no_grad()
def test_every_form_of_a_recurrent_layer_agrees(kind, dtype):
    torch.manual_seed(0)
    layer, x = kind(5, 7, 2, dtype=dtype), torch.randn(6, 3, 5, dtype=dtype)
    stock, frozen = getattr(torch.nn, kind.__name__)(5, 7, 2, dtype=dtype), layer.freeze()
    stock.load_state_dict(layer.state_dict())
    results = [frozen(x), torch.compile(frozen, backend="eager", fullgraph=True)(x)]
    results.append(samebits.reproducible()(stock)(x))
    assert set(map(fingerprint, results)) == {fingerprint(layer(x))}
    with torch.autocast("cpu"):
        assert fingerprint(frozen(x)) == fingerprint(layer.float()(x.float()))


def test_a_model_trains(dtype):
    torch.manual_seed(0)
    options = {"dtype": dtype}
    model = torch.nn.Sequential(nn.Embedding(9, 8, **options), nn.Linear(8, 9, **options))
    optimizer = samebits.optim.SGD(model.parameters(), lr=0.5, momentum=0.5)
    for _ in range(30):
        loss = samebits.cross_entropy(model(torch.arange(9)), torch.arange(9).roll(1))
        optimizer.zero_grad()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    assert (loss.dtype, norm.dtype) == (dtype, dtype)
    assert loss < 0.1


def test_dtype_arguments_and_arrays(dtype):
    x = samebits.rand(300, generator=samebits.Generator(), dtype=dtype)
    assert fingerprint(samebits.sum(x, dtype=torch.float32)) == fingerprint(samebits.sum(x.float()))
    assert fingerprint(samebits.softmax(x.double(), 0, dtype)) == fingerprint(
        samebits.softmax(x, 0)
    )
    assert samebits.exp(x, out=x) is x
    if dtype is torch.float16:
        found = samebits.tanh(x.numpy())
        assert found.dtype == np.float16
        assert fingerprint(found) == fingerprint(samebits.tanh(x))
