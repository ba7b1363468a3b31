"""Linear algebra under `reproducible()`, against stock torch's LAPACK."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, linalg

import samebits
from benchmarks.row import Contest, Row


def _magnitudes(decompose: Callable[[Tensor], Any], a: Tensor) -> Any:
    """Only the values are compared, since each library gives the vectors its own signs."""
    return next(each for each in decompose(a) if each.dim() < a.dim())


# Each takes positive definite matrices and others of their shape. With it are the sizes, and the
# least speed that we aim for at the first.
_CALLS: dict[str, tuple[Callable[[Tensor, Tensor], Any], tuple[int, ...], float]] = {
    "cholesky": (lambda s, _: linalg.cholesky(s), (512, 2048, 4), 0.5),
    "lu_factor": (lambda s, _: linalg.lu_factor(s.flip(-1)), (512, 2048), 0.5),
    "qr": (lambda s, _: linalg.qr(s), (512, 2048, 4), 0.5),
    "solve_triangular": (lambda s, b: linalg.solve_triangular(s, b, upper=True), (512,), 0.2),
    "solve for one vector": (lambda s, b: linalg.solve(s, b[..., 0]), (512, 4), 0.2),
    "inv": (lambda s, _: linalg.inv(s), (512,), 0.2),
    "eigh": (lambda _, b: _magnitudes(linalg.eigh, b), (256, 1024, 4), 0.25),
    "svd": (lambda _, b: _magnitudes(linalg.svd, b), (256, 1024, 4), 0.25),
    "lstsq": (lambda s, b: linalg.lstsq(s, b).solution, (256,), 0.2),
    "matrix_exp": (lambda s, _: linalg.matrix_exp(s), (256,), 0.2),
}
_SMALL_BATCH = 4096


def _contest(
    call: Callable[..., Any], shape: tuple[int, ...], dtype: torch.dtype, device: str
) -> Contest:
    torch.manual_seed(0)
    size = shape[-1]
    b = torch.randn(shape, dtype=dtype, device=device) / size**0.5
    s = b @ b.mT / 8 + torch.eye(size, dtype=dtype, device=device)
    way = partial(call, s, b)
    return Contest(samebits.reproducible()(way), {"torch": way})


def rows(device: str) -> Iterator[Row]:
    """The family's rows."""
    for name, (call, sizes, target) in _CALLS.items():
        for size in sizes:
            shape = (_SMALL_BATCH, size, size) if size < 16 else (size, size)
            is_first = size == sizes[0]
            for dtype in (torch.float32, torch.float64)[: 1 + is_first]:
                label = f"{name}, {'×'.join(map(str, shape))}"
                label += ", float64" * (dtype is torch.float64)
                aim = (target if is_first else 0.2) if device == "cpu" else None
                yield Row(label, partial(_contest, call, shape, dtype, device), aim, dtype=dtype)
