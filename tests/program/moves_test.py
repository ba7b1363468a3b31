"""What the eager mode leaves to torch, so that torch is the reference: moves and integer work.

A group of expressions is exported once, and then run at other sizes too.
"""

import pytest
import torch

from tests.program.support import differing, eagerly, exported

# x and y are (n, 4, m), i and j are integers of that shape, and p and q are bools.
_VIEWS = """
    x; x.clone(); x.mT; x.permute(2, 0, 1).reshape(-1, 2); x[1:, ::2, -1]; x[:, None, 1]; x[-2:]
    x.flatten(1)[:, 1::3]; x[:1].expand(3, -1, -1); x.unbind(1)[2]; x.split([1, 3], 1)[1]
    x.chunk(2, 1)[1]; x.unfold(1, 2, 1); x[0, :, :3].diagonal(-1); x[0, :, :3].diagonal(1)
    x.narrow(2, 1, 2).movedim(0, -1); x[:, 4:]; x.unflatten(1, (2, 2)).transpose(1, 2).flatten(1)
"""
_COPIES = """
    torch.cat([x, y, x[:1]]); torch.cat([x[:, :1]] * 19 + [y], 1); torch.stack([x, y], -1)
    x.flip(0, 2); x.roll(2, 2); x.roll(-1); x.repeat(2, 1, 1, 2); x.tril(); x.triu(1); x.tril(-2)
    torch.where(p, x, y); x.masked_fill(p[0], 3); x.new_ones(2); torch.zeros_like(x)
    torch.full_like(x, 7); F.pad(x, (1, 2, -1, 1), value=5); F.pad(x, (2, 1, 1, 0), "replicate")
    F.pad(x, (2, 1), "reflect"); F.pad(x, (1, 2), "circular"); F.pixel_shuffle(x[None], 1)
    F.pixel_shuffle(x[:, :, None], 2); F.pixel_unshuffle(x[:, None, :, :2], 2)
    F.channel_shuffle(x, 2); x.repeat_interleave(2, 1); x.slice_scatter(y[:, 1:3], 1, 0, 4, 2)
"""
_INDEXING = """
    x[i[0, 0] % 2]; x[:, i[0] % 4 - 4]; x[i % 2, :, j % 3]; x[:, i[0] % 4, j[0, :1] % 3]
    x.index_select(2, i[0, :, 0] % 3); x.gather(1, i % 4); x.gather(2, i[:1, 1:] % 3)
    F.embedding(i % 4, x[0]); x.index_fill(1, i[0, :2, 0] % 4, 1); x.scatter(1, i[:, :1] % 4, y)
"""
_INTEGERS = """
    i + j; i - 3; 5 - i; i * j; i.add(j, alpha=3); -i; i.abs(); i.sign(); i ** 3; i % 7; i % -7
    i // (j | 1); i.fmod(j | 1); i.div(j | 1, rounding_mode="trunc"); i.maximum(j); i.clamp(-5, 9)
    i < j; i <= 3; i > j[0]; i >= 0; i == j; i != 4; i & j; i ^ 5; ~i; i << 2; i >> (j & 3)
    i.to(torch.uint8); i.bool(); p.to(i.dtype); i + p; i.long() * j.to(torch.int8); i.relu()
    p & q; p | q; p ^ q; ~p; p == q; p + q; p * q; p & True; i.logical_and(p); i.logical_xor(j)
    i.sum(); i.sum((0, 2), keepdim=True); p.sum(1); i.cumsum(1); p.cumsum(-1); p.any(0); p.all()
    (i > -90).all(1); i.count_nonzero(2); i.amax(1); i.max(); i.min(2)[1]; i.argmax(0); i.argmin()
    (i // 40).cummax(2)[1]; i.cummin(0)[0]; i.prod(1); i.cumprod(0)
    i.sort(dim=1, stable=True)[1]; i.sort(dim=2, descending=True, stable=True)[1]; i.sort()[0]
    torch.searchsorted(i.sort()[0], j); torch.bucketize(i, j[0, 0].sort()[0], right=True)
    torch.arange(i.shape[0]); torch.arange(2, i.shape[2] * 3, 2); i + i.shape[0] * i.shape[2] // 2
    torch.eye(i.shape[0], 3); F.one_hot(i.long() % 3, 3); i.scatter_add(1, j.long() % 4, i)
"""


def _inputs(n, m, dtype, integers):
    generator = torch.Generator().manual_seed(n)
    words = torch.randint(-(1 << 63), (1 << 63) - 1, (6, n, 4, m, 2), generator=generator)
    # Any bits at all, since a move must keep those of a NaN.
    x, y = (words[k].view(torch.uint8)[..., : dtype.itemsize].contiguous() for k in (0, 1))
    x, y = (
        each[..., 0] > 127 if dtype is torch.bool else each.view(dtype)[..., 0] for each in (x, y)
    )
    i, j = ((words[k, ..., 0] % 200 - 100).to(integers) for k in (2, 3))
    return x.contiguous(), y.contiguous(), i, j, words[4, ..., 0] > 0, words[5, ..., 0] > 0


def _check(text, dtype, integers=torch.int64, varies=False):
    expressions = [each.strip() for line in text.strip().splitlines() for each in line.split(";")]
    names = {"torch": torch, "F": torch.nn.functional}
    function = eval(f"lambda x, y, i, j, p, q: [{', '.join(expressions)}]", names)
    sizes = {0: torch.export.Dim("n", min=4), 2: torch.export.Dim("m", min=4)}
    model = exported(function, _inputs(5, 6, dtype, integers), [sizes] * 6 if varies else None)
    for n, m in [(5, 6), (4, 9), (7, 4)] if varies else [(5, 6)]:
        args = _inputs(n, m, dtype, integers)
        assert not [expressions[k] for k in differing(model(*args), eagerly(function, *args))]


@pytest.mark.parametrize("text", [_VIEWS, _COPIES, _INDEXING, _INTEGERS], ids="vcxi")
def test_at_any_size(text):
    _check(text, torch.float32, varies=True)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.int64, torch.uint8], ids=str)
def test_moves_keep_every_bit(dtype):
    _check(_COPIES + _INDEXING.strip(), dtype)


def test_narrow_integers_wrap():
    _check(_INTEGERS, torch.float32, torch.int8)


def test_writes_reach_every_view_of_their_memory():
    def function(x, mask):
        y = x.clone()
        row, turned, before = y[1], y.mT, y * 1
        y[:, 1::2] = 5
        turned[0] += x[:, 0]
        row.mul_(2).view(torch.int32).bitwise_xor_(1)
        y[mask] = -1
        y.view(-1)[-3:].copy_(x[0, :3])
        z = torch.zeros_like(x)
        for k in range(3):
            z[k] = y[k].flip(0)
        z.unsqueeze_(0).index_copy_(1, mask[0, :1].long(), x[None, :1])
        return y, row, turned, before, z

    x = torch.arange(20.0).view(4, 5)
    model = exported(function, (x, x % 3 == 0))
    assert not differing(model(x, x > 16), eagerly(function, x, x > 16))
    assert torch.equal(x, torch.arange(20.0).view(4, 5))


def test_complex_numbers_move():
    def function(x):
        z = torch.view_as_complex(x) * 2j
        return torch.view_as_real(torch.fft.fft(z.flip(0))), z.mT, z.real

    x = torch.arange(24.0).view(3, 4, 2)
    assert not differing(exported(function, (x,))(x), eagerly(function, x))


@pytest.mark.parametrize(
    ("function", "error"),
    [
        (lambda x, i: x[i], IndexError),
        (lambda x, i: x.gather(0, i - 4), IndexError),
        (
            lambda x, i: x[:, None].expand(3, 4).gather(0, (i << 62)[:, None].expand(1, 4)),
            IndexError,
        ),
        (lambda x, i: 1 // (i - 3), ValueError),
    ],
)
def test_bad_values_are_errors_of_the_run(function, error):
    model = exported(function, (torch.ones(3), torch.tensor([4])))
    with pytest.raises(error, match=r"^Model: .* \(line \d+ of its program\)"):
        model(torch.ones(3), torch.tensor([3]))
