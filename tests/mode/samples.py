"""Calls that between them reach every lowering, as expressions of a few inputs.

a, b, c    (3, 4, 5), in ±2
pos, unit  the same shape, in (0, 2) and in (0, 1)
ties       the same shape, with few distinct values
m, v       (5, 4) and (5,)
index      (3, 4, 5) integers below 3, with repeats
rows       (6,) integers below 3, likewise
big        (260, 257), in ±2: enough for several threads, blocks and leaves
places     (260, 257) integers below 2, so that over a leaf of terms meet
r, z, w    a, a + ib and c + i·pos, in float32 at least
"""

import functools
import json
import re
from pathlib import Path

import torch

import samebits
from samebits._catalogue.inputs import Inputs

GOLDEN = Path(__file__).with_name("golden.json")
DTYPES = (torch.float32, torch.float64)

_FUNCTIONS = """
    a.exp(); a.expm1(); pos.log(); pos.log1p(); pos.log2(); pos.log10(); pos.sqrt(); pos.rsqrt()
    a.erf(); unit.erfinv(); a.tanh(); a.sigmoid(); (a * 1024).sin(); a.cos(); unit.tan(); a.exp2()
    a + b; a.add(v, alpha=0.3); a - 0.1; a.sub(b, alpha=2); 1 - a; a * b; a / pos; 3 / pos; -a
    a.abs(); a.sign(); a.sgn(); a.copysign(b); a.frac(); a.div(pos, rounding_mode="trunc")
    a.detach() // 0.3; (a * 9).div(b, rounding_mode="floor")
    (a * 9).round(); a.round(decimals=1); a.floor(); a.ceil(); a.trunc()
    a.addcmul(b, c, value=0.3); a.addcdiv(b, pos, value=-2); a.lerp(b, 0.3); a.lerp(b, unit)
    a.maximum(b); a.minimum(v); a.clamp(-1, 0.5); a.clamp(min=b); a.clamp_min(0.1); a.clamp_max(b)
    a**1; a**2; a**3; pos**0.5; pos**-0.5; pos**-1; pos**-2; pos**1.7; pos**a; 10000**unit
    a < b; ties <= 0; ties > v; ties >= 1; ties == 1; ties != 1; index < 1.5; a.signbit()
    (1 / ties).isinf(); (1 / ties).isposinf(); (1 / ties).isneginf(); (ties / ties).isnan()
    torch.equal(a, a); torch.equal(a, b); torch.allclose(a, a + 1e-9); torch.isclose(a, b, atol=1)
    ties.all(1); ties.any(); ties.count_nonzero(); ties.nonzero(); ties.logical_not()
    ties.logical_and(a); ties.logical_or(index); ties.logical_xor(a)
    index / 3; index * 0.5; index + a; index.sqrt(); a * True; a.float() * v.double()
    a.clone().add_(b).mul_(2).div_(pos).sub_(1).clamp_(max=9).exp_(); a.clone().relu_()
    torch.add(a.detach(), 1, out=a.new_empty(0))
    unscaled(a, b); unscaled(a, 1 / ties); rescaled(v, 0, 1); rescaled(v, 0, 2); rescaled(v, 1, 2)
    torch.max(a.detach(), 1, out=(v.new_empty(0), rows.new_empty(0)))
"""

# torch's own trigamma has only nine digits below 9.
_SPECIAL = """
    (a / 2).asin(); (a / 2).acos(); a.atan(); a.atan2(b); a.hypot(v); a.sinh(); a.cosh(); a.asinh()
    (pos + 1).acosh(); (a / 2).atanh(); a.sinc(); (a * 4).erfc(); special.erfcx(a); index.atan()
    special.ndtr(a); special.log_ndtr(a * 2); special.ndtri(unit); special.entr(pos)
    special.xlog1py(a, pos); (a * 8).lgamma(); (a.detach() * 8).digamma(); (pos + 9).digamma()
    (pos + 9).polygamma(1); (ties.detach() - 12.25).polygamma(1); pos.clone().polygamma_(2)
    (pos + 1).mvlgamma(3); special.zeta(pos.detach() + 1, unit); pos.detach().igamma(unit * 4)
    (pos.detach() * 8).igammac(unit * 8); (a * 8).i0(); special.i1(r * 8); special.i0e(a * 8)
    special.i1e(r * 8); special.i1(a.data); special.i1e(a.data)
    special.spherical_bessel_j0(a); special.legendre_polynomial_p(a, index)
    special.chebyshev_polynomial_t(a, 4); special.shifted_chebyshev_polynomial_t(unit, index)
    special.chebyshev_polynomial_u(a, 4); special.shifted_chebyshev_polynomial_u(unit, 5)
    special.chebyshev_polynomial_v(a, 4); special.shifted_chebyshev_polynomial_v(unit, 5)
    special.chebyshev_polynomial_w(a, 4); special.shifted_chebyshev_polynomial_w(0.3, ties + 2)
    special.hermite_polynomial_h(a, 4); special.hermite_polynomial_he(a, 5)
    special.laguerre_polynomial_l(a, 4); big.detach().abs().igamma(big.detach().flip(0).abs())
"""

_ACTIVATIONS = """
    F.relu(a); F.gelu(a); F.gelu(a, approximate="tanh"); F.silu(a); F.mish(a); F.leaky_relu(a, 0.2)
    F.elu(a, 0.7); F.selu(a); F.celu(a, 0.7); F.elu(a.clone(), inplace=True); F.relu6(a * 5)
    F.softplus(a); F.logsigmoid(a); F.hardswish(a * 2); F.hardsigmoid(a * 2); F.glu(a, 1)
    F.prelu(a, v[:4]); F.threshold(a, 0.3, 2); unit.logit(); a.logaddexp(b); a.xlogy(pos)
    (1 / ties.detach()).nan_to_num(0, 7, -7)
    torch.func.jvp(torch.nn.GLU(1), (a.data,), (b.data,))
    torch.func.jvp(torch.func.grad(lambda x: F.glu(x, 1).square().sum()), (a.data,), (b.data,))
"""

_MOVES = """
    a.double().float(); (a * 9).long(); (a * 9).to(torch.int8); ties.bool(); index.to(a.dtype)
    (index > 0).to(a.dtype); b.clone().copy_(index); a[0, 0, 0].item(); torch.cat([a, index], 1)
    torch.stack([a, b]); torch.where(a > 0, a, 0.1); a.masked_fill(b > 0, 0.1); a.clone().fill_(0.1)
    a.index_fill(1, rows, 0.1); F.pad(a, (1, 2), value=0.1); F.pad(a, (1, 2), "reflect")
    F.pad(a, (1, 2, 2, 1), "reflect"); F.pad(a[None], (1, 0, 0, 1, 1, 1), "reflect")
    F.pad(a, (2, 1), "replicate"); F.pad(a, (1, 2, 2, 1), "replicate")
    F.pad(a[None], (1, 0, 0, 1, 1, 1), "replicate"); a.unfold(2, 3, 1)
    a.slice_scatter(b[:1], 0, 1, 2)
    a.select_scatter(b[0], 0, 1); m.diagonal_scatter(v[:4])
    a.contiguous().as_strided_scatter(v, [5], [2])
    torch.full((2,), 0.1, device=a.device); torch.full_like(a, 0.1); a.new_full((2,), 0.1)
    torch.arange(0.1, 7, 0.3, device=a.device); torch.linspace(-1, 0.7, 9, device=a.device)
"""

_REDUCTIONS = """
    a.sum(); a.sum((0, 2), keepdim=True); index.sum(1, dtype=a.dtype); a.mean(-1); a.nansum(1)
    a.cumsum(1); a.cumprod(2); a.prod(); a.prod(1); a.var(); a.std(1, correction=0); m.trace()
    torch.var_mean(a, (0, 1), keepdim=True); torch.std_mean(a, 2); a.logsumexp(1); a.dist(b)
    a.norm(); a.norm(1, 1); a.norm(3, 2); a.norm(torch.inf); a.norm(-torch.inf, 1); a.norm(-1.5, 0)
    ties.norm(0); torch.ops.aten.norm(a, 2, [1]); F.normalize(a); F.cosine_similarity(a, b)
    a.detach().histc(7); ties.detach().histc(3, -1, 1); (a * 1e19).std() / 1e19
    a.max(); a.min(); a.max(1); ties.min(2, keepdim=True); ties.argmax(); ties.argmin(1)
    ties.amax((0, 1)); a.amin(2); a.detach().aminmax(dim=1); ties.sort(stable=True); a.sort(1, True)
    torch.bucketize(a.detach(), v.sort()[0]); torch.searchsorted(v.sort()[0], 0.1, right=True)
    a.topk(2); a.topk(3, 1, largest=False); (index * 60 + torch.arange(5, device=a.device)).topk(2)
"""

_INDICES = """
    a[rows]; a[:, rows, rows]; a[rows, :, rows]; a[b > 0]; a[:, m.T > 0]; a.gather(1, index)
    a.index_select(1, rows); a.take(index); a.index_put((rows, rows), v, accumulate=True)
    a.index_put((b > 0,), v[0]); a.detach().index_put((rows,), b.detach()[rows] * 2)
    a.index_add(0, rows[:3], b, alpha=2); a.detach().index_copy(2, rows[:5], b.detach())
    a.detach().scatter(1, index, b.detach()); a.scatter(2, index, 0.1); a.scatter_add(0, index, b)
    a.scatter_reduce(1, index, b, "mean"); a.scatter_reduce(1, index, b, "sum", include_self=False)
    a.scatter_reduce(2, index, b, "amax"); a.scatter_reduce(0, index, b, "amin", include_self=False)
    F.embedding(index, m, padding_idx=1); torch.ops.aten._unsafe_index_put(a, [rows], v, True)
"""

_LAYERS = """
    a @ m; a @ b.mT; v @ m; a[0].mm(m); a.bmm(b.mT); m.T.mv(v); v.dot(v); v.vdot(v)
    torch.einsum("bij,bkj->ik", a, b); F.linear(a, m.T, v[:4]); F.linear(a, m.T, b[..., :4])
    v[:4].addmm(a[0], m); m[:4].addmm(a[0], m, beta=0.5, alpha=2); v[:4].addmv(a[0], v)
    m[:4].baddbmm(a, b.mT, beta=0); m[:4].addbmm(a, b.mT); m.addr(v, v[:4], alpha=2)
    torch.tensordot(a, b, ([0, 2], [0, -1])); torch.tensordot(m, m, 2); torch.linalg.vecdot(a, v)
    grouped(m, a[:2, :, :4], [2, 5]); grouped(a[..., :4], b[..., 1:], None)
    a.softmax(1); a.log_softmax(-1); torch.ops.aten._safe_softmax(a, 1); F.layer_norm(a, [5], v, v)
    torch.softmax(a.detach(), 1, out=a.new_empty(0))
    torch.log_softmax(a.detach(), 2, out=a.new_empty(0))
    F.layer_norm(a, [4, 5]); F.rms_norm(a, [5], v); F.group_norm(a, 2, v[:4], v[1:])
    torch._weight_norm(m, v[:, None], 0)
    F.cross_entropy(m, rows[:5], v[:4].detach().abs(), ignore_index=1)
    F.cross_entropy(a, index[:, 0], label_smoothing=0.1); F.nll_loss(v, rows[0], reduction="sum")
    F.cross_entropy(m, rows[:5], reduction="none"); F.mse_loss(a, b); F.l1_loss(a, b)
    F.smooth_l1_loss(a, b); F.huber_loss(a, b); F.binary_cross_entropy(unit, pos.detach() / 2)
    F.binary_cross_entropy_with_logits(a, unit); F.kl_div(a, unit, reduction="sum")
    sdpa(a, b, c); sdpa(a, b, c, is_causal=True, scale=0.3); sdpa(a, b, c, m[:4])
    sdpa(a, b[:1], c[0])
    sdpa(a, b, c, index[..., :4] > 0); sdpa(a.repeat(2, 1, 1), b, c, m[:4], enable_gqa=True)
    torch.lstm_cell(m[:, :1], [v[:, None], -v[:, None]], m[0, :, None], m[1, :, None], m[2], m[3])
    torch.gru_cell(m, v[:, None], m[:3], v[:3, None])
    torch.lstm(a, [b[:1, :, :1]] * 2, [b[0], c[0, :, :1]], False, 1, 0, False, False, False)
    torch.gru(a, b[:1, :3, :1], [b[:, 0], m[:3, :1], v[:3], v[2:]], True, 1, 0, False, False, True)
    torch.rnn_tanh(a, b[:1, :3, :4], [m.T, m[1:], m[0], m[1]], True, 1, 0, False, False, True)
    torch.rnn_relu(m, torch.tensor([3, 2]), a[:2, 1:, 1:], [m[1:]] * 4, False, 1, 0, False, True)
"""

_CONVOLUTIONS = """
    F.conv1d(a, b, v[:3], 2, 3); F.conv2d(a, b[:, None, :2, :3], padding=1, groups=3)
    F.conv1d(a, b[..., :2], padding="same", dilation=2)
    F.conv3d(a[None], b[None, None, :2, :2, :2])
    F.conv_transpose1d(a, b.transpose(0, 1), v[:3], 3, 1, 2)
    torch.conv_tbc(a.contiguous(), b.mT.contiguous(), v[:4], 1)
    F.conv_transpose2d(a[None], b[:, None], stride=(2, 1), dilation=(1, 2), output_padding=1)
    torch._convolution(a, b, None, [1], [1], [1], False, [0], 1, False, False, True, True)
    F.batch_norm(a, None, None, v[:4], v[1:], True); F.instance_norm(a, weight=v[:4])
    F.batch_norm(a, v[:4].detach(), pos[0, 0, :4].detach(), m[0], m[1])
    tracked(a, m[0], pos[0, 0, :4]); F.batch_norm(m[:0], None, None, v[:4], None, True)
    torch.ops.aten._native_batch_norm_legit_functional(m.T, v, v, *unit[0, :2].data, 1, 1, 1)[0]
    torch._native_batch_norm_legit(m, None, None, True, 0.1, 1e-5)[0]
    torch._native_batch_norm_legit_no_training(m.T, v, v, *pos[0, :2].detach(), 0.1, 1e-5)[0]
"""

_WINDOWS = """
    F.max_pool1d(a, 2); F.max_pool2d(ties, 3, 2, 1, return_indices=True); F.avg_pool1d(a, 3, 2, 1)
    F.max_pool3d(a[None], 2, 1, 1, (1, 2, 2), True); F.lp_pool2d(pos, 4, 2)
    F.avg_pool2d(a[None], 3, 2, 1, True, False); F.avg_pool3d(a[None], 2, 1, divisor_override=3)
    F.adaptive_avg_pool2d(a, (3, 7)); F.adaptive_avg_pool3d(a[None], 2)
    F.adaptive_max_pool2d(ties, 3, True); F.adaptive_max_pool3d(a[None], (2, 5, 3))
    F.fractional_max_pool2d(a, 2, 3, None, True, unit[:1, :3, :2].detach())
    F.fractional_max_pool3d(a[None], (1, 2, 2), 2, None, True, unit[:1, :1, :3].detach())
    F.max_unpool2d(*F.max_pool2d_with_indices(a[None], 2), 2, output_size=(4, 5))
    F.max_unpool3d(*F.max_pool3d_with_indices(a[None], 2), 2, output_size=(3, 4, 5))
    F.local_response_norm(a[None], 2, 0.5); F.fold(a, (2, 6), 2); F.unfold(a[None], 2, 2, 1)
    F.interpolate(a, 7); F.interpolate(a[None], (9, 3)); F.interpolate(a[None, None], None, 1.7)
    F.interpolate(a, 3, mode="nearest-exact"); F.interpolate(a[None], 7, mode="nearest-exact")
    F.interpolate(a[None, None], 2, mode="nearest-exact"); F.interpolate(a, 3, mode="area")
    F.interpolate(a, 8, mode="linear"); F.interpolate(a[None], None, (0.6, 2.0), "bilinear")
    F.interpolate(a[None, None], 4, None, "trilinear", True)
    F.interpolate(a[None], (3, 9), None, "bicubic")
    F.interpolate(a[None], (2, 7), None, "bilinear", antialias=True)
    F.interpolate(a[None], (3, 2), None, "bicubic", antialias=True)
    F.interpolate(a[None], (6, 3), None, "lanczos", antialias=True)
    F.grid_sample(a[None], b[None, ..., :2], align_corners=False)
    F.grid_sample(a[None], b[None, ..., :2], "bicubic", "reflection", True)
    F.grid_sample(a[None, None], b[None, None, ..., :3], "nearest", "border", False)
    a.fmod(0.375); (a * 64).fmod(pos); a % -0.25; 3 % pos.detach()
    F.affine_grid(a[:, :2, :3], (3, 1, 4, 5), False)
    F.affine_grid(a[:, :3, :4], (3, 1, 2, 3, 2), True)
"""

# `A` is well conditioned, and `S` positive definite.
_FACTORIZATIONS = """
    L.solve_triangular(A(a), b, upper=True); torch.triangular_solve(b, A(a[0]), False, True)
    L.solve_triangular(A(a), m, upper=False, left=False, unitriangular=True)
    L.cholesky(S(a)); L.cholesky_ex(S(a), upper=True); torch.cholesky(S(m.T))
    L.cholesky_ex(-S(a.detach()))[1]; b.cholesky_solve(A(a).tril())
    A(a).triu().cholesky_inverse(True)
    L.lu_factor_ex(a); L.lu(a); L.lu(m); torch.lu_unpack(*L.lu_factor(m))
    L.lu_solve(*L.lu_factor(A(a).flip(1)), b); L.lu_solve(*L.lu_factor(A(a)), m, left=False)
    L.lu_solve(*L.lu_factor(A(a).flip(1)), m.T, adjoint=True); L.solve(A(a[0]).flip(0), b)
    L.solve(A(a).flip(1), b[..., 0]); L.solve_ex(A(a).flip(1), m, left=False); L.inv(A(a).flip(2))
    (a[..., 1:] / 2).det(); L.det(m[1:]); L.slogdet(A(a).flip(1)); S(a).logdet()
    L.matrix_power(A(a), -2); L.tensorinv(A(m.T).reshape(4, 2, 2), 1); L.cond(A(a.data), 1)
    L.ldl_factor_ex(a.data[..., 1:]); L.ldl_solve(*L.ldl_factor(A(a.data).flip(1)), b.data[0])
    L.qr(a); L.qr(m); L.qr(m.detach(), "complete"); L.qr(a.detach(), "r"); a.detach().geqrf()
    L.householder_product(m, v[:3] / 4); torch.ormqr(m, v[1:] / 4, b[0].T, transpose=True)
    torch.ormqr(a.mT / 2, b[..., 0] / 4, c, left=False)
    L.eigvalsh(S(a)); L.eigh(a[0, :, 1:], "U")[1].abs(); L.svdvals(a); L.matrix_rank(ties)
    L.svd(m, False)[0].abs(); L.svd(a[0].detach())[2].abs(); L.matrix_norm(a, "nuc"); L.norm(m, 2)
    L.pinv(a); L.pinv(S(a), rtol=1e-3, hermitian=True); L.lstsq(m, b[0].T, driver="gelsd")
    L.lstsq(a, b, driver="gels"); L.lstsq(m, v, driver="gels")
    L.lstsq(a, b[..., 0], driver="gelsy")
"""

_COMPLEX = """
    torch.polar(z.imag, r); z.abs(); z.angle(); a.angle(); z.sgn(); z.conj_physical(); -z
    z.conj().resolve_conj(); z.conj().imag.resolve_neg(); z.clone().conj().imag.neg_()
    w.clone().conj().copy_(z); a.clone().neg_(); a.conj_physical(); a.to(z.dtype); (z * ties).bool()
    z.to(torch.complex128).to(torch.complex64); z[0, 0, 0].item().imag; torch.cat([z, r, index])
    torch.where(a > 0, z, 0.25j); z.masked_fill(b > 0, 0.1 - 2j); F.pad(z, (1, 2), value=0.1)
    torch.full((2,), 0.1j, device=a.device); torch.linspace(1j, 3, 5, device=a.device)
    z + w; z.add(w[0], alpha=2j); z - r; z.clone().sub_(w); 1j - r; z * w; r * 0.3j; z / w; z / pos
    1 / w; z.addcmul(w, z, value=0.3j); z.addcdiv(z, w, value=-2); z.lerp(w, w / 3)
    z == w; z != z; torch.equal(z, w); torch.allclose(z, w); (z / ties).isinf(); (z / ties).isnan()
    z.exp(); z.exp2(); z.expm1(); z.log(); z.log2(); z.log10(); z.log1p(); z.sqrt(); z.rsqrt()
    z.sin(); z.cos(); w.tan(); z.sinh(); z.cosh(); (z / 2).tanh(); z.sigmoid(); F.silu(z.detach())
    z.asin(); z.acos(); z.atan(); z.asinh(); z.acosh(); z.atanh(); (z / 4).sinc(); z.logaddexp(w)
    z**2; z**3; w**-2; w**0.5; w**1.7; w ** (z / 4); 2**z; r.abs() ** 1j; z.logsumexp(1)
    z.sum(); z.mean((0, 2)); z.cumsum(1); z.cumprod(2); z.prod(1); z[0].trace(); z.var(1); z.std()
    torch.var_mean(z, 0); torch.std_mean(z, 2); z.norm(); torch.linalg.vector_norm(z, 1, 1)
    z.dist(w); z @ w.mH; z @ w[0, 0]; z[0].mm(w[0].H); z.conj().bmm(w.mT); z[0].mv(w[0, 0])
    z[0, 0].dot(w[0, 0]); z[0, 0].vdot(w[0, 0]); torch.einsum("bij,bkj->ik", z, w)
    F.linear(z, w[0], w[0, 0, :4]); torch.tensordot(z, w, ([0, 2], [0, 2]))
    torch.linalg.vecdot(z, w); z[0, 0, :4].addmm(z[0], w[0].T, beta=1j, alpha=0.5)
    z[0, :, :4].baddbmm(z, w.mT, beta=0); z[0, 0, :4].addbmm(z, w.mH)
    z[0].addr(w[0, :, 0], w[0, 0])
    z[0, 0, :4].addmv(z[0], w[0, 0]); z[rows]; z.index_add(0, rows[:3], w, alpha=2j)
    z.scatter_add(0, index, w); z.unfold(2, 3, 1); F.pad(z, (1, 2), "reflect"); F.fold(z, (2, 6), 2)
    F.conv1d(z, w, padding=1)
"""

_FOURIER = """
    fft.fft(z); fft.ifft(z, 11, 1); fft.fft(r, dim=0); fft.rfft(r, 8, norm="ortho"); fft.irfft(z)
    fft.irfft(z, 7, norm="forward"); fft.hfft(z); fft.ihfft(r); fft.fftn(z); fft.ifft2(r)
    fft.rfftn(r, dim=(2, 0)); fft.irfft2(z, (3, 6)); fft.hfft2(z); fft.ihfftn(r); fft.fftshift(z)
    fft.fftfreq(7, 0.3, dtype=a.dtype, device=a.device)
    fft.rfftfreq(8, dtype=a.dtype, device=a.device)
    torch.stft(r.flatten(1), 8, 3, window=r[0, 0].repeat(2)[:8], return_complex=True)
    torch.istft(z.mT, 8, 2, window=r[0, 0].repeat(2)[:8].detach() + 3)
    torch.hann_window(9, dtype=a.dtype, device=a.device)
    torch.hamming_window(8, False, 0.6, 0.4, dtype=a.dtype, device=a.device)
    torch.bartlett_window(7, dtype=a.dtype, device=a.device)
    torch.blackman_window(9, False, dtype=a.dtype, device=a.device)
    torch.kaiser_window(9, True, 5, dtype=a.dtype, device=a.device)
    fft.rfft(big.to(r.dtype), 512, norm="ortho"); fft.fft2(big.to(z.dtype), norm="ortho")
"""

_STATISTICS = """
    a.median(); ties.median(1); a.median(2, True); ties.nanmedian(); gaps(a).nanmedian(2)
    gaps(a).median(0); a.kthvalue(2); index.median(1); ties.mode(); ties.mode(0, True)
    ties.cummax(1); ties.cummin(2); a.logcumsumexp(2); big.logcumsumexp(0); big.median(1)
    a.double().quantile(0.3, 1); gaps(a).double().nanquantile(unit[0, 0].double(), 2)
    ties.detach().unique(True, True, True); ties.detach().unique(True, True, True, 2)
    torch._unique(ties.detach(), True, True); ties.detach().unique_consecutive(True, True)
    torch.ops.aten.unique_dim_consecutive(ties.detach()[..., 0] * 0, 0, True, True)
    torch.isin(ties, ties[0, 0, :2]); torch.isin(ties, 1, invert=True); torch.isin(2, ties)
    ties.nonzero_static(size=7); torch.hash_tensor(a.detach().float(), 1).view(torch.int64)
    rows.bincount(a.detach()[0, :2, :3].flatten(), 5)
    torch.histogram(a.detach(), 4, weight=b.detach())
    torch.histogram(a.detach(), v.detach().sort()[0], density=True)
    torch.histogramdd(a.detach()[..., :2], (2, 3), range=(-2, 2, -1, 1), density=True)[0]
    torch.histogramdd(m.detach()[:, :2], [v.detach().sort()[0]] * 2, weight=v.detach())[0]
"""

_GROUPS = """
    a.index_reduce(2, rows[:5], b, "prod"); a.index_reduce(0, rows[:3], b, "amax")
    a.index_reduce(1, rows[:4], b, "mean", include_self=False)
    a.scatter_reduce(1, index, b, "prod", include_self=False)
    a.detach().scatter(1, index, 1.5, reduce="multiply")
    torch.segment_reduce(m, "mean", lengths=ints(m, 2, 0, 3), initial=1)
    torch.segment_reduce(m, "max", offsets=ints(m, 0, 1, 5))
    torch.segment_reduce(ties[0, :2], "prod", lengths=ints(m, [2, 3], [4, 1]), axis=1)
    F.embedding_bag(index[0], m); F.embedding_bag(rows, m, ints(m, 0, 2, 2), mode="max")
    F.embedding_bag(index[0], m, mode="sum", per_sample_weights=a[0], padding_idx=1)
    F.embedding_bag(places, big[:2, :70], padding_idx=0)
    F.embedding(rows, m.detach().clone(), max_norm=1)
    torch.ops.aten._unsafe_masked_index(v, index > 0, [index * 2 - 1], 0.1)
    torch.ops.aten._unsafe_masked_index_put_accumulate(v, index > 0, [index], a)
    torch.block_diag(m, v, index[0]); torch._chunk_cat([a.detach(), m.detach()], 0, 2)
"""

_PAIRS = """
    torch.cdist(a, b); torch.cdist(a, m.T, 1); torch.cdist(a[0], b, 3); torch.cdist(a, b, 0.5)
    torch.cdist(a, b, torch.inf); torch.cdist(ties, ties, 0); F.pdist(m); F.pdist(big[:30], 1)
    torch.cdist(a, b, compute_mode="use_mm_for_euclid_dist")
    F.bilinear(m, a[0].T, b[..., :4], v[:3])
    torch.linalg._powsum(a.detach(), 3, 1)
    a.cross(b, 0); torch.linalg.cross(a[..., :3], m[None, :1, :3]); a.renorm(2, 1, 4.3)
    F.ctc_loss(a.permute(2, 0, 1).log_softmax(2), index[:, 0, 3:], [5, 4, 3], [2, 0, 1], 3, "sum")
    F.ctc_loss(a, rows[:4], ints(a, 3, 1, 3, 2), ints(a, 1, 2, 1, 0), 4, "none", True)
    L.matrix_exp(a[..., 1:] / 2); L.matrix_exp(m[1:] / 16)
    F.soft_margin_loss(a, b.detach()); F.multi_margin_loss(m, rows[:5], reduction="none")
    F.multi_margin_loss(m, rows[:5], 2, 0.3, pos[0, 0, :4].detach())
    F.multilabel_margin_loss(a[0], index[0] * 2 - 1)
"""

_ELEMENTS = """
    gaps(a).fmax(gaps(b)); gaps(a).fmin(v); ties.detach().heaviside(a.detach()); a.deg2rad()
    a.rad2deg(); a.logaddexp2(b); F.hardshrink(a); F.softshrink(a, 0.75); F.rrelu(a); a.frexp()
    a.ldexp(b); a.detach().ldexp(index - 1); a.detach().nextafter(b.detach())
    torch.logspace(-1, 0.7, 9, dtype=a.dtype, device=a.device)
    torch.ops.aten._batch_norm_with_update(m.T, v, v, *pos[0, :2].detach().clone(), 0.1, 1e-5)[0]
    torch.ops.aten._batch_norm_no_update(m.T, v, v, *pos[0, :2].detach(), 0.1, 1e-5)[0]
"""

# Each kernel that the lowerings reach, on enough elements to share out.
_LARGE = """
    (big * big.T[:1].T).tanh(); F.mish(big.T); (big > 0).to(big.dtype); big.double().float()
    big.sum(); big.sum(0); big.T.mean(0); big.var(); big.std(0); big.logsumexp(1); big.norm(3, 0)
    F.mse_loss(big, big.flip(0)); big.cumsum(1); (big / 64 + 1).prod(0); big.amax(0); big.max(1)
    big.topk(9); big.T.argmin(); big.flatten().dot(big.flatten()); big @ big.T / 16
    big.scatter_add(0, places, big); big.index_add(1, places[0], big); big.gather(1, places)
    big.softmax(0); F.layer_norm(big, [257])
    F.group_norm(big.reshape(2, 130, 257), 5, big[0, :130])
    F.conv2d(big.reshape(2, 10, 13, 257), big[:9, :90].reshape(9, 10, 3, 3) / 64, padding=1)
    F.batch_norm(big.reshape(2, 130, 257), None, None, big[0, :130], training=True)
    F.cross_entropy(big, places[:, 0]); sdpa(big[:, :8], big[:, 8:16], big[:, 16:24])
"""

# These have other values than torch's.
_RANDOM = """
    torch.rand(9, device=a.device); torch.randn(9, device=a.device); torch.rand_like(a)
    torch.randn_like(a); torch.empty_like(a).uniform_(2, 3); torch.empty_like(a).normal_(1, 2)
    torch.normal(a, pos); torch.normal(1, 2, (3,), device=a.device); unit.bernoulli()
    torch.empty_like(index).bernoulli_(0.3); torch.empty_like(a).exponential_(2)
    pos[0].multinomial(1); pos[0].multinomial(3); pos[0, 0].multinomial(9, replacement=True)
    torch.randint(9, (7,), device=a.device); torch.randperm(9, device=a.device)
    torch.randint_like(a, 2, 9); torch.empty_like(index).random_(); F.dropout(a, 0.3)
    F.dropout(a.clone(), 0.3, inplace=True); F.dropout1d(a); torch.native_dropout(a, 0.3, True)
    torch.randn(9, dtype=z.dtype, device=a.device).imag; torch.rand_like(z).real
    torch.randn_like(z).abs(); torch.rand(9, dtype=z.dtype, device=a.device).angle()
    torch.empty_like(z).uniform_(2, 3).imag; torch.empty_like(z).normal_(1, 2).imag
    torch.normal(z.detach(), 2).real
    torch.empty_like(a).cauchy_(1, 2); torch.empty_like(a).log_normal_(); torch.poisson(pos * 8)
    torch.empty_like(a).geometric_(0.3); torch.binomial((pos.detach() * 32).round(), unit.detach())
    torch._standard_gamma(pos + 0.25); torch.distributions.Beta(pos + 0.25, unit + 1).rsample()
    sdpa(a, b, c, dropout_p=0.3); F.rrelu(a, training=True)
    torch.ops.aten.rrelu_with_noise_functional(a.detach(), b.detach(), training=True)
    torch.ops.aten.normal_functional(a.detach(), 1, 2)
"""


def _split(*texts):
    return [
        each.strip()
        for text in texts
        for line in text.strip().splitlines()
        for each in line.split(";")
    ]


EXACT = _split(_FUNCTIONS, _ACTIVATIONS, _MOVES, _REDUCTIONS, _INDICES, _LAYERS, _LARGE)
EXACT += _split(_CONVOLUTIONS, _WINDOWS)
EXACT += _split(_FACTORIZATIONS)
EXACT += _split(_SPECIAL, _COMPLEX, _FOURIER)
EXACT += _split(_STATISTICS, _GROUPS, _PAIRS, _ELEMENTS)
RANDOM = _split(_RANDOM)
ALL = EXACT + RANDOM
IN_HALF = [sample for sample in ALL if sample not in _split(_FACTORIZATIONS)]
# Parsing a number obeys the rounding mode, which a test changes.
_CODE = {sample: compile(sample, sample, "eval") for sample in ALL}


@functools.cache
def inputs(dtype):
    """Those of every sample. They are made with integers, so they are the same everywhere."""
    new = Inputs("mode", "float32")
    arrays = {name: new.uniform(3, 4, 5, exponent=1) for name in "abc"}
    arrays |= {"pos": abs(new.uniform(3, 4, 5, exponent=1)), "unit": abs(new.uniform(3, 4, 5))}
    arrays |= {"m": new.uniform(5, 4), "v": new.uniform(5), "ties": arrays["c"].round()}
    integers = {"index": new.words(3, 4, 5) % 3, "rows": new.words(6) % 3}
    arrays["big"], integers["places"] = new.uniform(260, 257, exponent=1), new.words(260, 257) % 2
    return {name: torch.tensor(each, dtype=dtype) for name, each in arrays.items()} | {
        name: torch.tensor(each.astype("int64")) for name, each in integers.items()
    }


def _grouped(a, b, ends):
    ends = ends and torch.tensor(ends, dtype=torch.int32, device=a.device)
    return torch._grouped_mm(a.float().contiguous(), b.float().contiguous(), ends)


def _tracked(x, mean, variance):
    running = mean.detach().clone(), variance.detach().clone()
    return torch.nn.functional.batch_norm(x, *running, training=True, momentum=0.3), *running


def _unscaled(*grads):
    grads = [each.detach().clone() for each in grads]
    found, inverse = (
        torch.full((), x, dtype=torch.float32, device=grads[0].device) for x in (0, 0.3)
    )
    torch._amp_foreach_non_finite_check_and_unscale_(grads, found, inverse)
    return *grads, found


def _rescaled(like, found, streak):
    scale, found = (like.new_full((), x, dtype=torch.float32) for x in (1000.1, found))
    streak = like.new_full((), streak, dtype=torch.int32)
    return torch._amp_update_scale_(scale, streak, found, 1.7, 0.3, 3), streak


def _dominant(x):
    return x[..., 1:] / 8 + torch.eye(4, dtype=x.dtype, device=x.device)


def _derived(sample, tensors):
    """Those of r, z and w that the sample names. No complex dtype has parts in half precision."""

    def wide(name):
        return tensors[name].to(torch.promote_types(tensors[name].dtype, torch.float32))

    makers = {"r": lambda: wide("a"), "z": lambda: torch.complex(wide("a"), wide("b"))}
    makers["w"] = lambda: torch.complex(wide("c"), wide("pos"))
    return {name: makers[name]() for name in makers if re.search(rf"\b{name}\b", sample)}


def _gaps(x):
    """With NaN in place of about a quarter of the elements."""
    return x.masked_fill(x > 1, torch.nan)


def _ints(like, *values):
    return torch.tensor(values, device=like.device)


def _names():
    functional = torch.nn.functional
    names = {"torch": torch, "F": functional, "sdpa": functional.scaled_dot_product_attention}
    names |= {"grouped": _grouped, "tracked": _tracked}
    names |= {"unscaled": _unscaled, "rescaled": _rescaled}
    names |= {"L": torch.linalg, "A": _dominant, "S": lambda x: _dominant(x) @ _dominant(x).mT}
    names |= {"fft": torch.fft, "special": torch.special}
    names |= {"gaps": _gaps, "ints": _ints}
    return names


def run(sample, tensors, seed=1):
    names = _names() | _derived(sample, tensors)
    torch.default_generator.manual_seed(seed)
    results = eval(_CODE[sample], names | tensors)
    return list(results) if isinstance(results, tuple) else [results]


def as_function(sample, tensors):
    """A function that a compiler can follow, and its arguments."""
    given = {name: each for name, each in tensors.items() if re.search(rf"\b{name}\b", sample)}
    given |= _derived(sample, tensors)
    return eval(f"lambda {', '.join(given)}: ({sample})", _names()), tuple(given.values())


def evaluate(sample, tensors, gradients=True, seed=1):
    """A sample's results, and then the gradients of a sum of them with unequal weights."""
    tensors = {
        name: each.detach().requires_grad_(gradients and each.is_floating_point())
        for name, each in tensors.items()
    }
    results = run(sample, tensors, seed)
    tracked = [each for each in results if getattr(each, "requires_grad", False)]
    if not tracked:
        return results
    weights = [
        (torch.arange(each.numel(), device=each.device) % 7 - 2).view(each.shape).to(each.dtype)
        for each in tracked
    ]
    weights = [each * (1 - 0.5j) + 1j if each.is_complex() else each for each in weights]
    leaves = [each for each in tensors.values() if each.requires_grad]
    grads = torch.autograd.grad(tracked, leaves, weights, allow_unused=True)
    return results + [grad for grad in grads if grad is not None]


def assert_agrees_with_torch(sample, dtype):
    """Within some roundings of stock torch in float64, and with its dtypes and shapes."""
    with samebits.reproducible():
        actual = evaluate(sample, inputs(dtype))
    stock, exact = (evaluate(sample, inputs(each)) for each in (dtype, torch.float64))
    for found, like, expected in zip(actual, stock, exact, strict=True):
        if not isinstance(like, torch.Tensor):
            assert found == like
            continue
        assert (found.dtype, found.shape) == (like.dtype, like.shape)
        if sample in EXACT:
            # torch's own hardsigmoid has a constant in float32, and its grouped product no float64.
            is_rough = torch.float32 in (found.dtype.to_real(), dtype) or sample.startswith(
                ("F.hardsig", "grouped")
            )
            limit = (1e-5 if is_rough else 1e-10) * (30 if "big" in sample else 1)
            torch.testing.assert_close(
                found,
                expected,
                rtol=limit,
                atol=limit,
                check_dtype=False,
                equal_nan="gaps" in sample,
                msg=lambda text: f"{sample}: {text}",
            )


def fingerprint(sample, arrange=lambda tensor: tensor):
    """What golden.json holds: that of the results and gradients in both precisions, in short."""
    given = [{name: arrange(each) for name, each in inputs(dtype).items()} for dtype in DTYPES]
    with samebits.reproducible():
        results = [evaluate(sample, each) for each in given]
    return samebits.fingerprint(results)[:16]


def golden():
    return json.loads(GOLDEN.read_bytes())
