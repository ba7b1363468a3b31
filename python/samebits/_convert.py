"""Swapping torch's layers for ours."""

import warnings
from typing import TYPE_CHECKING, TypeVar

from samebits._core.errors import BadTypeError

if TYPE_CHECKING:
    import torch

Model = TypeVar("Model", bound="torch.nn.Module")

# Each of ours has the attributes of torch's class of the same name, and needs no others.
_COVERED = ("LSTM", "GRU", "LSTMCell", "GRUCell", "Linear", "Embedding", "LayerNorm", "Dropout")


def convert(model: Model) -> Model:
    """Turns each torch layer that samebits covers into ours, in place, and returns the model.

    Only a layer's class changes. It stays the same object with the same parameters, so ties, hooks
    and optimizers carry on. A subclass, or a layer whose `forward` has been replaced, may compute
    anything: it is left alone, with a warning.

    Example:
        >>> model = samebits.convert(torch.nn.Sequential(torch.nn.GRU(4, 8)))
        >>> type(model[0])
        <class 'samebits.nn.GRU'>
    """
    import torch

    import samebits.nn

    if not isinstance(model, torch.nn.Module):
        raise BadTypeError(f"convert: model must be a torch.nn.Module, got {type(model).__name__}")
    ours = {getattr(torch.nn, name): getattr(samebits.nn, name) for name in _COVERED}
    plain = []
    for path, module in model.named_modules():
        if not isinstance(module, tuple(ours)) or isinstance(module, tuple(ours.values())):
            continue
        if type(module) in ours and "forward" not in vars(module):
            plain.append(module)
            continue
        cause = "has its own forward" if type(module) in ours else "is a subclass of torch's layer"
        where, kind = path or "the model", type(module).__name__
        warnings.warn(f"samebits.convert leaves {where} as it is: {kind} {cause}", stacklevel=2)
    # After the warnings, which may be errors.
    for module in plain:
        module.__class__ = ours[type(module)]
    return model
