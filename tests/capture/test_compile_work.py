"""Loops that are captured whole, in few attempts, and with few copies of their bodies."""

import numpy as np
import pytest

import pijit
from pijit.capture import frame
from pijit.ir import ops


def graph_of(jitted):
    (entry,) = jitted._dispatcher.compiler.entries
    return entry.graph.captured


def resample(points, weights):
    picked, at = [], 0
    for i in range(len(weights)):
        while weights[at] < i / len(weights):
            at += 1
        picked.append(at)
    marks = np.zeros(points.shape)
    marks[1, picked] = 1
    return points[:, picked], marks


def test_a_list_that_a_loop_fills_can_be_one_index_among_others():
    points, weights = np.arange(200.0).reshape(2, 100), np.linspace(0, 1, 100) ** 2
    jitted = pijit.jit(resample, fullgraph=True)
    for got, expected in zip(jitted(points, weights), resample(points, weights), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
        assert got.strides == expected.strides
    assert sum(node.op in ops.LOOPS for node in graph_of(jitted).walk()) == 2


def test_an_empty_list_is_still_an_index_of_nothing():
    def above(x, least):
        picked = []
        for i in range(x.shape[1]):
            if x[0, i] > least:
                picked.append(i)
        return x[:, picked]

    x, jitted = np.arange(60.0).reshape(2, 30), pijit.jit(above)
    for least in (np.float64(20), np.float64(99)):
        np.testing.assert_array_equal(jitted(x, least), above(x, least), strict=True)
    assert jitted.stats.breaks == 0


@pytest.mark.skipif("sys.version_info >= (3, 14)", reason="a while has only one test there")
def test_a_while_on_data_is_traced_in_one_attempt(monkeypatch):
    def halve(x):
        while x.sum() > 1:
            x = x / 2
        return x

    attempts, attempt = [], frame.CaptureRequest.attempt
    monkeypatch.setattr(
        frame.CaptureRequest, "attempt", lambda *args: attempts.append(1) or attempt(*args)
    )
    assert np.array_equal(pijit.jit(halve, fullgraph=True)(np.ones(9)), halve(np.ones(9)))
    assert len(attempts) == 1


def recurrent(w, items, h):
    states = {-1: h}
    for t in range(len(items)):
        gate = 1 / (1 + np.exp(-(w @ states[t - 1] + items[t])))
        fresh = np.tanh(w.T @ (gate * states[t - 1]) - items[t])
        fresh = np.where(fresh > 0, fresh, 0.1 * fresh) / np.sqrt(1 + gate * gate)
        states[t] = gate * fresh + (1 - gate) * states[t - 1]
    return states[len(items) - 1] + states[3]


@pytest.mark.parametrize(("trips", "loops"), [(8, 0), (12, 1)])
def test_a_long_body_is_unrolled_for_fewer_trips(trips, loops):
    rng = np.random.default_rng(0)
    args = rng.normal(size=(5, 5)), list(rng.normal(size=(trips, 5))), np.ones(5)
    jitted = pijit.jit(recurrent, fullgraph=True, backend="numpy")
    np.testing.assert_allclose(jitted(*args), recurrent(*args), rtol=1e-12)
    assert sum(node.op in ops.LOOPS for node in graph_of(jitted).walk()) == loops


def test_only_the_innermost_levels_of_a_nest_of_short_loops_are_unrolled():
    def nest(x, out):
        for a in range(3):
            for b in range(3):
                for c in range(2):
                    for d in range(2):
                        for e in range(2):
                            out[a, c] += np.sqrt(x[b, d + e])

    x, got, expected = np.arange(9.0).reshape(3, 3), np.zeros((3, 2)), np.zeros((3, 2))
    jitted = pijit.jit(nest, fullgraph=True, backend="numpy")
    jitted(x, got), nest(x, expected)
    assert np.array_equal(got, expected)
    assert sum(node.op.name == "sqrt" for node in graph_of(jitted).walk()) == 8


def test_a_long_list_can_give_the_indices_of_ufunc_at():
    def gather(x, ends, weights):
        total = np.zeros(len(x))
        np.add.at(total, ends, x[ends])
        np.subtract.at(total, ends, weights)
        return total, np.bincount(ends), np.take(x, ends)

    args = np.arange(7.0), [n * n % 7 for n in range(30)], [n / 3 for n in range(30)]
    for got, expected in zip(pijit.jit(gather, fullgraph=True)(*args), gather(*args), strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)


class Body:
    def __init__(self, x):
        self.x = x


def test_an_item_that_is_stored_back_needs_no_constant_index():
    def moved(body):
        body.x += 1
        return body

    def move(bodies, i, j):
        bodies[i] = moved(bodies[j if j else i])

    jitted = pijit.jit(move, fullgraph=True)
    got, expected = ([Body(np.full(2, n)) for n in range(20)] for _ in range(2))
    for i in range(-5, 20):
        jitted(got, i, 0), move(expected, i, 0)
    assert jitted.stats.compiles == 2
    jitted(got, 3, 4), move(expected, 3, 4)
    assert got[3] is got[4]
    assert [each.x[0] for each in got] == [each.x[0] for each in expected]
