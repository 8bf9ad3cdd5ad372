"""why, the first NaN, diff, what-if and check, on the command line and in the app."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import pijit
from inspector_support import FROZEN, LARGE, ROOT, SAMPLES, SMALL, drive, line_of, write
from pijit.recording import kept_calls
from pijit_inspector.cli.main import main
from pijit_inspector.queries.model import values
from pijit_inspector.queries.store.trace import Trace, source_line
from pijit_inspector.readers import opening
from pijit_inspector.readers.opening import opened


@pytest.fixture
def run(capsys):
    def run(*words, status=0):
        assert main(list(map(str, words))) == status
        out, error = capsys.readouterr()
        return error if status == 2 else json.loads(out) if "--json" in words else out

    return run


def record(path, function, *calls, values=False, **options):
    jitted = pijit.jit(function, **{"backend": "numpy", **options})
    with pijit.record(path, values=values), np.errstate(all="ignore"):
        for args in calls:
            jitted(*args)
    return path


def answers_at(run, path, words):
    with Trace(path) as trace:
        position = f"{trace.files[0].path}:{line_of(trace, words)}"
    return {each["kind"]: each for each in run("why", path, position, "--json")["answers"]}


def test_why_answers_each_question(run, attention, settle):
    assert "instead of print" in answers_at(run, attention, "print(")["break"]["hints"][-1]
    recompile = answers_at(run, attention, "q, k, v =")["recompile"]
    assert "shape: x.shape is (192, 64), not (128, 64)" in recompile["answer"]
    assert (
        "changes a list"
        in answers_at(run, SAMPLES["solver"], "in range(5)")["unrolled"]["answer"][0]
    )
    stencil, last = answers_at(run, settle, "u[1:-1] ="), answers_at(run, settle, "np.sort")
    assert (
        "overwrites" in stencil["not fused"]["answer"][0]
        and "16x64" in stencil["tile"]["answer"][0]
    )
    assert "comes from input0" in stencil["copy"]["answer"][0]
    assert stencil["bound"]["answer"][0].startswith("memory")
    assert (
        "np.sort" in last["host op"]["question"]
        and "which needed task" in last["wait"]["answer"][0]
    )


def test_a_costly_kernel_is_bound_by_compute(run, tmp_path):
    def waves(x):
        return np.tanh(np.sin(np.exp(np.cos(np.tanh(np.sin(x))))))

    path = record(tmp_path / "t.pijit", waves, [np.ones(4096)])
    assert answers_at(run, path, "return np.tanh(np." + "sin")["bound"]["answer"][0].startswith(
        "compute"
    )


def test_findings_go_by_cost_and_fit_a_screen(run, tmp_path):
    def chatty(x):
        print(end="")
        print(end="")
        print(end="")
        print(end="")
        print(end="")
        print(end="")
        print(end="")
        return x + len([print(end=""), print(end=""), print(end=""), print(end="")])

    path = record(tmp_path / "t.pijit", chatty, [np.ones(2)], [np.ones(2, np.int8)])
    costs = [each["seconds"] for each in run("why", path, "--json")["findings"]]
    assert len(costs) == 9 and costs == sorted(costs, reverse=True)
    lines = run("why", path).splitlines()
    listed = sum(bool(re.match(r"\d\. ", line)) for line in lines)
    assert len(lines) <= 23 and f"and {9 - listed} more, which --json lists" in lines


def test_why_refuses_a_bad_position(run, attention):
    for position, cause in (
        ("x", "PATH:LINE"),
        ("other.py:3", "attention.py"),
        ("999", "no line 999"),
    ):
        assert cause in run("why", attention, position, status=2)
    assert "has not been on this line" in run("why", attention, "3")


def spoiled(path):
    with opened(path) as trace:
        return [
            (
                x.first.kind,
                x.first.op,
                x.record.call,
                x.first.index,
                source_line(trace, x.span).strip(),
                x.first.reaches_result,
            )
            for x in values.spoiled(trace)
        ]


def test_the_first_nan_is_found_in_a_later_call_that_writes_its_input(run, tmp_path):
    def shrink(x):
        masked = np.where(x > 1, x, -np.inf)
        harmless = np.where(x > 9, np.log(x - 9), 0)
        x -= 2
        root = np.sqrt(x)
        return root + harmless + np.exp(masked)

    x = np.array([8.0, 5.0, 7.0])
    path = record(tmp_path / "t.pijit", shrink, *[[x]] * 4, values=True)
    assert spoiled(path) == [
        ("NaN", "sqrt", 3, (1,), "root = np.sqrt(x)", True),
        ("NaN", "log", 1, (0,), "harmless = np.where(x > 9, np.log(x - 9), 0)", False),
    ]
    assert x.tolist() == [0, -3, -1] and "\n1. NaN at " in run("why", path)
    assert (
        "with the recorded inputs" in (output := run("run", path, "--backend", "numpy"))
        and "nan" in output
    )

    async def journey(user):
        await user.press("1")
        assert "sqrt gives the first NaN in call 3" in user.sees("details")
        assert "element [1] is nan, from -1.0" in user.reads("details")
        await user.press("enter 4")
        assert "= sqrt" in user.cursor("lines") and "in call 3: 3 values" in user.reads("details")

    drive(path, LARGE, journey)


def test_an_overflow_inside_a_loop_and_a_nan_that_was_given(tmp_path):
    def grow(x):
        for _ in range(20):
            x = x * x
        return x - x

    path = record(tmp_path / "a.pijit", grow, [np.array([1, 3], np.float32)], values=True)
    assert spoiled(path) == [
        ("infinity", "mul", 1, (1,), "x = x * x", True),
        ("NaN", "sub", 1, (1,), "return x - x", True),
    ]
    path = record(tmp_path / "b.pijit", grow, [np.array([0, np.nan])], values=True)
    assert [each[:2] for each in spoiled(path)] == [("NaN", "input x")]


def test_the_search_for_nans_says_where_its_budget_ended(run, tmp_path, monkeypatch):
    monkeypatch.setattr(kept_calls, "MAX_WORK", 5 * kept_calls.LEAST_WORK)
    path = record(tmp_path / "t.pijit", lambda x: -x, *[[np.ones(2)]] * 9, values=True)
    assert "from call 6 on: the search stopped there" in " ".join(run("why", path).split())


PROGRAM = """
import numpy as np
def f(a, b):
    c = np.exp(a - b)
    print(end="")
    return c.sum(axis=0) * 2
"""


def test_diff_ignores_paths_and_lines_and_is_short_for_an_edit(run, tmp_path):
    def recorded(name, text):
        scope = {}
        exec(compile(text, str(write(tmp_path / name / "f.py", "#" + text)), "exec"), scope)
        return record(tmp_path / f"{name}.pijit", scope["f"], [np.ones((9, 9)), np.ones((9, 9))])

    first = recorded("first", PROGRAM)
    assert run("diff", first, recorded("moved", "\n\n" + PROGRAM)) == ""
    edited = recorded("edited", PROGRAM.replace("* 2", "* 3"))
    rows = run("diff", first, edited, status=1).splitlines()[2:]
    assert rows[0].startswith("source: ") and "  +     return c.sum(axis=0) * 3" in rows[:6]
    assert re.search(r"^totals:(?s:.*)^  breaks +1 → 1$", "\n".join(rows), re.MULTILINE)
    signs = [row[2] for row in rows[rows.index("graphs: f after break 1") + 1 :]]
    assert signs == [" ", "-", "+", " "] and "const value=3.0" in rows[-2]
    swapped = run(
        "diff",
        first,
        recorded("swapped", PROGRAM.replace("a - b", "a - b + (b - a)")),
        "--json",
        status=1,
    )
    assert {"graphs", "kernels", "makespan"} <= {each["section"] for each in swapped["differences"]}
    twice, other = (recorded(n, PROGRAM.replace("a - b", f"a * b - {n}")) for n in "ab")
    assert re.search(r"- %\d+ = sub %\d+, %0", run("diff", twice, other, status=1))

    async def journey(user):
        await user.press("8")
        await user.type(str(edited))
        await user.press("enter down down")
        assert re.search(r"- .*const value=2.0 .*│ \+ .*const value=3.0", user.cursor("changes"))
        assert "* 2" in user.cursor("edits") and "* 3" in user.sees("edits")

    drive(first, SMALL, journey)


@pytest.mark.parametrize("name", ["attention", "solver", "tile_machine"])
def test_a_what_if_with_no_change_is_the_recorded_schedule(run, name):
    """It has no inputs, only the sizes and the scalars that steered the call."""
    graphs = run("simulate", SAMPLES[name], "--json")["graphs"]
    with opening.opened(SAMPLES[name]) as trace:
        recorded = [(each.makespan, each.tasks, False) for each in trace.graphs.values()]
    assert [tuple(map(x["what_if"].get, ("cycles", "tasks", "cut"))) for x in graphs] == recorded


def test_a_what_if_is_what_jit_then_does(run, tmp_path):
    def settle(u):
        while u.max() > 1:
            u = np.sqrt(u) * 0.9
        return u[u > 0.5]

    def cycles(name, **options):
        with Trace(record(tmp_path / name, settle, [np.full((64, 128), 99.0)], **options)) as trace:
            return trace.graphs[0].makespan

    def what_if(*words):
        return run("simulate", tmp_path / "base", *words, "--json")["graphs"][0]

    base, swept = cycles("base"), what_if("--sweep")
    best = min(each["cycles"] for each in swept["sweep"])
    assert cycles("best", tiles=swept["best_tiles"]) == best < base
    assert (
        cycles("large", device="npu-large") == what_if("--device", "npu-large")["what_if"]["cycles"]
    )
    assert what_if("--cores", "1")["what_if"]["cycles"] > base
    unfused = what_if("--no-fusion")
    assert unfused["what_if"]["kernels"] > unfused["recorded"]["kernels"]
    for words, cause in (
        (["--tiles", "big"], "tile shape"),
        (["--tiles", "0"], "tiles="),
        (["--device", "x"], "unknown device"),
        (["--cores", "0"], "1 to"),
        (["--graph", "4"], "no graph 4"),
    ):
        assert cause in run("simulate", tmp_path / "base", *words, status=2)


@pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])
def test_what_if_and_why_in_the_timeline(settle, size):
    async def journey(user):
        await user.press("7 t t w")
        assert re.search(r"What did task \d+ wait for\? .* stitched", user.reads("help"))
        await user.press("escape W")
        await user.type("no stit")
        await user.press("enter")
        await user.wait_for("as slow", "lanes")
        await user.press("+")
        both = user.pane("recorded"), user.pane("lanes")
        assert both[0].span == both[1].span == both[1].schedule.length / 2
        await user.press("W")
        await user.type("device nothing")
        await user.press("enter")
        await user.wait_for("unknown device", "keys")

    drive(settle, size, journey)


def test_check_names_the_lines(run):
    assert "ok: 1 break" in run("check", FROZEN, "--max-breaks", "1")
    failed = run("check", FROZEN, "--max-breaks", "1", "--max-recompiles", "1", status=1)
    assert "smooth.py:14: call 3, smooth: u.dtype" in failed and "smooth.py:18" not in failed
    assert "smooth.py:18: print" in run("check", FROZEN, status=1)
    assert run("check", SAMPLES["heat"], "--json")["ok"]
    assert "whole number" in run("check", FROZEN, "--max-breaks", "-1", status=2)


@pytest.mark.slow
def test_the_pytest_fixture_fails_a_test_and_keeps_its_trace(tmp_path):
    write(
        tmp_path / "test_model.py",
        """
        import numpy as np, pijit

        @pijit.jit(backend="numpy")
        def noisy(x):
            print(x + 1)

        def test_within(pijit_check):
            pijit_check(max_breaks=1)
            noisy(np.ones(2))

        def test_over(pijit_check):
            noisy(np.ones(2))
            pijit_check(max_breaks=0)

        def test_wrong(pijit_check):
            assert noisy(np.ones(2))
        """,
    )
    command = [sys.executable, "-m", "pytest", "-p", "pijit_inspector.pytest_plugin"]
    environment = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    output = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    ).stdout
    assert (
        "2 failed, 1 passed" in output and "test_model.py:5: print has to run in Python" in output
    )
    kept = sorted((tmp_path / "pijit-traces").iterdir())
    assert [each.stem for each in kept] == ["test_model-test_over", "test_model-test_wrong"]
    with Trace(kept[1]) as trace:
        assert trace.is_complete and trace.compiles and f"pijit-inspect {kept[1]}" in output
    assert 'pijit = "pijit_inspector.pytest_plugin"' in (ROOT / "pyproject.toml").read_text()
