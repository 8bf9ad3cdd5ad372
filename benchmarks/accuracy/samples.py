"""Operands that cover a math function's whole range, and crowd where it is hard to get right."""

from typing import Any

import numpy as np

from kernels import Array


def special_values(dtype: Any) -> Array:
    info = np.finfo(dtype)
    logs = np.log([info.max, info.tiny, info.smallest_subnormal], dtype=np.float64)
    landmarks = [
        0,
        0.5,
        1,
        2,
        3,
        10,
        np.pi / 2,
        np.pi,
        2**-0.5,
        info.eps,
        1 / info.eps,
        2 / info.eps,
    ]
    landmarks += [info.tiny, info.max, np.inf, *logs, *logs + np.log(2), *logs / np.log(2)]
    exact = np.array(landmarks, dtype)
    with np.errstate(over="ignore"):
        around = np.concatenate([exact, np.nextafter(exact, np.inf), np.nextafter(exact, -np.inf)])
    return np.concatenate([around, -around, [dtype(np.nan)]])


def _kinds(dtype: Any, count: int, rng: np.random.Generator) -> list[Array]:
    info, signs = np.finfo(dtype), rng.choice([-1, 1], count)
    patterns = rng.integers(0, 256, count * info.bits // 8, np.uint8).view(dtype)
    nearby = rng.choice([-1, 1], count) * 2.0 ** rng.uniform(-info.nmant, 0, count)
    kinds = [
        np.where(np.isnan(patterns), 0, patterns),  # C libraries differ on signalling NaNs.
        *(rng.uniform(-reach, reach, count) for reach in (1, 4, 40, 1.1 * info.maxexp)),
        signs * 2.0 ** rng.uniform(-60, 60, count),
        signs * (1 + nearby),
        np.rint(signs * 2.0 ** rng.uniform(0, 50, count)) * (np.pi / 2),
        signs * rng.integers(0, 40, count),
        signs * 2.0 ** rng.uniform(info.minexp - info.nmant, info.minexp + 4, count),
    ]
    return [kind.astype(dtype) for kind in kinds]


def operands(ufunc: np.ufunc, dtype: Any, count: int, seed: int = 0) -> list[Array]:
    """About ``count`` random ones, after every combination of the special values."""
    rng, special = np.random.default_rng(seed), special_values(dtype)
    if ufunc.nin == 1:
        return [np.concatenate([special, *_kinds(dtype, count // 10, rng)])]
    firsts, seconds = (_kinds(dtype, count // 150, rng) for _ in range(2))
    pairs = [[grid.ravel() for grid in np.meshgrid(special, special)]]
    pairs += [[first, second] for first in firsts for second in seconds]
    with np.errstate(all="ignore"):
        for x in _kinds(dtype, count // 30, rng):
            if ufunc is np.power:  # Results of every size, where the logarithm's error counts most.
                exponents = rng.uniform(-1.05, 1.05, len(x)) * np.finfo(dtype).maxexp
                pairs.append([np.abs(x), (exponents / np.log2(np.abs(x))).astype(dtype)])
            else:  # Sizes that are alike, and quotients that are nearly whole.
                ratios = rng.choice([1, 2, 3, 1000], len(x)) * rng.choice([1, 0.37, 0.93], len(x))
                pairs.append([(x * ratios).astype(dtype), x])
    return [np.concatenate(side) for side in zip(*pairs, strict=True)]
