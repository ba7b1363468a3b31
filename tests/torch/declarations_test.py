"""What follows from a primitive's declaration agrees with what the primitive does."""

from pathlib import Path

import pytest
import torch

from samebits import _catalogue
from samebits._cli.selftest import to_torch
from samebits._torch.operators import RULES


def forms(results):
    results = results if isinstance(results, tuple) else (results,)
    tensors = [torch.tensor(each) if isinstance(each, bool) else each for each in results]
    return [None if each is None else (each.shape, each.dtype) for each in tensors]


@pytest.mark.parametrize("name", RULES)
def test_the_rule_gives_the_shapes_and_dtypes_of_the_results(name):
    cases = [case for case in _catalogue.cases() if case.operator == name and not case.sparse]
    count = len(getattr(torch.ops.samebits, name).default._schema.arguments)
    assert cases
    for case in cases:
        arguments = case.arguments(lambda array: to_torch(array, "cpu"))[:count]
        result = case.run(lambda array: to_torch(array, "cpu"))
        assert forms(RULES[name](*arguments)) == forms(result), case.name


def test_released_schemas_stand():
    """Exported programs call these by name."""
    released = Path(__file__).with_name("schemas.txt").read_text().splitlines()
    for line in released:
        name = line.partition("(")[0].removeprefix("samebits::")
        assert str(getattr(torch.ops.samebits, name).default._schema) == line
