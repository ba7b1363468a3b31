"""The comparisons behind the count of covered operators accept what is right, and nothing else."""

import pytest
import torch

from tests.mode.opinfo_agreement import UNIQUE_FORMS, form_fault, law_fault, value_fault


@pytest.mark.parametrize(("dtype", "error"), [(torch.float32, 1e-4), (torch.float64, 1e-9)])
def test_values(dtype, error):
    x = torch.tensor([1.0, -2.0, torch.inf, torch.nan], dtype=dtype)
    assert value_fault("", [x * (1 + error / 100), 3], [x, 3], [x.double(), 3]) is None
    for wrong in (x * (1 + error), x.abs(), x.nan_to_num(0, torch.inf), x.nan_to_num(torch.nan)):
        assert value_fault("", [wrong], [x], [x.double()])
    assert value_fault("", [torch.tensor(2**40 + 1)], *[[torch.tensor(2**40)]] * 2)
    assert form_fault([x], [x[None]])
    assert form_fault([x], [x.half()])


def test_signs_are_free_but_must_fit():
    matrix = torch.randn(4, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    u, s, vh = torch.linalg.svd(matrix)
    form = UNIQUE_FORMS["linalg.svd"]
    assert value_fault("", form(-u, s, -vh), *[form(u, s, vh)] * 2) is None
    assert value_fault("", form(-u, s, vh), *[form(u, s, vh)] * 2)


def test_laws():
    generator = torch.Generator().manual_seed(0)

    def draws(change=lambda x: x):
        return [[change(torch.randn(200, generator=generator))] for _ in range(24)]

    assert law_fault(draws(), draws()) is None
    for change in (lambda x: x + 0.3, lambda x: x * 1.4, lambda x: x.sort().values):
        assert law_fault(draws(change), draws())
