"""The recurrent cells in plain PyTorch, in float64."""

import numpy as np
import torch
from torch.nn import functional

from samebits._catalogue import recurrent as catalogue
from samebits._catalogue.inputs import Inputs
from tests.bits import assert_canonical_nans


def lltm_cell(input, weights, bias, old_h, old_cell):
    gates = functional.linear(torch.cat([old_h, input], dim=-1), weights) + bias.reshape(-1)
    input_gate, output_gate, candidate = gates.chunk(3, dim=-1)
    new_cell = old_cell + functional.elu(candidate) * input_gate.sigmoid()
    return new_cell.tanh() * output_gate.sigmoid(), new_cell


def lltm(input, weights, bias, h, c):
    outputs = []
    for x in input:
        h, c = lltm_cell(x, weights, bias, h, c)
        outputs.append(h)
    return torch.stack(outputs), h, c


def _step(cell, x, weights, h, c):
    if cell == "lltm":
        return lltm_cell(x, *weights, h, c)
    if cell == "gru":
        return torch.gru_cell(x, h, *weights[:4]), c
    h, c = (
        torch.lstm_cell(x, (h, c), *weights[:4])
        if weights[4] is None
        else _projected(x, weights, h, c)
    )
    return h, c


def _projected(x, weights, h, c):
    z = functional.linear(x, weights[0], weights[2]) + functional.linear(h, weights[1], weights[3])
    i, f, g, o = z.chunk(4, dim=-1)
    c = f.sigmoid() * c + i.sigmoid() * g.tanh()
    return functional.linear(o.sigmoid() * c.tanh(), weights[4]), c


def _layer(cell, layer, x, h0, c0, weights):
    """The results of one of the catalogue's layers, masking the sequences that have ended."""
    steps, directions = 1 if layer.steps is None else layer.steps, layer.directions
    lengths = torch.tensor(layer.lengths or [steps] * layer.batch, dtype=torch.int64)
    order = torch.argsort(lengths, descending=True, stable=True)
    pairs = [
        (t, b) for t in range(steps) for b in order.tolist() if layer.packed and t < lengths[b]
    ]
    places = tuple(torch.tensor(pairs, dtype=torch.int64).reshape(-1, 2).T)
    if layer.packed:
        x = x.new_zeros(steps, layer.batch, layer.features).index_put(places, x)
    x = x[None] if layer.steps is None else x.transpose(0, 1) if layer.batch_first else x

    outputs, last_h, last_c = [], [], []
    for d in range(directions):
        h, c = (each.reshape(directions, *each.shape[-2:])[d] for each in (h0, c0))
        output = h.new_zeros(steps, *h.shape)
        for t in reversed(range(steps)) if d else range(steps):
            live = (t < lengths)[:, None]
            new_h, new_c = _step(cell, x[t], weights[5 * d : 5 * d + 5], h, c)
            h, c = new_h.where(live, h), new_c.where(live, c)
            output[t] = new_h.where(live, 0)
        outputs.append(output), last_h.append(h), last_c.append(c)

    output = torch.cat(outputs, -1)
    output = (
        output[places] if layer.packed else output.transpose(0, 1) if layer.batch_first else output
    )
    return (
        None if layer.steps is None else output,
        torch.stack(last_h).reshape(h0.shape),
        None if cell == "gru" else torch.stack(last_c).reshape(c0.shape),
    )


def _wide(array):
    return None if array is None else torch.tensor(array.astype(np.float64), requires_grad=True)


@np.errstate(all="ignore")
def check(case, result):
    cell = case.operator.split("_")[0]
    key = cell, case.dtype, case.variant.removesuffix(", training")
    layer = next(each[3] for each in catalogue.layers() if each[:3] == key)
    # A backward case draws its forward arguments first.
    forward = catalogue.forward_arguments(cell, layer, False, Inputs(case.name, case.dtype))
    x, h0, c0, *weights = map(_wide, forward[: 5 if cell == "lltm" else 13])
    state = (
        (layer.batch,) if cell == "lltm" or layer.steps is None else (layer.directions, layer.batch)
    )
    h0 = _wide(np.zeros((*state, layer.projection or layer.units))) if h0 is None else h0
    c0 = _wide(np.zeros((*state, layer.units))) if c0 is None else c0
    expected = _layer(cell, layer, x, h0, c0, weights)

    if case.operator.endswith("_backward"):
        pairs = zip(expected, map(_wide, case.arguments()[:3]), strict=True)
        loss = sum((y * grad).sum() for y, grad in pairs if grad is not None) + 0 * x[:0].sum()
        leaves = [x, h0, None if cell == "gru" else c0, *weights]
        found = iter(
            torch.autograd.grad(loss, [v for v in leaves if v is not None], materialize_grads=True)
        )
        expected = [None if leaf is None else next(found) for leaf in leaves]

    compared = 0
    for ours, theirs in zip(result[: len(expected)], expected, strict=True):
        assert (ours is None) == (theirs is None)
        if ours is None:
            continue
        assert (ours.dtype, ours.shape) == (case.dtype, theirs.shape)
        theirs = theirs.detach().numpy()
        if layer.spiked:
            # Where infinities meet, equal formulas part. What stays moderate must still agree.
            assert_canonical_nans(ours)
            moderate = (np.abs(theirs) < 100) & np.isfinite(ours)
            ours, theirs = ours[moderate], theirs[moderate]
        compared += ours.size
        scale = np.abs(theirs).max(initial=1)
        np.testing.assert_allclose(ours, theirs, 0, 40 * np.finfo(ours.dtype).eps * scale)
    assert compared > 50 or not layer.spiked
