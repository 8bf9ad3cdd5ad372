"""Heat spreading over a plate: in-place updates in a loop, and side effects on an object."""

import numpy as np

import pijit


class Plate:
    def __init__(self, size):
        self.temperature = np.zeros((size, size), dtype=np.float32)
        self.temperature[0] = 100
        self.means = []

    @pijit.jit
    def advance(self, sweeps):
        t = self.temperature
        for _ in range(sweeps):
            around = t[:-2, 1:-1] + t[2:, 1:-1] + t[1:-1, :-2] + t[1:-1, 2:]
            t[1:-1, 1:-1] += 0.2 * (around - 4 * t[1:-1, 1:-1])
        self.hottest = t[1:].max()
        self.means.append(t.mean())


if __name__ == "__main__":
    plate = Plate(128)
    for _ in range(4):
        plate.advance(3)
    print(f"hottest inside: {plate.hottest:.2f}, mean: {plate.means[-1]:.3f}")
