"""A host op on arrays that a loop never changes runs once, before the loop."""

import ast

import numpy as np
import pytest

import pijit
from pijit.auto.estimates import Reader
from pijit.ir import ops

POINTS = np.random.default_rng(0).normal(size=(40, 3))
COVARIANCE = np.cov(POINTS.T)


def distances(points, covariance):
    found = np.zeros(len(points))
    for i, point in enumerate(points):
        found[i] = point @ np.linalg.pinv(covariance) @ point * np.linalg.svd(covariance)[1][0]
    return found


def drifting(points, covariance):
    found = np.zeros(len(points))
    for i, point in enumerate(points):
        found[i] = point @ np.linalg.pinv(covariance) @ point
        covariance[0, 0] += 1
    return found


def scribbling(points, covariance):
    found = np.zeros(len(points))
    for i, point in enumerate(points):
        inverse = np.linalg.pinv(covariance)
        inverse[0] += point
        found[i] = inverse.sum()
    return found


def host_ops_in_loops(jitted):
    (entry,) = jitted._dispatcher.compiler.entries
    loops = [node for node in entry.graph.optimized.nodes if node.op in ops.LOOPS]
    return sum(node.op is ops.HOST for loop in loops for node in loop.with_contents())


@pytest.mark.parametrize("backend", ["native", "numpy"])
@pytest.mark.parametrize(("function", "left"), [(distances, 0), (drifting, 1), (scribbling, 1)])
def test_only_what_no_trip_changes_is_moved(function, left, backend):
    jitted = pijit.jit(function, fullgraph=True, backend=backend)
    got, expected = (each(POINTS, COVARIANCE.copy()) for each in (jitted, function))
    np.testing.assert_allclose(got, expected, rtol=1e-12)
    assert host_ops_in_loops(jitted) == left and not jitted.stats.fallbacks


def test_a_long_loop_is_not_left_to_python_for_one():
    points, jitted = np.tile(POINTS, (100, 1)), pijit.jit(distances)
    np.testing.assert_allclose(jitted(points, COVARIANCE)[:40], distances(POINTS, COVARIANCE))
    assert jitted.stats.graphs == 1 and host_ops_in_loops(jitted) == 0


def test_one_that_fails_raises_only_if_the_loop_reaches_it():
    def solve_each(points, matrix, count):
        total = np.zeros(3)
        for i in range(count[0]):
            total += np.linalg.inv(matrix) @ points[i]
        return total

    jitted, singular = pijit.jit(solve_each), np.ones((3, 3))
    assert not jitted(POINTS, singular, np.array([0])).any()
    with pytest.raises(np.linalg.LinAlgError):
        jitted(POINTS, singular, np.array([9]))
    assert host_ops_in_loops(jitted) == 0


@pytest.mark.parametrize(("more", "is_saved"), [("pass", True), ("m[0] = i", False)])
def test_the_planner_counts_on_it(more, is_saved):
    (loop,) = ast.parse(f"for i in range(9):\n x = np.linalg.pinv(m)\n {more}").body
    estimate = Reader({"np": np, "m": np.eye(300), "i": 0}, {}).read(loop)
    assert (estimate.saving > estimate.plain / 2) == is_saved
