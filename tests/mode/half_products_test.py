"""torch's products and attention in half precision are those of float32, rounded once."""

import subprocess
import sys
from functools import partial

import pytest
import torch
from torch.nn import functional

import samebits
from samebits.testing import assert_same_bits

attention = functional.scaled_dot_product_attention
each_dtype = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])


def results(function, shapes, dtype, through, differentiate=True):
    torch.manual_seed(0)
    inputs = [torch.randn(shape).to(dtype).requires_grad_(differentiate) for shape in shapes]
    result = function(*(each.to(through) for each in inputs)).to(dtype)
    grads = torch.autograd.grad(result, inputs, torch.randn_like(result)) if differentiate else ()
    return [result.detach(), *grads]


@each_dtype
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (partial(torch.addmm, beta=0.3, alpha=1.7), [(9, 1), (9, 140), (140, 20)]),
        (partial(torch.addmv, beta=0.3), [(9,), (9, 140), (140,)]),
        (partial(torch.baddbmm, alpha=0.1), [(9, 20), (2, 9, 140), (2, 140, 20)]),
        (partial(torch.addbmm, alpha=0.1), [(9, 20), (2, 9, 140), (2, 140, 20)]),
    ],
)
@samebits.reproducible()
def test_alpha_and_beta_come_before_the_rounding(function, shapes, dtype):
    assert_same_bits(*(results(function, shapes, dtype, d, False) for d in (dtype, torch.float32)))


@each_dtype
@pytest.mark.parametrize(
    ("function", "shapes"),
    [
        (torch.addmm, [(20,), (9, 140), (140, 20)]),
        (functional.linear, [(2, 9, 140), (20, 140), (9, 1)]),
        (partial(attention, is_causal=True), [(2, 3, 140, 16)] * 3),
        (partial(attention, dropout_p=0.25), [(2, 9, 16), (2, 70, 16), (2, 70, 8), (9, 70)]),
        (partial(attention, enable_gqa=True), [(2, 6, 9, 16), (2, 2, 70, 16), (2, 2, 70, 16)]),
        (attention, [(3, 2, 9, 16), (1, 2, 70, 16), (1, 2, 70, 16)]),
        (attention, [(2, 1, 64), (2, 4300, 64), (2, 4300, 64)]),
    ],
)
@pytest.mark.parametrize("differentiate", [False, True])
@samebits.reproducible()
def test_results_and_gradients(function, shapes, dtype, differentiate):
    assert_same_bits(
        *(results(function, shapes, dtype, d, differentiate) for d in (dtype, torch.float32))
    )


@each_dtype
@samebits.reproducible()
def test_the_lowest_number_of_the_masks_dtype_masks_a_key(dtype):
    query, key, value = torch.randn(3, 2, 150, 8).to(dtype)
    expected = attention(query, key[:, 20:], value[:, 20:])
    key[:, :20], value[:, :20] = torch.nan, torch.inf
    mask = torch.zeros(150, dtype=dtype)
    mask[:20] = torch.finfo(dtype).min
    assert_same_bits(attention(query, key, value, mask.expand(2, 150, 150)), expected)


@each_dtype
@samebits.reproducible()
def test_a_float32_out_dtype_leaves_out_the_rounding(dtype):
    input, a, b = torch.randn(3, 20, 20).to(dtype)
    assert_same_bits(torch.mm(a, b, torch.float32), a.float() @ b.float())
    expected = torch.addmm(input[0].float(), a.float(), b.float())
    for addend in (input[0], input[0].float()):
        assert_same_bits(torch.addmm(addend, a, b, torch.float32), expected)
    with pytest.raises(TypeError, match="cannot give the out_dtype float64"):
        torch.mm(a, b, torch.float64)
    with pytest.raises(TypeError, match="addmm: the tensors must have one dtype, got float32"):
        torch.addmm(input.float(), a, b)


_PEAK = """
import re, torch, samebits
from torch.nn import functional

def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) >> 10

def work(size):
    for rows in (1, 16):
        x = weight[:rows]
        functional.linear(x, weight[:size])
        torch.addmm(x[:, :size], x[:, :size], weight[:size, :size], alpha=0.5)
    cache = weight[:size].view(1, 8, -1, 128)
    functional.scaled_dot_product_attention(cache[:, :, :1], cache, cache)

torch.set_num_threads(1)
weight = torch.ones(8192, 8192, dtype=torch.bfloat16)
with samebits.reproducible():
    work(16)
    before = peak()
    work(8192)
    print(peak() - before)
"""


def test_no_weight_or_cache_is_widened_whole():
    """Either would take 256 MiB."""
    assert int(subprocess.check_output([sys.executable, "-c", _PEAK])) < 32
