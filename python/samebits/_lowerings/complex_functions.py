"""The elementary functions of a complex number. The sign of a zero picks a branch cut's side."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits._lowerings.arithmetic import weighed
from samebits._lowerings.comparisons import is_infinite
from samebits._lowerings.filling import fill
from samebits._lowerings.formulas import Value, where
from samebits._lowerings.operands import cast
from samebits._lowerings.pairs import ROOMY, Pair, PairFormula, choose, joined, parts
from samebits._lowerings.table import lowering_of, lowers_complex
from samebits._lowerings.trigonometry import LOG_2, cosh, sinh

_LOG_10 = 2.302585092994046

# From here an exponential comes as two factors, since its product with a sine may still fit.
_STEEP = 80


def _defines(names: str, function: Callable[..., Any]) -> PairFormula:
    return lowers_complex(names)(PairFormula(function))


def _polar(size: Value, angle: Value, factor: Value | None = None) -> Pair:
    """An angle of 0 gives a real number, even if that is infinite."""
    z = Pair(angle.cos(), angle.sin()) * size
    z = z if factor is None else z * factor
    return Pair(z.real, where(angle, z.imag, angle))


def _power(base: str, x: Value, angle: Value) -> Pair:
    is_steep = x > _STEEP
    size = Value(base, where(is_steep, x * 0.5, x))
    return _polar(size, angle, where(is_steep, size, 1))


def _exp(z: Pair) -> Pair:
    return _power("exp", z.real, z.imag)


def _expm1(z: Pair) -> Pair:
    whole, half_sine = _exp(z), (z.imag * 0.5).sin()
    near = z.real.expm1().multiply_add(z.imag.cos(), half_sine * half_sine * -2)
    return Pair(where(z.real < 1, near, whole.real - 1), whole.imag)


def _unit(extent: Value) -> Value:
    """A power of 4 that takes a number clear of the range's ends, or 1."""
    return where(extent > ROOMY, 0.25, where(extent < 1 / ROOMY, ROOMY, 1))


def _log_size(z: Pair, is_near_one: Value, excess: Value) -> Value:
    """log|z|, where |z|² is 1 + excess."""
    unit = _unit(z.extent())
    return where(is_near_one, excess.log1p() * 0.5, abs(z * unit).log() - unit.log())


def _log(z: Pair) -> Pair:
    long, short = z.extent(), abs(z.real).minimum(abs(z.imag))
    excess = short.multiply_add(short, long.multiply_add(long, -1))
    return Pair(_log_size(z, abs(excess) < 0.75, excess), z.imag.atan2(z.real))


def _log1p(z: Pair) -> Pair:
    whole = Pair(z.real + 1, z.imag)
    excess = z.imag.multiply_add(z.imag, z.real.multiply_add(z.real, z.real + z.real))
    return Pair(_log_size(whole, abs(excess) < 0.75, excess), z.imag.atan2(whole.real))


def _sqrt(z: Pair) -> Pair:
    unit = _unit(z.extent())
    scaled = z * unit
    long = ((abs(scaled.real) + abs(scaled)) * 0.5).sqrt() / unit.sqrt()
    is_tall = is_infinite(z.imag)
    short = where(is_tall, math.inf, where(long, abs(z.imag) / (long + long), 0))
    root = choose(z.real < 0, Pair(short, long), Pair(long, short))
    return Pair(root.real, root.imag.copysign(z.imag))


def _sgn(z: Pair) -> Pair:
    extent = z.extent()
    scaled = z * _unit(extent)
    return choose(extent, scaled / abs(scaled), 0)


def _hyperbolic(first: Any, second: Any, z: Pair) -> Pair:
    """first(x) cos y + i second(x) sin y."""
    is_steep = abs(z.real) > _STEEP
    x = where(is_steep, z.real * 0.5, z.real)
    factor = where(is_steep, abs(x).exp(), 1)
    imag = weighed(second(x), z.imag.sin())
    return Pair(first(x) * z.imag.cos() * factor, weighed(factor, imag))


def _sinh(z: Pair) -> Pair:
    return _hyperbolic(sinh, cosh, z)


def _cosh(z: Pair) -> Pair:
    return _hyperbolic(cosh, sinh, z)


def _tanh(z: Pair) -> Pair:
    """With sinh x cosh x + i sin y cos y and sinh²x + cos²y each divided by cosh²x."""
    slope, fade = z.real.tanh(), 1 / cosh(z.real)
    across = z.imag.cos() * fade
    size = slope.multiply_add(slope, across * across)
    return Pair(slope / size, z.imag.sin() * across / size * fade)


def _circular(hyperbolic: Callable[[Pair], Pair], z: Pair) -> Pair:
    """−i · f(iz), for an odd function that is real on the real line."""
    mirrored = hyperbolic(Pair(z.imag, z.real))
    return Pair(mirrored.imag, mirrored.real)


lowers_complex("abs")(magnitude := PairFormula(abs))
_angle = PairFormula(lambda z: z.imag.atan2(z.real))
lowers_complex("angle")(lambda z: _angle(z).contiguous())  # As torch's is.
_defines("sgn", _sgn)
_defines("exp2", lambda z: _power("exp2", z.real, z.imag * LOG_2))
_defines("expm1", _expm1)
_defines("log2", lambda z: _log(z) / LOG_2)
_defines("log10", lambda z: _log(z) / _LOG_10)
_defines("sinh", _sinh)
_defines("cosh", _cosh)
_defines("tanh", _tanh)
_defines("cos", lambda z: _cosh(z.turned()))
_defines("tan", lambda z: _circular(_tanh, z))
_sine = _defines("sin", lambda z: _circular(_sinh, z))
_exponential = _defines("exp", _exp)
_logarithm = _defines("log", _log)
_log_of_one_plus = _defines("log1p", _log1p)
_root = _defines("sqrt", _sqrt)
_reciprocal = _defines("reciprocal", lambda z: 1 / z)
_defines("tanh_backward", lambda grad, y: grad * (1 - y * y).conj())
_defines("sigmoid_backward", lambda grad, y: grad * ((1 - y) * y).conj())

# The rest are too long for one program.

lowers_complex("rsqrt")(_reciprocal_root := lambda z: _reciprocal(_root(z)))

_fading = PairFormula(lambda z: _exp(choose(z.real < 0, z, -z)))
_logistic = PairFormula(lambda z, fading: choose(z.real < 0, fading, 1) / (fading + 1))
_product = PairFormula(Pair.__mul__)


@lowers_complex("sigmoid")
def _sigmoid(z: Tensor) -> Any:
    return _logistic(z, _fading(z))


lowers_complex("silu")(lambda z: _product(z, _sigmoid(z)))

_over = PairFormula(lambda sine, angle: choose(angle.equals(0), 1, sine / angle))


@lowers_complex("sinc")
def _sinc(input: Tensor) -> Any:
    angle = _product(input, math.pi)
    return _over(_sine(angle), angle)


_roots_of = {
    "1 + z": PairFormula(lambda z: _sqrt(Pair(z.real + 1, z.imag))),
    "1 - z": PairFormula(lambda z: _sqrt(Pair(1 - z.real, -z.imag))),
    "z - 1": PairFormula(lambda z: _sqrt(Pair(z.real - 1, z.imag))),
}
_mirrored = PairFormula(lambda z: Pair(z.imag, z.real))
# The roots' product may overflow. Far out, a quarter of z has the same angle, and log 4 less arc.
_shrunk = PairFormula(lambda z: z * where(z.extent() > ROOMY, 0.25, 1))
_regrown = PairFormula(
    lambda arc, z: arc.real + where(z.extent() > ROOMY, 2 * LOG_2, 0).copysign(arc.real)
)


def _from_roots(other: str, arc: int, function: Callable[..., Pair]) -> Callable[[Tensor], Any]:
    """Kahan's formulas, from z, √(1 + z) and another root. Part `arc` has yet to take asinh."""
    formula = PairFormula(function)

    def run(input: Tensor) -> Any:
        z = _shrunk(input)
        found = list(parts(formula(z, _roots_of["1 + z"](z), _roots_of[other](z))))
        found[arc] = _regrown(lowering_of("asinh")(found[arc]), input)
        return joined(*found)

    return run


_asin = _from_roots(
    "1 - z", 1, lambda z, a, b: Pair(z.real.atan2((a * b).real), (b.conj() * a).imag)
)
_acos = _from_roots("1 - z", 1, lambda _, a, b: Pair(b.real.atan2(a.real) * 2, (a.conj() * b).imag))
_acosh = _from_roots(
    "z - 1", 0, lambda _, a, b: Pair((b.conj() * a).real, b.imag.atan2(a.real) * 2)
)
_half_difference = PairFormula(lambda a, b: (a - b) * 0.5)
_log_of_one_less = PairFormula(lambda z: _log1p(-z))


@lowers_complex("atanh")
def _atanh(input: Tensor) -> Any:
    return _half_difference(_log_of_one_plus(input), _log_of_one_less(input))


lowers_complex("asin")(_asin)
lowers_complex("acos")(_acos)
lowers_complex("acosh")(_acosh)
lowers_complex("asinh")(lambda z: _mirrored(_asin(_mirrored(z))))
lowers_complex("atan")(lambda z: _mirrored(_atanh(_mirrored(z))))

_square = PairFormula(lambda z: z * z)

# torch, too, takes a shorter way for these exponents.
_SHORT_POWERS: dict[float, Callable[[Tensor], Any]] = {
    1: PairFormula(lambda z: z * 1),
    2: _square,
    3: PairFormula(lambda z: z * z * z),
    0.5: _root,
    -0.5: _reciprocal_root,
    -1: _reciprocal,
    -2: lambda z: _square(_reciprocal(z)),
}


@PairFormula
def _from_logarithm(log: Pair, exponent: Pair) -> Pair:
    vanishes = log.real.equals(-math.inf) & (exponent.real > 0)
    return choose(exponent.equals(0), 1, choose(vanishes, 0, _exp(log * exponent)))


@lowers_complex("pow")
def _pow(input: Any, exponent: Any) -> Any:
    """A rounded logarithm would cost the power some digits, so complex64 takes a wider one."""
    dtype = torch.result_type(input, exponent)
    if not isinstance(input, Tensor):  # Torch's result is then contiguous.
        exponent = exponent.contiguous()
        input = fill(exponent.new_empty((), dtype=dtype), input)
    base = cast(input, dtype)
    if not isinstance(exponent, Tensor) and exponent in _SHORT_POWERS:
        return _SHORT_POWERS[exponent](base)
    wide = torch.float64
    return cast(_from_logarithm(_logarithm(base, dtype=wide), exponent, dtype=wide), dtype)


@PairFormula
def _lesser_share(a: Pair, b: Pair) -> Pair:
    """The lesser exponential over the greater."""
    both_vanish = a.real.maximum(b.real).equals(-math.inf)
    return choose(both_vanish, 0, _exp(choose(a.real < b.real, a - b, b - a)))


_onto_greater = PairFormula(lambda a, b, share: choose(a.real < b.real, b, a) + _log1p(share))
lowers_complex("logaddexp")(lambda a, b: _onto_greater(a, b, _lesser_share(a, b)))

_shifted = PairFormula(lambda z, top: z - where(is_infinite(top.real), 0, top.real))
_unshifted = PairFormula(lambda z, top: z + where(is_infinite(top.real), 0, top.real))


@lowers_complex("logsumexp")
def _logsumexp(input: Tensor, dim: list[int], keepdim: bool = False) -> Any:
    add_up = lowering_of("sum", for_complex=True)
    if not input.numel():
        return _logarithm(add_up(input, dim, keepdim))
    top = lowering_of("amax")(parts(input)[0], dim, True)
    total = add_up(_exponential(_shifted(input, top)), dim, keepdim)
    return _unshifted(_logarithm(total), top.reshape(total.shape))
