"""Optimizers and a learning-rate schedule, whose results are the same bits everywhere."""

from samebits.optim._cosine import CosineAnnealingLR
from samebits.optim._optimizers import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "CosineAnnealingLR"]

# Pickles name a class by its module, and only this one is here to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
