"""Moves, breakpoints and expressions over a recorded run, against the same program run plainly."""

import math
import random
import sys
import threading
from itertools import pairwise
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

import travelling
from pijit.recording.values import states
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.run import completing, describing, history, moves, stops
from pijit_inspector.queries.run.comparing import differs
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.evaluating import EvaluationError, Expression
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError, Trace

SOURCE = """
    import numpy as np
    def halve(n):
        while n > 1:
            n = n // 2
        return n
    def smooth(a, k):
        b = a * 0.5
        for j in range(k):
            b[j] = b[j] + 1
        return b
    def main():
        label = 7
        u = np.arange(4.0)
        log = {"n": 0}
        for t in range(12):
            scratch = u * t
            u = smooth(u, t % 3)
            if t % 5 == 4:
                log["n"] = halve(t) + t
            u[3] = t // 4
        return u
    result = main()
    done = True
"""
HALVE, SMOOTH_LOOP, LOOP, SCRATCH, CALL, RARE, STORE = 3, 8, 15, 16, 17, 19, 20


def slow(case):
    return pytest.param(case, marks=pytest.mark.slow)


class Seen(NamedTuple):
    stack: tuple
    variables: dict
    """Those of ``main``."""
    is_entry: bool


def plain_run(path):
    seen, entered = [], set()

    def trace(frame, event, _):
        if frame.f_code.co_filename != str(path):
            return None
        if event == "call":
            entered.add(frame)
        elif event == "line":
            frames = [frame]
            while frames[0].f_back.f_code.co_filename == str(path):
                frames.insert(0, frames[0].f_back)
            own = frames[1].f_locals if len(frames) > 1 else {}
            copied = {k: v.copy() if hasattr(v, "copy") else v for k, v in own.items()}
            seen.append(Seen(tuple(x.f_lineno for x in frames), copied, frame in entered))
            entered.discard(frame)
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        exec(compile(path.read_text(), str(path), "exec"), {})
    finally:
        sys.settrace(before)
    return seen


class Run:
    def __init__(self, trace, plain):
        self.timeline, self.plain = timeline_of(trace), plain
        self.file = self.timeline.index.files[0].file

    def at(self, time):
        cursor = Cursor(self.timeline)
        cursor.seek(time)
        cursor.scout = cursor.twin() if time % 2 else None
        return cursor

    def times(self, line):
        return [n for n, each in enumerate(self.plain) if each.stack[-1] == line]

    def nearest(self, time, way, holds):
        later = range(time + way, len(self.plain) if way > 0 else -1, way)
        return next((n for n in later if holds(self.plain[n])), None)

    def starts(self, count, seed):
        picked = random.Random(seed).sample(range(len(self.plain)), count)
        return [(time, way) for time in picked for way in (1, -1)]

    def hits(self, text, way, typed_at=None):
        """Every place at which a breakpoint stops, from one end of the run to the other."""
        typing = self.at(self.times(CALL)[0] if typed_at is None else typed_at)
        stop = stops.parse(text, typing, lambda line: (self.file, int(line)))
        cursor, found = self.at(0 if way > 0 else len(self.plain) - 1), []
        while hit := stops.continued(cursor, [stop], way):
            found.append(hit)
            cursor.seek(hit.time)
        return found[::way]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    path = travelling.write(tmp_path_factory.mktemp("moves"), SOURCE)
    with mock.patch.object(states, "_LARGE", 1):  # So that checkpoints leave arrays out.
        recorded, _ = travelling.record(path, every=3)
    with Trace(recorded) as trace:
        found = Run(trace, plain_run(path))
        assert found.timeline.end == len(found.plain) and len(found.timeline.starts) > 4
        yield found


def test_next_and_return_go_where_a_plain_run_does(run):
    for time, way in run.starts(6, "next"):
        cursor, depth = run.at(time), len(run.plain[time].stack)
        assert tuple(each.line for each in cursor.frames) == run.plain[time].stack
        over = run.nearest(time, way, lambda x, depth=depth: len(x.stack) <= depth)
        out = run.nearest(time, way, lambda x, depth=depth: len(x.stack) < depth)
        assert (moves.next_line(cursor, way), moves.to_caller(cursor, way)) == (over, out)
        if depth > 1:
            assert moves.next_line(cursor, way, depth - 2) == out
    assert moves.step(run.at(0), -1) is None and moves.step(run.at(0), 1) == 1


@pytest.mark.parametrize("line", [SMOOTH_LOOP + 1, *map(slow, [LOOP, CALL, STORE])])
def test_a_trip_keeps_its_place_and_skips_loops_that_made_none(run, line):
    times = run.times(line)
    for earlier, later in list(pairwise(times))[::3]:
        assert moves.trip(run.at(earlier), 1) == later
        assert moves.trip(run.at(later), -1) == earlier
    assert moves.trip(run.at(times[0]), -1) is None and moves.trip(run.at(times[-1]), 1) is None


def test_a_trip_without_the_line_is_entered_at_its_start(run):
    rare, starts = run.at(run.times(RARE)[0]), run.times(SCRATCH)
    assert (moves.trip(rare, -1), moves.trip(rare, 1)) == (starts[3], starts[5])
    assert moves.trip(run.at(0), 1) is None
    assert [moves.trip_number(run.at(x).machine) for x in run.times(STORE)] == list(range(12))


@pytest.mark.parametrize(("name", "line"), [("halve", HALVE), ("smooth", SMOOTH_LOOP - 1)])
def test_calls_are_found_even_if_they_start_with_a_loop(run, name, line):
    entries = [x for x in run.times(line) if run.plain[x].is_entry]
    assert moves.call(run.at(entries[0] + 1), 1) == entries[1]
    assert moves.call(run.at(entries[1]), -1) == entries[0]
    assert moves.call(run.at(entries[1] + 2), -1) == entries[0]
    assert moves.call(run.at(entries[-1]), 1) is None
    assert [x.time for x in run.hits(f"call {name} 2", 1)] == [entries[1]]
    assert run.hits(f"call {name} {len(entries) + 1}", 1) == []


@pytest.mark.parametrize("way", [1, -1])
@pytest.mark.parametrize(
    ("text", "trips"),
    [
        (f"{SCRATCH}", range(12)),
        (f"{SCRATCH} visit 7", [6]),
        (f"{SCRATCH} if t in (2, 9)", [2, 9]),
        (f"{SCRATCH} if label == t", [7]),
        (f"{SCRATCH} visit 3 if t == 5", []),
    ],
)
def test_a_breakpoint_on_a_line_stops_at_just_those_visits(run, text, trips, way):
    assert [x.time for x in run.hits(text, way)] == [run.times(SCRATCH)[n] for n in trips]


def test_a_condition_reads_an_array_that_the_checkpoint_left_out(run):
    times = run.times(SCRATCH)
    assert any("scratch" in run.at(time).left_out() for time in times)
    wanted = [x for x in times[1:] if run.plain[x].variables["scratch"][3] > 5]
    assert [x.time for x in run.hits(f"{SCRATCH} if t and scratch[3] > 5", 1)] == wanted != []


def test_a_condition_that_fails_stops_and_says_why(run):
    first = run.hits(f"{RARE} if u > 0", 1)[0]
    assert first.time == run.times(RARE)[0] and "ambiguous" in first.reason


@pytest.mark.parametrize("text", ["log", *map(slow, ["u[3]", "scratch[3]", "label", "t > 5"])])
def test_a_watch_stops_on_either_side_of_each_change(run, text):
    changes, last = [], None
    for time, each in enumerate(run.plain):
        try:
            now = eval(text, {}, each.variables)
        except NameError:
            continue
        changes += [time] * bool(last is None or last != now)
        last = now
    assert [x.time for x in run.hits(f"watch {text}", 1)] == changes
    assert [x.time + 1 for x in run.hits(f"watch {text}", -1)] == changes


@pytest.mark.slow
def test_a_watch_says_what_changed_and_where(run):
    reasons = [x.reason for x in run.hits("watch u[3]", 1)[:2]]
    assert reasons == ["u[3] became 3.0 at line 13", f"u[3] changed from 3.0 to 1.5 at line {CALL}"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("soon", "write a breakpoint as one of"),
        ("16 visit 0", "count from 1"),
        ("16 if t ==", "not a Python expression"),
        ("99", "runs no statement"),
        ("call nothing 3", "halve, smooth, main"),
        ("watch typo[0]", "names no variable of main"),
    ],
)
def test_a_bad_breakpoint_is_refused_with_the_cause(run, text, cause):
    with pytest.raises(QueryError, match=cause):
        run.hits(text, 1)


@pytest.mark.parametrize(
    "text",
    ["u.fill(9)", "np.negative(u, u)", "log.clear()", "[0 for u[0] in [9]]", "scratch.sort()"],
)
def test_an_expression_cannot_change_the_run(run, text):
    time = run.times(SCRATCH)[6]
    cursor = run.at(time)
    try:
        cursor.evaluate(Expression(text))
    except EvaluationError as error:
        assert "read-only" in str(error)
    for name in ("u", "log", "scratch"):
        assert not differs(cursor.evaluate(Expression(name)), run.plain[time].variables[name])


def test_an_expression_calls_the_program_and_leaves_the_terminal_alone(run):
    cursor = run.at(run.times(STORE)[5])
    assert cursor.evaluate(Expression("print(halve(40) + t)")) == 6
    assert cursor.visit == Visit(run.file, STORE, 6)
    for text in ("exit()", "input()"):
        with pytest.raises(EvaluationError, match="NameError"):
            cursor.evaluate(Expression(text))


def test_a_history_has_each_visit_and_its_samples_span_the_run(run):
    points, plain = [], [run.plain[x].variables["u"] for x in run.times(STORE)]
    history.collect(run.timeline, run.file, STORE, Expression("u"), points)
    assert points == [(n, x.min(), x.mean(), x.max(), 0) for n, x in enumerate(plain, 1)]
    trips = history.samples(run.timeline, run.file, STORE)["t"]
    assert trips == sorted(set(trips)) and trips[0] <= 2 and trips[-1] >= 9 and len(trips) > 5
    with pytest.raises(QueryError, match="no numbers"):
        history.collect(run.timeline, run.file, STORE, Expression("log"), [])


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("1 + scr", ["scratch"]),
        ("u.argm", ["argmax", "argmin"]),
        ("np.linalg.nor", ["norm"]),
        ("(u < 0).cums", ["cumsum"]),
        ("sort", ["sorted"]),
        ("missing.a", []),
    ],
)
def test_names_and_attributes_are_completed(run, typed, expected):
    cursor = run.at(run.times(STORE)[0])
    assert completing.completions(typed, cursor.globals() | cursor.variables())[1] == expected


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ((1,), "(1,)"),
        ({"a": np.zeros(2), 3: None}, "{'a': f64[2], 3: None}"),
        ([0.5] * 9, "list of 9 items  all 0.5"),
        (np.array([1.0, math.nan, 3.0]), "f64[3]  1 … 3  mean 2  1 NaN"),
        ("\x1b[2J", "'\\x1b[2J'"),
    ],
)
def test_a_value_takes_one_printable_line(value, text):
    assert describing.one_line(value) == text


def test_a_value_that_holds_itself_is_described_and_compared():
    loop, other = [1], [2]
    loop.append(loop)
    other.append(other)
    assert describing.one_line(loop) == "[1, [1, […]]]" and differs(loop, other)
    assert not differs([math.nan], [float("nan")]) and not differs(np.float64(2), 2.0)


def test_leaving_a_deep_recursion_does_not_abort_python(tmp_path):
    source = "def down(n):\n    return down(n - 1) if n else 0\ndown(400)\n"
    recorded, _ = travelling.record(travelling.write(tmp_path, source), every=10**6)
    limit, threads = sys.getrecursionlimit(), set(threading.enumerate())
    with Trace(recorded) as trace:
        replay = timeline_of(trace).replay_at(402)
        assert len(replay.machine.frames) == 402
        replay.close()
        for thread in set(threading.enumerate()) - threads:
            thread.join()
    assert sys.getrecursionlimit() == limit


def test_closing_a_trace_ends_the_threads_of_its_replays(tmp_path):
    recorded, _ = travelling.record(travelling.write(tmp_path, "x = 1\nx += 1\nx += 2\n"))
    others = set(threading.enumerate())
    with Trace(recorded) as trace:
        replay = timeline_of(trace).replay_at(1)
        (thread,) = set(threading.enumerate()) - others
    thread.join(timeout=30)
    assert replay.why_ended == "it was closed" and not thread.is_alive()
