"""Every number says what it is of, and "found nothing" is said only of what was searched."""

import importlib
import json
import sys

import numpy as np
import pytest

import pijit
from inspector_support import LARGE, SMALL, drive, rewritten, tampered, write
from pijit.recording import kept_calls, nan_search, timeline
from pijit_inspector.cli.main import main
from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.model import measured, profile, values
from pijit_inspector.queries.model.capture import Moment
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.navigation import selection
from pijit_inspector.queries.navigation.navigator import Turn
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened


@pytest.fixture
def why(capsys):
    def why(*words):
        capsys.readouterr()
        assert main(["why", *map(str, words)]) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in words else " ".join(out.split())

    return why


@pytest.fixture
def record(tmp_path):
    def record(function, *calls, values=False, backend="numpy", breaks=0):
        jitted = pijit.jit(function, backend=backend)
        with pijit.record(tmp_path / "t.pijit", values=values), np.errstate(all="ignore"):
            for args in calls:
                jitted(*args)
        assert jitted.stats.graphs and jitted.stats.breaks == breaks
        return tmp_path / "t.pijit"

    return record


def count_up(x):
    for _ in range(50):
        x = x + 1
    return np.sqrt(10 - x)


def test_what_was_not_searched_comes_first(record, why):
    path = record(count_up, [np.full(4, -50.0)])
    text = why(path)
    assert text.startswith("Not searched: - NaNs that are loaded, written as np.nan")
    assert "Operands, and division by zero: this was recorded without --values" in text
    assert "in 1 call of count_up" in text
    assert len(why(path, "--json")["not_searched"]) == 2

    async def journey(user):
        await user.press("1")
        assert "np.nan" in user.reads("unsearched")
        await user.press("w")
        assert "What was not searched?" in user.sees()

    drive(path, SMALL, journey)


def test_a_search_that_gave_up_names_the_trip_and_clears_nothing(record, why, monkeypatch):
    def decay(x):
        for _ in range(50):
            x = np.sqrt(x) - 1
        return x

    monkeypatch.setattr(nan_search, "MAX_WORK", 40 * nan_search.LEAST_WORK)
    path = record(decay, [np.zeros(4)], values=True)
    with opened(path) as trace:
        (trip,) = trace.values[0].last_trip
    text = why(path)
    assert 5 < trip < 20 and f"decay from trip {trip} of call 1 on" in text
    (found,) = why(path, "--json")["findings"]
    assert found["answer"][0].endswith("the search stopped short of its result")
    assert found["answer"][1].endswith("in trip 1")


def test_statistics_outlast_the_end_of_the_budget(record, monkeypatch):
    monkeypatch.setattr(kept_calls, "MAX_WORK", 5 * kept_calls.LEAST_WORK)
    with opened(record(lambda x: -x, *[[np.ones(2)]] * 9, values=True)) as trace:
        assert trace.values[1].is_cut
        assert values.statistics_line(trace, 0, 1).startswith("in call 1: 2 values, from -1")


def test_the_search_ends_at_its_first_find_and_says_so(record, why):
    assert "after call 1" not in why(record(count_up, [np.zeros(4)], values=True))
    assert "after call 1" in why(record(count_up, *[[np.zeros(4)]] * 3, values=True))


def test_a_nan_that_fails_a_check_in_a_later_call_is_found(tmp_path, why):
    def pick(x, table):
        return table[np.sqrt(x).astype(np.int64)]

    jitted = pijit.jit(pick, backend="numpy")
    with pijit.record(path := tmp_path / "t.pijit", values=True), np.errstate(all="ignore"):
        jitted(np.array([4.0]), np.ones(5))
        with pytest.raises(IndexError):
            jitted(np.array([-4.0, 99.0])[:1], np.ones(5))
            jitted(np.array([99.0]), np.ones(5))  # Some processors turn a NaN into 0.
    text = why(path)
    assert "a check failed" in text and "plain Python: 1 call of" in text
    assert "does not reach" not in text


def test_plain_python_a_cut_schedule_and_an_unfinished_trace(record, why, tmp_path, monkeypatch):
    def noisy(x):
        print(end="")
        for _ in range(50):
            x = x + 1
        return x

    monkeypatch.setattr(timeline, "MAX_INSTANCES", 5)
    path = record(noisy, [np.zeros((300, 300))], breaks=1, backend="sim")
    path = tampered(path, tmp_path, "DELETE FROM meta WHERE key = 'complete'")
    text = why(path).partition("1. break")[0]
    assert "in plain Python: what runs at" in text and "has not finished" in text
    assert "The end of the simulated schedule of graph 0" in text


def test_a_compile_that_takes_most_of_the_run_is_reported(record, why, tmp_path):
    path = record(count_up, [np.full(4, -50.0)])
    recorded = why(path, "--json")["compile_time"]
    assert 0 < recorded["seconds"] < recorded["run_seconds"]
    path = rewritten(path, tmp_path, "Graph", lambda graph: graph.update(seconds={"codegen": 8}))
    path = rewritten(
        path.rename(tmp_path / "a"), tmp_path, "Compile", lambda x: x.update(seconds=1)
    )
    path = tampered(path, tmp_path, "UPDATE meta SET value = '10' WHERE key = 'program_seconds'")
    text = why(path)
    assert "Compiling took 9.00 s, 90% of the 10.00 s that the program ran." in text
    assert "9.00 s, with 8.00 s in codegen" in text
    assert why(path, "--json")["compile_time"]["dominates"]

    async def journey(user):
        await user.press("1")
        assert "Compiling took 9.00 s" in user.reads("findings")
        assert "90% of a 10.00 s run" in user.sees("times")

    drive(path, SMALL, journey)


def add_up(x):
    total = None
    for _ in range(20):
        total = x + 0.0 if total is None else total + 1
    return total * 2


@pytest.mark.parametrize("size", [4, 40_000], ids=["one serial task", "tasks in each trip"])
def test_a_tile_is_of_the_trip_that_it_names(record, size):
    with opened(record(add_up, [np.zeros(size, np.float32)], values=True)) as trace:
        schedule, trips = schedule_of(trace, 0), set()
        for program in programs.tiled(trace, 0).operations:
            for task in schedule.order:
                run = programs.TaskProgram(trace, 0, program, task)
                for op in (n for n, each in enumerate(program.ops) if each.opcode == "add"):
                    for numbers in filter(None, (run.numbers(op), run.numbers(op, True))):
                        if numbers.trip and numbers.dtype == "f32":
                            assert set(numbers.rows[0]) == {numbers.trip[0]}
                            assert schedule.tasks[task].trip in ((), numbers.trip)
                            trips.add(numbers.trip[0])
    assert {1, 19} <= trips


def test_a_tile_names_its_call_and_statistics_their_trips(record):
    path = record(count_up, *[[np.zeros(4)]] * 2, values=True)

    async def journey(user):
        trace, navigator = user.trace, user.app.navigator
        chosen = selection.of_source_line(
            trace, Moment(0, 0), 0, count_up.__code__.co_firstlineno + 2
        )
        assert "in call 1, over 50 trips: 200 values" in values.statistics_line(
            trace, 0, chosen.node
        )
        navigator.turns = [Turn(0, 48, False, [])]
        user.app.seek(chosen)
        await user.press("7")
        assert "numbers of call 1, trip 0, the first of the op's 50 runs" in user.reads("tile")
        assert "Those of call 48 were not kept." in user.reads("tile")

    drive(path, LARGE, journey)


LIBRARY = """
import numpy as np


def smooth(x):
    return np.log(np.exp(x) - 2) + np.sort(x, axis=0)
"""


@pytest.fixture
def with_library(record, tmp_path, monkeypatch):
    folder = write(tmp_path / "site-packages/smoothing.py", LIBRARY).parent
    monkeypatch.syspath_prepend(folder)
    monkeypatch.delitem(sys.modules, "smoothing", raising=False)
    library = importlib.import_module("smoothing")

    def model(x):
        y = library.smooth(x)
        return y @ y

    path = record(model, *[[np.zeros((64, 64))]] * 50, backend="native", values=True)
    return path, model.__code__.co_firstlineno + 1


def test_a_library_is_charged_to_the_line_that_called_it(with_library, why):
    path, line = with_library
    with Trace(path) as trace:
        lines = {(x.file, x.line) for x in measured.by_line(trace, 1)}
        assert lines == {(0, line), (0, line + 1)}
        own = trace.files[0].path
    findings = why(path, "--json")["findings"]
    assert {(x["kind"], x["file"], x["line"]) for x in findings} == {
        ("NaN", own, line),
        ("host op", own, line),
    }
    assert "with what it calls" in why(path, f"{own}:{line}")
    assert "What share of a real run" in why(path, "smoothing.py:5")

    async def journey(user):
        await user.press("1")
        await user.press("enter")
        assert "smoothing.py:5 ›" in user.sees()
        await user.press("4")
        assert "smoothing.py:5 │" in user.sees("details")

    drive(path, LARGE, journey)


def test_a_share_names_its_total_and_what_it_was_worked_out_from(with_library, why, tmp_path):
    def slow_to_wake(measurement):
        measurement["total"] = 18_000_000
        measurement["spent"] = [100_000] * len(measurement["spent"])

    path, line = with_library
    path = rewritten(path, tmp_path, "Measurement", slow_to_wake)
    with Trace(path) as trace:
        count, own = len(trace.measurements[1].spent), trace.files[0].path
        call, runs = trace.measurements[1].call, profile.work_by_compile(trace)[0].runs
        assert sum(x.nanoseconds for x in measured.by_line(trace, 1)) == pytest.approx(count * 1e5)
    text = why(path, f"{own}:{line + 1}")
    assert f"100 µs: {1 / count:.0%} of the {count}00 µs of graph 0's tasks in call {call}" in text
    (host,) = [x for x in why(path, "--json")["findings"] if x["kind"] == "host op"]
    assert runs >= 50 and host["seconds"] == pytest.approx(runs * 1e-4)
    assert host["cost"].endswith(f"from 100 µs in one timed run and {runs} runs of its graph")
