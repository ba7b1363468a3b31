"""Whole convolutional models: their bits, their accuracy, and an image's independence."""

import copy

import pytest
import torch

import samebits
from tests.bits import assert_same
from tests.mode import samples, settings, vision_models
from tests.mode.vision_models import KINDS


@pytest.mark.parametrize("setting", settings.SETTINGS)
def test_training_has_one_fingerprint(setting):
    golden = samples.golden()
    assert settings.run("tests.mode.vision_models", setting) == {k: golden[k] for k in KINDS}


@pytest.mark.parametrize("kind", ["resnet", "detr", "diffusion"])
def test_the_memory_format_changes_nothing(kind):
    found = vision_models.trained_fingerprint(kind, memory_format=torch.channels_last)
    assert found == samples.golden()[kind]


@pytest.mark.parametrize("kind", KINDS)
def test_agrees_with_stock_torch(kind):
    def run(model, x):
        result = model(x)
        return [result, *torch.autograd.grad(result.square().sum(), list(model.parameters()))]

    model, x = vision_models.build(kind)
    exact = run(copy.deepcopy(model).double(), x.double())
    largest = max(each.abs().max() for each in exact)  # Some gradients are zero but for rounding.
    for ours, theirs in zip(samebits.reproducible()(run)(model, x), exact, strict=True):
        assert (ours - theirs).abs().max() < 1e-4 * theirs.abs().max() + 1e-6 * largest


@pytest.mark.parametrize("kind", KINDS)
@samebits.reproducible()
def test_a_sample_is_the_same_alone(kind):
    model, x = vision_models.build(kind)
    assert_same(model.eval()(x[:1]), model(x)[:1])
