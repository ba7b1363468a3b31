"""Linear algebra at its edges: failures, hard matrices, large ones, and company."""

import numpy as np
import pytest
import torch
from torch import linalg

import samebits
from tests.bits import assert_same
from tests.mode import settings
from tests.references.matmul import dot

DTYPES = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
INF, NAN = torch.inf, torch.nan


def ours(function, *args, **kwargs):
    with samebits.reproducible():
        return function(*args, **kwargs)


def random(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


def assert_near(found, expected, dtype, epsilons):
    assert (found - expected).abs().max() <= epsilons * torch.finfo(
        dtype
    ).eps * expected.abs().max()


def test_a_singular_triangle_gives_infinities_alone_and_in_a_batch():
    a, b = torch.tensor([[1.0, 1], [0, 0]]), torch.ones(2, 1)
    for count in (), (3,):
        found = ours(linalg.solve_triangular, a.expand(*count, 2, 2), b, upper=True)
        assert_same(found, torch.tensor([[-INF], [INF]]).expand_as(found))


@pytest.mark.parametrize(
    "call",
    [
        "linalg.cholesky(torch.stack([one, -one]))",
        "linalg.cholesky(one * NAN)",
        "linalg.cholesky_ex(flat, check_errors=True)",
        "torch.cholesky_inverse(flat)",
        "linalg.inv(flat)",
        "linalg.inv_ex(torch.stack([one, flat]), check_errors=True)",
        "linalg.solve(flat, one)",
        "linalg.lu_factor(flat)",
        "linalg.lstsq(flat, one, driver='gels')",
        "linalg.svd(one * NAN)",
    ],
)
def test_a_failure_raises_torchs_error(call):
    names = globals() | {"one": torch.eye(3), "flat": torch.diag(torch.tensor([1.0, 0, 0]))}
    with pytest.raises(RuntimeError) as stock:
        eval(call, names)
    with pytest.raises(stock.type) as found:
        ours(eval, call, names)
    assert str(found.value) == str(stock.value)


@pytest.mark.parametrize("factor", [linalg.cholesky_ex, linalg.lu_factor_ex, linalg.inv_ex])
def test_info_names_the_first_bad_pivot(factor):
    a = torch.eye(140).repeat(4, 1, 1)
    a[1, 0, 0] = a[2, 5, 5] = a[2, 135, 135] = a[3, 133, 133] = 0
    assert ours(factor, a).info.tolist() == factor(a).info.tolist() == [0, 1, 6, 134]


@pytest.mark.parametrize("bad", [NAN, INF])
@pytest.mark.parametrize("call", [linalg.eigh, linalg.eigvalsh, linalg.svdvals, linalg.pinv])
def test_iterations_refuse_what_is_not_finite(call, bad):
    a = random(2, 9, 9)
    a[1, 7, 2] = bad
    with pytest.raises(linalg.LinAlgError, match="non-finite"):
        ours(call, a)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("linalg.cholesky(wide)", "square"),
        ("linalg.qr(a[0])", "at least 2 dim"),
        ("linalg.det(a.long())", "float32 or float64"),
        ("linalg.cholesky(a.half())", "float32 or float64, got float16"),
        ("linalg.solve(a, a.double())", "one dtype"),
        ("linalg.solve(a, wide.T)", "incompatible shapes"),
        ("linalg.solve(a.expand(2, 3, 3), a.expand(5, 3, 3))", "incompatible shapes"),
        ("linalg.lu_solve(a, pivots * 4, a)", r"pivots must lie in \[1, 3\]"),
        ("linalg.ldl_solve(a, pivots * 0, a)", "pivots must"),
        ("torch.lu_unpack(a, pivots[:2])", "pivots must have shape"),
        ("torch.lu_unpack(a, pivots.long())", "int32"),
        ("linalg.householder_product(a, wide[0])", "tau must have shape"),
        ("torch.ormqr(a, a[0], wide.T)", "must have shape"),
        ("linalg.qr(a, 'thin')", "mode must be"),
        ("linalg.eigh(a, 'X')", "UPLO"),
        ("linalg.lstsq(a, a, driver='qr')", "driver must be"),
    ],
)
def test_bad_arguments(call, message):
    names = {"a": random(3, 3), "wide": random(3, 4), "pivots": torch.ones(3, dtype=torch.int32)}
    with pytest.raises(samebits.Error, match=message):
        ours(eval, call, globals() | names)


def hard_matrices(size, dtype):
    a, steps = random(size, size, dtype=torch.float64), torch.arange(size, dtype=torch.float64)
    limits, band = torch.finfo(dtype), torch.ones(size - 1, dtype=torch.float64).diag(1)
    grades = limits.tiny ** (steps / size / 2)
    return torch.stack(
        [
            a * 0,
            a * 0 + 1,
            a[:, :1] * a[:1],
            band,
            band * limits.eps * 3 + torch.eye(size),
            band + (steps - size // 2).abs().diag(),  # Wilkinson's, with close pairs.
            1 / (steps + steps[:, None] + 1),
            a * grades * grades[:, None],
            a * grades.flip(0),
            a * (limits.max / 64 / size),
            a * (limits.tiny * 4),
            torch.eye(size).roll(1, 0),
        ]
    ).to(dtype)


@DTYPES
@pytest.mark.parametrize("size", [2, 3, 21, 70])
def test_hard_matrices(size, dtype):
    a = hard_matrices(size, dtype)
    symmetric, eye = a.triu() + a.triu(1).mT, torch.eye(size)
    q, r = (each.double() for each in ours(linalg.qr, a))
    w, v = (each.double() for each in ours(linalg.eigh, symmetric))
    u, s, vh = (each.double() for each in ours(linalg.svd, a))
    products = q @ r, v * w[:, None] @ v.mT, u * s[:, None] @ vh
    for found, expected in zip(torch.cat(products), torch.cat([a, symmetric, a]), strict=True):
        assert_near(found, expected, dtype, 20 + 3 * size)
    for vectors in q, v, u, vh:
        assert_near(vectors.mT @ vectors, eye, dtype, 20 + size)
    assert_same(ours(linalg.eigvalsh, symmetric).double(), w)
    assert_same(ours(linalg.svdvals, a).double(), s)


def test_small_eigenvalues_of_a_block_keep_their_digits():
    a = torch.tensor([[1e20, 0, 0], [0, 1, 0.5], [0, 0.5, 1]])
    assert ours(linalg.eigvalsh, a)[:2].tolist() == [0.5, 1.5]
    assert ours(linalg.svdvals, a)[1:].tolist() == pytest.approx([1.5, 0.5])


def test_a_rank_deficient_system_has_the_shortest_solution():
    a, b = random(9, 3, dtype=torch.float64).repeat(1, 2), random(9, 2, dtype=torch.float64)
    found, stock = (
        call(linalg.lstsq, a, b, driver="gelsd") for call in (ours, lambda f, *x, **k: f(*x, **k))
    )
    assert (found.rank, found.residuals.shape) == (3, (0,))
    torch.testing.assert_close(found.solution, stock.solution)
    torch.testing.assert_close(ours(linalg.pinv, a) @ b, stock.solution)


@pytest.mark.parametrize("shape", [(9, 4), (4, 9)])
def test_least_squares_chooses_its_method_for_each_matrix(shape):
    u, _, vh = linalg.svd(random(5, *shape, dtype=torch.float64), full_matrices=False)
    values = torch.ones(5, 1, 4, dtype=torch.float64)
    values[:, 0, -1] = torch.tensor([1, 1e-2, 1.1e-3, 0.9e-3, 0])
    a, b = u * values @ vh, random(5, shape[0], 2, dtype=torch.float64)
    found = ours(linalg.lstsq, a, b, 1e-3)
    assert found.rank.tolist() == [4, 4, 4, 3, 3]
    torch.testing.assert_close(found.solution, linalg.pinv(a, rtol=1e-3) @ b)
    for i, driver in enumerate(["gels", "gels", "gelsd", "gelsd", "gelsd"]):
        assert_same(found.solution[i], ours(linalg.lstsq, a[i], b[i], 1e-3, driver=driver).solution)


@DTYPES
def test_exponentials_of_every_size_of_norm(dtype):
    angles = torch.tensor([0, 1e-20, 0.9, 1.1, 7, 100], dtype=dtype)
    a = angles[:, None, None] * torch.tensor([[0, -1], [1, 0]])
    found = ours(linalg.matrix_exp, torch.cat([a, a[-1:] * INF]))
    assert_near(found[:-1, 1], torch.stack([angles.sin(), angles.cos()], 1), dtype, 100)
    assert found[-1].isnan().all()


@pytest.mark.parametrize(
    "call",
    [
        "linalg.cholesky_ex(a)",
        "linalg.inv(a)",
        "linalg.ldl_factor(a)",
        "linalg.slogdet(a)",
        "linalg.qr(a)",
        "linalg.eigh(a)",
        "linalg.svd(a)",
        "[linalg.matrix_exp(a)]",
    ],
)
def test_company_changes_nothing(call):
    batch = (random(3, 40, 40) + 9 * torch.eye(40)) * torch.tensor([1e-9, 1, 0.1])[:, None, None]
    together, alone = (ours(eval, call, globals() | {"a": a}) for a in (batch, batch[2]))
    if torch.is_tensor(alone):
        together, alone = [together], [alone]
    assert_same([each[2] for each in together], list(alone))


def test_a_leading_block_has_the_leading_block_of_the_factor():
    a = random(300, 300) / 32 + 4 * torch.eye(300)
    assert_same(ours(linalg.cholesky, a[:200, :200]), ours(linalg.cholesky, a)[:200, :200])


def test_substitution_past_one_group_of_leaves_is_still_a_dot_product():
    size = 4096 + 300
    a = (random(2 * size) / 256).as_strided((size, size), (1, 1))
    b = random(size, 1)
    x = ours(linalg.solve_triangular, a, b, upper=False, unitriangular=True)[:, 0].numpy()
    for i in (4095, 4096, 4200, *range(size - 20, size)):
        assert_same(x[i], np.float32(b[i, 0]) - dot(a[i, :i].numpy(), x[:i]))


@pytest.mark.parametrize("way", settings.WAYS_IN)
def test_second_derivatives(way):
    a = (random(3, 3, dtype=torch.float64) / 4 + torch.eye(3)).requires_grad_()

    def function(a):
        s = a @ a.mT
        factors = linalg.cholesky(s), linalg.qr(a).R, linalg.inv(a), linalg.matrix_exp(a)
        return sum(factors) * a.det() + linalg.eigvalsh(s) + linalg.svdvals(a) * s.logdet()

    with settings.intercepting(way), samebits.reproducible():
        assert torch.autograd.gradgradcheck(function, (a,), fast_mode=True)


def test_the_way_in_changes_no_second_derivative_of_a_determinant():
    hessian, found = torch.autograd.functional.hessian, []
    for way in settings.WAYS_IN:
        with settings.intercepting(way), samebits.reproducible():
            found.append([hessian(torch.det, a) for a in (torch.eye(3), random(3, 3))])
    assert_same(*found)
    torch.testing.assert_close(found[0][0], hessian(torch.det, torch.eye(3)))
