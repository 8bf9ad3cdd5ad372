"""Ripples in a pond. It does not use pijit: pijit-inspect trace examples/waves.py"""

import statistics

import numpy as np

SIZE, STEPS = 300, 4000


def curvature(u):
    across = u[1:-1, 2:] + u[1:-1, :-2]
    along = u[2:, 1:-1] + u[:-2, 1:-1]
    return across + along - 4 * u[1:-1, 1:-1]


def advance(u, v):
    v[1:-1, 1:-1] += 0.2 * curvature(u)
    v *= 0.999
    u += v - 0.01 * u * u * u


def energy(u, v):
    slopes = np.diff(u, axis=0)[:, 1:] ** 2 + np.diff(u, axis=1)[1:] ** 2
    return 0.2 * slopes.sum() + (v * v).sum()


def crests(u):
    found = []
    for row in u.tolist():
        threes = zip(row, row[1:], row[2:], strict=False)
        found += [b for a, b, c in threes if a < b > c]
    return found


def main():
    y, x = np.mgrid[-1 : 1 : SIZE * 1j, -1 : 1 : SIZE * 1j]
    u = np.exp(-300 * ((x - 0.3) ** 2 + y**2))
    v, energies = np.zeros_like(u), []
    for step in range(STEPS):
        advance(u, v)
        energies.append(energy(u, v))
        if step % 200 == 199:
            spread = statistics.pstdev(crests(u))
            print(f"step {step + 1}: energy {energies[-1]:.4f}, spread {spread:.5f}")


if __name__ == "__main__":
    main()
