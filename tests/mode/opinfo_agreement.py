"""Whether our results on an OpInfo sample are stock torch's, as far as those are determined.

A function that compares takes lists of results, and returns what is wrong in words, or None.
"""

import math

import numpy as np
import torch

# The error that any element may have, as a share of its own magnitude and its tensor's largest.
_TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}
# By OpInfo's name, the tolerance of those for which torch's own float64 has fewer digits right.
_ROUGH = {
    "nn.functional.hardsigmoid": 1e-7,  # Its gradient has a constant in float32.
    "polygamma": 1e-9,  # Its series for order 1 ends early.
    "special.polygamma": 1e-9,
}
# An ill-conditioned result may be this many times as far from the exact one as torch's own is.
_SLACK = 8
# In standard deviations. By chance, one statistic in 20 million lies so far out.
_FAR = 5.5


def _phases(vectors):
    """What turns each column so that its product with a fixed vector is positive."""
    fixed = torch.arange(2, vectors.size(-2) + 2, dtype=vectors.dtype).sqrt()
    return (fixed[:, None] * vectors.detach()).sum(-2, keepdim=True).sign()


def _eigh(values, vectors):
    return values, vectors * _phases(vectors)


def _svd(u, s, v):
    """Any columns beyond the singular values' need only be orthonormal."""
    left, right = u[..., : s.size(-1)], v[..., : s.size(-1)]
    signs = _phases(left)
    return left * signs, s, right * signs, u.detach().mT @ u.detach(), v.detach().mT @ v.detach()


def _qr(q, r):
    signs = r.detach().diagonal(0, -2, -1).sign()
    count = signs.size(-1)
    turned = q[..., :count] * signs[..., None, :], r[..., :count, :] * signs[..., None]
    return *turned, q.detach().mT @ q.detach(), r[..., count:, :]


def _low_rank(u, s, v):
    return s, (u * s[..., None, :]) @ v.mT


# For results that are unique only up to sign, what follows from them that is unique.
UNIQUE_FORMS = {
    "linalg.eigh": _eigh,
    "linalg.svd": lambda u, s, vh: _svd(u, s, vh.mT),
    "svd": _svd,
    "linalg.qr": _qr,
    "qr": _qr,
    "pca_lowrank": _low_rank,
    "svd_lowrank": _low_rank,
}


def _form(x):
    return (x.dtype, tuple(x.shape), x.layout) if torch.is_tensor(x) else type(x)


def form_fault(ours, stock):
    """The dtypes and the shapes must be torch's."""
    forms = [list(map(_form, each)) for each in (ours, stock)]
    return None if forms[0] == forms[1] else "{} where torch has {}".format(*forms)


def _numbers(x):
    x = x.detach().to_dense() if torch.is_tensor(x) else torch.from_numpy(np.array(x))
    return (torch.view_as_real(x.resolve_conj()) if x.is_complex() else x).flatten()


def _distance(a, b):
    """It is 0 between two NaNs or equal infinities, and infinite between those and all else."""
    same = (a == b) | (a.isnan() & b.isnan())
    return torch.where(same, 0, (a - b).abs().nan_to_num(math.inf, math.inf))


def _largest(x):
    return float(x.abs().nan_to_num(0, 0, 0).max()) if x.numel() else 0.0


def value_fault(name, ours, stock, exact):
    """Each element must be near torch's, or near `exact`, which is torch's in float64."""
    for place, results in enumerate(zip(ours, stock, exact, strict=True)):
        if not isinstance(results[0], torch.Tensor | float | complex):
            if results[0] != results[1]:
                return f"result {place} is {results[0]}, and {results[1]} in torch"
            continue
        a, b, c = map(_numbers, results)
        if a.is_floating_point():
            tolerance = max(_TOLERANCE[a.dtype], _ROUGH.get(name, 0))
            a, b, c = a.double(), b.double(), (c if c.shape == b.shape else b).double()
            limit = tolerance * (b.abs().nan_to_num(0, 0, 0) + min(_largest(b), 1e3) + 1e-2)
            limit += _SLACK * _largest(_distance(b, c))
            wrong = torch.minimum(_distance(a, b), _distance(a, c)) > limit
        else:
            wrong = a != b
        if wrong.any():
            i = int(wrong.nonzero()[0])
            return f"element {i} of result {place} is {a[i].item()}, and {b[i].item()} in torch"
    return None


def _differs(statistics):
    """Whether the two halves of dim 0 have means that chance does not explain."""
    ours, stock = statistics.chunk(2)
    error = (statistics.var(0) * 2 / len(ours)).sqrt()
    return bool(((ours.mean(0) - stock.mean(0)).abs() > _FAR * error + 1e-9).any())


def law_fault(ours, stock):
    """For as many draws of each. Their ranks must be alike, in each element and over all."""
    for place, draws in enumerate(zip(*ours, *stock, strict=True)):
        x = torch.stack([_numbers(each).double() for each in draws]).nan_to_num(
            1e300, 1e300, -1e300
        )
        x = x[:, :: x.size(1) // 256 + 1]
        # Values that only round apart share a rank.
        gaps = x[:, None] - x
        ranks = (gaps.sign() * (gaps.abs() > 1e-4 * (1 + x.abs() + x.abs()[:, None]))).mean(1)
        pooled = [ranks.mean(1, keepdim=True), ranks.abs().mean(1, keepdim=True)]
        if x.numel() and _differs(torch.cat([ranks, *pooled], 1)):
            return f"result {place} has another distribution than torch's"
    return None
