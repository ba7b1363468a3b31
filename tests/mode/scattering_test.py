"""Writing at indices: the order of the terms, what stays untouched, and bad input."""

import pytest
import torch
from torch.nn import functional

import samebits
from tests.bits import assert_same

aten = torch.ops.aten


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def sums_by_matmul(index, terms, size):
    """Each slot's terms as a dot product with ones, from an operator that shares no code."""
    met = [terms[index == slot] for slot in range(size)]
    return torch.stack([samebits.matmul(torch.ones(len(each)), each) for each in met])


ADDITIONS = {
    "index_add": lambda x, i, s: x.index_add(0, i, s),
    "index_add, int32": lambda x, i, s: x.clone().index_add_(0, i.int(), s),
    "index_add, across": lambda x, i, s: x.T.contiguous().index_add(1, i, s.T.contiguous()).T,
    "scatter_add": lambda x, i, s: x.scatter_add(0, i[:, None].expand_as(s).contiguous(), s),
    "scatter_add, across": lambda x, i, s: x.T.scatter_add(1, i.repeat(s.size(1), 1), s.T).T,
    "scatter_reduce": lambda x, i, s: x.scatter_reduce(0, i[:, None].expand_as(s), s, "sum"),
    "index_put": lambda x, i, s: x.index_put((i - len(x),), s, True),
    "index_put, two": lambda x, i, s: x.index_put((i[:, None], torch.arange(s.size(1))), s, True),
    "put": lambda x, i, s: x.put(i[:, None] * s.size(1) + torch.arange(s.size(1)), s, True),
}


@pytest.mark.parametrize("name", ADDITIONS)
@pytest.mark.parametrize(("count", "width"), [(700, 3), (13_000, 19)])
def test_terms_meet_as_a_dot_product_and_then_the_target(name, count, width):
    target, index, terms = (
        torch.randn(3, width),
        torch.randint(3, (count,)),
        torch.randn(count, width),
    )
    expected = target + sums_by_matmul(index, terms, 3)
    with samebits.reproducible():
        assert_same(ADDITIONS[name](target, index, terms), expected)


@pytest.mark.parametrize("name", ADDITIONS)
def test_untouched_elements_keep_every_bit(name):
    words = torch.tensor([0, -(2**31), 0x7F800001, -5], dtype=torch.int32)[:, None].repeat(1, 20)
    with samebits.reproducible():
        found = ADDITIONS[name](words.view(torch.float32), torch.zeros(2).long(), torch.ones(2, 20))
    assert found[0].eq(2).all()
    assert torch.equal(found.view(torch.int32)[1:], words[1:])


@pytest.mark.parametrize(
    "dtype",
    [torch.bool, torch.int16, torch.float8_e4m3fn, torch.bfloat16, torch.float64, torch.cdouble],
)
def test_last_write_stays_in_any_dtype(dtype):
    index, values = torch.arange(50) % 3, torch.randint(2, (50,)).to(dtype)
    target, expected = torch.ones(3).to(dtype), values[[48, 49, 47]].view(torch.uint8)
    with samebits.reproducible():
        for found in (
            target.scatter(0, index, values),
            target.index_put((index,), values),
            target.index_copy(0, index, values),
            target.put(index, values),
            target.clone().scatter_(0, index, values),
        ):
            assert found.dtype is dtype
            assert torch.equal(found.view(torch.uint8), expected)


def evaluate(call):
    """With small whole numbers, whose sums are the same in any order."""
    torch.manual_seed(1)
    names = {"x": torch.randint(-9, 9, (4, 5, 6)).float(), "s": torch.randint(9, (4, 5, 6)).float()}
    names |= {"i": torch.tensor([3, 0, 3]), "e": torch.randint(4, (3, 5, 2)), "torch": torch}
    names |= {"aten": aten, "t": names["x"].permute(2, 0, 1), "one": torch.tensor(1.0)}
    return lambda: eval(call, names)


@pytest.mark.parametrize(
    "call",
    [
        "aten.index_put(x, [i, None, -i], s[:3, :, 0], True)",
        "aten.index_put(x, [None, i[:, None], i], s[:, :1, :3], True)",
        "aten.index_put(t, [i, i, i], one, True)",
        "aten.index_put(x, [s[:, :, 0] > 4], s[0, 0], True)",
        "aten.index_put(x, [i[:1], s[0] > 4], one)",
        "aten.index_put(x, [i[:0]], one, True)",
        "aten.index_put(x, [i[0], None, i[1]], s[0, :, 0])",
        "x.long().index_put((i,), s[:3].long(), True)",
        "(x > 0).index_put((i,), s[:3] > 4, True)",
        "t.put(e * 7, s[:3, :, :2], True)",
        "t.put_(i[:2] - 9, s[0, 0, :2])",
        "one.put(i * 0, s[0, 0, :3], True)",
        "t.index_add(-2, i, t[:, :3], alpha=-2)",
        "one.index_add(0, i[1], one)",
        "t.index_copy(2, i[:2], t[..., :2])",
        "t.scatter_add(1, e, s)",
        "one.scatter_add(0, i * 0, s[0, 0])",
        "x.scatter_add(1, i[:0], s)",
        "t.scatter(-2, e, 2.5)",
        "x.scatter_reduce(2, e, s, 'mean')",
        "x.scatter_reduce(0, e, s, 'mean', include_self=False)",
        "x.scatter_reduce_(1, e, s, 'amin', include_self=False)",
        "aten.unfold_backward(s.unfold(1, 3, 1), [4, 5, 6], -2, 3, 1)",
        "aten.unfold_backward(s.unfold(2, 2, 3), [4, 5, 6], 2, 2, 3)",
        "aten.reflection_pad2d_backward(s, x[:, :3, :4], [3, -1, 1, 1])",
        "t[0].trace()",
    ],
)
def test_values_and_strides_are_torchs(call):
    expected, run = evaluate(call)(), evaluate(call)
    with samebits.reproducible():
        found = run()
    assert torch.equal(found, expected)
    assert (found.dtype, found.stride()) == (expected.dtype, expected.stride())


def test_operands_may_share_the_targets_memory():
    x, index = torch.arange(4.0), torch.tensor([1, 2, 3, 0])
    with samebits.reproducible():
        assert x.scatter_(0, index, x).tolist() == [3, 0, 1, 2]
        assert index.scatter_(0, index, torch.arange(4) * 9).tolist() == [27, 0, 9, 18]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        ("x.scatter_(0, late, s)", IndexError, r"^scatter: .* \[0, 3\), got 3"),
        ("x.scatter_(0, late, 2.0)", IndexError, "^scatter: "),
        ("x.scatter_add_(0, -late.int(), s)", IndexError, "^scatter_add: .* got -1"),
        ("x.scatter_reduce_(0, late, s, 'amax')", IndexError, "^scatter_reduce: "),
        ("x.index_add_(0, late, s)", IndexError, "^index_add: "),
        ("x.index_copy_(0, late[2:], s[2:])", IndexError, "^index_copy: "),
        ("x.put_(-late - 1, s)", IndexError, r"^put: .* \[-3, 3\), got -4"),
        ("x.put_(late[:2], s)", IndexError, "^put: there must be a value for each"),
        ("x[None].index_put_((late * 0, late), s)", IndexError, "^index_put: .* got 3"),
        ("x[None].index_put_((late[:2] * 0, late), s)", IndexError, "do not broadcast"),
        ("x.index_put_((late, late), s)", IndexError, "too many indices"),
        ("x.index_put_((s[:2] > 0,), s[0], True)", IndexError, "a mask of shape"),
        ("x.index_add_(1, late, s)", IndexError, "^index_add: dim"),
        ("x.scatter_add_(0, s, s)", TypeError, "must be int64 or int32"),
        ("x.scatter_reduce_(0, late * 0, late.int(), 'amax')", TypeError, "float32, got int32"),
        ("x.scatter_add_(0, late, s[:2])", ValueError, "fit within src"),
        ("x[None].scatter_add_(1, late[:2, None], s[:, None])", IndexError, "apart from dim 1"),
        ("x[None].scatter_add_(0, late, s)", ValueError, "do not have the dims"),
        ("x[:1].expand(4).scatter_add_(0, late, s)", ValueError, "share their memory"),
        ("x.trace()", ValueError, "must be a matrix"),
    ],
)
def test_bad_input_changes_nothing(call, error, message):
    names = {"x": torch.ones(3), "s": torch.full((3,), 5.0), "late": torch.tensor([0, 1, 3])}
    with samebits.reproducible(), pytest.raises(error, match=message):
        eval(call, names)
    assert_same(names["x"], torch.ones(3))


@pytest.mark.parametrize("mode", ["reflect", "replicate"])
def test_paddings_gradient_adds_over_all_dims_at_once(mode):
    x, padding = torch.randn(1, 3, 4, requires_grad=True), (3, 2, 2, 1)
    sources = functional.pad(torch.arange(12.0).view(1, 3, 4), padding, mode).flatten()
    grad = torch.randn(1, 6, 9)
    with samebits.reproducible():
        (found,) = torch.autograd.grad(functional.pad(x, padding, mode), x, grad)
    assert_same(found.flatten(), sums_by_matmul(sources, grad.view(-1, 1), 12).flatten())


@pytest.mark.parametrize("method", ["scatter_reduce", "scatter_reduce_"])
@pytest.mark.parametrize(("reduce", "sign"), [("amax", 1), ("amin", -1)])
def test_an_excluded_value_takes_no_share_of_the_gradient(method, reduce, sign):
    x, source = torch.zeros(2, requires_grad=True), torch.tensor([0.0, -sign], requires_grad=True)
    with samebits.reproducible():
        y = getattr(x.clone(), method)(0, torch.tensor([0, 0]), source, reduce, include_self=False)
        grads = torch.autograd.grad(y.sum(), (x, source))
    assert [each.tolist() for each in (y, *grads)] == [[0, 0], [0, 1], [1, 0]]


def test_the_padding_that_deterministic_cuda_takes_has_the_cpus_gradient():
    x, grad = torch.randn(9, 2, 2, requires_grad=True), torch.randn(9, 20, 20)
    with samebits.reproducible():
        padded = (
            torch._decomp.decompositions._replication_pad(x, (9,) * 4),
            functional.pad(x, (9,) * 4, "replicate"),
        )
        assert_same(*(torch.autograd.grad(each, x, grad) for each in padded))
