"""Random numbers with other laws than the uniform and the normal one, and their gradients."""

import math
from typing import Any

import torch
from torch import Tensor

from samebits._core.errors import BadValueError
from samebits._core.native import raw
from samebits._functions.random import draw_key
from samebits._lowerings.activations import leaky_relu, leaky_relu_backward
from samebits._lowerings.formulas import Formula, Value, iterate, step, where
from samebits._lowerings.operands import arithmetic, cast
from samebits._lowerings.random import draw, negative, on_cpu, unit_uniform, waiting_times
from samebits._lowerings.special import looped, sin_cos_pi
from samebits._lowerings.table import lowers


def _require_positive(name: str, parameter: str, value: float) -> None:
    if not value > 0:
        raise BadValueError(f"{name}: {parameter} must be positive, got {value}")


@Formula
def _cauchy_quantile(unit: Value, half_step: Value, median: Value, scale: Value) -> Value:
    sine, cosine = sin_cos_pi(unit - 0.5 + half_step)
    return (sine / cosine).multiply_add(scale, median)


@lowers("cauchy", draws=True)
def _cauchy(input: Tensor, median: float = 0, sigma: float = 1, *, generator: Any = None) -> Any:
    _require_positive("cauchy", "sigma", sigma)
    half_step = torch.finfo(input.dtype).eps / 4
    return _cauchy_quantile(unit_uniform(input, generator), half_step, median, sigma)


@lowers("log_normal", draws=True)
def _log_normal(input: Tensor, mean: float = 1, std: float = 2, *, generator: Any = None) -> Tensor:
    _require_positive("log_normal", "std", std)
    normal = draw("randn", torch.empty_like(input), generator, mean, std, None, None)
    return step("exp", normal, into=normal)


_trials = Formula(lambda time, p: (time / -(-p).log1p()).floor() + 1)


@lowers("geometric", draws=True)
def _geometric(input: Tensor, p: float, *, generator: Any = None) -> Tensor:
    if not 0 < p < 1:
        raise BadValueError(f"geometric: p must lie in (0, 1), got {p}")
    return cast(_trials(waiting_times(input, generator, torch.float64), p), input.dtype)


def _by_rejection(law: str, generator: Any, *parameters: Tensor) -> Tensor:
    return iterate(law, *parameters, key=draw_key(law, on_cpu(generator), for_torch=True))


@lowers("poisson")
def _poisson(rate: Tensor, generator: Any = None) -> Tensor:
    negative.refuse(rate, because="poisson: the rate must be at least 0")
    return cast(_by_rejection("poisson", generator, rate), rate.dtype)


@lowers("binomial")
def _binomial(count: Tensor, prob: Tensor, generator: Any = None) -> Tensor:
    return cast(_by_rejection("binomial", generator, count, prob), count.dtype)


_raised = Formula(lambda shape: where(shape < 0, math.nan, shape + (shape < 1)), torch.float64)


def _gamma_parts(shape: Tensor, generator: Any) -> tuple[Tensor, Tensor, Tensor]:
    """A shape below 1 is drawn with 1 more, and then times exp(−t / shape) for a waiting time t."""
    drawn = _by_rejection("gamma", generator, _raised(shape))
    return drawn, waiting_times(drawn, generator), shape


def _log_factor(time: Value, shape: Value) -> Value:
    return where(shape < 1, -time / abs(shape), 0)


_gamma = Formula(lambda x, time, shape, least: (x * _log_factor(time, shape).exp()).maximum(least))
_log_gamma = Formula(lambda x, time, shape: x.log() + _log_factor(time, shape), torch.float64)
_within = Formula(lambda x, low, high: x.clamp(low, high))


def _in_dtype(dtype: torch.dtype, formula: Formula, *operands: Any) -> Tensor:
    """From float64. Half precision is rounded from float32, as every result is."""
    return cast(formula.using(torch.float64, arithmetic(dtype))(*operands), dtype)


@lowers("_standard_gamma", halves=True)
def _standard_gamma(shape: Tensor, generator: Any = None) -> Tensor:
    least = torch.finfo(shape.dtype).tiny
    return _in_dtype(shape.dtype, _gamma, *_gamma_parts(shape, generator), least)


@lowers("_sample_dirichlet", halves=True)
def _sample_dirichlet(shapes: Tensor, generator: Any = None) -> Tensor:
    """By logarithms, since all the gamma numbers of a row may underflow."""
    shares = raw["softmax"](_log_gamma(*_gamma_parts(shapes, generator)), -1)
    limits = torch.finfo(shapes.dtype)
    return _in_dtype(shapes.dtype, _within, shares, limits.tiny, 1 - limits.eps / 2)


lowers("_standard_gamma_grad")(lambda shape, x: looped("gamma_slope", shape, x).contiguous())
lowers("_dirichlet_grad")(
    lambda x, shape, total: looped("beta_slope", x, shape, total).contiguous()
)


@Formula
def _leaking(slope: Value, x: Value) -> tuple[Value, Value]:
    factor = where(x <= 0, slope, 1)
    return x * factor, factor


@lowers("rrelu_with_noise", draws=True)
def _rrelu(
    input: Tensor,
    noise: Tensor,
    lower: float = 1 / 8,
    upper: float = 1 / 3,
    training: bool = False,
    generator: Any = None,
) -> Any:
    if noise.shape != input.shape:
        raise BadValueError(
            f"rrelu: noise must have the input's shape {tuple(input.shape)}, got"
            f" {tuple(noise.shape)}"
        )
    if not lower <= upper:
        raise BadValueError(f"rrelu: lower must be at most upper, got {lower} and {upper}")
    if not training:
        return leaky_relu(input, (lower + upper) / 2).contiguous()
    slopes = draw("rand", input.new_empty(input.shape), generator, lower, upper)
    result, factors = _leaking(slopes, input)
    noise.copy_(cast(factors, noise.dtype))
    return result


@lowers("rrelu_with_noise_functional", draws=True)
def _rrelu_functional(input: Tensor, noise: Tensor, *options: Any, **named: Any) -> Any:
    noise = noise.clone()
    return torch.empty_like(input).copy_(_rrelu(input, noise, *options, **named)), noise


@lowers("rrelu_with_noise_backward")
def _rrelu_backward(
    grad: Tensor,
    kept: Tensor,
    noise: Tensor,
    lower: float,
    upper: float,
    training: bool,
    is_result: bool,
) -> Any:
    if training:
        return step("multiply", noise, grad)
    return leaky_relu_backward(grad, kept, (lower + upper) / 2, is_result)
