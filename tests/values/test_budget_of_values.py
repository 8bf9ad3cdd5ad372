"""A run's values stay within the budget, and the visits that matter most stay quick to reach."""

import numpy as np
import pytest

from monitored import compiled_regions, make_compiling_free
from pijit.trace.checkpoints import NAN, Visit
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.timeline import Unreachable, timeline_of
from pijit_inspector.queries.store.trace import Trace
from travelling import check_values, record, write

BUDGET = 1 << 20
GROWTH = """
import numpy as np
u, fixed = np.random.rand(8000), np.random.rand(20000)
for step in range(STEPS):
    u = u * 0.5 + np.random.rand(8000)
    if step == 100:
        spoiled = np.sqrt(-u[:1])
"""
READS = """
import io, numpy as np
total = 0
for step in range(60):
    block = np.frombuffer(io.BytesIO(np.random.bytes(64000)).read(), np.uint8)
    total += int(block[5])
    if step == 20:
        spoiled = np.sqrt(np.float64(-1))
"""


def _value_bytes(trace):
    rows = trace.reader.database.query("SELECT body FROM chunks LIMIT 100000")
    return sum(len(body) for (body,) in rows)


def test_old_checkpoints_are_thinned_but_not_those_before_the_first_nan(tmp_path):
    path = write(tmp_path, GROWTH.replace("STEPS", "400"))
    out, _ = record(path, every=4, budget=BUDGET)
    with Trace(out) as trace:
        timeline = timeline_of(trace)
        steps = [each.counts[timeline.program.index[0, 4]] for each in timeline.starts]
        assert BUDGET / 2 < _value_bytes(trace) <= BUDGET
        assert 6 < len(steps) < 16  # Only with one copy of `fixed` is there room for so many.
        assert max(np.diff(steps)) <= 150
        assert any(80 <= each <= 101 for each in steps) and any(370 <= x < 400 for x in steps)
        (nan,) = (each for each in timeline.marks if each.kind == NAN)
        assert nan.visit == Visit(0, 6, 1)
    check_values(path, out, count=5)


@pytest.mark.slow
def test_what_came_from_outside_is_kept_before_the_nan_and_at_the_end(tmp_path):
    path = write(tmp_path, READS)
    out, _ = record(path, every=12, budget=BUDGET)
    with Trace(out) as trace:
        timeline = timeline_of(trace)
        cursor, reached = Cursor(timeline), []
        for number in range(1, 61):
            try:
                cursor.seek_visit(Visit(0, 5, number))
                reached.append(number)
                assert cursor.variables()["block"].shape == (64000,)
            except Unreachable as error:
                assert "larger --budget" in str(error)
                nearest = error.nearest.number
                cursor.seek_visit(error.nearest)
                assert not reached or abs(nearest - number) <= number - reached[-1]
        assert {20, 21, 60} <= set(reached) and len(reached) < 30
        assert _value_bytes(trace) <= BUDGET


def test_a_state_that_is_too_large_is_replayed_from_the_start(tmp_path):
    path = write(tmp_path, GROWTH.replace("STEPS", "9").replace("20000", "200000"))
    timeline = check_values(path, record(path, every=4, budget=BUDGET)[0], count=3)
    assert timeline.index.largest_refused > 1_600_000 and timeline.starts[-1].time <= 2


def test_the_old_items_of_a_long_list_are_left_out_and_found_again(tmp_path):
    source = """
        import numpy as np
        frames = []
        for step in range(60):
            frames.append(np.full(4000, step) + np.random.rand(4000))
    """
    with Trace(record(write(tmp_path, source), every=4, budget=BUDGET)[0]) as trace:
        cursor = Cursor(timeline_of(trace))
        cursor.seek_visit(Visit(0, 4, 60))
        assert cursor.timeline.start_before(cursor.time) > 1
        assert not isinstance(cursor.variables()["frames"][0], np.ndarray)
        assert cursor.evaluate(Expression("int(frames[-1][0]), len(frames)")) == (58, 59)
        assert cursor.evaluate(Expression("int(frames[1][0])")) == 1


def test_an_input_that_is_too_large_is_not_known(tmp_path):
    source = "import os\ndata = os.urandom(2 << 20)\nsize = 3\nend = 0\n"
    with Trace(record(write(tmp_path, source), budget=BUDGET)[0]) as trace:
        cursor = Cursor(timeline_of(trace))
        cursor.seek_visit(Visit(0, 4, 1))
        assert cursor.evaluate(Expression("size")) == 3
        with pytest.raises(EvaluationError, match=r"data is not known.*did not fit the budget"):
            cursor.evaluate(Expression("len(data)"))


SIMULATION = """
import numpy as np
PIJIT
def simulate(u, steps):
    edge, totals, rng = u[0], [], np.random.default_rng(5)
    shape = np.outer(u[0], u[1]) + 1
    u = u + shape
    for step in range(steps):
        flux = (np.roll(u, 1, 0) - u) / 4
        u = u + flux + rng.random(3)
        totals.append(u.sum())
        for k in range(40):
            u[0, k % 3] += flux[1, 1] / 8
        if step % 16 == 9:
            print(step)
    return u, totals
for steps in (50, 45):
    u, totals = simulate(np.arange(9.0).reshape(3, 3), steps)
"""
BACKENDS = ["numpy", pytest.param("native", marks=pytest.mark.slow)]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("decorator", ["", "import pijit\n@pijit.jit"], ids=["auto", "jitted"])
def test_a_compiled_loop_pauses_for_checkpoints(decorator, backend, tmp_path, monkeypatch):
    make_compiling_free(monkeypatch)
    path = write(tmp_path, SIMULATION.replace("PIJIT", decorator))
    out, monitor = record(path, every=40, backend=backend)
    timeline = check_values(path, out, count=12)
    with Trace(out) as trace:
        pauses = sum(each.count for each in trace.exits.values() if each.reason == "pause")
        assert pauses >= 5 and len(timeline.starts) > pauses
        assert not decorator or not trace.fallbacks
    assert decorator or compiled_regions(monitor)
