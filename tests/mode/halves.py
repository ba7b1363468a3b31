"""What the tests of half precision and of autocast share."""

import pytest
import torch

import samebits
from samebits._core.dtypes import name_of

HALVES = (torch.bfloat16, torch.float16)
each_half = pytest.mark.parametrize("dtype", HALVES, ids=name_of)


def same(a, b):
    return samebits.fingerprint(a) == samebits.fingerprint(b)
