"""Tensors of more than 2³¹ elements. This needs 9 GiB, so it runs only when asked for by name."""

import torch
from absl.testing import parameterized

import samebits

DEVICES = ("cpu", "cuda")


class HugeTest(parameterized.TestCase):
    def require(self, device):
        if device == "cuda" and not torch.cuda.is_available():
            self.skipTest("no GPU")

    @parameterized.parameters(*DEVICES)
    def test_flip_and_roll(self, device):
        self.require(device)
        count, marks = 2**31 + 77, [0, 5, 2**31 - 1, 2**31 + 70]
        x = torch.zeros(count, dtype=torch.uint8, device=device)
        x[marks] = torch.tensor([1, 2, 3, 4], dtype=torch.uint8, device=device)
        self.assertEqual(samebits.flip(x, 0)[[count - 1 - i for i in marks]].tolist(), [1, 2, 3, 4])
        rolled = samebits.roll(x, 9)
        self.assertEqual(rolled[[(i + 9) % count for i in marks]].tolist(), [1, 2, 3, 4])
        found = samebits.testing.compare(rolled, x[1].expand(count))
        self.assertEqual((found.count, found.worst), (4, (2,)))

    @parameterized.parameters(*DEVICES)
    def test_arange(self, device):
        self.require(device)
        # Half precision keeps this small: a position that wrapped at 2³² would give a low value.
        values = samebits.arange(2**32 + 2**26, dtype=torch.bfloat16, device=device)
        places = [1, 2**31, 2**32, 2**32 + 2**25]
        self.assertEqual(values[places].tolist(), places)
