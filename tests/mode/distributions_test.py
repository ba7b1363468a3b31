"""Every distribution of `torch.distributions` runs in strict mode, and has the law that it should.

The draws are seeded, so a test never fails by chance. Each limit is one that a right law would pass
for all but one seed in 100,000.
"""

import contextlib
import math

import pytest
import torch
from torch import distributions

import samebits
from tests import bits
from tests.bits import assert_same
from tests.mode.halves import each_half

# The arguments of each, from x = (0.7, 2.5, 31), p = (0.1, 0.3, 0.6) and a covariance S.
_ARGUMENTS = {
    **dict.fromkeys(["Bernoulli", "Categorical", "ContinuousBernoulli", "Geometric"], "p,"),
    **dict.fromkeys(["OneHotCategorical", "OneHotCategoricalStraightThrough"], "p,"),
    **dict.fromkeys(["Chi2", "Dirichlet", "Exponential", "HalfCauchy", "HalfNormal"], "x,"),
    **dict.fromkeys(["Poisson", "StudentT"], "x,"),
    **dict.fromkeys(["Beta", "FisherSnedecor", "InverseGamma", "Weibull"], "x, x.flip(0)"),
    **dict.fromkeys(["Cauchy", "Gumbel", "Laplace", "Normal", "Pareto", "VonMises"], "p, x"),
    **dict.fromkeys(["Gamma", "NegativeBinomial"], "x, p"),
    **dict.fromkeys(["LogNormal", "LogisticNormal"], "p, p.flip(0)"),
    **dict.fromkeys(["RelaxedBernoulli", "RelaxedOneHotCategorical"], "x[1], p"),
    "Binomial": "(x.detach() * 8).round(), p",
    "GeneralizedPareto": "p, x, p - 0.25",
    "Independent": "Gamma(x, p), 1",
    "Kumaraswamy": "x, p + 1",
    "LKJCholesky": "3, x[1]",
    "LowRankMultivariateNormal": "p, S[:, :2], x",
    "MixtureSameFamily": "Categorical(p), Normal(x, p)",
    "Multinomial": "9, p",
    "MultivariateNormal": "p, S",
    "TransformedDistribution": "Normal(p, p), [TanhTransform(), StickBreakingTransform()]",
    "Uniform": "p, x",
    "Wishart": "x[2], S",
}
each_distribution = pytest.mark.parametrize("name", sorted(_ARGUMENTS))
# Wishart warns of singular samples whether or not it has one.
pytestmark = pytest.mark.filterwarnings("ignore:Singular sample detected")


def made(name, dtype=torch.float64):
    """The distribution, and the tensors that its arguments come from."""
    x, p = (
        torch.tensor(each, dtype=dtype, requires_grad=True)
        for each in ((0.7, 2.5, 31), (0.1, 0.3, 0.6))
    )
    names = vars(distributions) | {"x": x, "p": p, "S": x.diag() + p.outer(p)}
    torch.manual_seed(0)
    return names[name](*eval(_ARGUMENTS[name], names)), (x, p)


def gradients(value, leaves):
    total = (value * (torch.arange(value.numel()).view(value.shape) % 3 + 1)).sum()
    return torch.autograd.grad(total, leaves, retain_graph=True, materialize_grads=True)


def distance(ours, theirs):
    """Kolmogorov and Smirnov's, times the root of the count: the largest of any column's."""
    ours, theirs = (x.reshape(len(x), -1).T.double().contiguous().sort()[0] for x in (ours, theirs))
    levels = torch.cat([ours, theirs], 1)
    levels += 1e-6 * levels.abs()  # Clear of values that only round apart.
    below = [torch.searchsorted(each, levels, right=True) for each in (ours, theirs)]
    return (below[0] - below[1]).abs().max() / ours.shape[1] ** 0.5


def test_no_distribution_is_left_out():
    classes = {name: getattr(distributions, name) for name in distributions.__all__}
    base = distributions.Distribution
    names = {name for name, x in classes.items() if isinstance(x, type) and issubclass(x, base)}
    assert names - {"Distribution", "ExponentialFamily"} <= set(_ARGUMENTS)


@each_distribution
def test_samples_have_the_law_of_torchs(name):
    def draw():
        drawn = made(name, torch.float32)[0].sample([20_000])
        flat = drawn.reshape(len(drawn), -1).double()
        return torch.cat([flat, flat[:, :1] * flat[:, -1:]], 1)  # Which tells if two are related.

    assert distance(samebits.reproducible()(draw)(), draw()) < 4


@pytest.fixture
def float64_by_default():
    """Which torch's GeneralizedPareto needs for parameters in float64."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@each_distribution
@pytest.mark.usefixtures("float64_by_default")
def test_densities_and_moments_are_torchs(name):
    value = made(name)[0].sample([5])

    def describe():
        law, leaves = made(name)
        found = [law.log_prob(value)]
        found += gradients(found[0], leaves)
        for method in (
            lambda: law.mean,
            lambda: law.variance,
            lambda: law.cdf(value),
            lambda: law.icdf(law.cdf(value)),
            lambda: distributions.kl_divergence(law, law),
            law.entropy,
        ):
            with contextlib.suppress(NotImplementedError):
                found.append(method())
        return found

    ours = samebits.reproducible()(describe)()
    torch.testing.assert_close(ours, describe(), rtol=1e-9, atol=1e-9, equal_nan=True)


@each_distribution
def test_settings_change_no_sample_and_no_gradient(name):
    @samebits.reproducible()
    def run():
        law, leaves = made(name, torch.float32)
        # In stock torch too, Wishart's second tries spoil its gradient.
        options = {"max_try_correction": 0} if name == "Wishart" else {}
        drawn = law.rsample([99], **options) if law.has_rsample else law.sample([99])
        return samebits.fingerprint([drawn, gradients(law.log_prob(drawn) + drawn.sum(), leaves)])

    expected = run()
    for _ in bits.other_settings():
        assert run() == expected


def _binomial_shares(n, p):
    def below(edges):
        counts = torch.arange(n + 1.0, dtype=torch.float64)
        masses = distributions.Binomial(n, counts.new_tensor(p)).log_prob(counts).exp()
        return masses.cumsum(0)[edges.long()]

    return below


def _poisson_shares(rate):
    return lambda k: torch.igammac(k + 1, k.new_tensor(rate))


def _gamma_shares(shape):
    return lambda x: torch.igamma(x.new_tensor(shape), x)


# Draws for each element of `ones`, and the exact share up to some values. Each method has a case on
# both sides of the place where it takes over.
_LAWS = {
    **{f"_standard_gamma(ones * {a})": _gamma_shares(a) for a in (0.05, 0.99, 1, 3.3, 1e4)},
    **{f"poisson(ones * {m})": _poisson_shares(m) for m in (0.05, 3, 9.99, 10, 37.5, 1e6)},
    **{
        f"binomial(ones * {n}, ones * {p})": _binomial_shares(n, p)
        for n, p in ((1, 0.3), (19, 0.5), (20, 0.5), (50, 0.9), (1001, 0.01), (10**5, 0.7))
    },
    "_sample_dirichlet(ones[:, None] * tensor([0.2, 1]))[:, 0]": lambda x: x**0.2,
    "_sample_dirichlet(ones[:, None] * tensor([0.5, 1, 1.5]))[:, 1]": lambda x: 1 - (1 - x) ** 2,
    "clone(ones).cauchy_(1, 2)": lambda x: ((x - 1) / 2).atan() / math.pi + 0.5,
    "clone(ones).log_normal_(1, 2)": lambda x: torch.special.ndtr((x.log() - 1) / 2),
    "clone(ones).geometric_(0.1)": lambda k: 1 - 0.9**k,
}


@pytest.mark.parametrize("call", _LAWS)
def test_a_sampler_has_its_exact_law(call):
    """By Pearson's test, on bins whose edges come from another draw."""
    count = 500_000
    torch.manual_seed(0)
    with samebits.reproducible():
        pilot, drawn = (
            eval(call, vars(torch) | {"ones": torch.ones(each, dtype=torch.float64)})
            for each in (4096, count)
        )
    ranks = torch.tensor([1, 4, 16, *range(64, 4096, 128), 4079, 4091, 4094])
    edges = pilot.sort()[0][ranks].unique()
    one = edges.new_ones(1)
    expected = _LAWS[call](edges).diff(prepend=one * 0, append=one).clamp(min=1e-12) * count
    found = torch.bucketize(drawn.contiguous(), edges).bincount(minlength=len(expected))
    misfit = ((found - expected).square() / expected).sum()
    assert torch.igammac(one * len(edges) / 2, misfit / 2) > 1e-5


@pytest.mark.parametrize("size", [0.3, 4, 500])
@pytest.mark.parametrize("name", ["Gamma", "Beta", "Dirichlet", "Chi2"])
def test_gradients_of_samples_average_to_that_of_the_mean(name, size):
    count = 20_000
    shapes = torch.tensor([size, size * 1.5], dtype=torch.float64).repeat(count, 1).requires_grad_()
    torch.manual_seed(0)
    with samebits.reproducible():
        kind = getattr(distributions, name)
        law = kind(*shapes.T) if name in ("Gamma", "Beta") else kind(shapes)
        errors = (law.rsample() - law.mean).reshape(count, -1)[:, 0]
        (slopes,) = torch.autograd.grad(errors.sum(), shapes)
    assert (slopes.mean(0).abs() <= 4.5 * slopes.std(0) / count**0.5).all()


@pytest.mark.parametrize(
    "sampler",
    [
        torch._standard_gamma,
        torch.poisson,
        lambda x: torch.binomial(x * 4, torch.full_like(x, 0.4)),
    ],
)
def test_an_element_depends_on_its_place_and_parameters_alone(sampler):
    def draw(parameters):
        torch.manual_seed(0)
        return samebits.reproducible()(sampler)(parameters)

    parameters = torch.arange(3000.0) % 23 + 0.5
    others = parameters.clone()
    others[1::2] = 1000
    assert_same(draw(others)[::2], draw(parameters)[::2])
    assert_same(draw(parameters[:777]), draw(parameters)[:777])


def test_parameters_at_the_edge():
    def draw(call, *parameters):
        return samebits.reproducible()(call)(*map(torch.tensor, parameters)).tolist()

    tiny = torch.finfo(torch.float32).tiny
    assert draw(torch.poisson, [0, math.inf]) == [0, math.inf]
    assert draw(torch.binomial, [0.0, 7, 7, 1e6], [0.5, 0, 1, 1]) == [0, 0, 7, 1e6]
    assert draw(torch._standard_gamma, [0, 1e-30, math.inf]) == [tiny, tiny, math.inf]
    assert math.isnan(draw(torch._standard_gamma, -1.0))
    # Both gamma numbers underflow, and torch gives halves.
    assert sorted(draw(torch._sample_dirichlet, [1e-9, 1e-9])) == [tiny, 1 - 2**-24]


@each_half
def test_samples_in_half_precision_stay_inside_their_support(dtype):
    shapes = torch.full((999, 2), 0.01, dtype=dtype)
    with samebits.reproducible():
        for law in distributions.Gamma(shapes, 1), distributions.Dirichlet(shapes):
            drawn = law.sample()
            assert drawn.min() == torch.finfo(dtype).tiny
        assert drawn.max() == 1 - torch.finfo(dtype).eps / 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("torch.poisson(-x)", "rate must be at least 0"),
        ("torch.poisson(x * torch.nan)", "rate must be at least 0"),
        ("torch.poisson(x.long())", "must be floating"),
        ("torch.binomial(x, x.double())", "one dtype"),
        ("torch.binomial(x, x[:2])", "binomial: the shapes"),
        ("x.cauchy_(0, 0)", "sigma must be positive"),
        ("x.log_normal_(0, -1)", "std must be positive"),
        ("x.geometric_(1)", r"p must lie in \(0, 1\)"),
        ("torch.rrelu_(x, 0.5, 0.25, True)", "[Ll]ower"),
    ],
)
def test_bad_input_changes_nothing(call, message):
    x = torch.ones(3)
    with samebits.reproducible(), pytest.raises(RuntimeError, match=message):
        eval(call)
    assert_same(x, torch.ones(3))
