"""Layers for PyTorch models, whose results are the same bits everywhere."""

import samebits._torch.operators  # noqa: F401
from samebits.nn import init as init
from samebits.nn import utils as utils
from samebits.nn._frozen import Frozen
from samebits.nn._layers import Dropout, Embedding, LayerNorm, Linear
from samebits.nn._lltm import LLTM, LLTMCell
from samebits.nn._rnn import GRU, LSTM, GRUCell, LSTMCell

__all__ = [
    "GRU",
    "LLTM",
    "LSTM",
    "Dropout",
    "Embedding",
    "Frozen",
    "GRUCell",
    "LLTMCell",
    "LSTMCell",
    "LayerNorm",
    "Linear",
]

# Pickles name a class by its module, and only this one is here to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
