"""A shape that a graph of symbolic sizes keeps running gets a compile of its own."""

import numpy as np
import pytest

import pijit
from pijit.auto import costs
from pijit.dispatch import hot_shapes
from pijit_inspector.queries.diagnostics import summary
from pijit_inspector.queries.store.trace import Trace

ROWS = 40_000


@pytest.fixture(autouse=True)
def cheap_compiles(monkeypatch):
    """Let arrays that are quick to test be worth a compile."""
    for name in ("CAPTURE", "NODE"):
        monkeypatch.setattr(costs, name, 0)
    monkeypatch.setattr(costs, "GRAPH", 4_000_000)


def step(x, log):
    x *= 0.5
    log.append(len(x))
    return ((x - 1) ** 2).sum(1)


def compiles_after_each(jitted, counts):
    """Call on so many rows in turn, and compare each call's result and effects with Python's."""
    compiles = []
    for rows in counts:
        x, log = np.arange(rows * 3.0).reshape(rows, 3), []
        result = jitted(own := x.copy(), log)
        assert np.array_equal(result, step(x, [])) and np.array_equal(own, x) and log == [rows]
        compiles.append(jitted.stats.compiles)
    assert jitted.stats.fallbacks == 0
    return compiles


def fitting_type(jitted, rows):
    arguments = np.ones((rows, 3)), []
    entries = jitted._root.cache.entry.entries
    return str(next(x for x in entries if x.fits(step, arguments)).graph.captured.inputs[0].type)


def test_a_hot_shape_is_compiled_once_and_the_others_keep_their_compiles(tmp_path):
    jitted = pijit.jit(step)
    with pijit.record(tmp_path / "run.pijit"):
        compiles = compiles_after_each(jitted, [ROWS + 1] + [ROWS] * 50 + [ROWS + 2])
    assert compiles[1:4] == [2, 2, 2] and compiles[-1] == 3 and jitted.stats.recompiles == 1
    assert compiles == compiles_after_each(pijit.jit(step), [ROWS + 1] + [ROWS] * 50 + [ROWS + 2])
    types = [fitting_type(jitted, ROWS + more) for more in range(3)]
    assert types == [f"f64[{ROWS},3]", f"f64[{ROWS + 1},3]", "f64[s0,3]"]
    with Trace(tmp_path / "run.pijit") as trace:
        text = "\n".join(summary.summary_lines(trace))
    assert f"these shapes had much work: x ({ROWS}, 3)" in text


@pytest.mark.parametrize(
    ("options", "counts", "compiles"),
    [
        ({}, range(ROWS, ROWS + 80), 2),
        ({}, [5] + [6] * 2000, 2),
        ({"dynamic": True}, [ROWS] * 50, 1),
    ],
    ids=["changing", "small", "dynamic"],
)
def test_other_shapes_get_no_compile(options, counts, compiles):
    assert compiles_after_each(pijit.jit(step, **options), counts)[-1] == compiles


def test_hot_shapes_are_limited_and_then_the_general_compile_runs(monkeypatch):
    monkeypatch.setattr(hot_shapes, "MOST_HOT_SHAPES", 1)
    monkeypatch.setattr(hot_shapes, "TIMES_THE_COMPILE_AT_ONCE", 0)
    counts = [10 * ROWS + more for more in range(5)]
    assert compiles_after_each(pijit.jit(step), counts) == [1, 2, 3, 3, 3]


def test_a_loop_that_exits_goes_on_where_its_shape_turns_hot(monkeypatch):
    def relax(x, seen):
        for trip in range(200):
            x = x * 0.99 + 1
            if trip % 20 == 19:
                print(end="", file=seen)
        return x

    jitted = pijit.jit(relax)
    for size in (50_000, *[50_001] * 6):
        assert np.array_equal(jitted(np.ones(size), None), relax(np.ones(size), None))
    assert any(entry.hot_shapes for entry in jitted._dispatcher.compiler.entries)


def test_dynamic_keeps_a_short_last_axis_of_a_large_array_until_it_changes():
    jitted = pijit.jit(lambda x: x.sum(1), dynamic=True)
    counts = []
    for shape in [(2000, 3), (3000, 3), (3000, 4), (3000, 5)]:
        assert np.array_equal(jitted(np.ones(shape)), np.ones(shape).sum(1))
        counts.append(jitted.stats.compiles)
    assert counts == [1, 1, 2, 2]
