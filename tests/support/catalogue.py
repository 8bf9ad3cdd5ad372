"""Lines of NumPy that the property tests run, over the operands that ``trials`` describes."""

import numpy as np

from pijit.emitter.functions.elementwise import is_decomposed
from pijit.emitter.library import FUNCTIONS


def _lines(text):
    return text.strip().splitlines()


UFUNCS = sorted((f for f in FUNCTIONS if isinstance(f, np.ufunc) and not f.signature), key=str)
_ROUNDED = "exp log sin cos tan hypot pow cbrt abs fmax fmin"
"""Not compared exactly. Which zero ``fmax`` picks depends on its place in NumPy's vector loop."""
_ON_INTEGERS = ("bitwise", "shift", "invert", "gcd", "lcm")


def _ufunc_lines(decomposed, integers, rounded):
    for ufunc in UFUNCS:
        name = ufunc.__name__
        group = (any(word in name for word in words) for words in (_ON_INTEGERS, _ROUNDED.split()))
        if (is_decomposed(ufunc), *group) == (decomposed, integers, rounded) and name != "ldexp":
            forms = ["a"] if ufunc.nin == 1 else ["a, c", "a, t", "t, a"]
            yield from (f"np.{name}({form})" for form in forms)


EXACT = [
    *_ufunc_lines(True, False, False),
    *(
        f"{x} {op} {y}"
        for op in ["+", "-", "*", "/", "//", "%", "<", "==", ">="]
        for x, y in ("ac", "at", "ts", "ss")
    ),
    *_lines("""
s * a.ravel()[0], s + a.flatten()[-1]
divmod(a, c)
-a, +a
a += c; a
a -= t; a
a *= s; a
a + len(v), len(v) * a, a < len(v) * 100
a + v[0].item(), a > v[0].item()
a + [1, 2.5][:1], v[:2] * [s, 2]
np.add(a, c, out=d)
np.subtract(c, 1, d)
np.multiply(a, b, out=(d,), where=p)
np.add(a, t, out=b, casting='unsafe')
np.add(a, c, dtype=np.float64)
np.less(a, c, out=d, where=p)
np.divmod(a, 3, out=(d, d * 0))
np.negative(v, out=v[::-1])
np.add.outer(v, u), np.less.outer(A, t)
np.add.at(v, i, 1); v
np.add.at(A, (i, j), A[0, 0]); A
np.maximum.at(A, i, A[0].copy()); A
np.subtract.at(A, (slice(None), j), 2); A
np.add.at(v, pv, 1); v
np.add.at(v, slice(1, None), 1); v
a.max(), np.min(a, ax), a.max(ax, keepdims=True)
np.amax(a, axis=ax, initial=t)
np.amin(a, where=p, initial=2)
A.max(0, out=A[0].copy())
a.any(), a.all(ax), np.any(a, keepdims=True), np.all(a, where=p)
np.maximum.reduce(a), np.logical_xor.reduce(a, None), np.logical_or.reduce(a, ax)
a.argmax(), np.argmin(a, ax), a.argmin(keepdims=True), np.argmax(a, ax, keepdims=True)
a.cumsum(), np.cumsum(a, ax), np.cumsum(a, dtype=np.float64)
np.cumprod(a, ax), a.cumprod()
np.cumulative_sum(v, include_initial=True), np.cumulative_prod(a, axis=ax)
np.subtract.accumulate(a, ax)
np.maximum.accumulate(a), np.logical_and.accumulate(a)
np.nancumsum(a, ax), np.nancumprod(a)
np.count_nonzero(a), np.count_nonzero(a, ax)
np.ptp(a), np.ptp(a, ax)
np.diff(a, axis=ax), np.diff(a, 2)
np.bincount(abs(i)), np.bincount(abs(i), minlength=9)
np.bincount(abs(i), B[0])
np.where(p, a, c), np.where(a, t, c)
np.where(p, t, 1), np.where(p)
np.select([p, a > 2], [a, c], t)
np.clip(a, 1, 2), a.clip(max=t)
np.clip(a, c, b)
np.clip(a, t, 300), np.clip(a, min=s)
np.clip(a, 1, 2, out=d)
a.round(), np.round(a, 1), np.around(a, -1)
np.nan_to_num(a), np.nan_to_num(a, nan=2, posinf=3.5)
np.isclose(a, c), np.allclose(a, b, equal_nan=True)
np.isclose(a, t, atol=0.5), np.isclose(t, a, 0.3)
np.array_equal(a, b), np.array_equal(a, a, True), np.array_equal(v, u)
a.real, a.imag, np.real(a), np.imag(s), a.conj(), s.conjugate(), s.real
a[...], a[()], a[None], a[..., None]
v[q], A[q, 1], A[:, q]
v[z], A[z], A[z, 0], A[np.asarray(z)], v[np.asarray(z)]
v[q:], v[:q], v[q::-1], v[:q:-2], v[1:-1], v[q:q + 2], v[::q]
v[z:], v[:z], v[z::-1], v[1:z:2], v[z:1:-3], A[z:, :z]
T[1:, None, ::-1, 0], T[..., 1], T[0, ..., None], T[:0], T[5:2]
v[i], v[I], A[i], A[:, j], A[i, j], A[I, 0]
T[i, :, 0], T[:, j, 0], T[0, j], T[:, j, None], T[i, j], T[i, None, j], T[i, ..., j, :]
T[I, j[:, None]], T[I], T[:, I * 0], T[..., [0, -1]], A[np.ix_(i, j)]
v[[0, -1]], A[[[0], [1]], [0, 1]], v[[]], v[[z, 0]], v[range(2)], A[(0, 1), :]
a[p], A[pv], A[:, pu], T[P], T[:, pu, 0], T[pv, :, 0], T[pv, ..., None]
A[pv, [0]], T[P, [-1]], v[:2][[True, False]]
a[True], a[False], a[..., True], A[0, True], A[s > 0], s[()]
a[...] = c; a
v[q] = t; v
v[z] = s; v
v[q:] = t; v
A[z] = u; A
A[:, :2] = [s, 2]; A
A[:z] = 1.5; A
v[1:] = v[:-1]; v
v[::-1] = v; v
S[0] = S[:, 0]; S[:, z] = S[z]; S
S[...] = S.T; S[1:] += S[:-1]; S
v[i] = s; v
v[i] = B[0]; v
v[I.copy()] = I; v
v[i] += 1; v
A[i] = u; A
A[:, j] = v[:, None]; A
A[i, j] *= 2; A
T[i, :, 0] = u; T
T[:, j, [0]] = B[0]; T
T[0, [0, -1]] = T[1, :2]; T
a[p] = t; a
a[p] = b[p]; a
a[p] += 1; a
a[p] = a[p] * 2 + b[p]; a
a[a > 1] = -a[a > 1]; a
p[p] = b[p] > 1; p
A[pv] = u; A
A[:, pu] = 0; A[pv] += D[pv]; A
T[P] = B[0]; T
a[True] = t; a
np.nonzero(a), np.flatnonzero(a), np.argwhere(a), p.nonzero()
a[p].sum(), len(a[p]), a[p].size, a[p] + b[p], a[p][::-1], a[p][:2]
np.take(a, [0, -1]), np.take(A, j, 1), A.take(I, 0), v.take(z)
np.take(A, I * 3, mode='wrap'), np.take(A, I * 3, 0, mode='clip')
np.put(A, i, t); A
A.put(I, v, mode='wrap'); A
np.take_along_axis(A, A.argmax(1, keepdims=True), 1)
np.put_along_axis(A, A.argmin(0, keepdims=True), t, 0); A
np.putmask(a, p, d); a
np.putmask(a, p, t); a
np.place(a, p, v); a
np.place(a, p, t); a
np.place(A, A > 0, [1, 0, 3]); A
np.compress(pv, A, 0), A.compress(pu, 1), np.extract(p, a)
np.unravel_index(A.argmax(), A.shape)
np.copyto(a, c); a
np.copyto(a, t, where=p); a
np.copyto(a, b, 'unsafe'); a
a.fill(t); a
a.fill(s); a
np.fill_diagonal(A, t); A
np.fill_diagonal(S, v); S
a.shape, a.ndim, a.size, a.dtype, a.itemsize, a.nbytes, a.device, np.shape(a), np.size(a, ax)
np.ndim([v, w]), np.iscomplexobj(a), np.isrealobj(t), np.broadcast_shapes(a.shape, c.shape)
A.strides, np.result_type(a, t, b.dtype, s), np.isscalar(a), np.isscalar(s), np.isscalar(len(v))
a.reshape(-1), a.reshape(1, -1), np.reshape(a, (-1, 1)), a.reshape(a.shape)
T.reshape(len(T), -1), T.reshape(-1, T.shape[2]), A.reshape(A.shape[::-1])
a.reshape(-1, order='F'), a.reshape(-1, order='A')
a.ravel(), a.flatten(), np.ravel(a, 'F'), a.flatten('F'), a.ravel('A')
a.ravel('K'), a.flatten('K')
s.reshape(1), s.flatten(), s.ravel(), s.T, s.copy(), s.astype(complex), s.sum(), s.max(), s.cumsum()
a.T, a.transpose(), np.transpose(T, (1, 2, 0)), T.transpose(2, 0, 1), A.mT, np.matrix_transpose(T)
a.swapaxes(0, ax), np.moveaxis(a, ax, 0), np.moveaxis(T, (0, 1), (2, 0)), np.rollaxis(T, 2, 1)
np.expand_dims(a, ax), np.expand_dims(a, (0, -1)), c.squeeze(), np.squeeze(A[:1], 0)
np.atleast_1d(a), np.atleast_2d(a, t), np.atleast_3d(a)
np.broadcast_to(c, a.shape), np.broadcast_to(t, (2, 3)), np.broadcast_to(c, a.shape) + b
np.flip(a), np.flip(a, ax), np.flipud(A), np.fliplr(A)
np.rot90(A, q), np.rot90(T, 3, (2, 0))
A.diagonal(), np.diagonal(A, q), np.diagonal(T, -1, 2, 0), np.linalg.diagonal(T), np.diag(A, q)
np.diagonal(A, z)
np.diag(v), np.diag(v, q)
np.lib.stride_tricks.sliding_window_view(A, (2, 3)), np.lib.stride_tricks.sliding_window_view(a, 2, ax)
x = A.copy(); np.lib.stride_tricks.as_strided(x, (len(x) - 1, 2, x.shape[1]), x.strides[:1] + x.strides)
a.view(), a.view(f'u{min(a.itemsize, 8)}')
np.split(a, [1, q], ax), np.array_split(v, 3), np.split(v[:2], 2), np.unstack(A[:2])
np.hsplit(A, [1]), np.vsplit(A, [2]), np.dsplit(T, [1])
np.concatenate([a, b], ax), np.concatenate((a, c, t), None)
np.concatenate([v, u, [s]]), np.concatenate([a, d], dtype=complex)
np.concatenate([v[1:], v[:1]], out=v.copy())
np.stack([a, b], ax), np.stack((a, d, a), -1)
np.hstack([a, b]), np.vstack([a, b]), np.dstack([a, b]), np.column_stack([v, A])
np.append(a, t), np.append(A, [u], 0)
np.repeat(a, 2), a.repeat(q, ax), np.repeat(A, pv * 2, 0), np.repeat(v, [2]), np.repeat(B[0], abs(i))
np.zeros(np.array(A.shape) + 1), A.copy().reshape(np.array([-1, 1])), np.split(v, np.array([1, z]))
np.tile(a, 2), np.tile(a, (2, 1, q)), np.tile(a, 1)
np.roll(a, q), np.roll(a, q, ax), np.roll(A, (1, -1), (0, 1)), np.roll(v, z), np.roll(T, (q, 1, 2), (0, 2, 1))
np.fft.fftshift(a), np.fft.ifftshift(a, ax)
np.pad(a, 1), np.pad(A, ((1, 0), (q, 2)), constant_values=t)
np.pad(A, (1, 2), constant_values=((1, 2), (3, 4)))
np.pad(a, (7, q), 'edge'), np.pad(a, (2, 7), 'wrap')
np.pad(a, (7, q), 'reflect'), np.pad(a, (2, 7), 'symmetric')
np.meshgrid(v, u), np.meshgrid(v, u, i, indexing='ij'), np.meshgrid(v, u, sparse=True)
np.zeros(a.shape), np.ones((q, 2), a.dtype, 'F'), np.empty(a.shape).shape, np.zeros(abs(z))
np.full(a.shape, t), np.full(a.shape, c), np.full(2, t, a.dtype)
np.zeros_like(a), np.ones_like(a, bool, 'C'), np.empty_like(a).shape, np.zeros_like(a, shape=(2, 3))
np.full_like(a, t), np.full_like(a, s, order='F')
np.arange(len(v)), np.arange(q, 9, 2), np.arange(z, -7, -3), np.arange(len(v), dtype=a.dtype)
np.arange(0, 1, 0.1), np.arange(0.3, len(v), 0.7), np.arange(1, -2.0, -0.3, dtype='f4')
np.arange(-1, float(v[0].real) % 4, 0.3)
np.linspace(0, 1, len(v)), np.linspace(s, t, 4, False), np.linspace(-3, t, 5, retstep=True)
np.linspace(-3, 4, 5, dtype=int)
np.eye(len(v)), np.eye(*A.shape, q, a.dtype), np.identity(2), np.tri(*A.shape, q), np.indices(A.shape)
np.tril(A), np.triu(A, q), np.tril(T, -1), np.triu(v)
np.triu_indices(len(v), 1), np.tril_indices(3, q, 4), np.diag_indices(len(v)), np.diag_indices_from(S)
np.mgrid[:len(v), 1:q], np.mgrid[0:1:4j, -1:1:0.3], np.mgrid[:t:3j], np.mgrid[1:len(v)], np.ogrid[5:0:-2, :len(v)]
np.r_[v, t, [1, 2], s], np.r_[A, D], np.r_[1:len(v), 0:1:3j], np.c_[v, w], np.c_[A, v], np.c_[t, s]
np.array(a), np.asarray(a), np.asanyarray(a, b.dtype), np.array(a, ndmin=2), np.array(a, order='F')
np.array(t), np.array(t, a.dtype), np.array([t, 1], a.dtype)
np.array([s, t]), np.array([v, w]), np.array([[s, 1], [2, len(v)]]), np.array(s, a.dtype)
np.array([s, v[0]], a.dtype)
np.ascontiguousarray(a), np.asfortranarray(a), np.asarray(a, order='C'), np.array(a, copy=None)
np.asarray_chkfinite(a), np.broadcast_arrays(a, a)
a.copy(), a.copy('K'), np.copy(a), np.copy(a, 'A')
a.astype(b.dtype), a.astype(b.dtype, 'C', copy=False), np.astype(a, complex)
a.dtype.type(s), np.float64(a), np.complex64(t), np.float32(len(v)), np.bool(s)
"""),
]

ROUNDED = [
    *_ufunc_lines(True, False, True),
    *_lines("""
a ** 2, a ** 0.5, a ** -1, a ** 3
a ** t
a ** c
s ** t, t ** s, abs(s)
a **= 2; a
np.exp(a * 1j), np.sinc(a), np.trapezoid(A), np.trapezoid(A, v, axis=0), np.trapezoid(a, dx=t, axis=ax)
np.nanmean(a), np.nanmean(a, ax, keepdims=True), np.nanstd(a, ax), np.nanvar(a, ddof=1)
np.polyval([2, s, -1], a), np.gradient(a), np.gradient(A, t, s), np.gradient(a, 0.1, axis=ax)
a.sum(), np.sum(a, ax), a.sum((), keepdims=True), T.sum((0, 2)), np.sum([v, w], 0)
np.sum(a, ax, np.float64, initial=t)
np.sum(a, ax, where=p)
A.sum(1, out=v)
a.prod(ax), np.prod(v, where=pv)
np.add.reduce(a), np.multiply.reduce(A, 1, keepdims=True)
np.nansum(a), np.nanprod(a, ax)
a.mean(), np.mean(a, ax), a.mean(ax, keepdims=True), a.mean(dtype=np.float64)
a[p | True].mean()
a.var(), np.std(a, ax), np.var(a, ax, ddof=1, keepdims=True)
np.average(a), np.average(A, 1, u), np.average(a, weights=b)
np.linalg.norm(a), np.linalg.norm(a, axis=ax, keepdims=True), np.linalg.norm(A, 'fro')
np.linalg.norm(v, q), np.linalg.norm(v, np.inf), np.linalg.norm(v, -np.inf), np.linalg.norm(v, 1)
np.linalg.norm(A, 1), np.linalg.norm(A, np.inf, keepdims=True), np.linalg.norm(T, -1, (2, 0))
np.angle(a), np.angle(a, True)
A @ B, v @ A, A @ u, v @ w, T @ B.T, v @ T.swapaxes(0, 1), T @ T.mT
S @= S; S
np.matmul(S, A, out=D)
np.dot(A, B), v.dot(w), np.dot(T, B.T), np.dot(v, T.swapaxes(0, 1)), np.dot(T, B[0])
np.dot(S, v, out=(S @ v).copy())
np.inner(A, D), np.inner(v, w), np.vdot(a, b), np.outer(v, A)
np.vecdot(A, u), np.vecdot(v, w), np.matvec(T, B[0]), np.vecmat(v, A)
np.tensordot(T, B), np.tensordot(A, B, 1), np.tensordot(v, u, 0), np.tensordot(T, A, ([1, 0], [1, 0]))
np.trace(A), T.trace(q, 1, 2), np.linalg.trace(T)
np.cross(A[:, :3], u[:3])
np.einsum('ij,jk', A, B), np.einsum('ij,jk->ki', A, B), np.einsum('i,i', v, w), np.einsum('i,j', v, u)
np.einsum('ii', S), np.einsum('ii->i', S), np.einsum('ij->ji', A), np.einsum('ijk->j', T), np.einsum('...', a)
np.einsum('...j,...j->...', A, D), np.einsum('ijk,jk,i->k', T, B, v), np.einsum('i,ij,j', v, A, u)
np.einsum('bij,bkj->bik', T, T), np.einsum('...,...', a, c)
"""),
]

INTEGER = [
    *_ufunc_lines(True, True, False),
    *_lines("""
a & c, a | t, ~a, a ^ s
a << c, a >> q
a ** q, a ** c, s ** q
a // c, a % q, np.fmod(a, c)
a < t, t >= a, a != c, a > c
np.bitwise_xor.reduce(a, None), np.bitwise_or.reduce(a, ax), np.bitwise_and.reduce(a, ax, keepdims=True)
np.bitwise_xor.accumulate(a, ax)
np.bitwise_or.at(v, i, 4); v
"""),
]

COMPLEX = _lines("""
a * c + t, a / c, a - s, a == c, np.square(a), a.conj(), a.real, a.imag
s * v[0], s ** 2, s ** 3, a ** 2, s / v[0]
a.real[...] = a.imag; a
np.isnan(a), np.isinf(a), np.isfinite(a), a.astype(bool), a.cumsum()
""")

HOSTED = [
    *_ufunc_lines(False, False, False),
    *_ufunc_lines(False, False, True),
    *_lines("""
np.gcd(i, j), np.lcm(i, 6), np.ldexp(a, 2), np.reciprocal(i), np.log(a * 1j), a * 1j < c
np.logaddexp.reduce(a, ax), np.subtract.reduce(v), np.add.reduceat(v, [0, 1]), np.hypot.accumulate(v)
np.mean(a, where=p | True), a.std(where=p | True)
np.sort(a, ax), np.argsort(a, kind='stable'), a.argsort(ax, stable=True), np.sort(a, None)
a.sort(ax); a
v.partition(1); v
np.partition(v, q), np.argpartition(v, z), v.argpartition(1), np.lexsort((v, w)), np.sort_complex(v)
np.searchsorted(np.sort(v), A), np.sort(v).searchsorted(t), np.digitize(A, [0, 1, 2])
np.unique(a), np.unique(v, True, True, True), np.unique(A, axis=0)
np.unique_counts(a), np.unique_inverse(a), np.unique_all(v), np.unique_values(i)
np.union1d(v, u), np.intersect1d(v, u), np.setdiff1d(v, u), np.setxor1d(v, u), np.isin(A, v)
np.histogram(a), np.histogram(v, 3, (0, t)), np.histogram_bin_edges(v, 'sturges')
np.histogram2d(v, w, 2)[0] + 0, np.histogramdd(A[:, :2], 2)[1]
np.median(a), np.median(a, ax), np.percentile(a, [25, 75]), np.quantile(v, 0.3), np.median(a[p | True])
np.nanmax(a), np.nanmin(a, ax), np.nanargmax(a), np.nanargmin(a),
np.nanmedian(a), np.nanpercentile(a, 10), np.nanquantile(a, 0.5)
np.interp(A, np.sort(v), w), np.convolve(v, u), np.convolve(v, u, 'valid'), np.correlate(v, u, 'same')
np.cov(v, w), np.corrcoef(v, w), np.gradient(A, edge_order=2), np.ediff1d(a), np.unwrap(a)
np.polyval(v, s), np.polyfit(np.arange(len(v)), v, 1), np.polyadd(v, u), np.polysub(v, u), np.vander(v)
np.polymul(v, u), np.polyder(v), np.polyint(v)
np.kron(A, B), np.block([[A, D], [D, A]]), np.diagflat(v), np.resize(a, (2, q)), np.choose(pv * 1, [v, w])
np.delete(v, z), np.delete(A, [0], 1), np.insert(v, 1, t)
np.packbits(p), np.unpackbits(i.astype('u1')), np.ravel_multi_index((i, j), A.shape, 'wrap')
np.i0(a), np.isposinf(a), np.isneginf(a), np.isreal(a), np.iscomplex(a), np.array_equiv(a, c)
np.hamming(len(v)), np.hanning(q), np.bartlett(3), np.blackman(4), np.kaiser(5, 2), np.logspace(0, 1, len(v)), np.geomspace(1, 8, 4)
np.fix(a), np.tril_indices_from(A), np.triu_indices_from(A), a.byteswap().shape, pv.choose([v, w])
x = S @ S.T + np.eye(len(S)); np.linalg.cholesky(x), np.linalg.inv(x), np.linalg.solve(x, v), np.linalg.eigh(x)
np.linalg.det(S), np.linalg.slogdet(S), np.linalg.eigvalsh(S), np.linalg.matrix_power(S, 3), np.linalg.cond(S)
np.linalg.svd(A * 0 + 1), np.linalg.svd(A * 0 + 1, False), np.linalg.qr(A), np.linalg.svdvals(A * 0 + 1)
x = np.nan_to_num(A); np.linalg.pinv(x), np.linalg.matrix_rank(x), np.linalg.norm(x, 2)
np.linalg.multi_dot([S, A, B]), np.linalg.outer(v, u), np.linalg.vector_norm(a), np.linalg.matrix_norm(A)
np.linalg.lstsq(np.eye(*A.shape) + P, pv * 1.0), np.linalg.cross(u[:3], v[:3])
x = np.eye(len(v)) * 2; np.linalg.tensorinv(x, 1), np.linalg.tensorsolve(x, v)
np.fft.fft(a), np.fft.ifft(a, 4, ax), np.fft.rfft(a), np.fft.irfft(a), np.fft.hfft(v), np.fft.ihfft(v)
np.fft.fft2(A), np.fft.ifft2(A), np.fft.rfft2(A), np.fft.irfft2(A), np.fft.fftn(T), np.fft.ifftn(T)
np.fft.rfftn(T), np.fft.irfftn(T), np.fft.fftfreq(len(v), 0.5), np.fft.rfftfreq(len(v))
np.einsum('ij,jk', A, B, optimize=True), np.dot(a, t), np.pad(v, 1, 'mean'), np.mean(a, dtype=int)
"""),
]

LINKS = _lines("""
{new} = {x} + {y}
{new} = {x} * 2 - {y}
{new} = np.maximum({x}, {y})
{new} = np.where({x} > {y}, {x}, 1)
{new} = {x}.astype(b.dtype) if b.dtype.kind in 'fc' else -{x}
{new} = {x}.T
{new} = {x}[1:]
{new} = {x}[..., ::-1]
{new} = {x}[::2, None]
{new} = {x}[z]
{new} = {x}[z:]
{new} = {x}[..., :z]
{new} = {x}[i]
{new} = {x}[..., j]
{new} = {x}[pv]
{new} = {x}[{x} > 2]
{new} = {x}.reshape(-1)
{new} = {x}.reshape(len({x}), -1)
{new} = {x}.ravel()
{new} = {x}.copy('F')
{new} = {x}.sum(0)
{new} = {x}.max(-1, keepdims=True)
{new} = {x}.argmin(0)
{new} = {x}.cumsum(-1)
{new} = {x}.diagonal()
{new} = {x}.real
{new} = {x} @ {y}
{new} = np.outer({x}[..., :2], {y}[..., :2])
{new} = np.roll({x}, z, 0)
{new} = np.concatenate([{x}, {y}])
{new} = np.stack([{x}, {y}], -1)
{new} = np.pad({x}, 1, 'edge')
{new} = np.tril({x})
{new} = np.diff({x})
{new} = np.repeat({x}, 2, 0)
{new} = np.zeros_like({x})
{new} = np.broadcast_to({x}, (2, *{x}.shape))
{new} = np.sort({x}, 0)
{new} = np.unique({x})
{new} = np.flatnonzero({x} > 3)
{x} += {y}
{x}[...] = {y}
{x}[1:] -= {x}[:-1]
{x}[z] = {y}[z]
{x}[i] += 1
{x}[i] = {y}[i]
{x}[{x} > 4] = 1
{x}[pv] *= {y}[pv]
np.add.at({x}, i, 1)
np.negative({y}, out={x})
""")
