"""The image codec gets the encoder's pixels when its two halves run under different settings."""

import re
import subprocess

import pytest
import torch
from absl.testing import flagsaver
from PIL import Image

import samebits
from examples import image_codec
from samebits._core import native
from tests.bits import assert_same

_ROWS, _COLUMNS = torch.arange(50)[:, None], torch.arange(70)
# Ramps, and a disc.
IMAGE = torch.stack(
    torch.broadcast_tensors(
        _ROWS * 5, _COLUMNS * 3, ((_ROWS - 25) ** 2 + (_COLUMNS - 40) ** 2 < 300) * 200
    )
).to(torch.uint8)


@pytest.fixture(scope="module")
def model():
    image_codec.flags.FLAGS.mark_as_parsed()
    with flagsaver.flagsaver(steps=150), samebits.reproducible():
        return image_codec.train(IMAGE)


@pytest.fixture
def picture(tmp_path):
    Image.fromarray(IMAGE.permute(1, 2, 0).numpy()).save(path := tmp_path / "picture.png")
    return str(path)


def test_decodes_under_other_settings(model):
    with native.using(isa=samebits.info()["isas"][-1], threads=3), samebits.reproducible():
        archive, promised = image_codec.encode(model, IMAGE)
    with native.using(isa="scalar", threads=1), samebits.reproducible():
        found, is_right = image_codec.decode(model, archive)
    assert_same(found, promised)
    assert is_right
    assert len(archive) < IMAGE.numel() / 5
    assert (found.float() - IMAGE).std() < IMAGE.float().std() / 2


def test_a_decoder_in_cpp_gets_the_same_pixels(model, tmp_path):
    image_codec.export(model, tmp_path)
    for image in (IMAGE, IMAGE[:, :3, :17]):
        with samebits.reproducible():
            archive, promised = image_codec.encode(model, image)
        command = ["examples/cc/image_decode", tmp_path]
        header = "P6 {2} {1} 255\n".format(*image.shape).encode()
        found = subprocess.check_output(command, input=archive)
        assert found == header + promised.permute(1, 2, 0).numpy().tobytes()
    for bad, message in [(archive[:-9], b"not have the pixels"), (b"SBI", b"not an archive")]:
        run = subprocess.run(command, input=bad, capture_output=True)
        assert run.returncode == 1
        assert message in run.stderr


def test_last_bits_matter(model):
    """With one part in a million of difference in the decoder's predictions, the image is lost."""
    with samebits.reproducible():
        archive, promised = image_codec.encode(model, IMAGE)
        with model.prediction.register_forward_hook(lambda _, __, y: y * (1 + 1e-6)):
            found, is_right = image_codec.decode(model, archive)
    assert not is_right
    assert (found != promised).float().mean() > 0.1


def test_compare_reports_both(picture, model, capsys):
    with flagsaver.flagsaver(steps=2):
        image_codec.main(["image_codec", "compare", picture])
    ours, stock = capsys.readouterr().out.splitlines()
    assert re.fullmatch(
        r"samebits: .*; (.*) promised and \1 decoded; 0 of 3500 pixels differ", ours
    )
    assert re.fullmatch(r"stock torch: .* of 3500 pixels differ", stock)


def test_commands_and_bad_files(picture, model, tmp_path):
    weights, archive, cut, back = (str(tmp_path / name) for name in "macb")
    image_codec.safetensors.torch.save_file(model.state_dict(), weights)
    image_codec.main(["image_codec", "encode", weights, picture, archive])
    image_codec.main(["image_codec", "decode", weights, archive, back])
    with samebits.reproducible():
        assert_same(image_codec.load_image(back), image_codec.encode(model, IMAGE)[1])

    whole = (tmp_path / "a").read_bytes()
    (tmp_path / "c").write_bytes(whole[: len(whole) // 2])
    for arguments, message in [
        (("decode", weights, picture), "not an archive"),
        (("decode", weights, cut), "does not have the pixels"),
        (("decode", picture, archive), "not a model"),
        (("encode", weights, archive), "cannot identify image"),
        (("encode", weights, "missing"), "No such file"),
    ]:
        with pytest.raises(SystemExit, match=message):
            image_codec.main(["image_codec", *arguments, back])
    with pytest.raises(SystemExit, match="another model"):
        image_codec.decode(image_codec.Model(), whole)
    with pytest.raises(SystemExit, match="1 to 2048 pixels"):
        image_codec.decode(model, whole[:12] + b"\xff" * 4 + whole[16:])
