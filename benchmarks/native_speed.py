"""The native backend against NumPy on the twelve workloads, as ratios in one run.

Usage: python benchmarks/native_speed.py [--loops | WORKLOAD ...]

``--loops`` runs the twelve loop-heavy programs instead.
"""

import copy
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

import pijit
from kernels import IN_PLACE, WORKLOADS
from loops import PROGRAMS

ROUNDS = 3
CALLS = 9
PAUSE = 0.2
"""Seconds between turns, for OpenBLAS's workers to stop spinning."""


def median_seconds(function: Callable[..., Any], args: tuple[Any, ...], is_spent: bool) -> float:
    """With ``is_spent``, each call gets new arguments: a solver has no work on a solved problem."""
    time.sleep(PAUSE)
    times = []
    for _ in range(CALLS):
        given = copy.deepcopy(args) if is_spent else args
        start = time.perf_counter()
        function(*given)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def results(name: str, function: Callable[..., Any], args: tuple[Any, ...]) -> tuple[Any, ...]:
    args = copy.deepcopy(args)
    result = function(*args)
    return args if name in IN_PLACE else result if isinstance(result, tuple) else (result,)


def measure(name: str) -> float:
    plain, make_args = (WORKLOADS | PROGRAMS)[name]
    args = make_args("large", np.random.default_rng(0))
    jitted = pijit.jit(plain, fullgraph=True)
    for actual, expected in zip(*(results(name, f, args) for f in (jitted, plain)), strict=True):
        np.testing.assert_allclose(actual, expected, 0, 1e-4 * np.abs(expected).max())
    turns = [
        [
            median_seconds(function, copy.deepcopy(args), name in PROGRAMS)
            for function in (plain, jitted)
        ]
        for _ in range(ROUNDS)
    ]
    numpy_time, pijit_time = map(statistics.median, zip(*turns, strict=True))
    ratio = statistics.median(theirs / ours for theirs, ours in turns)
    print(
        f"| {name} | {numpy_time * 1e3:.1f} | {pijit_time * 1e3:.1f} | {ratio:.1f}x |", flush=True
    )
    return ratio


def main() -> None:
    names = list(PROGRAMS) if sys.argv[1:] == ["--loops"] else sys.argv[1:] or list(WORKLOADS)
    known = WORKLOADS | PROGRAMS
    if unknown := [name for name in names if name not in known]:
        sys.exit(f"unknown workload {unknown[0]}: choose from {', '.join(known)}")
    print("| workload | NumPy, ms | pijit, ms | speed-up |\n|---|---|---|---|")
    ratios = [measure(name) for name in names]
    print(f"| geometric mean | | | {statistics.geometric_mean(ratios):.1f}x |")


if __name__ == "__main__":
    main()
