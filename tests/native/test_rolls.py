"""Rolls of long rows, which are gathers that read whole vectors, even across the seam."""

import numpy as np
import pytest

import pijit
from layouts import REGISTERS, SEEDS, operand
from pijit.native.llvm import registers
from support import check


def stencil(x, a, b):
    return np.roll(x, a, -1) + np.roll(x, (b, a), (0, -1)) * np.roll(x, b)


def in_place(x, a, b):
    for _ in range(3):
        x[...] = np.roll(x, a, -1)
    rolled = np.roll(x, b, 0)
    x += x
    rolled[..., ::2] += x[..., ::2]
    return rolled


def reduced(x, a, b):
    return (np.roll(x, a, -1) * x).sum(-1), np.roll(x, b, -1).argmax(-1), np.roll(x.T, a, 0).max(0)


def drifting(x, a, b):
    total = np.zeros_like(x)
    for shift in range(-40, 300):
        total += np.roll(x, shift, -1)[..., ::-1] * np.roll(x, 1, -1)
    return total


@pytest.mark.parametrize("seed", SEEDS)
def test_random_roll(seed, monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: REGISTERS[seed // 3 % 4])
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 7, rng.integers(3)), rng.choice([64, 65, 100, 131, 257]))
    shifts = [int(rng.choice([1, -1, 3, -17, 64, shape[-1], 1000])) for _ in range(2)]
    dtype = ("f8", "u1", "f4", "?", "i2")[seed % 5]

    def make():
        own = np.random.default_rng(seed)
        x = operand(own, shape, dtype)
        return [x if seed % 2 else x.copy(), *shifts]

    program = (stencil, in_place, reduced, drifting)[seed % 4]
    backend = "sim" if seed % 12 in (4, 9) else "native"
    assert check(program, make=make, backend=backend, fullgraph=True, exact=True).graphs == 1


def test_the_rolls_of_a_stencil_are_never_stored():
    jitted, x = pijit.jit(stencil), np.random.default_rng(0).random((300, 200))
    np.testing.assert_array_equal(jitted(x, 1, -1), stencil(x, 1, -1))
    kernels = jitted._dispatcher.compiler.entries[0].graph.lowering.fused.kernels
    assert sum(member.stored for each in kernels for member in each.members) == 2  # One is flat.
