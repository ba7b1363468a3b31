"""A learned image codec with a hyperprior, in plain PyTorch.

image_codec train IMAGE MODEL
image_codec encode MODEL IMAGE ARCHIVE
image_codec decode MODEL ARCHIVE IMAGE
image_codec compare IMAGE
image_codec export MODEL FOLDER

The archive holds a small side code, from which a network predicts the distribution of each number
of the main code. The encoder and the decoder both run that network, and if their predictions differ
in one bit, the rest of the image can be lost. `compare` trains, encodes under one instruction set
and thread count, and decodes under another: first in `samebits.reproducible()`, and then without.
`export` writes the decoder's networks for cc/image_decode.cc, which needs no Python.
"""

import contextlib
import math
import os
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from absl import app, flags
from PIL import Image
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

import samebits
from examples.arithmetic_coder import Decoder, Encoder

_STEPS = flags.DEFINE_integer("steps", 600, "Training steps.", lower_bound=1)
_STOCK = flags.DEFINE_bool("stock", False, "Runs on stock torch, without samebits.")

_WIDTH = 32  # The channels of every layer.
_CELL = 16  # The pixels along a side of what one position of the side code stands for.
_LIMIT = 31  # No number of a code is larger in magnitude.
_HEADER = struct.Struct("<4s8sIII")  # A tag, the model's fingerprint, the size, and a CRC-32.
_TAG = b"SBI1"


def _down(channels: int = _WIDTH) -> nn.Module:
    return nn.Conv2d(channels, _WIDTH, 5, stride=2, padding=2)


def _up(channels: int = _WIDTH) -> nn.Module:
    return nn.ConvTranspose2d(_WIDTH, channels, 5, stride=2, padding=2, output_padding=1)


def below(x: Tensor, parameters: Tensor) -> Tensor:
    """The chance of a number below x, under logistic distributions: means, and then log scales."""
    mean, log_scale = parameters.chunk(2, dim=1)
    return torch.sigmoid((x - mean) * torch.exp(-log_scale.clamp(-3, 3)))


class Model(nn.Module):
    """Ballé's scale hyperprior, with Minnen's predicted means."""

    def __init__(self) -> None:
        super().__init__()
        self.analysis = nn.Sequential(_down(3), nn.GELU(), _down(), nn.GELU(), _down())
        self.synthesis = nn.Sequential(_up(), nn.GELU(), _up(), nn.GELU(), _up(3))
        self.summary = nn.Sequential(nn.Conv2d(_WIDTH, _WIDTH, 3, padding=1), nn.GELU(), _down())
        self.prediction = nn.Sequential(_up(), nn.GELU(), nn.Conv2d(_WIDTH, 2 * _WIDTH, 3, 1, 1))
        self.side_prior = nn.Parameter(torch.zeros(1, 2 * _WIDTH, 1, 1))

    def analyse(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The main code and the side code of some images, before they are rounded."""
        main = self.analysis(pixels / 32 - 4)
        return main, self.summary(main)

    def draw(self, main: Tensor) -> Tensor:
        """The pixels of a main code, before they are rounded."""
        pixels: Tensor = self.synthesis(main) * 32 + 128
        return pixels

    def forward(self, pixels: Tensor) -> Tensor:
        """Bits for each pixel, plus a price on the squared error. Noise stands in for rounding."""
        main, side = (each + torch.rand_like(each) - 0.5 for each in self.analyse(pixels))
        loss = 0.01 * functional.mse_loss(self.draw(main), pixels.float())
        for code, parameters in ((side, self.side_prior), (main, self.prediction(side))):
            chance = below(code + 0.5, parameters) - below(code - 0.5, parameters)
            loss = loss - (chance + 1e-9).log2().sum() / pixels[:, 0].numel()
        return loss

    def identity(self) -> bytes:
        """What an archive knows its model by."""
        return bytes.fromhex(samebits.fingerprint(self.state_dict()))[:8]


def train(image: Tensor) -> Model:
    """A model of random patches of a (3, H, W) image."""
    torch.manual_seed(0)
    model, side = Model(), 3 * _CELL
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
    patches = padded(image, side)[0].unfold(1, side, 1).unfold(2, side, 1)
    for _ in trange(_STEPS.value, desc="training"):
        rows, columns = (torch.randint(size, (8,)) for size in patches.shape[1:3])
        optimizer.zero_grad()
        model(patches[:, rows, columns].transpose(0, 1)).backward()
        optimizer.step()
    return model


def padded(image: Tensor, unit: int) -> Tensor:
    """A batch of the one image, whose sizes are multiples of the unit."""
    margins = 0, -image.shape[2] % unit, 0, -image.shape[1] % unit
    return functional.pad(image[None], margins, "replicate")


def edges(parameters: Tensor) -> Tensor:
    """For each number of a code, the running totals of its values' integer frequencies."""
    steps = torch.arange(2 * _LIMIT + 2)
    totals = (below(steps - _LIMIT - 0.5, parameters[..., None]) * 65536).long()
    totals[..., 0], totals[..., -1] = 0, 65536
    return (totals.cummax(-1).values + steps).flatten(0, -2)  # No frequency is below 1.


def to_bytes(pixels: Tensor) -> Tensor:
    """The nearest."""
    return pixels.round().clamp(0, 255).to(torch.uint8)


def render(model: Model, main: Tensor, height: int, width: int) -> tuple[Tensor, int]:
    """The image of a main code, and its checksum."""
    image = to_bytes(model.draw(main)[0, :, :height, :width])
    return image, zlib.crc32(image.numpy().tobytes())


@torch.no_grad()
def encode(model: Model, image: Tensor) -> tuple[bytes, Tensor]:
    """The archive of an image, and the pixels that its decoder should get."""
    main, side = (x.round().clamp(-_LIMIT, _LIMIT) for x in model.analyse(padded(image, _CELL)))
    encoder = Encoder()
    prior = model.side_prior.expand(-1, -1, *side.shape[2:])
    for code, parameters in ((side, prior), (main, model.prediction(side))):
        symbols = code.reshape(-1, 1).long() + _LIMIT
        wanted = torch.cat([symbols, symbols + 1, torch.full_like(symbols, 2 * _LIMIT + 1)], 1)
        for share in edges(parameters).gather(1, wanted).tolist():
            encoder.put(*share)
    promised, checksum = render(model, main, *image.shape[1:])
    header = _HEADER.pack(_TAG, model.identity(), *image.shape[1:], checksum)
    return header + encoder.finish(), promised


@torch.no_grad()
def decode(model: Model, archive: bytes) -> tuple[Tensor, bool]:
    """The image of an archive, and whether those are the pixels that its encoder promised."""
    if len(archive) < _HEADER.size or not archive.startswith(_TAG):
        sys.exit("That is not an archive of this program.")
    _, identity, height, width, checksum = _HEADER.unpack_from(archive)
    if identity != model.identity():
        sys.exit("The archive was made with another model.")
    check_size(height, width)
    decoder = Decoder(archive[_HEADER.size :])

    def read(parameters: Tensor) -> Tensor:
        numbers = [decoder.get(row.tolist()) - _LIMIT for row in edges(parameters).numpy()]
        return torch.tensor(numbers).view(1, _WIDTH, *parameters.shape[2:]).float()

    side = read(model.side_prior.expand(-1, -1, -(-height // _CELL), -(-width // _CELL)))
    image, found = render(model, read(model.prediction(side)), height, width)
    return image, found == checksum


class _Part(nn.Module):
    def __init__(self, model: Model, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, code: Tensor) -> Tensor:
        return self.function(code)


def export(model: Model, folder: Path) -> None:
    """The three steps of decoding, each from a code of any size. The first reads only its shape."""
    steps: dict[str, Callable[[Tensor], Tensor]] = {
        "side": lambda code: edges(model.side_prior.expand(-1, -1, *code.shape[2:])),
        "main": lambda side: edges(model.prediction(side)),
        "pixels": lambda main: to_bytes(model.draw(main)[0]),
    }
    sizes = [{2: torch.export.Dim.DYNAMIC, 3: torch.export.Dim.DYNAMIC}]
    folder.mkdir(exist_ok=True)
    for name, step in steps.items():
        example = (torch.zeros(1, _WIDTH, 3, 5),)
        samebits.export(_Part(model, step), example, folder / f"{name}.safetensors", sizes)


def check_size(height: int, width: int) -> None:
    """The frequencies of a whole code are held at once."""
    if not 0 < min(height, width) <= max(height, width) <= 2048:
        sys.exit(f"An image must have 1 to 2048 pixels along each side, not {width} × {height}.")


def load_image(path: Path) -> Tensor:
    """As bytes of shape (3, H, W)."""
    with Image.open(path) as file:
        check_size(file.height, file.width)
        return torch.from_numpy(np.array(file.convert("RGB"))).permute(2, 0, 1)


def load_model(path: Path) -> Model:
    """One that `train` saved."""
    model = Model()
    try:
        model.load_state_dict(safetensors.torch.load(path.read_bytes()))
    except (safetensors.SafetensorError, RuntimeError) as error:
        sys.exit(f"{path} is not a model of this program: {error}")
    return model


def quality(image: Tensor, original: Tensor) -> str:
    """The peak signal-to-noise ratio."""
    error = (image.long() - original).square().sum().item() / image.numel()
    return f"{10 * math.log10(255**2 / error) if error else math.inf:.1f} dB"


def compare(original: Tensor, folder: Path) -> None:
    """Encodes in this process, and decodes in one with one thread and no wide instructions."""
    elsewhere = os.environ | {
        "OMP_NUM_THREADS": "1",
        "SAMEBITS_ISA": "scalar",
        "ATEN_CPU_CAPABILITY": "default",
        "ONEDNN_MAX_CPU_ISA": "SSE41",
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    with samebits.reproducible():
        model = train(original)
    safetensors.torch.save_file(model.state_dict(), folder / "model")
    for name, stock in (("samebits", False), ("stock torch", True)):
        with contextlib.nullcontext() if stock else samebits.reproducible():
            archive, promised = encode(model, original)
        (folder / "archive").write_bytes(archive)
        command = [sys.executable, "-m", "examples.image_codec", f"--stock={stock}", "decode"]
        files = [folder / each for each in ("model", "archive", f"{name}.png")]
        subprocess.run([*command, *map(str, files)], env=elsewhere, check=False)
        found = load_image(files[-1])
        print(
            f"{name}: {len(archive)} bytes; {quality(promised, original)} promised and"
            f" {quality(found, original)} decoded; {(found != promised).any(0).sum()} of"
            f" {found[0].numel()} pixels differ"
        )


def run_command(command: list[str], paths: list[Path]) -> None:
    """One of those that work on this machine alone."""
    match command, paths:
        case ["train"], [source, model]:
            model.write_bytes(safetensors.torch.save(train(load_image(source)).state_dict()))
        case ["encode"], [model, source, target]:
            archive, promised = encode(load_model(model), original := load_image(source))
            target.write_bytes(archive)
            print(f"{len(archive)} bytes, {quality(promised, original)}")
        case ["decode"], [model, source, target]:
            image, is_right = decode(load_model(model), source.read_bytes())
            Image.fromarray(image.permute(1, 2, 0).numpy()).save(target, "PNG")
            if not is_right:
                sys.exit(f"{target} does not have the pixels that the encoder promised.")
        case ["export"], [model, folder]:
            export(load_model(model), folder)
        case _:
            raise app.UsageError("Give a command and its files.")


def main(argv: list[str]) -> None:
    """Runs one of the five commands."""
    # `bazel run` leaves the folder that the paths are relative to.
    paths = [Path(os.environ.get("BUILD_WORKING_DIRECTORY", "."), name) for name in argv[2:]]
    try:
        if argv[1:2] == ["compare"] and len(paths) == 1:
            with tempfile.TemporaryDirectory() as folder:
                compare(load_image(paths[0]), Path(folder))
        else:
            with contextlib.nullcontext() if _STOCK.value else samebits.reproducible():
                run_command(argv[1:2], paths)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    app.run(main)
