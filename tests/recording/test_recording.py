import functools
import os
import sqlite3
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pijit
from kernels import WORKLOADS
from pijit.capture.codegen import step_log
from pijit.recording import sessions, timeline
from pijit.trace import events
from pijit.trace.format import CHUNK_SIZE
from pijit.trace.reader import TraceReader
from pijit.trace.writer import TraceWriter
from pijit_inspector.cli.main import main
from pijit_inspector.readers.opening import opened
from support import BACKENDS, assert_same

X = np.arange(6.0).reshape(2, 3)


def noisy(x, log):
    y = np.exp(x)
    log.append(1)
    print(end="")
    return y.sum(axis=1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_trace_holds_calls_compiles_and_every_stage(backend, tmp_path):
    jitted = pijit.jit(noisy, backend=backend)
    with pijit.record(tmp_path / "run.pijit"):
        results = [jitted(x, []) for x in (X, X, X.astype(np.float32))]
    assert_same(results[0], noisy(X, []))
    assert [path.name for path in tmp_path.iterdir()] == ["run.pijit"]
    trace = TraceReader(tmp_path / "run.pijit")
    compiles = trace.records(events.Compile)
    assert [(c.outcome, c.compiles) for c in trace.items(events.Call)] == [
        ("compile", (0, 1)),
        ("hit", (0, 1)),
        ("recompile", (2, 3)),
    ]
    assert [(f.guard, f.expected, f.actual) for f in compiles[2].failed] == [
        ("x.dtype", "float64", "float32")
    ]
    assert (compiles[0].stop.callee, [e.text for e in compiles[0].effects]) == (
        "print",
        ["list.append(log, 1)"],
    )
    assert "CALL" in [instruction.name for instruction in compiles[0].breaking_code]
    for graph in trace.records(events.Graph).values():
        names = {stage.name for stage in graph.stages}
        assert {"captured", "fold_constants", "optimized", "fused", "tiled", "encoded"} <= names
        assert ("llvm" in names) == (backend == "native")
        assert graph.makespan == max(task.end for task in trace.items(events.Task, graph.id))


@pytest.mark.parametrize("name", WORKLOADS)
def test_every_kernel_and_tile_op_leads_back_to_a_source_line(name, tmp_path):
    function, make_args = WORKLOADS[name]
    with pijit.record(tmp_path / "run.pijit"):
        pijit.jit(function, backend="numpy")(*make_args("small", np.random.default_rng(0)))
    trace = TraceReader(tmp_path / "run.pijit")
    (graph,), codes = trace.records(events.Graph).values(), trace.records(events.Code)
    source = trace.records(events.SourceFile)[codes[0].span.file]

    def text(index):
        step = trace.item(events.Step, graph.compile, index)
        span = next(i.span for i in codes[step.code].instructions if i.offset == step.offset)
        return source.text.splitlines()[span.line - 1][span.column : span.end_column]

    tiled = trace.blob(
        next(s.listing for s in graph.stages if s.name == "tiled"), list[events.Line]
    )
    ops = [(line.text, text(line.steps[0])) for line in tiled if "TILE_" in line.text]
    assert ops
    for op, written in ops:
        for opcode, spelling in {
            "TILE_EXP": "np.exp(",
            "TILE_TANH": "np.tanh(",
            "TILE_MATMUL": "@",
        }.items():
            assert opcode not in op or spelling in written
    assert all(kernel.steps and min(kernel.steps) >= 0 for kernel in graph.kernels)


def test_a_warm_cache_leaves_no_hole(tmp_path):
    jitted, log = pijit.jit(noisy, backend="numpy"), []
    jitted(X, log)
    with pijit.record(tmp_path / "run.pijit"):
        jitted(X, log)
    trace = TraceReader(tmp_path / "run.pijit")
    assert [
        (c.was_cached, c.steps > 0, c.graph) for c in trace.records(events.Compile).values()
    ] == [
        (True, True, 0),
        (True, True, 1),
    ]
    assert (log, jitted.stats.compiles) == ([1, 1], 2)


def test_recording_runs_no_repr_of_the_programs(tmp_path):
    class Loud:
        rate = 2

        def __repr__(self):
            seen.append("repr")

    seen, jitted = [], pijit.jit(lambda x, loud: x * loud[0].rate, backend="numpy")
    with pijit.record(tmp_path / "run.pijit"):
        jitted(X, [Loud()])
    assert (seen, len(TraceReader(tmp_path / "run.pijit").records(events.Graph))) == ([], 1)


@pytest.mark.parametrize("name", ["notes.txt", "missing/run.pijit", "."])
def test_a_bad_path_warns_and_loses_nothing(name, tmp_path):
    (tmp_path / "notes.txt").write_text("precious")
    with pytest.warns(pijit.PijitWarning, match="not recording"), pijit.record(tmp_path / name):
        assert_same(pijit.jit(noisy, backend="numpy")(X, []), noisy(X, []))
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [
        ("notes.txt", "precious")
    ]


def test_a_full_disk_warns_once_and_the_program_goes_on(tmp_path, monkeypatch):
    def full(*_):
        raise sqlite3.OperationalError("database or disk is full")

    jitted = pijit.jit(noisy, backend="numpy")
    with (
        pytest.warns(pijit.PijitWarning, match="disk is full") as seen,
        pijit.record(tmp_path / "t"),
    ):
        monkeypatch.setattr(TraceWriter, "blob", full)
        results = [jitted(X, []), jitted(X + 1, [])]
    assert_same(results, [noisy(X, []), noisy(X + 1, [])])
    assert (len(seen), "complete" in TraceReader(tmp_path / "t").meta) == (1, False)


@pytest.mark.parametrize(("ending", "complete"), [("", True), ("os._exit(3)", False)])
def test_the_environment_records_the_process_even_if_it_dies(ending, complete, tmp_path):
    call = "pijit.jit(lambda x: x + 1, backend='sim')(np.ones(3))"
    script = f"import os, numpy as np, pijit\n{call}\n{ending}"
    environment = os.environ | {"PIJIT_TRACE": "run.pijit"}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, timeout=120)
    trace = TraceReader(tmp_path / "run.pijit")
    assert ("complete" in trace.meta, len(trace.records(events.Graph))) == (complete, 1)


def test_fallbacks_are_recorded_with_their_reasons(tmp_path, monkeypatch):
    def spin(x):
        for i in range(50_000):
            str(i)

    monkeypatch.delenv("PIJIT_STRICT")
    with pijit.record(tmp_path / "run.pijit"):
        pijit.jit(spin)(X)
        monkeypatch.setattr("pijit.backends.pipeline.optimize", None)
        with pytest.warns(pijit.PijitWarning, match="internal error"):
            pijit.jit(lambda x: x + 1)(X)
    trace = TraceReader(tmp_path / "run.pijit")
    assert [f.reason for f in trace.records(events.Fallback).values()] == [
        "limit",
        "internal-error",
    ]
    assert [call.outcome for call in trace.items(events.Call)] == ["plain", "plain"]


def test_a_record_past_its_budget_is_cut_and_marked(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(step_log, "MAX_RECORDED_STEPS", 3)
    monkeypatch.setattr(timeline, "MAX_TASKS", 2)
    with pijit.record(tmp_path / "run.pijit"):
        pijit.jit(lambda x: np.exp(x + 1).sum(), backend="sim")(np.ones(9000))
    trace = TraceReader(tmp_path / "run.pijit")
    (compile,), (graph,) = (trace.records(kind).values() for kind in (events.Compile, events.Graph))
    assert (compile.steps_cut, trace.length(events.Step, 0)) == (True, 3)
    assert (graph.tasks_cut, graph.tasks) == (True, 2)
    for stage in ("bytecode", "captured", "schedule"):
        assert main(["dump", str(tmp_path / "run.pijit"), "--stage", stage]) == 0
        assert capsys.readouterr().out


def test_a_trace_of_format_1_opens_whole():
    """The file is frozen. Never regenerate it: add another when the format changes."""
    trace = TraceReader(Path(__file__).with_name("format1.pijit"))
    compiles, graphs = trace.records(events.Compile), trace.records(events.Graph)
    assert (trace.version, len(compiles), len(graphs), len(trace.items(events.Call))) == (
        1,
        4,
        4,
        3,
    )
    assert (compiles[0].stop.callee, compiles[2].failed[0].actual) == ("print", "(192, 64)")
    for compile in compiles.values():
        assert len(trace.items(events.Step, compile.id)) == compile.steps
    for graph in graphs.values():
        tasks = trace.items(events.Task, graph.id)
        assert sum(task.kernel is not None for task in tasks) == graph.tasks
        for stage in graph.stages:
            assert trace.blob(stage.listing, list[events.Line]) and trace.blob(stage.data)


def test_loops_refusals_and_failed_checks_are_recorded(tmp_path):
    def histogram(counts, places):
        scales = []
        for k in range(5):
            scales.insert(0, counts.sum() + k)
        for place in places:
            counts[place] += scales[0]

    jitted, counts = pijit.jit(histogram), np.zeros(3)
    with pijit.record(tmp_path / "run.pijit"):
        jitted(counts, np.array([0, 1, 2, 2, 1, 1]))
        with pytest.raises(IndexError):
            jitted(np.zeros(3), np.array([0, 1, 2, 3, 1, 1]))
    assert counts.tolist() == [4, 12, 8]
    trace, first = TraceReader(tmp_path / "run.pijit"), histogram.__code__.co_firstlineno
    (compile,) = trace.records(events.Compile).values()
    (declined,) = compile.declined
    assert (declined.what, declined.span.line - first) == ("loop", 2)
    assert declined.message.startswith("it changes a list")
    (fallback,) = trace.records(events.Fallback).values()
    assert (fallback.reason, fallback.call, fallback.span.line - first) == ("failed-check", 2, 5)
    (graph,) = trace.records(events.Graph).values()
    assert graph.tasks > 0 and not graph.tasks_cut


def test_values_are_kept_only_on_request_and_change_nothing_else(tmp_path):
    def scale(x):
        x *= 3
        return x + 1

    schedules = []
    for values in (False, True):
        x = np.arange(4096, dtype=np.float32)
        with pijit.record(path := tmp_path / f"{values}.pijit", values=values):
            result = pijit.jit(scale, backend="numpy")(x)
        assert x[1] == 3 and result[1] == 4
        with opened(path) as trace:
            tasks, (compile,), blob = (
                trace.reader.items(events.Task, 0),
                trace.compiles.values(),
                trace.reader.blob,
            )
            tiles = (
                x for task in tasks if task.values for x in blob(task.values, list[events.Tile])
            )
            stored = {n for tile in tiles for n in np.frombuffer(blob(tile.data, bytes), "<f4")}
        schedules.append([(task.lane, task.start, task.end) for task in tasks])
        assert any(task.values for task in tasks) == bool(compile.arguments) == values
    assert schedules[0] == schedules[1]
    assert stored >= set(result) and "max 4095" in compile.arguments[0].contents[0]


def test_values_stop_at_their_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("pijit.recording.graph_records.VALUE_BYTES_PER_GRAPH", 20_000)
    with pijit.record(path := tmp_path / "run.pijit", values=True):
        pijit.jit(lambda x: -x, backend="numpy")(np.ones(8192, np.float32))
    with opened(path) as trace:
        kept = [bool(task.values) for task in trace.reader.items(events.Task, 0)]
    assert kept[0] and not any(kept[1:]) and len(kept) >= 8


def test_a_recompile_names_each_earlier_compile_that_failed(tmp_path):
    negate = pijit.jit(lambda x: -x, backend="numpy")
    with pijit.record(path := tmp_path / "run.pijit"):
        for dtype in (np.int8, np.int16, np.int32):
            negate(np.ones(3, dtype))
    misses = TraceReader(path).records(events.Compile)[2].misses
    assert [(x.compile, x.failed[0].expected) for x in misses] == [(1, "int16"), (0, "int8")]


def test_a_recording_may_begin_in_the_middle_of_a_jitted_call(tmp_path):
    @pijit.jit(backend="numpy")
    def twice(x, path):
        with pijit.record(path, values=True):
            return x * 2

    assert twice(np.ones(2), tmp_path / "run.pijit").tolist() == [2, 2]
    assert "complete" in TraceReader(tmp_path / "run.pijit").meta


def test_cached_calls_are_logged_in_order_and_in_bounded_memory(tmp_path):
    def pick(x, at):
        return x[at]

    jitted, fits, misses = pijit.jit(pick), np.array([1]), np.array([9])
    with pijit.record(path := tmp_path / "run.pijit"):
        for _ in range(2500):
            jitted(X, fits)
        assert len(sessions.current.log.held) < CHUNK_SIZE
        with pytest.raises(IndexError) as raised:
            jitted(X, at=misses)
    assert (raised.value.__context__, raised.traceback[1].name) == (None, "pick")
    calls = (trace := TraceReader(path)).items(events.Call)
    assert [call.number for call in calls] == [*range(1, 2502)]
    assert calls[-2:] == [
        events.Call(0, 2500, "hit", (0,)),
        events.Call(0, 2501, "plain", (0,), "IndexError"),
    ]
    assert [each.call for each in trace.records(events.Fallback).values()] == [2501]
    assert [each.call for each in trace.records(events.Measurement).values()] == [1, 2]


def test_a_loop_around_a_break_does_not_lengthen_its_call(tmp_path):
    def spin(x):
        for _ in range(300):
            note()
        return x

    sizes = []
    note = functools.partial(
        next, (sizes.append(len(sessions.current.current_call(None))) for _ in range(300))
    )
    with pijit.record(tmp_path / "run.pijit"):
        jitted = pijit.jit(spin, backend="numpy")
        jitted(X)
    assert jitted.stats.breaks and len(sizes) == 300 and max(sizes) <= jitted.stats.compiles < 40


def test_an_earlier_compile_joins_the_trace_when_it_first_runs(tmp_path):
    negate, arrays = pijit.jit(lambda x: -x, backend="numpy"), [X, X.astype(int)]
    for x in arrays:
        negate(x)
    with pijit.record(path := tmp_path / "run.pijit"):
        for place in (0, 0, 1, 0, 1):
            negate(arrays[place])
    calls = TraceReader(path).items(events.Call)
    assert [(x.number, *x.compiles) for x in calls] == [(1, 0), (2, 0), (3, 1), (4, 0), (5, 1)]


def test_calls_after_an_inner_recording_still_name_their_compiles(tmp_path):
    jitted = pijit.jit(noisy, backend="numpy")
    with pijit.record(path := tmp_path / "outer.pijit"):
        jitted(X, []), jitted(X, [])
        with pijit.record(tmp_path / "inner.pijit"):
            jitted(X, [])
        jitted(X, [])
    calls = TraceReader(path).items(events.Call)
    assert [(call.number, len(call.compiles)) for call in calls] == [(1, 2), (2, 2), (3, 2)]
