"""A recording finds the first NaN and overflow, and the program cannot tell."""

import subprocess
import sys
import traceback
import warnings
from contextlib import closing

import numpy as np
import pytest

import pijit
from pijit.trace import events
from pijit.trace.reader import TraceReader
from pijit_inspector.queries.diagnostics import summary, why
from pijit_inspector.queries.model import visits
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened
from visiting import counted

BLOWS_UP = """
import warnings
def root(p):
    return np.sqrt(p)
def simulate(p, big):
    for step in range(60):
        if p[1] > 0.5:
            p = p + 0
        for part in range(2):
            c = root(p)
            p = p - 1 + c * 0
        big = big * 1e10
    return p, big
simulate = jit(simulate)
SETTING
    result = simulate(np.array([200.0, 74.5]), np.ones(2))
"""
NAN_AND_OVERFLOW = {("NaN", 4, 76), ("overflow", 12, 31)}
SETTINGS = [
    "if True:",
    "with np.errstate(all='ignore'):",
    "if np.seterr(all='ignore'):",
    "if not warnings.simplefilter('ignore'):",
]


def firsts(path):
    with closing(TraceReader(path)) as reader:
        return list(reader.records(events.FirstError).values())


def places(path):
    return {(each.kind, each.span.line, each.visit) for each in firsts(path)}


def same_run(source, path, **options):
    """Run a program with and without a recording, and return the stats of both."""
    plain, recorded = (counted(source, False, x, **options)[1] for x in (None, path))
    assert plain["said"] == recorded["said"]
    assert [x.tobytes() for x in plain["result"]] == [x.tobytes() for x in recorded["result"]]
    return [getattr(each["simulate"], "stats", None) for each in (plain, recorded)]


@pytest.mark.parametrize("setting", SETTINGS)
def test_in_plain_code(setting, tmp_path):
    same_run(BLOWS_UP.replace("jit(", "(").replace("SETTING", setting), tmp_path / "t")
    assert places(tmp_path / "t") == NAN_AND_OVERFLOW
    assert {each.operation for each in firsts(tmp_path / "t")} == {"sqrt", "multiply"}


@pytest.mark.parametrize(
    ("backend", "setting"),
    [
        ("numpy", SETTINGS[0]),
        ("numpy", SETTINGS[3]),
        pytest.param("native", SETTINGS[1], marks=pytest.mark.slow),
        pytest.param("sim", SETTINGS[2], marks=pytest.mark.slow),
    ],
)
def test_in_compiled_code(backend, setting, tmp_path):
    plain, recorded = same_run(
        BLOWS_UP.replace("SETTING", setting), tmp_path / "t", backend=backend
    )
    assert places(tmp_path / "t") == NAN_AND_OVERFLOW
    assert plain == recorded and plain.graphs
    if setting != SETTINGS[0]:
        assert not plain.fallbacks and all(each.is_compiled for each in firsts(tmp_path / "t"))


@pytest.mark.parametrize("backend", ["numpy", pytest.param("native", marks=pytest.mark.slow)])
@pytest.mark.parametrize("call", ["np.sqrt(x)", "np.arccosh(x + 1)"])
def test_under_the_functions_own_errstate_with_writes_and_draws(backend, call, tmp_path):
    source = f"""
        def simulate(x, rng):
            x -= 1 + rng.random() * 0
            with np.errstate(invalid="ignore"):
                return {call}
        simulate, x, rng = jit(simulate), np.full(3, 6.5), np.random.default_rng(0)
        result = [simulate(x, rng) for _ in range(9)] + [x, rng.random(2)]
    """
    plain, recorded = same_run(source, tmp_path / "t", backend=backend)
    assert places(tmp_path / "t") == {("NaN", 5, 7)}
    assert plain == recorded and not plain.fallbacks and firsts(tmp_path / "t")[0].is_compiled


def test_one_inside_a_library_is_at_the_users_line(tmp_path):
    source = """
        np.isclose(np.inf, np.full(2, np.inf)), np.full(1, np.nan).astype(int)
        for size in (2, 1, 0):
            np.ones(size).mean()
    """
    counted(source, trace=tmp_path / "t")
    assert places(tmp_path / "t") == {("NaN", 4, 3)}
    assert firsts(tmp_path / "t")[0].library == "numpy"


def test_the_trace_says_that_unused_results_are_not_searched(tmp_path):
    source = "def f(x):\n  np.sqrt(x)\n  return -x\njit(f)(-np.ones(2))"
    counted(source, False, tmp_path / "t", backend="numpy")
    with Trace(tmp_path / "t") as trace:
        assert not trace.first_errors
        assert any("never used" in each for each in why.overall_json(trace)["not_searched"])


def test_lines_that_are_not_counted_have_no_visit(tmp_path):
    with pijit.record(tmp_path / "t"), np.errstate(all="ignore"):
        np.zeros(2) / 0
    ((kind, _, visit),) = places(tmp_path / "t")
    assert (kind, visit) == ("NaN", None)


def observed_settings():
    seen = [np.geterr(), np.geterrcall(), np.getbufsize()]
    with np.errstate(all="ignore", over="raise"):
        seen += [np.seterr(invalid="warn"), np.seterrcall(print), np.geterr(), np.geterrcall()]
    with np.errstate(invalid="call", call=lambda *args: seen.append(args)):
        np.zeros(1) / 0
    with pytest.raises(ValueError, match="invalid error mode"):
        np.seterr(over="sometimes")
    for mode in ("warn", "raise"):
        with warnings.catch_warnings(action="error"), np.errstate(all=mode):
            for operand in (0.0, 1e-320):
                with pytest.raises((RuntimeWarning, FloatingPointError)) as raised:
                    np.full(1, operand * 1e300) * 1e300 / operand
                frames = traceback.extract_tb(raised.value.__traceback__)
                seen += [repr(raised.value), raised.value.__context__, [x.name for x in frames]]
    return [*seen, np.geterr(), np.geterrcall()]


def test_the_program_sees_its_own_settings_and_exceptions(tmp_path):
    expected = observed_settings()
    with pijit.record(tmp_path / "t"):
        assert observed_settings() == expected
    assert observed_settings() == expected
    assert {each.kind for each in firsts(tmp_path / "t")} == {"NaN", "overflow"}
    with closing(TraceReader(tmp_path / "t")) as reader:
        assert "'call'" in reader.meta["errors_missed"]


@pytest.mark.slow
def test_the_answers_name_the_visit_and_join_the_operands(tmp_path):
    source = BLOWS_UP.replace("SETTING", SETTINGS[1])
    for values in (False, True):
        (tmp_path / "flow.py").write_text(f"import numpy as np; from pijit import jit{source}")
        command = [sys.executable, "-m", "pijit_inspector", "trace", "flow.py", "--no-ui"]
        command += ["--backend", "numpy", *["--values"] * values]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, timeout=60)
        with opened(tmp_path / "flow.pijit") as trace:
            found = [x for x in why.overall_json(trace)["findings"] if "visit" in x]
            assert sorted((x["line"], x["visit"]) for x in found) == [(4, 76), (12, 31)]
            (nan,) = (x for x in found if x["kind"] == "NaN")
            assert nan["answer"][0].endswith("at visit 76 of 120")
            assert ("from -0.5" in nan["answer"][1]) == values
            assert "at visit 76" in "".join(summary.summary_lines(trace))
            file = trace.first_errors[0].span.file
            assert visits.of_line(trace, (file, 6)) == 61
            assert visits.calls_of(trace, (file, 3)) == 120
            assert visits.calls_of(trace, (file, 5)) == 1
