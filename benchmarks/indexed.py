"""Programs that scatter, select by a mask, or keep running totals.

``INDEXED`` maps a name to ``(function, make_args)``, as in ``kernels``.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernels import Args, Array, MakeArgs

INDEXED: dict[str, tuple[Callable[..., Any], MakeArgs]] = {}
_LENGTHS = {"small": 1201, "large": 1_000_000}


def _program(make: Callable[[int, np.random.Generator], Args]) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        INDEXED[function.__name__] = function, lambda size, rng: make(_LENGTHS[size], rng)
        return function

    return register


def _vector(n: int, rng: np.random.Generator) -> Args:
    return (rng.standard_normal(n),)


def _matrix(n: int, rng: np.random.Generator) -> Args:
    return (rng.standard_normal((n // 500, 500), np.float32),)


def _binned(n: int, rng: np.random.Generator) -> Args:
    return np.zeros(1000), rng.integers(0, 1000, n), rng.standard_normal(n)


def _masked(share: float) -> Callable[[int, np.random.Generator], Args]:
    return lambda n, rng: (rng.standard_normal(n), rng.random(n) < share)


@_program(_binned)
def add_at(totals: Array, bins: Array, values: Array) -> None:
    np.add.at(totals, bins, values)


@_program(_binned)
def maximum_at(largest: Array, bins: Array, values: Array) -> None:
    np.maximum.at(largest, bins, values)


@_program(lambda n, rng: (np.zeros(256, np.int64), rng.integers(0, 256, n)))
def count_at(counts: Array, bins: Array) -> None:
    np.add.at(counts, bins, 1)


@_program(
    lambda n, rng: (np.zeros((99, 50)), rng.integers(0, 99, n // 50), rng.random((n // 50, 50)))
)
def add_rows_at(table: Array, rows: Array, updates: Array) -> None:
    np.add.at(table, rows, updates)


@_program(lambda n, rng: (rng.integers(0, 1000, n),))
def bincount(bins: Array) -> Array:
    return np.bincount(bins)


@_program(lambda n, rng: _binned(n, rng)[1:])
def weighted_bincount(bins: Array, weights: Array) -> Array:
    return np.bincount(bins, weights)


@_program(lambda n, rng: (np.zeros(n), rng.permutation(n), rng.standard_normal(n)))
def assign_at(target: Array, places: Array, values: Array) -> None:
    target[places] = values


@_program(_binned)
def gather(table: Array, places: Array, _: Array) -> Array:
    return table[places]


@_program(_vector)
def select_half(x: Array) -> Array:
    return x[x > 0]


@_program(_masked(0.002))
def select_few(x: Array, mask: Array) -> Array:
    return x[mask]


@_program(_masked(0.998))
def select_most(x: Array, mask: Array) -> Array:
    return x[mask]


@_program(_matrix)
def select_rows(a: Array) -> Array:
    return a[a[:, 0] > 0]


@_program(_matrix)
def select_columns(a: Array) -> Array:
    return a[:, a[0] > 0]


@_program(_masked(0.5))
def nonzero_half(_: Array, mask: Array) -> Array:
    return np.flatnonzero(mask)


@_program(_masked(0.002))
def nonzero_few(_: Array, mask: Array) -> Array:
    return np.flatnonzero(mask)


@_program(_matrix)
def nonzero_2d(a: Array) -> tuple[Array, ...]:
    return np.nonzero(a > 1)


@_program(lambda n, rng: (*(pair := _masked(0.5)(n, rng)), rng.random(pair[1].sum())))
def place_half(x: Array, mask: Array, values: Array) -> None:
    x[mask] = values


@_program(_masked(0.002))
def clear_few(x: Array, mask: Array) -> None:
    x[mask] = 0


@_program(_vector)
def cumsum(x: Array) -> Array:
    return np.cumsum(x)


@_program(lambda n, rng: (rng.integers(0, 9, n, np.int32),))
def cumsum_integers(x: Array) -> Array:
    return np.cumsum(x)


@_program(_vector)
def running_maximum(x: Array) -> Array:
    return np.maximum.accumulate(x)


@_program(_matrix)
def cumsum_down(a: Array) -> Array:
    return np.cumsum(a, axis=0)


@_program(_matrix)
def cumsum_across(a: Array) -> Array:
    return np.cumsum(a, axis=1)


@_program(lambda n, rng: (rng.integers(0, 1 << 60, n),))
def xor_of_all(x: Array) -> Any:
    return np.bitwise_xor.reduce(x)
