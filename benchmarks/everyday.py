"""Ordinary NumPy programs of many kinds, to show that none runs slower than it does plain.

``EVERYDAY`` maps a name to ``(function, make_args)``, as in ``kernels``. ``"large"`` gives arrays
of some megabytes, ``"medium"`` ones that fit a core's cache, and ``"small"`` odd little shapes.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from kernels import Args, Array, MakeArgs

EVERYDAY: dict[str, tuple[Callable[..., Any], MakeArgs]] = {}
_SIDES = {"small": 19, "medium": 150, "large": 1500}


def _array(spec: str, side: int, rng: np.random.Generator) -> Array:
    """``spec`` is a dtype, sizes that may name ``n``, and an F for Fortran order."""
    dtype, sizes, *order = spec.split()
    shape = [
        int(np.prod([side if factor == "n" else int(factor) for factor in size.split("*")]))
        for size in sizes.split(",")
    ]
    kind = np.dtype(dtype).kind
    values = rng.standard_normal(shape) if kind == "f" else rng.integers(0, 19, shape)
    return np.array(values > 9 if kind == "b" else values, dtype, order="F" if order else "C")


def _add(name: str, function: Callable[..., Any], *specs: str) -> None:
    def make_args(size: str, rng: np.random.Generator) -> Args:
        return tuple(_array(spec, _SIDES[size], rng) for spec in specs)

    EVERYDAY[name] = function, make_args


def correlation(x: Array) -> Array:
    centred = (x - x.mean(axis=0)) / x.std(axis=0)
    return centred.T @ centred / len(x)


def moments(x: Array) -> tuple[Any, ...]:
    z = (x - x.mean()) / x.std()
    return (z**3).mean(), (z**4).mean()


def batch_norm(x: Array) -> Array:
    axes = (0, 2, 3)
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 1e-5)


def cross_entropy(logits: Array, labels: Array) -> Any:
    shifted = logits - logits.max(axis=1, keepdims=True)
    logs = shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))
    return -logs[np.arange(len(labels)), labels].mean()


def logistic_gradient(x: Array, w: Array, y: Array) -> Array:
    return x.T @ (1 / (1 + np.exp(-(x @ w))) - y) / len(y)


def sobel(a: Array) -> Array:
    across = a[:-2, 2:] + 2 * a[1:-1, 2:] + a[2:, 2:] - a[:-2, :-2] - 2 * a[1:-1, :-2] - a[2:, :-2]
    down = a[2:, :-2] + 2 * a[2:, 1:-1] + a[2:, 2:] - a[:-2, :-2] - 2 * a[:-2, 1:-1] - a[:-2, 2:]
    return np.sqrt(across**2 + down**2)


def box_blur(image: Array) -> Array:
    padded = np.pad(image.astype(np.uint16), ((1, 1), (1, 1), (0, 0)))
    rows = padded[:-2] + padded[1:-1] + padded[2:]
    return ((rows[:, :-2] + rows[:, 1:-1] + rows[:, 2:]) // 9).astype(np.uint8)


def life(board: Array) -> Array:
    rows = board + np.roll(board, 1, 0) + np.roll(board, -1, 0)
    around = rows + np.roll(rows, 1, 1) + np.roll(rows, -1, 1) - board
    return ((around == 3) | ((board == 1) & (around == 2))).astype(np.uint8)


def squared_distances(a: Array, b: Array) -> Array:
    return (a**2).sum(1)[:, None] + (b**2).sum(1) - 2 * a @ b.T


def cosines(a: Array) -> Array:
    unit = a / np.linalg.norm(a, axis=1, keepdims=True)
    return unit @ unit.T


def mix_bits(x: Array) -> Array:
    x = (x ^ (x >> 16)) * np.uint32(0x45D9F3B)
    return (x ^ (x >> 16)) % 1000


def histogram(x: Array) -> Array:
    counts = np.zeros(19, np.int64)
    np.add.at(counts, x, 1)
    return counts


def max_pool(x: Array) -> Array:
    rows, columns = len(x) // 2, x.shape[1] // 2
    return x[: 2 * rows, : 2 * columns].reshape(rows, 2, columns, 2).max(axis=(1, 3))


def moving_average(x: Array) -> Array:
    return np.lib.stride_tricks.sliding_window_view(x, 9).mean(axis=-1)


_add("sum", lambda x: x.sum(), "f4 n,n")
_add("sum_rows", lambda x: x.sum(1), "f8 n,n")
_add("sum_columns", lambda x: x.sum(0), "f8 n,n")
_add("sum_narrow_columns", lambda x: x.sum(0), "f4 100*n,7")
_add("sum_short_rows", lambda x: x.sum(1), "f8 100*n,5")
_add("sum_fortran", lambda x: x.sum(1), "f4 n,n F")
_add("max", lambda x: x.max(), "f8 n,n")
_add("max_columns", lambda x: x.max(0), "f4 n,n")
_add("argmax", lambda x: x.argmax(), "f4 n,n")
_add("argmax_rows", lambda x: x.argmax(1), "f8 n,n")
_add("argmin_columns", lambda x: x.argmin(0), "f4 n,n")
_add("argmax_bytes", lambda x: x.argmax(1), "u1 n,n")
_add("dot", lambda x, y: x @ y, "f8 n*n", "f8 n*n")
_add("matrix_vector", lambda a, x: a @ x, "f8 n,n", "f8 n")
_add("vector_matrix", lambda x, a: x @ a, "f4 n", "f4 n,n")
_add("count", lambda m: np.count_nonzero(m), "? n,n")
_add("any_rows", lambda a, b: (a & b).any(1), "? n,n", "? n,n")
_add("all_equal", lambda a, b: (a == b).all(), "i4 n,n", "i4 n,n")
_add("sum_bytes", lambda x: x.sum(), "u1 n,n")
_add("cumsum", lambda x: x.cumsum(), "f8 n*n")
_add("cumsum_columns", lambda x: x.cumsum(0), "f4 n,n")
_add("standardize", lambda x: (x - x.mean(0)) / x.std(0), "f8 10*n,50")
_add("min_max_scale", lambda x: (x - x.min()) / (x.max() - x.min()), "f4 n,n")
_add("correlation", correlation, "f8 4*n,100")
_add("moments", moments, "f8 n*100")
_add("batch_norm", batch_norm, "f4 n,16,10,10")
_add("cross_entropy", cross_entropy, "f4 10*n,100", "i8 10*n")
_add("logistic_gradient", logistic_gradient, "f8 20*n,50", "f8 50", "f8 20*n")
_add("sobel", sobel, "f4 n,n")
_add("box_blur", box_blur, "u1 n,n,3")
_add("grey", lambda image, weights: image @ weights, "f4 n,n,3", "f4 3")
_add("white_balance", lambda image, gains: image * gains, "f4 n,n,3", "f4 3")
_add("channel_means", lambda image: image.mean((0, 1)), "u1 n,n,3")
_add("channels_first", lambda x: np.ascontiguousarray(x.transpose(2, 0, 1)), "u1 n,n,3")
_add("flip", lambda x: x[::-1, ::-1].copy(), "f4 n,n")
_add("max_pool", max_pool, "f4 n,n")
_add("moving_average", moving_average, "f8 n*100")
_add("life", life, "u1 n,n")
_add("distances", lambda a: np.sqrt(((a[:, None] - a) ** 2).sum(-1)), "f8 n,3")
_add("squared_distances", squared_distances, "f4 n,64", "f4 n,64")
_add("cosines", cosines, "f4 n,100")
_add("transpose", lambda x: x.T.copy(), "f8 n,n")
_add("symmetrize", lambda x: x + x.T, "f4 n,n")
_add("mixed_orders", lambda a, b: a * b, "f8 n,n", "f8 n,n F")
_add("copy", lambda x: x.copy(), "u1 n,n")
_add("add_bytes", lambda a, b: a + b, "u1 n,n", "u1 n,n")
_add("compare", lambda x: x > 0, "f4 n,n")
_add("logic", lambda a, b: a & ~b, "? n,n", "? n,n")
_add("mix_bits", mix_bits, "u4 n*n")
_add("divide_integers", lambda x: x // 7, "i8 n*n")
_add("concatenate", lambda a, b: np.concatenate([a, b], 1), "f4 n,n", "f4 n,n")
_add("stack_last", lambda a, b: np.stack([a, b, a], -1), "f4 n*100", "f4 n*100")
_add("lookup", lambda table, x: table[x], "f4 19", "i8 n*n")
_add("take_rows", lambda table, x: table[x], "f4 19,128", "i8 10*n")
_add("select", lambda x: x[x > 0], "f8 n*n")
_add("histogram", histogram, "i8 n*100")
_add("outer", lambda a, b: np.outer(a, b), "f8 n", "f8 n")
_add("einsum_rows", lambda a, b: np.einsum("ij,ij->i", a, b), "f4 n,n", "f4 n,n")
_add("einsum_batch", lambda a, b: np.einsum("bij,bjk->bik", a, b), "f8 n,12,12", "f8 n,12,12")
_add("rotate_points", lambda points, turn: points @ turn.T, "f8 100*n,3", "f8 3,3")
_add("integer_product", lambda a, b: a @ b, "i8 n,40", "i8 40,40")
