"""Each public name has a docstring with an example, and the example is true."""

import doctest
import importlib
import inspect
import pkgutil

import numpy as np
import pytest
import torch

import samebits
from samebits._core import native


def _public_modules(package):
    yield package
    for found in pkgutil.iter_modules(getattr(package, "__path__", [])):
        if not found.name.startswith(("_", "lib")):
            yield from _public_modules(importlib.import_module(f"{package.__name__}.{found.name}"))


PUBLIC = {
    f"{module.__name__}.{name}": getattr(module, name)
    for module in _public_modules(samebits)
    for name in module.__all__
    if name != "Error" and not inspect.ismodule(getattr(module, name))
}


@pytest.mark.parametrize("name", PUBLIC)
def test_example(name):
    scope = {"samebits": samebits, "torch": torch, "np": np}
    test = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, scope, name, None, None)
    assert test.examples
    with native.using():
        assert doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test).failed == 0
