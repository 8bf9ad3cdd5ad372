"""The loop programs that numba rejects, with only the rejected lines written another way."""

import numpy as np

from kernels import Array


def lu_decompose(a: Array) -> tuple[Array, Array]:
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[k], a[pivot] = a[pivot].copy(), a[k].copy()
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, order


def triangular_solve(upper: Array, rhs: Array) -> Array:
    n, columns = rhs.shape
    x = np.empty_like(rhs)
    for c in range(columns):
        for i in range(n - 1, -1, -1):
            x[i, c] = (rhs[i, c] - upper[i, i + 1 :] @ x[i + 1 :, c]) / upper[i, i]
    return x


def channel_flow(u: Array, force: float, viscosity: float, tolerance: float) -> tuple[Array, int]:
    dt, steps = 0.2 / viscosity, 0
    while True:
        old = u.copy()
        inner = old[1:-1]
        left = np.concatenate((inner[:, -1:], inner[:, :-1]), axis=1)
        right = np.concatenate((inner[:, 1:], inner[:, :1]), axis=1)
        diffusion = viscosity * (old[2:] + old[:-2] + left + right - 4 * inner)
        u[1:-1] = inner + dt * (diffusion - inner * (inner - left) + force)
        u[0, :] = 0
        u[-1, :] = 0
        steps += 1
        if np.abs(u - old).max() < tolerance * np.abs(u).max():
            return u, steps


def mandelbrot(width: int, height: int, limit: int) -> Array:
    c = (np.linspace(-2.0, 0.6, width) + 1j * np.linspace(-1.2, 1.2, height)[:, None]).ravel()
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int32)
    for n in range(limit):
        inside = np.abs(z) <= 2.0
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts.reshape(height, width)


def convolve_windows(image: Array, filters: Array) -> Array:
    size, _, _, count = filters.shape
    rows, columns = image.shape[0] - size + 1, image.shape[1] - size + 1
    out = np.empty((rows, columns, count), dtype=image.dtype)
    for i in range(rows):
        for j in range(columns):
            window = image[i : i + size, j : j + size, :, np.newaxis]
            out[i, j] = np.sum((window * filters).reshape(-1, count), axis=0)
    return out
