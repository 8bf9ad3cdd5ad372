"""The accuracy and the speed of the native math functions, as docs/performance.md has them.

Fails if any result is more than 4 ulp from the true value or from NumPy's.
"""

import argparse
import math
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from accuracy import errors, samples
from accuracy.errors import Worst
from accuracy.sweep import Sweep
from speed import tables, timing

FUNCTIONS = {ufunc.__name__: ufunc for ufunc in errors.UNARY + errors.BINARY}
DTYPES = (np.float32, np.float64)
ALLOWED = 4
BATCH = 500_000


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help="default: all")
    parser.add_argument("--samples", type=int, default=4_000_000, help="for each dtype")
    parser.add_argument("--speed", action="store_true", help="time them instead, on one thread")
    parser.add_argument("--sweep", action="store_true", help="try every float32 in the unary ones")
    parser.add_argument("--seconds", type=float, default=math.inf, help="then pause the sweep")
    parser.add_argument("--progress", type=Path, default=Path("build/sweep.json"), metavar="FILE")
    options = parser.parse_args()
    if unknown := [name for name in options.functions if name not in FUNCTIONS]:
        parser.error(f"unknown function {unknown[0]!r}: choose from {', '.join(FUNCTIONS)}")
    if options.samples < 1:
        parser.error("--samples must be at least 1")
    return options


def sampled(ufunc: np.ufunc, dtype: Any, count: int) -> Worst:
    batches = (
        errors.measure(ufunc, *samples.operands(ufunc, dtype, min(BATCH, count - start), start))
        for start in range(0, count, BATCH)
    )
    return Worst(*map(max, zip(*batches, strict=True)))


def report_accuracy(ufuncs: list[np.ufunc], count: int, sweep: Sweep | None) -> None:
    if np.finfo(np.longdouble).nmant <= np.finfo(np.float64).nmant:
        sys.exit("long double is no wider than float64 here, so it cannot give true values")
    tables.header(
        "Worst error in ulp", "function", "float32", "from NumPy", "float64", "from NumPy"
    )
    largest = 0.0
    for ufunc in ufuncs:
        swept = sweep.result(ufunc) if sweep and ufunc.nin == 1 else None
        both = swept or sampled(ufunc, np.float32, count), sampled(ufunc, np.float64, count)
        tables.row(ufunc.__name__, *(f"{w.from_true:.2f} | {w.from_numpy:.0f}" for w in both))
        largest = max(largest, *both[0], *both[1])
    if largest > ALLOWED:
        sys.exit(f"an error of {largest:.2f} ulp is more than {ALLOWED}")


def speed_cells(ufunc: np.ufunc, dtype: Any, count: int = 1 << 16) -> str:
    low, high = {"arccosh": (1, 10), "arcsin": (-1, 1), "arccos": (-1, 1), "arctanh": (-1, 1)}.get(
        ufunc.__name__, (0.01, 10)
    )
    args = tuple(np.random.default_rng(0).uniform(low, high, (ufunc.nin, count)).astype(dtype))
    trials = [timing.trial(each, lambda: args) for each in (ufunc, errors.jitted(ufunc))]
    theirs, ours = np.median([[run() for run in trials] for _ in range(41)], axis=0)
    return f"{ours / count * 1e9:.1f} | {tables.times(theirs / ours)}"


def main() -> None:
    options = _parse()
    os.environ.update(PIJIT_NUM_THREADS="1", PIJIT_STRICT="1")
    ufuncs = [FUNCTIONS[name] for name in options.functions or FUNCTIONS]
    if options.speed:
        columns = ("float32, ns", "over NumPy", "float64, ns", "over NumPy")
        tables.header("Speed on one thread", "function", *columns)
        for ufunc in ufuncs:
            tables.row(ufunc.__name__, *(speed_cells(ufunc, dtype) for dtype in DTYPES))
        return
    sweep = Sweep(options.progress) if options.sweep else None
    deadline = time.monotonic() + options.seconds
    for ufunc in ufuncs:
        if sweep and ufunc.nin == 1 and not sweep.result(ufunc):
            sweep.advance(ufunc, deadline)
            if not sweep.result(ufunc):
                sys.exit(f"paused in {ufunc.__name__}: run the same command to go on")
    report_accuracy(ufuncs, options.samples, sweep)


if __name__ == "__main__":
    main()
