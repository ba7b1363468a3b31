"""The format of fingerprints, which users store."""

import hashlib

import numpy as np
import pytest
import torch

import samebits
from samebits import fingerprint


def by_hand(*fields):
    fields = (b"samebits fingerprint 1", *fields)
    return hashlib.sha256(b"".join(len(f).to_bytes(8, "little") + f for f in fields)).hexdigest()


def test_the_documented_format():
    array = [b"array", b"int16", bytes([2, 0, 0, 0, 0, 0, 0, 0]), bytes([1, 0, 2, 1])]
    assert fingerprint(np.array([1, 258], ">i2")) == by_hand(*array)
    nest = {"é": [None, True, -3, 2.0], 7: torch.tensor([1, 258], dtype=torch.int16)}
    assert fingerprint(nest) == by_hand(
        *(b"mapping", b"2", b"int", b"7", *array, b"str", "é".encode(), b"sequence", b"4"),
        *(b"none", b"bool", b"1", b"int", b"-3", b"float", bytes([0, 0, 0, 0, 0, 0, 0, 0x40])),
    )
    one = torch.tensor(1, dtype=torch.bfloat16)
    assert fingerprint(one) == by_hand(b"array", b"bfloat16", b"", bytes([0x80, 0x3F]))


def test_only_the_values_count():
    x = torch.arange(6.0).reshape(2, 3)
    forms = [x, x.numpy(), x.T.contiguous().T, torch._neg_view(-x), x.clone().requires_grad_()]
    assert len({fingerprint(each) for each in forms}) == 1
    assert fingerprint(x[:1, 1]) == fingerprint(np.ones(1, "f"))
    assert fingerprint(torch.zeros(0, 3)) == fingerprint(np.zeros((0, 3), "f"))
    assert fingerprint(np.float64(1)) == fingerprint(np.array(1.0))
    assert fingerprint({"a": x, "b": (1,)}) == fingerprint({"b": [1], "a": x})


def test_every_difference_counts():
    zeros = np.zeros(4, "f")
    others = [
        zeros,
        -zeros,
        zeros.view("i"),
        zeros.reshape(2, 2),
        [zeros],
        {"0": zeros},
        {0: zeros},
    ]
    others += [[[], []], [[[]]], 1, 1.0, True, "1"]
    assert len({fingerprint(each) for each in others}) == len(others)


@pytest.mark.parametrize(
    "value",
    [object(), {1.5: 0}, np.array(["a"]), np.ma.masked_array([1]), torch.empty(1, device="meta")],
)
def test_what_has_no_fingerprint(value):
    with pytest.raises(samebits.Error, match=r"^fingerprint: "):
        fingerprint(value)
