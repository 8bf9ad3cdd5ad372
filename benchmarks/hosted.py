"""Programs of host ops and of complex arithmetic, and chains whose peak memory is of interest.

``HOSTED`` and ``CHAINS`` map a name to ``(function, make_args)``, as in ``kernels``. The loops work
on small arrays, so that most of NumPy's time is the cost of a call.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernels import Array, MakeArgs

Suite = dict[str, tuple[Callable[..., Any], MakeArgs]]
HOSTED: Suite = {}
CHAINS: Suite = {}
TRIPS = 500


def _program(*shapes: tuple[int, ...], dtype: type = float, suite: Suite = HOSTED) -> Any:
    """Register a function of random arrays. Their small size has at most 9 along each axis."""

    def make(size: str, rng: np.random.Generator) -> tuple[Array, ...]:
        sizes = [shape if size == "large" else tuple(min(n, 9) for n in shape) for shape in shapes]
        if dtype is complex:
            return tuple(rng.random(each) + 1j * rng.random(each) for each in sizes)
        return tuple(rng.random(each) for each in sizes)

    def register(function: Any) -> Any:
        suite[function.__name__] = function, make
        return function

    return register


def _loop(name: str, step: Callable[[Array], Any], *shape: int) -> None:
    """Register a loop of one host op, with an addition before it and another after."""

    def run(x: Array) -> Any:
        total = step(x) * 0
        for trip in range(TRIPS):
            total = total + step(x + trip * 1e-3)
        return total

    run.__name__ = f"{name}_loop"
    _program(shape)(run)


_GRID, _EYE = np.linspace(0, 1, 50), 4 * np.eye(4)
_loop("sort", np.sort, 32)
_loop("argsort", np.argsort, 32)
_loop("partition", lambda x: np.partition(x, 3), 32)
_loop("median", np.median, 32)
_loop("percentile", lambda x: np.percentile(x, 90), 32)
_loop("unique", lambda x: np.unique(x).sum(), 32)
_loop("solve", lambda a: np.linalg.solve(a + _EYE, a[0]), 4, 4)
_loop("inv", lambda a: np.linalg.inv(a + _EYE), 4, 4)
_loop("det", np.linalg.det, 4, 4)
_loop("cholesky", lambda a: np.linalg.cholesky(a + _EYE), 4, 4)
_loop("eigh", lambda a: np.linalg.eigh(a)[0], 4, 4)
_loop("interp", lambda x: np.interp(x, _GRID, _GRID), 16)
_loop("histogram", lambda x: np.histogram(x, 8)[0], 64)
_loop("searchsorted", lambda x: np.searchsorted(_GRID, x), 16)
_loop("digitize", lambda x: np.digitize(x, _GRID), 16)
_loop("fft", np.fft.fft, 64)
_loop("complex_sqrt", lambda x: np.sqrt(x + 1j), 16)


@_program((2000, 500))
def sort_rows(a: Array) -> Array:
    return np.sort(a)


@_program((20000, 4, 4))
def inv_of_many(a: Array) -> Array:
    return np.linalg.inv(a + _EYE)


@_program((1_000_000,))
def interp_of_many(x: Array) -> Array:
    return np.interp(x, _GRID, _GRID)


@_program((1_000_000,))
def histogram_of_many(x: Array) -> Array:
    return np.histogram(x, 100)[0]


@_program((512, 512), (512, 512))
def filter_2d(image: Array, gain: Array) -> Array:
    return np.fft.ifft2(np.fft.fft2(image) * gain).real


@_program((512, 512))
def real_filter_2d(image: Array) -> Array:
    return np.fft.irfft2(np.fft.rfft2(image) * 0.5)


@_program((1 << 18,), dtype=complex)
def long_fft(z: Array) -> Array:
    return np.fft.fft(z)


@_program((8192,), (8192,), dtype=complex)
def complex_sum(z: Array, w: Array) -> Array:
    return z + w


@_program((8192,), (8192,), dtype=complex)
def complex_product(z: Array, w: Array) -> Array:
    return z * w


@_program((8192,), (8192,), dtype=complex)
def complex_quotient(z: Array, w: Array) -> Array:
    return z / w


@_program((8192,), dtype=complex)
def complex_abs(z: Array) -> Array:
    return np.abs(z)


@_program((8192,), dtype=complex)
def complex_scaling(z: Array) -> Array:
    return z * 0.5


@_program((8192,), dtype=complex)
def complex_conjugate(z: Array) -> Array:
    return z.conj()


@_program((8192,), dtype=complex)
def complex_total(z: Array) -> Any:
    return z.sum()


@_program((4096,), (4096,), dtype=complex)
def complex_rotation_loop(z: Array, w: Array) -> Array:
    for _ in range(TRIPS):
        z = z * w * 0.5 + w
    return z


@_program((1024, 1024), dtype=complex, suite=CHAINS)
def fft_chain(z: Array) -> Array:
    return np.fft.ifft(np.fft.fft(np.fft.ifft(np.fft.fft(z))))


@_program((1024, 1024), suite=CHAINS)
def filter_chain(x: Array) -> Array:
    for _ in range(3):
        x = np.fft.ifft2(np.fft.fft2(x) * 0.5).real
    return x


@_program((2_000_000,), suite=CHAINS)
def cumsum_chain(x: Array) -> Array:
    return np.cumsum(np.cumsum(np.cumsum(np.cumsum(x))))


@_program((2_000_000,), suite=CHAINS)
def host_op_chain(x: Array) -> Array:
    return np.ediff1d(np.ediff1d(np.ediff1d(np.ediff1d(x))))
