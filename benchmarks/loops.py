"""Loop-heavy programs, written as a scientist would write them in NumPy.

``PROGRAMS`` maps a name to ``(function, make_args)``, as in ``kernels``. ``"large"`` is 20 to
500 ms of work in NumPy, and stays fixed so that figures can be compared. Several programs update
their arguments, so give each call its own.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernels import Args, Array, MakeArgs


def lu_decompose(a: Array) -> tuple[Array, Array]:
    """Doolittle's factors in place, with partial pivoting."""
    n = a.shape[0]
    order = np.arange(n)
    for k in range(n - 1):
        pivot = k + np.argmax(np.abs(a[k:, k]))
        if pivot != k:
            a[[k, pivot]] = a[[pivot, k]]
            order[k], order[pivot] = order[pivot], order[k]
        a[k + 1 :, k] /= a[k, k]
        a[k + 1 :, k + 1 :] -= np.outer(a[k + 1 :, k], a[k, k + 1 :])
    return a, order


def cholesky(a: Array) -> Array:
    """The lower factor, one element at a time."""
    n = len(a)
    lower = np.zeros_like(a)
    for i in range(n):
        for j in range(i):
            lower[i, j] = (a[i, j] - np.dot(lower[i, :j], lower[j, :j])) / lower[j, j]
        lower[i, i] = np.sqrt(a[i, i] - np.sum(lower[i, :i] ** 2))
    return lower


def triangular_solve(upper: Array, rhs: Array) -> Array:
    """Back substitution for each column of the right-hand side."""
    n, columns = rhs.shape
    x = np.empty_like(rhs)
    for c in range(columns):
        for i in reversed(range(n)):
            x[i, c] = (rhs[i, c] - upper[i, i + 1 :] @ x[i + 1 :, c]) / upper[i, i]
    return x


def gauss_seidel(u: Array, source: Array, sweeps: int) -> float:
    """Poisson's equation, point by point in place. Gives the last sweep's largest change."""
    rows, columns = u.shape
    change = 0.0
    for _ in range(sweeps):
        change = 0.0
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                new = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - source[i, j])
                change = max(change, abs(new - u[i, j]))
                u[i, j] = new
    return change


def edit_distance(first: Array, second: Array) -> Any:
    """Levenshtein's table."""
    table = np.zeros((len(first) + 1, len(second) + 1), dtype=np.int64)
    table[:, 0] = np.arange(len(first) + 1)
    table[0, :] = np.arange(len(second) + 1)
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            cost = 0 if a == b else 1
            table[i, j] = min(table[i - 1, j] + 1, table[i, j - 1] + 1, table[i - 1, j - 1] + cost)
    return table[-1, -1]


def csr_product(indptr: Array, indices: Array, values: Array, x: Array) -> Array:
    """A sparse matrix times a vector. Some rows are empty."""
    y = np.zeros(len(indptr) - 1)
    for row in range(len(y)):
        start, stop = indptr[row], indptr[row + 1]
        y[row] = np.sum(values[start:stop] * x[indices[start:stop]])
    return y


def channel_flow(u: Array, force: float, viscosity: float, tolerance: float) -> tuple[Array, int]:
    """A forced viscous flow between two walls, stepped until it stops changing."""
    dt, steps = 0.2 / viscosity, 0
    while True:
        old = u.copy()
        inner = old[1:-1]
        left, right = np.roll(inner, 1, axis=1), np.roll(inner, -1, axis=1)
        diffusion = viscosity * (old[2:] + old[:-2] + left + right - 4 * inner)
        u[1:-1] = inner + dt * (diffusion - inner * (inner - left) + force)
        u[0, :] = 0
        u[-1, :] = 0
        steps += 1
        if np.abs(u - old).max() < tolerance * np.abs(u).max():
            return u, steps


def mandelbrot(width: int, height: int, limit: int) -> Array:
    """Escape times, updating only the points that are still inside."""
    c = np.linspace(-2.0, 0.6, width) + 1j * np.linspace(-1.2, 1.2, height)[:, None]
    z = np.zeros_like(c)
    counts = np.zeros(c.shape, dtype=np.int32)
    for n in range(limit):
        inside = np.abs(z) <= 2.0
        counts[inside] = n
        z[inside] = z[inside] ** 2 + c[inside]
    return counts


def convolve_windows(image: Array, filters: Array) -> Array:
    """Each output pixel is one window of the image against all the filters."""
    size, _, _, count = filters.shape
    rows, columns = image.shape[0] - size + 1, image.shape[1] - size + 1
    out = np.empty((rows, columns, count), dtype=image.dtype)
    for i in range(rows):
        for j in range(columns):
            window = image[i : i + size, j : j + size, :, np.newaxis]
            out[i, j] = np.sum(window * filters, axis=(0, 1, 2))
    return out


def crc32(data: Array) -> int:
    """The checksum of zlib and PNG, bit by bit."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= int(byte)
        for _ in range(8):
            if crc & 1:
                crc = (crc >> 1) ^ 0xEDB88320
            else:
                crc >>= 1
    return crc ^ 0xFFFFFFFF


def heat_double_buffer(u: Array, steps: int) -> Array:
    """Explicit diffusion along a rod, between two buffers that trade places."""
    scratch = u.copy()
    for _ in range(steps):
        scratch[1:-1] = u[1:-1] + 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])
        u, scratch = scratch, u
    return u


def conjugate_gradient(a: Array, b: Array, tolerance: float) -> tuple[Array, int]:
    """Solves a positive definite system, and gives the number of steps too."""
    x = np.zeros_like(b)
    residual = b - a @ x
    direction = residual.copy()
    size = residual @ residual
    for step in range(len(b) * 10):
        moved = a @ direction
        length = size / (direction @ moved)
        x += length * direction
        residual = residual - length * moved
        new_size = residual @ residual
        if np.sqrt(new_size) < tolerance:
            return x, step + 1
        direction = residual + (new_size / size) * direction
        size = new_size
    return x, -1


def _pick(size: str, small: int, large: int) -> int:
    return {"small": small, "large": large}[size]


def _positive_definite(n: int, rng: np.random.Generator) -> Array:
    factor = rng.standard_normal((n, n))
    return factor @ factor.T + n * np.eye(n)


def _solve_args(size: str, rng: np.random.Generator) -> Args:
    n = _pick(size, 9, 600)
    upper = np.triu(rng.standard_normal((n, n))) + n * np.eye(n)
    return upper, rng.standard_normal((n, _pick(size, 5, 40)))


def _seidel_args(size: str, rng: np.random.Generator) -> Args:
    n = _pick(size, 8, 100)
    return rng.random((n, n + 1)), 0.01 * rng.standard_normal((n, n + 1)), _pick(size, 5, 10)


def _csr_args(size: str, rng: np.random.Generator) -> Args:
    n = _pick(size, 23, 20_000)
    indptr = np.concatenate([[0], np.cumsum(rng.integers(0, _pick(size, 5, 40), n))])
    indices = rng.integers(0, n, indptr[-1]).astype(np.int32)
    return indptr.astype(np.int32), indices, rng.standard_normal(indptr[-1]), rng.random(n)


def _flow_args(size: str, rng: np.random.Generator) -> Args:
    start = 0.01 * rng.random((_pick(size, 6, 41), _pick(size, 7, 64)))
    return start, 1e-4, 0.5, 10.0 ** -_pick(size, 2, 4)


def _window_args(size: str, rng: np.random.Generator) -> Args:
    n, channels, count = _pick(size, 9, 96), _pick(size, 2, 8), _pick(size, 3, 16)
    shapes = (n, n + 1, channels), (3, 3, channels, count)
    return tuple(rng.standard_normal(shape, np.float32) for shape in shapes)


def _gradient_args(size: str, rng: np.random.Generator) -> Args:
    n = _pick(size, 11, 700)
    chain = 2.0 * np.eye(n) - np.eye(n, k=1) - np.eye(n, k=-1)
    return chain, rng.standard_normal(n), 1e-8


def _sequences(size: str, rng: np.random.Generator) -> Args:
    return tuple(rng.integers(0, 4, _pick(size, 9, 300) + more, np.uint8) for more in (0, 2))


PROGRAMS: dict[str, tuple[Callable[..., Any], MakeArgs]] = {
    "lu_decompose": (
        lu_decompose,
        lambda size, rng: (rng.standard_normal((_pick(size, 9, 500),) * 2),),
    ),
    "cholesky": (cholesky, lambda size, rng: (_positive_definite(_pick(size, 9, 300), rng),)),
    "triangular_solve": (triangular_solve, _solve_args),
    "gauss_seidel": (gauss_seidel, _seidel_args),
    "edit_distance": (edit_distance, _sequences),
    "csr_product": (csr_product, _csr_args),
    "channel_flow": (channel_flow, _flow_args),
    "mandelbrot": (
        mandelbrot,
        lambda size, _: (_pick(size, 13, 500), _pick(size, 11, 400), _pick(size, 9, 80)),
    ),
    "convolve_windows": (convolve_windows, _window_args),
    "crc32": (crc32, lambda size, rng: (rng.integers(0, 256, _pick(size, 7, 100_000), np.uint8),)),
    "heat_double_buffer": (
        heat_double_buffer,
        lambda size, rng: (rng.random(_pick(size, 19, 4000)), _pick(size, 7, 5001)),
    ),
    "conjugate_gradient": (conjugate_gradient, _gradient_args),
}
