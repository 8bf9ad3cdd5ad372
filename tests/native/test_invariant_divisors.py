"""Many integers that are divided by one number, which becomes a multiplication."""

from itertools import cycle

import numpy as np
import pytest

import pijit
from layouts import REGISTERS
from pijit.native.llvm import registers


def numbers(dtype):
    """Return the ends of the range, the neighbours of each power of two, and random numbers."""
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    near = {sign * (1 << n) + step for n in range(65) for step in (-1, 0, 1) for sign in (1, -1)}
    edges = np.array(sorted(x for x in near if limits.min <= x <= limits.max), dtype)
    drawn = rng.integers(limits.min, limits.max, 201, dtype, endpoint=True)
    return np.concatenate([edges, drawn, drawn >> rng.integers(0, limits.bits, 201).astype(dtype)])


@pytest.mark.parametrize(
    ("dtype", "kind"),
    [
        *zip(["i8", "u8", "i4", "u4", "i2", "u2", "i1", "u1"], cycle(REGISTERS)),
        ("i8", REGISTERS[2]),
    ],
)
def test_every_divisor_gives_numpys_answer(dtype, kind, monkeypatch):
    monkeypatch.setattr(registers, "host", lambda: kind)
    jitted, values = pijit.jit(lambda a, b: (a // b, a % b), fullgraph=True), numbers(dtype)
    with np.errstate(all="ignore"):
        for divisor in map(np.array, values):
            got, expected = jitted(values, divisor), (values // divisor, values % divisor)
            assert all(map(np.array_equal, got, expected)), divisor
    assert (jitted.stats.compiles, jitted.stats.fallbacks) == (1, 0)


@pytest.mark.parametrize(
    ("dtype", "divisors"),
    [
        ("i8", (7, -7, -1, -(2**63), 2**63 - 1)),
        ("u8", (7, 2**64 - 1)),
        ("i2", (-3, -8)),
        ("i1", (-3, -128)),
    ],
)
def test_constant_divisors(dtype, divisors):
    def divide(a):
        return [(a // each, a % each) for each in divisors]

    with np.errstate(all="ignore"):
        values = numbers(dtype)
        np.testing.assert_array_equal(pijit.jit(divide, fullgraph=True)(values), divide(values))


@pytest.mark.parametrize(("divisor", "message"), [(0, "divide by zero"), (-1, "overflow")])
def test_it_warns_as_numpy_does(divisor, message):
    jitted, values = pijit.jit(lambda a, b: a // b), numbers("i8")
    jitted(values, np.array(3))
    with pytest.warns(RuntimeWarning, match=message):
        jitted(values, np.array(divisor))


@pytest.mark.parametrize("dtype", ["i1", "u1"])
def test_every_pair_of_bytes(dtype):
    jitted, values = pijit.jit(lambda a, b: a // b, fullgraph=True), np.arange(256).astype(dtype)
    with np.errstate(all="ignore"):
        for divisor in map(np.array, values):
            assert np.array_equal(jitted(values, divisor), values // divisor), divisor
    assert (jitted.stats.compiles, jitted.stats.fallbacks) == (1, 0)
