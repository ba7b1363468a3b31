"""Elementary and special functions, and samplers, under `reproducible()`, against stock torch."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, distributions, special

from benchmarks.row import REPEATS, Contest, Row, in_one_block

_COUNT = 1 << 18

# The range that each operand is drawn from.
Ranges = tuple[tuple[float, float], ...]
_ANY, _UNIT, _CHANCE, _POSITIVE = (-5, 5), (-0.99, 0.99), (0.001, 0.999), (0.1, 20)

_FUNCTIONS: dict[str, tuple[Callable[..., Tensor], Ranges]] = {
    **{name: (getattr(torch, name), (_UNIT,)) for name in ("asin", "acos", "atanh")},
    **{name: (getattr(torch, name), (_ANY,)) for name in ("atan", "sinh", "cosh", "asinh", "sinc")},
    "acosh": (torch.acosh, ((1, 20),)),
    **{name: (getattr(torch, name), (_ANY, _ANY)) for name in ("atan2", "hypot")},
    **{name: (getattr(torch, name), (_ANY, _POSITIVE)) for name in ("remainder", "floor_divide")},
    **{name: (getattr(special, name), (_ANY,)) for name in ("erfc", "erfcx", "ndtr", "log_ndtr")},
    "ndtri": (special.ndtri, (_CHANCE,)),
    **{name: (getattr(torch, name), (_POSITIVE,)) for name in ("lgamma", "digamma")},
    "trigamma": (partial(torch.polygamma, 1), (_POSITIVE,)),
    "polygamma of order 2": (partial(torch.polygamma, 2), (_POSITIVE,)),
    "zeta": (special.zeta, ((1.1, 9), _POSITIVE)),
    "igamma": (torch.igamma, (_POSITIVE, _POSITIVE)),
    **{name: (getattr(special, name), (_ANY,)) for name in ("i0", "i1e")},
    "Legendre polynomial of degree 8": (lambda x: special.legendre_polynomial_p(x, 8), (_UNIT,)),
}


def _with_gradient(law: Any, *parameters: Tensor) -> Tensor:
    leaves = [each.detach().requires_grad_() for each in parameters]
    return torch.autograd.grad(law(*leaves).rsample().sum(), leaves)[0]


_SAMPLERS: dict[str, tuple[Callable[..., Tensor], Ranges]] = {
    "gamma samples": (torch._standard_gamma, (_POSITIVE,)),
    "gamma samples, with backward": (
        partial(_with_gradient, distributions.Gamma),
        (_POSITIVE, _POSITIVE),
    ),
    "beta samples, with backward": (
        partial(_with_gradient, distributions.Beta),
        (_POSITIVE, _POSITIVE),
    ),
    "Dirichlet samples of 16": (lambda x: torch._sample_dirichlet(x.view(-1, 16)), (_POSITIVE,)),
    "Poisson samples, rates below 3": (torch.poisson, ((0, 3),)),
    "Poisson samples, rates below 100": (torch.poisson, ((0, 100),)),
    "binomial samples": (lambda n, p: torch.binomial(n.round(), p), ((1, 200), _CHANCE)),
    "Cauchy samples": (lambda x: torch.empty_like(x).cauchy_().clamp_(-9, 9).abs_(), (_ANY,)),
    "log-normal samples": (lambda x: torch.empty_like(x).log_normal_(0, 1), (_ANY,)),
    "geometric samples": (lambda x: torch.empty_like(x).geometric_(0.1), (_ANY,)),
}


def _contest(
    work: Callable[..., Tensor], ranges: Ranges, draws: bool, dtype: torch.dtype, device: str
) -> Contest:
    torch.manual_seed(0)
    operands = [torch.empty(_COUNT, dtype=dtype, device=device).uniform_(*each) for each in ranges]
    way = partial(work, *operands)

    def has_the_same_mean(result: Tensor) -> None:
        torch.testing.assert_close(result.mean(), way().mean(), rtol=0.03, atol=0)

    return in_one_block(way, has_the_same_mean if draws else None)


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, (work, ranges) in (_FUNCTIONS | _SAMPLERS).items():
        draws = name in _SAMPLERS
        for dtype in (torch.float32, torch.float64)[: 1 if draws else 2]:
            label = name + " in float64" * (dtype is torch.float64)
            target = 0.2 if draws else 1
            prepare = partial(_contest, work, ranges, draws, dtype, device)
            yield Row(f"{REPEATS} of {label}, 256 Ki", prepare, target if device == "cpu" else None)
