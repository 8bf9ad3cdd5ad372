"""Checks go ahead of large gathers, so that those fuse."""

import numpy as np
import pytest

import pijit
from support import assert_same, outcome

RNG = np.random.default_rng(0)
TABLE, (ROWS, COLUMNS) = RNG.random((40, 40)), RNG.integers(0, 30, (2, 2000))


def corners(a, i, j):
    return a[i, j] + a[i, j + 1] * a[i + 1, j] - a[i + 1, j + 1]


def in_a_loop(a, i, j):
    total = np.zeros(len(i))
    for trip in range(50):
        k = (i + trip) % 7 + j
        total = total * 0.5 + a[0][k] * a[1][k + 1]
    return total


def many_neighbours(a, i, j):
    row = a[0]
    return row[i + 1] + row[i + 2] + row[i + 3] + row[i + 4] + row[i + 5] + row[i + 6]


def one_after_another(a, i, j):
    return a[0][j[i]] + 1


def gathering_kernels(jitted):
    kernels = jitted._dispatcher.compiler.entries[0].graph.lowering.fused.kernels
    counts = (sum(x.node.op.name == "gather" for x in each.members) for each in kernels)
    return list(filter(None, counts))


@pytest.mark.parametrize(
    ("function", "gathers"),
    [(corners, [4]), (in_a_loop, [2]), (many_neighbours, [3, 3]), (one_after_another, [1, 1])],
)
def test_gathers_share_a_kernel_while_few_indices_must_be_held(function, gathers):
    jitted = pijit.jit(function, fullgraph=True)
    assert_same(jitted(TABLE, ROWS, COLUMNS), function(TABLE, ROWS, COLUMNS), exact=True)
    assert gathering_kernels(jitted) == gathers and not jitted.stats.fallbacks


@pytest.mark.parametrize("function", [corners, in_a_loop])
def test_an_index_that_only_a_later_gather_overruns_is_numpys_error(function):
    columns = np.append(COLUMNS[1:], 39)
    expected = outcome(function, [TABLE, ROWS, columns])
    assert "IndexError" in repr(expected)
    assert_same(outcome(pijit.jit(function), [TABLE, ROWS, columns]), expected)
