"""The layers that go around a recurrent one. Each is torch's, with our arithmetic."""

import torch
from torch import Tensor

from samebits._core.exact import inverse_root
from samebits._functions.embedding import embedding
from samebits._functions.matmul import linear
from samebits._functions.normalization import layer_norm
from samebits._functions.random import dropout
from samebits.nn import init


def draw_parameters(layer: torch.nn.Module, count: int) -> None:
    """Draws each of a layer's own parameters uniformly from ±1/√count."""
    bound = inverse_root(count)
    for parameter in layer.parameters(recurse=False):
        init.uniform_(parameter, -bound, bound)


class Linear(torch.nn.Linear):
    """`torch.nn.Linear`, on `samebits.linear`.

    Example:
        >>> samebits.nn.Linear(20, 30)(torch.ones(8, 20)).shape
        torch.Size([8, 30])
    """

    def reset_parameters(self) -> None:
        """Draws the weight and the bias uniformly from ±1/√in_features."""
        draw_parameters(self, self.in_features)

    def forward(self, input: Tensor) -> Tensor:
        """Takes (..., in_features) to (..., out_features)."""
        return linear(input, self.weight, self.bias)


class Embedding(torch.nn.Embedding):
    """`torch.nn.Embedding`, on `samebits.embedding`.

    Example:
        >>> samebits.nn.Embedding(10, 2, padding_idx=0)(torch.tensor([0])).tolist()
        [[0.0, 0.0]]
    """

    def reset_parameters(self) -> None:
        """Draws the weight from the standard normal distribution, and clears the padding's row."""
        init.normal_(self.weight)
        self._fill_padding_idx_with_zero()

    def forward(self, input: Tensor) -> Tensor:
        """Takes indices (...) to (..., embedding_dim)."""
        options = self.max_norm, self.norm_type, self.scale_grad_by_freq, self.sparse
        return embedding(input, self.weight, self.padding_idx, *options)


class LayerNorm(torch.nn.LayerNorm):
    """`torch.nn.LayerNorm`, on `samebits.layer_norm`.

    Example:
        >>> samebits.nn.LayerNorm(2, eps=0.0)(torch.tensor([1.0, 5.0])).tolist()
        [-1.0, 1.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        """Normalises over the last dims."""
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class Dropout(torch.nn.Dropout):
    """`torch.nn.Dropout`, on `samebits.dropout`.

    Example:
        >>> sorted(set(samebits.nn.Dropout(0.75)(torch.ones(1000)).tolist()))
        [0.0, 4.0]
    """

    def forward(self, input: Tensor) -> Tensor:
        """Drops elements in training mode, and else returns the input."""
        return dropout(input, self.p, self.training, self.inplace)
