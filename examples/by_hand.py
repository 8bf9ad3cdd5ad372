"""A graph built with the Emitter: power iteration, for a matrix of any size."""

import numpy as np

import pijit
from pijit.emitter import Emitter


def normalized(e, x):
    return x / e.sqrt(e.reduce_sum(e.square(x)))


def build():
    e = Emitter("power_iteration")
    matrix = e.input("matrix", np.float64, ("n", "n"))
    tolerance = e.input("tolerance", np.float64)

    def goes_on(e, vector, change, steps):
        return e.logical_and(e.greater(change, tolerance), e.less(steps, 1000))

    def step(e, vector, change, steps):
        following = normalized(e, matrix @ vector)
        return following, e.np.max(e.abs(following - vector)), steps + 1

    start = normalized(e, e.fill(matrix.shape[:1], 1.0))
    vector, _, steps = e.while_loop(goes_on, step, (start, np.inf, 0))
    return pijit.compile(e, (vector @ matrix @ vector, steps))


if __name__ == "__main__":
    largest_eigenvalue = build()
    for size in (8, 50):
        samples = np.random.default_rng(size).random((size, size))
        matrix = samples + samples.T
        value, steps = largest_eigenvalue(matrix, 1e-9)
        exact = np.linalg.eigvalsh(matrix)[-1]
        print(f"n={size}: {value:.6f} after {steps} steps, and NumPy finds {exact:.6f}")
