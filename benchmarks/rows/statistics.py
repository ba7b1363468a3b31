"""Order statistics, distances, bags and rarer losses in `reproducible()`, against stock torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

import samebits
from benchmarks.row import Contest, Row

# From an input to a call on it. Whatever else the call needs is made once.
Maker = Callable[[Tensor], Callable[[], Any]]

_SQUARE = 1000, 1000


def _plain(function: Callable[..., Any], *args: Any, **options: Any) -> Maker:
    return lambda x: partial(function, x, *args, **options)


def _on_ties(function: Callable[..., Any]) -> Maker:
    return lambda x: partial(function, (x * 100).round())


def _with_flipped(function: Callable[..., Any], *args: Any) -> Maker:
    return lambda x: partial(function, x, x.detach().flip(0) + 1, *args)


def _labels(x: Tensor, count: int, *shape: int) -> Tensor:
    return torch.randint(count, shape, device=x.device)


def _ctc(x: Tensor) -> Callable[[], Any]:
    frames, batch, classes = x.shape
    targets = _labels(x, classes - 1, batch, 50) + 1
    lengths = torch.full((batch,), frames), torch.full((batch,), 50)
    return lambda: functional.ctc_loss(x.log_softmax(2), targets, *lengths)


def _bags(mode: str) -> Maker:
    return lambda x: partial(functional.embedding_bag, _labels(x, len(x), 2048, 20), x, mode=mode)


def _index_reduce(x: Tensor) -> Callable[[], Any]:
    return partial(x[:1000].index_reduce, 0, _labels(x, 1000, len(x)), x, "amax")


def _segments(x: Tensor) -> Callable[[], Any]:
    lengths = torch.full((len(x) // 10,), 10, device=x.device)
    return partial(torch.segment_reduce, x, "mean", lengths=lengths)


def _multilabel(x: Tensor) -> Callable[[], Any]:
    labels = _labels(x, x.size(1), *x.shape)
    labels[:, 5:] = -1
    return partial(functional.multilabel_margin_loss, x, labels)


def _bilinear(x: Tensor) -> Callable[[], Any]:
    weight = torch.randn(64, x.size(1), x.size(1), device=x.device) / x.size(1)
    return partial(functional.bilinear, x, x, weight)


# Each with its input's shape, and whether its gradient is timed too.
_CALLS: dict[str, tuple[Maker, tuple[int, ...], bool]] = {
    "median": (_plain(torch.median), _SQUARE, False),
    "median of each row": (_plain(torch.median, 1), _SQUARE, False),
    "nanmedian of each row": (_plain(torch.nanmedian, 1), _SQUARE, False),
    "kthvalue": (_plain(torch.kthvalue, 100), _SQUARE, False),
    "quantile of each row": (_plain(torch.quantile, 0.9, 1), _SQUARE, False),
    "mode": (_on_ties(lambda x: x.mode().values), _SQUARE, False),
    "unique": (_on_ties(torch.unique), _SQUARE, False),
    "unique_consecutive": (_on_ties(torch.unique_consecutive), _SQUARE, False),
    "isin": (_on_ties(lambda x: torch.isin(x, x[0])), _SQUARE, False),
    "cummax": (_plain(torch.cummax, 1), _SQUARE, False),
    "logcumsumexp": (_plain(torch.logcumsumexp, 1), _SQUARE, False),
    "histogram": (_plain(lambda x: torch.histogram(x.cpu(), 64, range=(-4, 4))), _SQUARE, False),
    "bincount": (lambda x: partial(torch.bincount, _labels(x, 1000, len(x)), x), (10**6,), False),
    "index_reduce": (_index_reduce, (16000, 64), False),
    "segment_reduce": (_segments, (16000, 64), True),
    "EmbeddingBag, 2048 sums of 20": (_bags("sum"), (100_000, 64), True),
    "EmbeddingBag, 2048 maxima of 20": (_bags("max"), (100_000, 64), True),
    "cdist, p = 2": (_with_flipped(torch.cdist), (1000, 64), True),
    "cdist, p = 1": (_with_flipped(torch.cdist, 1), (500, 64), True),
    "cdist in space, p = 1": (_with_flipped(torch.cdist, 1), (1000, 3), True),
    "pdist": (_plain(functional.pdist), (500, 64), True),
    "pdist in space": (_plain(functional.pdist), (1000, 3), True),
    "CTC loss of 50 labels": (_ctc, (200, 32, 32), True),
    "multi-margin loss": (
        lambda x: partial(functional.multi_margin_loss, x, _labels(x, x.size(1), len(x))),
        _SQUARE,
        True,
    ),
    "multilabel margin loss of 5 labels": (_multilabel, _SQUARE, True),
    "bilinear to 64": (_bilinear, (256, 128), True),
    "cross": (_with_flipped(torch.linalg.cross), (300_000, 3), False),
    "renorm": (_plain(torch.renorm, 2, 0, 30), _SQUARE, False),
    "fmax": (_with_flipped(torch.fmax), _SQUARE, False),
    "frexp": (_plain(torch.frexp), _SQUARE, False),
    "nextafter": (_with_flipped(torch.nextafter), _SQUARE, False),
}


def _contest(maker: Maker, shape: tuple[int, ...], backward: bool, device: str) -> Contest:
    torch.manual_seed(0)
    x = torch.randn(shape, device=device, requires_grad=backward)
    call = maker(x)
    grad = torch.randn_like(call()) if backward else None
    way = (lambda: torch.autograd.grad(call(), x, grad)) if backward else call
    # Both sides' logarithms reach −600, which leaves this gradient under four digits.
    check = partial(torch.testing.assert_close, expected=way(), rtol=0, atol=1e-6)
    return Contest(
        samebits.reproducible()(way), {"torch": way}, check if maker is _ctc and backward else None
    )


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, (maker, shape, has_gradient) in _CALLS.items():
        for backward in (False, True)[: 1 + has_gradient]:
            label = f"{name}, {'×'.join(map(str, shape))}" + ", with backward" * backward
            prepare = partial(_contest, maker, shape, backward, device)
            yield Row(label, prepare, 0.2 if device == "cpu" else None)
