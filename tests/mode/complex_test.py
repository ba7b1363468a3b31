"""Complex arithmetic: its accuracy over the whole range, its edges, and lazy views."""

import cmath
import functools
import itertools
import math

import mpmath
import numpy as np
import pytest
import torch

import samebits
from samebits._catalogue.inputs import Inputs
from samebits._lowerings.table import FOR_COMPLEX, TABLE
from samebits._mode import overloads
from tests.bits import assert_same
from tests.mode import samples

INF, NAN = math.inf, math.nan
DTYPES = (torch.complex64, torch.complex128)
each_dtype = pytest.mark.parametrize("dtype", DTYPES)

# Each with the most that the result may be off: in its modulus, times the dtype's epsilon.
_FUNCTIONS = {
    "abs": (abs, 1),
    "angle": (mpmath.arg, 2),
    "sgn": (mpmath.sign, 2),
    "reciprocal": (lambda z: 1 / z, 2),
    "sqrt": (mpmath.sqrt, 2),
    "rsqrt": (lambda z: 1 / mpmath.sqrt(z), 3),
    "log2": (lambda z: mpmath.log(z, 2), 3),
    "log10": (mpmath.log10, 3),
    **{name: (getattr(mpmath, name), 3) for name in ("exp", "expm1", "log", "log1p")},
    **{name: (getattr(mpmath, name), 4) for name in ("sin", "cos", "sinh", "cosh", "tan", "tanh")},
    **{
        f"a{n}": (getattr(mpmath, f"a{n}"), 4)
        for n in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
}


@functools.cache
def points(dtype, seed=""):
    """Near 0, 1 and the unit circle, where exponentials overflow, and at both ends of the range."""
    new, limits = Inputs(seed, str(dtype.to_real())[6:]), np.finfo(str(dtype)[6:])
    exponents = (limits.minexp - 3, limits.minexp // 2, -30, -3, 0, 1, 3, 70, limits.maxexp)
    some = [new.uniform(12, 2, exponent=each) for each in exponents]
    some += [each[:, 0] * [[1], [0]] + some[4][:, 1] * [[0], [1]] for each in some[::2]]
    some = [each if each.shape[1] == 2 else each.T for each in some]
    small = new.uniform(8, 2, exponent=-12)
    steep = math.floor(limits.maxexp * math.log(2) * 8) / 8
    some += [small + each for each in ([1, 0], [-1, 0], [0, 1], [0.6, -0.8], [steep + 0.25, 0.8])]
    return torch.view_as_complex(torch.tensor(np.concatenate(some), dtype=dtype.to_real()))


def worst_error(found, function, *operands):
    """Among the results whose parts fit the dtype."""
    limits, errors = torch.finfo(found.dtype), []
    with mpmath.workprec(1200 if found.dtype.to_real() is torch.float64 else 200):
        for ours, *given in zip(found.tolist(), *(each.tolist() for each in operands), strict=True):
            exact = mpmath.mpc(function(*map(mpmath.mpc, given)))
            if max(abs(exact.real), abs(exact.imag)) < limits.max:
                size = (abs(exact) + limits.smallest_normal) * limits.eps
                errors.append(
                    (float(abs(ours - exact) / size) if ours == ours else INF, str(given))
                )
    assert len(errors) > len(found) / 2
    return max(errors)


@each_dtype
@pytest.mark.parametrize("name", _FUNCTIONS)
def test_functions_are_accurate_wherever_the_result_fits(name, dtype):
    function, bound = _FUNCTIONS[name]
    with samebits.reproducible():
        found = getattr(torch, name)(points(dtype))
    worst = worst_error(found, function, points(dtype))
    assert worst[0] < bound, worst


@each_dtype
def test_quotients_are_accurate_wherever_the_result_fits(dtype):
    a, b = points(dtype), points(dtype, "other")
    for other in (b, b.roll(12), b.flip(0)):
        with samebits.reproducible():
            found = a / other
        worst = worst_error(found, lambda x, y: x / y, a, other)
        assert worst[0] < 3, worst


@each_dtype
def test_products_commute_and_a_square_modulus_is_real(dtype):
    a, b = points(dtype)[36:84], points(dtype, "other")[36:84]
    with samebits.reproducible():
        assert_same(a * b, b * a)
        assert not (a * a.conj()).imag.any()


@pytest.mark.parametrize("name", ["sqrt", "log", "asin", "acos", "atan", "asinh", "acosh", "atanh"])
def test_the_sign_of_a_zero_picks_the_side_of_a_cut(name):
    pairs = list(itertools.product((-2.0, -0.5, 0.5, 2.0), (0.0, -0.0)))
    given = [complex(x, y) for x, y in pairs] + [complex(y, x) for x, y in pairs]
    with samebits.reproducible():
        found = getattr(torch, name)(torch.tensor(given, dtype=torch.complex128))
    assert found.tolist() == pytest.approx([getattr(cmath, name)(z) for z in given], abs=1e-14)


@each_dtype
@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        ("z.exp()", complex(INF, 0), complex(INF, 0)),
        ("z.exp()", complex(-INF, 1), 0j),
        ("z.log()", 0j, complex(-INF, 0)),
        ("z.log()", complex(INF, 1), complex(INF, 0)),
        ("z.sqrt()", 0j, 0j),
        ("z.sqrt()", complex(-INF, 1), complex(0, INF)),
        ("z.sqrt()", complex(1, -INF), complex(INF, -INF)),
        ("z.abs()", complex(NAN, INF), INF),
        ("z.sgn()", 0j, 0j),
        ("z.cosh()", complex(INF, 0), complex(INF, 0)),
        ("z.tanh()", complex(-INF, 1), -1 + 0j),
        ("z.sigmoid()", complex(-1e4, 1), 0j),
        ("z.sinc()", 0j, 1 + 0j),
        ("(z + 1 + 1j) / z", 0j, complex(INF, INF)),
        ("1 / z", complex(INF, 1), 0j),
        ("z * 2", complex(INF, 1), complex(INF, 2)),
        ("z**0", complex(NAN, 0), 1 + 0j),
        ("z**2.5", 0j, 0j),
        ("z**4", 1 + 1j, pytest.approx(-4, abs=2e-15)),
        ("z.logaddexp(z)", complex(-INF, 0), complex(-INF, 0)),
        ("z[None].norm()", complex(3 * 2.0**100, 4 * 2.0**100), 5 * 2.0**100),
        ("z[None, None].addmm(z[None, None], z[None, None], beta=0, alpha=0)", NAN, 0j),
    ],
)
def test_edges(call, given, expected, dtype):
    with samebits.reproducible():
        assert eval(call, {"z": torch.tensor(given, dtype=dtype)}).item() == expected


def test_dtypes_promote_as_in_torch():
    dtypes = (torch.bool, torch.int64, torch.float32, torch.float64, *DTYPES)
    operands = [torch.ones(shape, dtype=each) for each in dtypes for shape in ((), (2,))]
    for a, b in itertools.product(operands, [*operands, 2, 0.5, 2j]):
        for operation in (torch.add, torch.mul, torch.div, torch.pow, torch.eq):
            if torch.result_type(a, b).is_complex:
                with samebits.reproducible():
                    found = operation(a, b)
                torch.testing.assert_close(found, operation(a, b))


@each_dtype
def test_a_lazy_view_is_its_values(dtype):
    z = points(dtype)[48:84].view(6, 6)
    lazies = z.conj(), torch._neg_view(z), torch._neg_view(z.conj())
    for lazy, plain in zip(lazies, (z.conj_physical(), -z, -z.conj_physical()), strict=True):
        with samebits.reproducible():
            for use in (torch.clone, torch.conj_physical, torch.exp, z.mm, z.matmul, torch.fft.fft):
                assert_same(use(lazy), use(plain))
            assert_same(lazy[0].vdot(lazy[1]), plain[0].vdot(plain[1]))
            assert_same(torch.empty_like(z).conj().copy_(lazy).resolve_conj(), plain)


def test_a_lazy_view_can_be_written():
    z = torch.tensor([[1 + 2j]])
    with samebits.reproducible():
        z.conj().mul_(1j)
        assert z.item() == 2 - 1j
        z.conj().imag.neg_()
        assert z.item() == 2 + 1j
        z.conj().addmm_(z.clone(), z.clone())
        assert z.item() == 5 - 3j


def test_a_running_product_depends_on_its_own_factors_alone():
    z = points(torch.complex64)[48:72]
    with samebits.reproducible():
        assert_same(z.cumprod(0), torch.stack([z[: i + 1].prod() for i in range(len(z))]))


def test_a_row_of_a_product_is_the_same_by_any_operator():
    a, b = (samples.inputs(torch.float32)["big"][i : i + 18].T for i in (0, 18))
    a, b = (torch.complex(x[:, :9], x[:, 9:]) for x in (a, b))
    with samebits.reproducible():
        whole = a.T @ b
        assert_same(
            [a.T.mm(b), a.T.mv(b[:, 2]), a[:, 1].dot(b[:, 2])], [whole, whole[:, 2], whole[1, 2]]
        )
        assert_same((b.T @ a).T, whole)


def test_thin_and_empty_products_agree_with_torch():
    def run(*shapes):
        a, b = (points(torch.complex128)[48:84][: math.prod(x)].view(x) for x in shapes)
        found = a.requires_grad_() @ b.requires_grad_()
        return found, torch.autograd.grad(found, (a, b), torch.full_like(found, 1 + 2j))

    for m, k, n in itertools.product([(), (0,), (1,), (3,), (2, 1)], (0, 1, 3), [(), (0,), (1,)]):
        shapes = (*m, k), (k, *n)
        torch.testing.assert_close(samebits.reproducible()(run)(*shapes), run(*shapes))


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop"])
def test_optimizers_step_complex_parameters(name):
    def train():
        param = points(torch.complex128)[48:60].clone().requires_grad_()
        optimizer = getattr(torch.optim, name)([param], lr=0.05, weight_decay=0.1)
        for _ in range(3):
            optimizer.zero_grad()
            (param * param - 1j).abs().sum().backward()
            optimizer.step()
        return param

    torch.testing.assert_close(samebits.reproducible()(train)(), train(), rtol=1e-12, atol=1e-12)


def test_samples_reach_every_complex_lowering(monkeypatch):
    reached, original = set(), overloads.Overload.computes_in_complex

    def watch(overload, *args):
        reached.add(overload.name.removeprefix("aten."))
        return original(overload, *args)

    monkeypatch.setattr(overloads.Overload, "computes_in_complex", watch)
    with samebits.reproducible():
        for sample in samples.ALL:
            if "big" not in sample:
                samples.evaluate(sample, samples.inputs(torch.float32))
    reached = {FOR_COMPLEX.get(name) or FOR_COMPLEX.get(name.rstrip("_")) for name in reached}
    own = {name: run for name, run in FOR_COMPLEX.items() if run is not TABLE[name].run}
    assert not [name for name, run in own.items() if run not in reached]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("x.mul_(1j)", "complex64 result cannot be stored as float32"),
        ("x.fill_(1j)", "does not fit float32"),
        ("x.add_(x, alpha=1j)", "alpha must be real"),
        ("torch.complex(x, x.double())", "both be float32 or both float64"),
        ("torch.polar(x.long(), x.long())", "both be float32 or both float64"),
        ("z.div_(z, rounding_mode='floor')", "no rounding_mode"),
        ("z @ x", "one dtype"),
        ("z @ z[:2]", "cannot be multiplied"),
        ("z.cumprod(1)", "dim must lie in"),
        ("z.index_add_(0, torch.tensor([0, 1, 3]), z.clone())", r"must lie in \[0, 3\)"),
        ("z.sort()", "not covered for complex64"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    x, z = torch.ones(3), torch.ones(3, dtype=torch.complex64)
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call)
    assert x.tolist() == z.tolist() == [1, 1, 1]
