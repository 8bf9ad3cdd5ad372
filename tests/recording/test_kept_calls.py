"""A recording with values keeps the inputs of a few calls, and a reader computes the rest."""

import subprocess
import sys
import warnings

import numpy as np
import pytest
from msgspec.structs import replace

import pijit
from inspector_support import LARGE, drive, rewritten
from pijit.emitter import Emitter
from pijit.recording import kept_calls, nan_search
from pijit.trace import events
from pijit_inspector.cli.main import main
from pijit_inspector.queries.diagnostics import gaps
from pijit_inspector.queries.model import first_errors, values
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened, search_suspects


@pytest.fixture
def record(tmp_path):
    def record(function, *calls, backend="numpy", mode="ignore", budget=1 << 20):
        jitted = pijit.jit(function, backend=backend, fullgraph=True)
        with (
            pijit.record(path := tmp_path / "t.pijit", budget=budget),
            np.errstate(all=mode),
            warnings.catch_warnings(record=True, action="default"),
        ):
            for args in calls:
                jitted(*args)
        assert jitted.stats.graphs
        return path

    return record


@pytest.fixture
def wary_once(monkeypatch):
    """After a graph's first run, only a flag or a failure shows one to the recording."""
    monkeypatch.setattr(kept_calls, "WARY_WORK", 1)


def found(path):
    with opened(path, simulates=False) as trace:
        search_suspects(trace)
        return [(x.first.op, x.record.call, x.first.operands) for x in values.spoiled(trace)]


def shrink(x):
    x -= 1
    return np.sqrt(x)


@pytest.mark.parametrize("backend", ["numpy", "native", "sim"])
@pytest.mark.parametrize("mode", ["ignore", "warn"])
def test_a_flag_picks_the_call_and_nothing_is_evaluated(
    record, wary_once, monkeypatch, backend, mode
):
    x = np.array([90.0, 20.5])
    with monkeypatch.context() as patch:
        patch.setattr(nan_search, "search", None)
        path = record(shrink, *[[x]] * 21, backend=backend, mode=mode)
    assert x.tolist() == [69, -0.5]
    with Trace(path) as trace:
        assert [(each.call, each.is_clean) for each in trace.unsearched] == [(1, True), (21, False)]
    assert found(path) == [("sqrt", 21, ["-0.5"])]


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_division_by_zero_that_the_function_hides_and_then_a_nan(record, wary_once, backend):
    def ratio(x, y):
        with np.errstate(all="ignore"):
            return x / y

    calls = ([np.full(2, x), np.full(2, y)] for x, y in [(1.0, 1.0)] * 3 + [(2.0, 0.0), (0.0, 0.0)])
    assert found(record(ratio, *calls, backend=backend)) == [
        ("div", 4, ["2.0", "0.0"]),
        ("div", 5, ["0.0", "0.0"]),
    ]


def test_a_nan_whose_search_is_cut_short_is_not_called_harmless(record, monkeypatch):
    def decay(x):
        for _ in range(50):
            x[:] = np.sqrt(x) - 1
        return x

    monkeypatch.setattr(nan_search, "MAX_WORK", 40 * nan_search.LEAST_WORK)
    with opened(record(decay, [np.zeros(4)])) as trace:
        (first,) = first_errors.of_trace(trace)
        assert not first.searched.first.reaches_result and not first.is_harmless


def test_a_nan_that_a_later_call_is_given(record):
    calls = ([np.array([1, x])] for x in (1.0, 2.0, np.nan))
    assert found(record(lambda x: -x, *calls)) == [("input x", 3, [])]


def test_a_function_that_was_compiled_before_the_recording(tmp_path, wary_once):
    jitted, x = pijit.jit(shrink, backend="native"), np.array([90.0, 5.5])
    with np.errstate(all="ignore"):
        jitted(x), jitted(x)
        with pijit.record(tmp_path / "t.pijit", values=True):
            for _ in range(5):
                jitted(x)
    assert found(tmp_path / "t.pijit") == [("sqrt", 4, ["-0.5"])]


def test_a_graph_that_was_built_by_hand(tmp_path, wary_once):
    emitter = Emitter("root")
    root = pijit.compile(
        emitter, emitter.sqrt(emitter.input("x", np.float64, (2,))), backend="numpy"
    )
    with pijit.record(tmp_path / "t.pijit", values=True):
        for x in (4.0, 1.0, -1.0):
            root(np.full(2, x))
    assert found(tmp_path / "t.pijit") == [("sqrt", 3, ["-1.0"])]


def test_inputs_past_the_budget_are_named_and_a_nan_still_has_its_operands(record):
    path = record(shrink, *[[np.full(100, 2.5)]] * 3, budget=100)
    assert found(path) == [("sqrt", 3, ["-0.5"])]
    with opened(record(shrink, [np.full(100, 2.5)], budget=100)) as trace:
        assert "did not fit the budget" in values.statistics_line(trace, 0, 0)
        assert values.latest(trace, 0) is None and trace.graphs[0].tasks


def test_a_host_op_that_no_reader_may_call_is_searched_at_once(record):
    special = pytest.importorskip("scipy.special")
    with Trace(record(lambda x: np.sqrt(special.erf(x)), [np.array([-9.0])])) as trace:
        assert not trace.deferred and not trace.unsearched
        assert [each.first.operands for each in values.spoiled(trace)] == [["-1.0"]]


def test_inputs_with_symbolic_strides_are_laid_out_without_overlap(record):
    def column_major(rows):
        return np.asfortranarray(np.arange(rows * 3.0).reshape(rows, 3))[:4]

    last = column_major(9)
    last[2, 1] = -7
    path = record(lambda x: np.sqrt(x), [column_major(6)], [column_major(7)], [last])
    with opened(path) as trace:
        (spoiled,) = values.spoiled(trace)
        assert (spoiled.record.graph, spoiled.first.index) == (1, (2, 1))
        assert "from -7 to 11" in values.statistics_line(trace, 1, 0)


def test_a_reader_makes_the_tiles_that_the_recording_would_have(record):
    def tasks(backend):
        with opened(record(shrink, [np.arange(1.0, 3000)], backend=backend)) as trace:
            return trace.reader.items(events.Task, 0), replace(trace.values[0], is_clean=True)

    later, at_once = tasks("numpy"), tasks("sim")
    assert later == at_once and any(task.values for task in later[0])


def test_damaged_inputs_are_named(record, tmp_path):
    def reshape(call):
        call["inputs"][0]["shape"] = [3]

    with opened(rewritten(record(shrink, [np.ones(2)]), tmp_path, "Values", reshape)) as trace:
        assert any("a stored input is malformed" in each for each in gaps.of_trace(trace))


@pytest.mark.slow
def test_the_inspector_computes_the_operands_in_the_background(record):
    async def journey(user):
        await user.press("1")
        await user.wait_for("from -0.5")

    drive(record(shrink, [np.array([0.5])]), LARGE, journey, waits_for_values=False)


EXPLORED = """
import numpy as np

class Settings:
    shift = 5.0

shift, rng = np.full(3, 5.0), np.random.default_rng(0)
np.random.seed(0)

def moved(x):
    return x - {}

def root(x):
    return np.sqrt(moved(x))

x = np.array([1.0, 9.0, 9.0])
print(root(x))
x += 100
shift -= 100
Settings.shift = 0.0
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shift", "first"),
    [
        ("shift", 5.0),
        ("Settings.shift", 5.0),
        ("rng.uniform(2, 3, 3)", np.random.default_rng(0).uniform(2, 3)),
        ("np.random.uniform(2, 3, 3)", np.random.RandomState(0).uniform(2, 3)),
    ],
)
def test_an_explored_function_has_the_values_of_its_first_call(tmp_path, shift, first, capsys):
    (tmp_path / "a.py").write_text(EXPLORED.format(shift))
    command = [sys.executable, "-m", "pijit_inspector", "trace", "a.py", "--no-ui", "--budget=1M"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
    assert main(["why", str(tmp_path / "a.pijit"), "--json"]) == 0
    assert f"is nan, from {1 - first}" in capsys.readouterr().out
