"""One graph with three kinds of loop: counted, ended by the data, and over single elements."""

import numpy as np

import pijit


@pijit.jit
def settle(u, weights):
    for _ in range(6):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
    while u.max() > 0.9:
        u *= 0.7
    moment = 0.0
    for i in range(20):
        moment += u[i, 0] * i
    return np.sort(np.tanh(u @ weights + 1), axis=0), moment


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    ranked, moment = settle(2 * rng.random((80, 64), np.float32), rng.random((64, 32), np.float32))
    print(f"lowest response: {ranked[0].min():.3f}, moment: {moment:.2f}")
