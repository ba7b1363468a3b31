"""Prints what the emulated GPU counts of some common calls. See docs/emulator.md.

tools/bazel run //tests/emulator:counts -- [REGEX]
"""

import re
import sys

import numpy as np

from tests.emulator import gpu

# isort: split
from samebits._core import native

MULTIPROCESSORS = 8  # The sizes are about a sixteenth of what would suit a large card.
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.random(shape, np.float32)


def calls():
    """Each name, with a primitive and its arguments."""
    x, row, logits = floats(256, 768), floats(768), floats(16, 50257)
    square, weight = floats(512, 512), floats(768, 768)
    heads, cache = floats(6, 512, 64), floats(6, 1024, 64)
    plain = None, False, 0.125, 0.0, None
    causal = None, True, 0.125, 0.0, None
    images, filters = floats(2, 128, 28, 28), floats(128, 128, 3, 3)
    same = (1, 1), (1, 1), (1, 1), False, (0, 0), 1, False
    symbols = RANDOM.integers(0, 3000, 256)
    adam = 1, 1e-3, 0.9, 0.999, 1e-8, 0.01, True, False
    return {
        "matmul 512³": ("matmul", square, square),
        "linear 256×768 to 768": ("linear", x, weight, row),
        "linear 1×768 to 768": ("linear", x[:1], weight, row),
        "matmul 1×768 by 768×768": ("matmul", x[:1], weight),
        "attention, 512 on 512, causal": ("_attention", heads, heads, heads, *causal),
        "attention, 1 on 1024": ("_attention", heads[:, :1], cache, cache, *plain),
        "convolution 3×3 of 128 channels": ("_convolution", images, filters, None, *same),
        "batch norm's sums": ("_channel_sums", images, False, None, None, None, None),
        "adding a row": ("add", x, row),
        "tanh": ("tanh", x),
        "AdamW": ("adam_step", x, x, x, x, None, *adam),
        "softmax of 768": ("softmax", x, 1),
        "softmax of 50257": ("softmax", logits, 1),
        "softmax of columns": ("softmax", x, 0),
        "layer_norm of 768": ("layer_norm", x, (768,), row, row, 1e-5),
        "sum of rows": ("sum", x, (1,)),
        "sum of columns": ("sum", x, (0,)),
        "cumsum of 50257": ("_scan", logits, 1, False),
        "embedding": ("embedding", symbols, floats(3000, 768)),
        "its gradient": ("embedding_backward", x, symbols, 3000),
    }


def ratio(count, least):
    return f"{count / least:.2f}" if least else ""


def line(name, primitive, *arguments):
    given = [gpu.upload(each) if isinstance(each, np.ndarray) else each for each in arguments]
    launches, waits = sum(gpu.launch_counts().values()), gpu.synchronisations()
    gpu.start_counting()
    result = native.raw[primitive](*given)
    seen = gpu.stop_counting()
    launches, waits = sum(gpu.launch_counts().values()) - launches, gpu.synchronisations() - waits
    results = result if isinstance(result, tuple) else (result,)
    # What the call must move: each operand and result once.
    arrays = [each for each in arguments if isinstance(each, np.ndarray)]
    arrays += [gpu.download(each) for each in results if each is not None]
    if primitive == "embedding":
        arrays[1] = arrays[2]
    cells = [name, launches, seen.blocks, waits, ratio(seen.bytes, sum(a.nbytes for a in arrays))]
    cells += [ratio(seen.sectors, seen.least_sectors), ratio(seen.passes, seen.least_passes)]
    return f"| {' | '.join(map(str, cells))} | {seen.instructions // 1000:,} |"


def main(pattern=""):
    gpu.set_multiprocessors(MULTIPROCESSORS)
    print(
        "| Call | Launches | Blocks | Waits | Bytes | Sectors | Banks | Instructions, thousands |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, call in calls().items():
        if re.search(pattern, name):
            print(line(name, *call), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
