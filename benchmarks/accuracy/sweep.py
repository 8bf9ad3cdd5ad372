"""Tries a unary function on all 2**32 values of float32, in pieces that can be resumed."""

import hashlib
import json
import time
from pathlib import Path
from typing import Any

import numpy as np

from accuracy import errors
from accuracy.errors import Worst
from kernels import Array
from pijit.native.builder import Code, Value
from pijit.native.elementwise import apply

BLOCK = 1 << 16
BLOCKS = (1 << 31) // BLOCK
"""Each holds a run of positive floats, and their negatives."""
ODD = (np.cbrt, np.sin, np.tan, np.arcsin, np.arctan, np.sinh, np.tanh, np.arcsinh, np.arctanh)
EVEN = (np.cos, np.cosh)
PERIODIC = (np.sin, np.cos, np.tan)


def _fingerprint(ufunc: np.ufunc) -> str:
    """Progress holds only for the code that it was made with."""
    code = Code({})
    apply(ufunc.__name__, Value(code, "%x", np.dtype(np.float32), 8))
    return hashlib.sha256(repr([code.lines, code.definitions]).encode()).hexdigest()[:16]


def _true_values(ufunc: np.ufunc, x: Array, out: Array) -> None:
    """Saves work by symmetry, and where a monotonic function is the same at both ends of a run."""
    for side, (first, last) in enumerate(ufunc(x[:, [0, -1]], dtype=np.float64)):
        if side and ufunc in ODD + EVEN:
            np.multiply(out[0], -1 if ufunc in ODD else 1, out=out[1])
        elif ufunc not in PERIODIC and np.array_equal(first, last, equal_nan=True):
            out[side] = first
        else:
            ufunc(x[side], out=out[side], dtype=np.float64)


def _worst(actual: Array, true: Array, expected: Array) -> tuple[Any, Any]:
    return errors.ulps(actual, true).max(), errors.steps(actual, expected).max()


class Sweep:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.progress = json.loads(path.read_text("utf-8")) if path.exists() else {}

    def _state(self, ufunc: np.ufunc) -> list[Any]:
        key = f"{ufunc.__name__} {_fingerprint(ufunc)} NumPy {np.__version__}"
        return self.progress.setdefault(key, [0, 0.0, 0.0])

    def result(self, ufunc: np.ufunc) -> Worst | None:
        """None until the sweep is complete."""
        done, *worst = self._state(ufunc)
        return Worst(*worst) if done == BLOCKS else None

    def advance(self, ufunc: np.ufunc, deadline: float) -> None:
        """Goes on until the end, Ctrl-C or a time of ``time.monotonic``, and saves its place."""
        state, function = self._state(ufunc), errors.jitted(ufunc)
        worst = errors.jitted(_worst)  # In NumPy, comparing would take longer than all the rest.
        first = np.arange(BLOCK, dtype=np.uint32) | np.array([[0], [1 << 31]], np.uint32)
        true = np.empty(first.shape)
        try:
            with np.errstate(all="ignore"):
                while state[0] < BLOCKS and time.monotonic() < deadline:
                    x = (first + state[0] * BLOCK).view(np.float32)
                    _true_values(ufunc, x, true)
                    found = map(float, worst(function(x), true, ufunc(x)))
                    state[:] = state[0] + 1, *map(max, state[1:], found)
        finally:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            draft = self.path.with_suffix(".draft")
            draft.write_text(json.dumps(self.progress, indent=1), "utf-8")
            draft.replace(self.path)
