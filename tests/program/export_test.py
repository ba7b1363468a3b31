"""Whole models, from their files."""

import collections
import concurrent.futures
import re
import subprocess
import sys

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn
from torch.export import Dim
from torch.nn import functional

import samebits
from tests import bits
from tests.mode import models
from tests.program import support
from tests.program.support import assert_as_eager, differing, eagerly, exported

BATCH, LENGTH = Dim("batch"), Dim("length", max=400)


def _tokens(*shape):
    return torch.randint(models.SYMBOLS, shape, generator=torch.Generator().manual_seed(shape[-1]))


@pytest.mark.parametrize(
    ("kind", "dtype"), [("gpt", torch.float32), ("llama", torch.bfloat16), ("bert", torch.float64)]
)
def test_transformers_at_any_batch_and_length(kind, dtype):
    model = models.build(kind).to(dtype).eval()
    del model.blocks[1]
    loaded = exported(model, (_tokens(3, 7), _tokens(3, 7) > 5), [{0: BATCH, 1: LENGTH}] * 2)
    assert loaded.inputs == (("tokens", "int64", (None, None)), ("present", "bool", (None, None)))
    assert loaded.outputs == (("output", str(dtype)[6:], (None, None, models.SYMBOLS)),)
    for shape in [(3, 7), (1, 1), (5, 4), (2, 140)]:
        assert_as_eager(loaded, model, _tokens(*shape), _tokens(*shape) > 5)


def test_recurrent_layers():
    model = models.build("lstm").eval()
    loaded = exported(model, (_tokens(3, 7),), [{0: BATCH}])
    assert_as_eager(loaded, model, _tokens(2, 7))
    layer, x = samebits.nn.GRU(3, 4), torch.randn(5, 2, 3)
    assert_as_eager(exported(layer, (x,), [{0: LENGTH}]), layer, x[:3])


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 40, 5, 2, 2), nn.BatchNorm2d(40), nn.ReLU(True))
        self.body = nn.Sequential(nn.Conv2d(40, 70, 3, padding=1), nn.SiLU(), nn.Conv2d(70, 40, 1))
        self.side = nn.Sequential(nn.Conv2d(40, 40, 3, groups=40), nn.ConvTranspose2d(40, 40, 3))
        self.norm, self.head = nn.GroupNorm(4, 80), nn.Linear(80, 33)
        (
            nn.init.uniform_(self.stem[1].running_mean),
            nn.init.uniform_(self.stem[1].running_var, 1, 2),
        )

    def forward(self, image):
        x = functional.max_pool2d(self.stem(image), 3, 1, 1)
        x += self.body(x)
        x = self.norm(torch.cat([x, self.side(x)], 1))
        wide = functional.interpolate(x, scale_factor=1.5, mode="bilinear")
        return {"logits": self.head(x.mean((2, 3))), "maps": (wide, x.view(x.shape[0], -1))}


def test_images_of_any_size_under_every_setting():
    model = Residual().eval()
    sizes = {0: BATCH, 2: Dim.DYNAMIC, 3: Dim.DYNAMIC}
    loaded = exported(model, (torch.randn(2, 3, 20, 18),), [sizes])
    assert [each.name for each in loaded.outputs] == [
        "output.logits",
        "output.maps.0",
        "output.maps.1",
    ]
    assert_as_eager(loaded, model, torch.randn(3, 3, 11, 14))
    image = torch.randn(1, 3, 33, 47)
    expected = eagerly(model, image)
    for _ in bits.other_settings():
        found = loaded(image)
        assert not differing(found, expected)
        assert found["maps"][0].is_contiguous()


class Units(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.BatchNorm2d(outputs))
        self.side = nn.Sequential(nn.Conv2d(inputs, outputs, 1), nn.BatchNorm2d(outputs))
        self.last = nn.Conv2d(outputs, outputs, 1, bias=False)
        for norm in self.body[1], self.side[1]:
            for each in norm.weight, norm.bias, norm.running_mean:
                nn.init.normal_(each)

    def forward(self, x, row_major):
        x = (self.body(x) + self.side(x)).relu()
        return row_major + self.last(x)


# Too few outputs to pack; a panel that ends within a register; more than one group of terms.
@pytest.mark.parametrize(("inputs", "outputs"), [(3, 5), (8, 149), (460, 64)])
def test_a_convolution_takes_in_the_steps_after_it(inputs, outputs):
    def example(*size):
        x = torch.randn(2, inputs, *size)
        x[1, 0, 0, 0] = -torch.nan
        return x, torch.randn(2, outputs, *size)

    model = Units(inputs, outputs).eval()
    loaded = exported(model, example(4, 5), [{2: Dim.DYNAMIC, 3: Dim.DYNAMIC}] * 2)
    assert loaded.program.count("convolution_unit") == 3
    for args in example(1, 2), example(13, 17):
        expected = eagerly(model, *args)
        for _ in bits.other_settings():
            assert not differing(loaded(*args), expected)


@pytest.mark.parametrize("rows", [1, 7, 200])
def test_packed_weights_past_one_group_of_terms(rows):
    layer, x = nn.Linear(4200, 70), torch.randn(rows, 4200)
    for _ in bits.other_settings():
        loaded = support.written(
            f'%0 = input "x" "float32" [{rows} 4200]\n%1 = weight "weight"\n%2 = weight "bias"\n'
            f'%3 = linear %0 %1 %2\noutput "output" "float32" [{rows} 70] [0 1] %3',
            {name: each.numpy() for name, each in layer.state_dict().items()},
        )
        assert_as_eager(loaded, layer, x)


class Decoder(nn.Module):
    """It copies its shared heads, as transformers does when there is a mask."""

    def __init__(self):
        super().__init__()
        self.inputs = nn.Linear(8, 64)

    def forward(self, x, cache):
        q, *new = self.inputs(x).unflatten(-1, (8, 8)).transpose(1, 2).split([4, 2, 2], 1)
        cache = [torch.cat(pair, 2) for pair in zip(cache, new, strict=True)]
        k, v = (each[:, :, None].expand(-1, -1, 2, -1, -1).flatten(1, 2) for each in cache)
        mask = x.new_ones(q.shape[2], k.shape[2], dtype=torch.bool).tril(k.shape[2] - q.shape[2])
        return functional.scaled_dot_product_attention(q, k, v, mask), cache


def test_a_cache_grows_in_place_and_may_fork():
    model, x = Decoder(), torch.randn(2, 12, 8)
    example = x[:, :3].clone(), [torch.ones(2, 2, 5, 8) for _ in "kv"]
    loaded = exported(model, example, [{1: Dim("new")}, [{2: Dim("old")}] * 2])
    assert [each.name for each in loaded.inputs] == ["x", "cache.0", "cache.1"]
    assert re.search(r"\[2 2 2 %\d+ 8\]", loaded.program), "shared heads are read where they lie"
    empty = [torch.ones(2, 2, 0, 8)] * 2
    caches, outputs = [loaded(x[:, :6], empty)[1]], []
    for step in range(6, 12):
        output, cache = loaded(x[:, step, None], caches[-1])
        outputs.append(output), caches.append(cache)
    assert len({each[0].data_ptr() for each in caches}) == 1
    assert_as_eager(loaded, model, -x[:, :2], caches[2])
    whole, cache = eagerly(model, x, empty)
    assert not differing([torch.cat(outputs, 2), caches[-1]], [whole[:, :, 6:], cache])
    assert_as_eager(loaded, model, x, caches[-1])  # Which no longer fits.


def test_elementwise_runs_become_one_program():
    def function(x, y):
        gate = (x * 0.3).tanh() + y
        long = x
        for k in range(40):
            long = long * (k + 0.5) + y
        return torch.where(gate > 0, gate, x.bool() * y), gate.half().float().exp(), long

    special = torch.tensor([0, -0.0, torch.nan, -torch.nan, torch.inf, 1e-40, 1e5])
    x, y = (
        torch.cat([torch.randn(999), each]) for each in torch.cartesian_prod(special, special).T
    )
    loaded = exported(function, (x, y))
    assert_as_eager(loaded, function, x, y)
    assert 3 <= loaded.program.count("_map") <= 6


def test_rms_norm_of_extreme_rows():
    model, x = nn.RMSNorm(5), torch.randn(3, 5) * torch.tensor([[1], [1e30], [1e-30]])
    assert_as_eager(exported(model, (x,)), model, x)


def test_autocast_and_constants():
    model, x = nn.Linear(40, 3), torch.randn(2, 40)

    class Mixed(nn.Sequential):
        def forward(self, x):
            with torch.autocast("cpu", torch.bfloat16):
                y = self[0](x)
                z = y.softmax(-1)
            return y, z.masked_fill(y > 0, torch.tensor(0.1)) + torch.tensor([1.5, 2, 3]), None

    mixed = Mixed(model)
    assert not differing(exported(mixed, (x,))(x), eagerly(mixed, x)[:2])


class TestTheFile:
    @pytest.fixture(scope="class")
    @classmethod
    def path(cls, tmp_path_factory):
        path = tmp_path_factory.mktemp("file") / "model.safetensors"
        samebits.export(cls.model(), (_tokens(2, 3),), path, [{1: Dim("length", max=9)}])
        return path

    @staticmethod
    def model():
        torch.manual_seed(0)
        model = nn.Sequential(nn.Embedding(50, 8), nn.LayerNorm(8), nn.Linear(8, 50)).half()
        model[2].weight = model[0].weight
        return model

    def test_holds_each_weight_once_in_its_dtype(self, path):
        stored, weights = safetensors.torch.load_file(path), dict(self.model().named_parameters())
        assert len(stored) == len(weights) == 4
        assert not differing(stored, {name: self.model().state_dict()[name] for name in stored})

    def test_is_the_same_each_time_and_in_a_block(self, path, tmp_path):
        model = self.model()
        with samebits.reproducible():
            samebits.export(model, (_tokens(2, 3),), tmp_path / "m", [{1: Dim("length", max=9)}])
        assert (tmp_path / "m").read_bytes() == path.read_bytes()
        assert [each.name for each in tmp_path.iterdir()] == ["m"]

    def test_runs_with_numpy_alone(self, path):
        script = (
            "import sys; sys.modules['torch'] = None; import numpy, samebits;"
            f" print(samebits.fingerprint(samebits.load({str(path)!r})(numpy.eye(2, 5, 1, int))))"
        )
        printed = subprocess.check_output([sys.executable, "-c", script], text=True)
        expected = eagerly(self.model(), torch.tensor(np.eye(2, 5, 1, int)))
        assert printed.strip() == samebits.fingerprint(expected)

    def test_threads_share_it(self, path):
        loaded, batches = samebits.load(path), [_tokens(2, 1 + k % 9) for k in range(60)]
        with concurrent.futures.ThreadPoolExecutor(4) as pool:
            found = list(pool.map(loaded, batches))
        assert not differing(found, [eagerly(self.model(), each) for each in batches])

    @pytest.mark.parametrize(
        ("args", "error", "message"),
        [
            ([], TypeError, "the input 'input' is missing"),
            ([[[1, 2]]], TypeError, "it must be a tensor or an array, got list"),
            ([1, 2], TypeError, "it takes each of input once"),
            ([3], TypeError, "input 'input' must be a tensor or an array, got int"),
            ([np.ones((2, 3))], TypeError, "input 'input' must be int64, got float64"),
            ([np.ones((3, 3), int)], ValueError, r"must have shape \(2, -1\) .* got \(3, 3\)"),
            ([np.ones((2, 10), int)], ValueError, r"must satisfy input.shape\[1\] <= 9$"),
            ([np.full((2, 3), 50)], IndexError, r"must lie in \[0, 50\), got 50"),
        ],
    )
    def test_refuses_bad_inputs_and_goes_on(self, path, args, error, message):
        loaded = samebits.load(path)
        with pytest.raises(error, match=f"^Model: .*{message}"):
            loaded(*args)
        assert_as_eager(loaded, self.model(), _tokens(2, 9))


def test_sizes_that_depend_on_each_other():
    def function(x, y):
        return x[::2] * (1 / x.shape[0]) + y[1:] * (0.1 * y.shape[0] * 3)

    half = Dim("half", min=2)
    loaded = exported(function, (torch.randn(8), torch.randn(5)), [{0: 2 * half}, {0: half + 1}])
    for count in (3, 7, 11):
        assert_as_eager(loaded, function, torch.randn(2 * count), torch.randn(count + 1))
    for sizes in [(9, 5), (8, 6)]:
        with pytest.raises(ValueError, match="the sizes must satisfy"):
            loaded(*map(torch.randn, sizes))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: functional.dropout(x), "aten.dropout at .*: it draws random numbers"),
        (lambda x: x[x > 0], "aten.index at .*: .* depends on a tensor's values"),
        (lambda x: x * x.sum().item(), "aten.item at .*: .* depends on a tensor's values"),
        (lambda x: x.add_(1), "aten.add_ at .*: it writes to the input args_0"),
        (lambda x: x.cholesky_inverse(), "at .*: a file has no primitive _"),
        (lambda x: x.long() @ x.long(), "aten.matmul at .*cannot hold this call of aten.mm"),
        (lambda x: torch.linalg.eigvals(x), "at .*: aten._?linalg_eig.* is not covered"),
    ],
)
def test_what_cannot_be_exported_is_refused_with_its_line(function, message, tmp_path):
    function.__code__ = function.__code__.replace(co_name="forward")  # The lines that torch keeps.
    (tmp_path / "model").write_text("earlier")
    with pytest.raises(samebits.Error, match=f"^export: .*{message}") as caught:
        samebits.export(support.Function(function), (torch.ones(2, 2),), tmp_path / "model")
    assert f"{__file__}:{function.__code__.co_firstlineno}" in str(caught.value)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


def test_state_and_branches_are_refused():
    with pytest.raises(samebits.Error, match=r"writes to num_batches_tracked; call model\.eval"):
        exported(nn.BatchNorm1d(2), (torch.ones(3, 2),))
    with pytest.raises(samebits.Error, match=r"torch\.export cannot trace the model"):
        exported(lambda x: x if x.sum() > 0 else -x, (torch.ones(2),))


def test_an_example_that_is_used_twice():
    def function(x, pair):
        return x - 2 * pair[0] + 4 * pair[1]

    x, y, z = torch.randn(3, 2, 2)
    assert_as_eager(exported(function, (x, [x, x])), function, x, [y, z])
    layer, sizes = nn.Linear(2, 2), torch.export.ShapesCollection()
    assert_as_eager(exported(layer, (layer.weight,)), layer, x)
    sizes[x] = {0: BATCH}
    assert_as_eager(exported(layer, (x,), sizes), layer, y[:1])
    with pytest.raises(samebits.Error, match="one tensor is the example for two inputs"):
        exported(function, (y, collections.namedtuple("Pair", "a b")(x, x)))


def test_inputs_by_name_take_the_order_of_the_parameters(tmp_path):
    class Named(nn.Module):
        def forward(self, ids, mask=None, types=None):
            return ids + 2 * mask + 4 * types.sum()

    x, y, z = torch.randn(3, 3)
    sizes = {"ids": None, "types": {0: LENGTH}, "mask": None}
    samebits.export(Named(), (x,), tmp_path / "model", sizes, kwargs={"types": z, "mask": y})
    assert_as_eager(samebits.load(tmp_path / "model"), Named(), x, y, z[:2])


def test_a_numpy_scalar_and_a_misspelled_name():
    loaded = exported(nn.ReLU(), (torch.tensor(1.0),))
    assert loaded(np.float32(3)) == 3
    with pytest.raises(TypeError, match="'input' is missing; got 'inputs', which is no input"):
        loaded(inputs=np.float32(3))


def test_a_bad_path_and_no_result_are_refused(tmp_path):
    for path in (tmp_path, tmp_path / "absent" / "model"):
        with pytest.raises(ValueError, match=r"^export: path must name a file in a folder that"):
            samebits.export(nn.ReLU(), (torch.ones(2),), path)
    with pytest.raises(samebits.Error, match=r"^export: the model returns no tensor"):
        exported(lambda x: None, (torch.ones(2),))
