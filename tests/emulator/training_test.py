"""A few training steps of a tiny model give the CPU's bits on the emulated GPU.

There is no autograd there, so the steps call the native entries one by one.
"""

import numpy as np
from absl.testing import parameterized

from tests.emulator import gpu

# isort: split
import samebits
from samebits._core import native

SYMBOLS, WIDTH, SIZE, STEPS, BATCH = 11, 6, 8, 5, 3
NO_LAYOUT = (None, None, None, False)


class Tiny:
    """Embedding, LLTM, dropout, LLTM, layer norm, linear, cross-entropy, clipping and AdamW."""

    def __init__(self, upload, download):
        self.upload, self.download = upload, download
        self.draws = self.steps = 0
        like = upload(np.empty(0, np.float32))
        gates = 3 * SIZE
        shapes = [(gates, SIZE + WIDTH), (gates,), (gates, 2 * SIZE), (gates,), (SIZE,), (SIZE,)]
        shapes += [(SYMBOLS, SIZE), (SYMBOLS,)]
        self.weights = [self.run("randn", self.key(), (SYMBOLS, WIDTH), 0, 1, None, None, like)]
        self.weights += [self.run("rand", self.key(), each, -0.5, 0.5, like) for each in shapes]
        self.moments = [
            [upload(np.zeros(each.shape, np.float32)) for _ in range(2)] for each in self.weights
        ]

    def run(self, name, *arguments):
        return native.raw[name](*arguments)

    def key(self):
        self.draws += 1
        return np.array([0, self.draws])

    def viewed(self, array, view):
        """The emulated GPU's arrays have no views, so the host rearranges their bytes."""
        return self.upload(view(self.download(array)))

    def gradients(self, batch):
        run, key = self.run, self.key()
        table, w0, b0, w1, b1, scale, shift, head, bias = self.weights
        symbols, targets = self.upload(batch[:-1]), self.upload(batch[1:].reshape(-1))
        x0 = run("embedding", symbols, table)
        y0, _, _, saved0 = run("lltm", x0, None, None, w0, b0, *NO_LAYOUT, True)
        x1 = run("dropout", y0, key, 0.2)
        y1, _, _, saved1 = run("lltm", x1, None, None, w1, b1, *NO_LAYOUT, True)
        normal = run("layer_norm", y1, [SIZE], scale, shift, 1e-5)
        rows = self.viewed(normal, lambda a: a.reshape(-1, SIZE))
        scored = run("linear", rows, head, bias), targets, None, -100, "mean", 0.1

        d = run("cross_entropy_backward", self.upload(np.ones((), np.float32)), *scored)[0]
        d_head, d_bias = run("matmul", self.viewed(d, np.transpose), rows), run("sum", d, [0])
        d = self.viewed(run("matmul", d, head), lambda a: a.reshape(STEPS, BATCH, SIZE))
        d, *d_norm = run("layer_norm_backward", d, y1, [SIZE], scale, 1e-5, True, True)
        d, _, _, *d1 = run("lltm_backward", d, None, None, saved1, True, True, x1, w1, b1)
        d = run("dropout", d, key, 0.2)
        d, _, _, *d0 = run("lltm_backward", d, None, None, saved0, True, True, x0, w0, b0)
        d_table = run("embedding_backward", d, symbols, SYMBOLS)
        return run("cross_entropy", *scored), [d_table, *d0, *d1, *d_norm, d_head, d_bias]

    def step(self, batch):
        loss, grads = self.gradients(batch)
        norms = np.stack([self.download(self.run("norm", grad, 2, [])) for grad in grads])
        scale = self.run("clip_scale", self.run("norm", self.upload(norms), 2, []), 0.1, 1e-6)
        self.steps += 1
        options = self.steps, 0.05, 0.9, 0.999, 1e-8, 0.01, True, False, True
        for weight, grad, moments in zip(self.weights, grads, self.moments, strict=True):
            self.run("multiply", grad, scale, grad)
            self.run("adam_step", weight, grad, *moments, None, *options)
        return self.download(loss).item()


def train(upload, download):
    model = Tiny(upload, download)
    batch = np.arange((STEPS + 1) * BATCH).reshape(-1, BATCH) * 7 % SYMBOLS
    losses = [model.step(batch) for _ in range(4)]
    state = [*model.weights, *(each for pair in model.moments for each in pair)]
    return losses, samebits.fingerprint([download(each) for each in state])


class TrainingTest(parameterized.TestCase):
    def test_the_checkpoint_is_the_cpus(self):
        losses, fingerprint = train(lambda array: array, lambda array: array)
        self.assertLess(losses[-1], 0.9 * losses[0])
        self.assertEqual(train(gpu.upload, gpu.download), (losses, fingerprint))
        self.assertEmpty(gpu.take_findings())
