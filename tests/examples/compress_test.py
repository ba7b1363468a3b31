"""The compressor is lossless when its two halves run under different settings."""

import random
from pathlib import Path

import pytest
from absl.testing import flagsaver

import samebits
from examples import compress
from examples.arithmetic_coder import Decoder, Encoder
from samebits._core import native

TEXT = Path("examples/lighthouse.txt").read_bytes()


@pytest.fixture(scope="module")
def model():
    compress.flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(steps=60):
        return compress.train(TEXT[:2000])


@pytest.mark.parametrize("data", [TEXT[2000:], b"", "naïve ☃\r\n".encode(), bytes(range(256))])
def test_decodes_under_other_settings(model, data):
    with native.using(isa=samebits.info()["isas"][-1], threads=3, binding="nanobind"):
        archive = compress.encode(model, data)
    with native.using(isa="scalar", threads=1, binding="pybind11"):
        assert compress.decode(model, archive) == data


def test_unseen_text_shrinks(model):
    assert len(compress.encode(model, TEXT[2000:])) < 0.6 * len(TEXT[2000:])


def test_last_bits_matter(model):
    """With one part in ten million of difference in the decoder, the text is lost."""
    archive = compress.encode(model, TEXT[2000:])
    nudge = model.recurrent.register_forward_hook(lambda _, __, y: (y[0] * (1 + 1e-7), y[1]))
    with pytest.raises(SystemExit, match="damaged"), nudge:
        compress.decode(model, archive)


def test_commands_and_bad_files(model, tmp_path):
    weights, source, archive, back = (str(tmp_path / name) for name in "mtab")
    compress.safetensors.torch.save_file(model.state_dict(), weights)
    Path(source).write_bytes(TEXT[:100])
    compress.main(["compress", "encode", weights, source, archive])
    compress.main(["compress", "decode", weights, archive, back])
    assert Path(back).read_bytes() == TEXT[:100]

    Path(back).write_bytes(Path(archive).read_bytes()[:-20])
    for files, message in [
        ((weights, source), "not an archive"),
        ((weights, back), "damaged"),
        ((source, archive), "not a model"),
        ((weights, "missing"), "No such file"),
    ]:
        with pytest.raises(SystemExit, match=message):
            compress.main(["compress", "decode", *files, str(tmp_path / "never")])
    with pytest.raises(SystemExit, match="another model"):
        compress.decode(compress.Model(), Path(archive).read_bytes())
    assert not (tmp_path / "never").exists()


def test_coder_carries_and_extreme_shares():
    rng = random.Random(0)
    for edges in ([0, 1, 2**40], [0, 2**40 - 1, 2**40], [0, 3, 4, 11]):
        symbols = [rng.randrange(len(edges) - 1) for _ in range(2000)]
        encoder = Encoder()
        for symbol in symbols:
            encoder.put(edges[symbol], edges[symbol + 1], edges[-1])
        decoder = Decoder(encoder.finish())
        assert [decoder.get(edges) for _ in symbols] == symbols
        assert not decoder.exhausted()
