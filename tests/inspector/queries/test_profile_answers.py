"""What is made of a profile. Its samples are made up here, so that every figure is exact."""

import contextlib
import json
import linecache
import sqlite3

import msgspec
import numpy as np
import pytest

import pijit
from inspector_support import FROZEN, HOSTILE, SMALL, drive, rewritten
from pijit.errors import TraceError
from pijit.trace import events
from pijit.trace.events import Cost, Span, Work
from pijit_inspector.cli.main import main
from pijit_inspector.exports.profile import render
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened

MS = 1_000_000
CELL = f"""def step(x):
    return x * 2  # <script>{HOSTILE}
def noisy(x):
    print(end="")
    x = x + 1
    print(end=""), print(end="")
    return x - 1
def main():
    step(1)
    plot()
"""
SCOPES = [("main", 8, 10), ("step", 1, 2), ("noisy", 3, 7)]
STACKS = [(None, 0, 9), (None, 0, 10), (0, 1, 2), (0, 2, 3)]
CALLER, PLOT, STEP, NOISY = range(4)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """``step`` is compile 0, and ``noisy`` has the others. Their source is only in linecache."""
    names, path = {}, tmp_path_factory.mktemp("profile") / "cell.pijit"
    linecache.cache["<cell>"] = len(CELL), None, CELL.splitlines(True), "<cell>"
    exec(compile(CELL, "<cell>", "exec"), names)
    step, noisy = (pijit.jit(names[name], backend="numpy") for name in ("step", "noisy"))
    with pijit.record(path):
        for function in [step] * 100 + [noisy]:
            function(np.ones(3))
    assert (step.stats.graphs, noisy.stats.breaks) == (1, 3)
    return path


@pytest.fixture
def made(recorded, tmp_path):
    def made(costs, work=(), decisions=(), is_explored=False):
        """Return a trace with this profile, in which each compile took 0.1 s."""
        path = rewritten(recorded, tmp_path, "Compile", lambda x: x.update(seconds=0.1))
        for kind, change in (
            ("Graph", {"seconds": {}}),
            ("Function", {"is_explored": is_explored}),
        ):
            earlier = path.rename(tmp_path / "earlier")
            path = rewritten(earlier, tmp_path, kind, lambda x, change=change: x.update(change))
        with Trace(path) as trace:
            file = trace.codes[0].span.file
        phases, start = [], 0
        for cost in costs:
            phases.append(
                (start, [cost.nanoseconds * (x == cost.activity) for x in events.ACTIVITIES])
            )
            start += cost.nanoseconds
        records = [events.Interval(0, costs, phases, 500, list(work))]
        records += [events.Scope(n, x[0], Span(file, *x[1:])) for n, x in enumerate(SCOPES)]
        records += [events.Stack(n, *each) for n, each in enumerate(STACKS)]
        for n, (name, line, *rest) in enumerate(decisions):
            records.append(events.Decision(n, name, Span(file, line, line + 1), False, *rest, 0))
        with contextlib.closing(sqlite3.connect(path)) as db, db:
            db.execute("DELETE FROM records WHERE kind IN ('Interval', 'Scope', 'Stack')")
            rows = [(type(x).__name__, x.id, msgspec.json.encode(x)) for x in records]
            db.executemany("INSERT INTO records VALUES (?, ?, ?)", rows)
        return path

    return made


@pytest.fixture
def ask(capsys):
    def ask(*words):
        assert main(list(map(str, words))) == 0
        out = capsys.readouterr().out
        return json.loads(out) if "--json" in words else out

    return ask


USUAL = [
    Cost(CALLER, "compiling", 100 * MS),
    Cost(STEP, "compiled", 600 * MS, 3 << 20, compile=0),
    Cost(PLOT, "library", 300 * MS, library="matplotlib"),
]


def verdict(found, name):
    return next(each["verdict"] for each in found["functions"] if each["name"] == name)


def test_the_json_and_the_text(made, ask):
    path = made(USUAL, [Work(0, 100, 0, 2600 * MS)])
    found = ask("profile", path, "--json")
    lines = [
        (x["file"], x["line"], x["seconds"], x["compiled"], x["bytes"]) for x in found["lines"]
    ]
    assert lines == [
        ("<cell>", 2, 0.6, True, 3 << 20),
        ("<cell>", 10, 0.3, False, 0),
        ("<cell>", 9, 0.1, False, 0),
    ]
    assert (found["seconds"], found["compile_seconds"], found["library_seconds"]) == (1, 0.1, 0.3)
    step = found["functions"][1]
    keys = ("name", "line", "calls", "seconds", "compile_seconds")
    assert [step[key] for key in keys] == ["step", 1, 100, 0.6, 0.1]
    assert step["verdict"] == "compiled: about 4.3x as fast (estimated), and it paid from call 5"
    assert verdict(found, "main") == "plain, around compiled code: step"
    assert [max(found["timeline"][n]) for n in (5, 50, 90)] == ["compiling", "compiled", "library"]
    text = ask("profile", path)
    assert "60%     600 ms     3 MiB  compiled   <cell>:2" in text and "\x1b" not in text
    assert "600 ms: 60% of 1.00 s" in ask("why", path, "<cell>:2")


@pytest.mark.parametrize(
    ("plain", "estimate", "words"),
    [
        (0, 620, "about 1.0x as fast (estimated), so its 100.0 ms of compiling did not pay"),
        (0, 680, "would pay only from call 125, and this run made 100"),
        (240, 1, "compiled: 4.0x as fast (measured), and it paid from call 16"),
        (120, 200, "about 0.33x as fast (estimated)"),
    ],
)
def test_a_gain_is_measured_or_estimated(made, ask, plain, estimate, words):
    decisions = [("step", 1, 10, 100, "", "")] if plain else []
    path = made(
        [Cost(STEP, "plain", plain * MS), *USUAL], [Work(0, 100, 0, estimate * MS)], decisions
    )
    assert words in verdict(ask("profile", path, "--json"), "step")


def test_what_stayed_plain_says_why_and_is_a_finding(made, ask):
    decisions = [("main", 8, 1, 0, "it works on Python objects", "use arrays")]
    path = made([Cost(CALLER, "plain", 900 * MS)], decisions=decisions)
    expected = "plain: it works on Python objects. Hint: use arrays"
    assert verdict(ask("profile", path, "--json"), "main") == expected
    first = ask("why", path, "--json")["findings"][0]
    assert (first["kind"], first["seconds"], first["hints"]) == ("plain", 0.9, ["use arrays"])


def test_an_explored_function_is_no_problem(made, ask):
    path = made([Cost(STEP, "plain", 5 * MS)], is_explored=True)
    found = ask("profile", path, "--json")
    assert verdict(found, "step") == "captured to be explored, but not run compiled"
    assert not any(each["compile_seconds"] for each in found["functions"])


@pytest.mark.parametrize(("spent", "order"), [(0, [6, 4]), (2000, [4, 6])])
def test_findings_are_grouped_by_line_and_ranked_by_their_time(made, ask, spent, order):
    path = made([*USUAL, Cost(NOISY, "dispatch", spent * MS, compile=2)])
    found = ask("why", path, "--json")["findings"]
    assert [each["line"] for each in found] == order
    by_line = {each["line"]: each for each in found}
    assert by_line[4]["seconds"] == pytest.approx(0.1 + spent / 1000)
    assert by_line[6]["seconds"] == pytest.approx(0.2) and "1 more like" in by_line[6]["answer"][0]


def test_a_notebook_gets_text_and_escaped_html(made):
    text, html = render(made(USUAL))
    assert text.startswith("Profile: 1.00 s") and "return x * 2  # <script>" in text
    assert "&lt;script&gt;" in html and "<script" not in html and "\x1b" not in text + html
    assert all("no profile" in each for each in render(FROZEN))


def test_an_old_trace_says_that_it_has_none(capsys):
    assert main(["profile", str(FROZEN)]) == 2
    assert "has no profile: an older pijit recorded it" in capsys.readouterr().err

    async def journey(user):
        assert user.app.current.name == "overview"
        await user.press("0")
        assert "This trace has no profile" in user.sees()

    drive(FROZEN, SMALL, journey)


def test_a_stack_that_calls_itself_is_damage(made, tmp_path):
    path = made(USUAL).rename(tmp_path / "sound")
    with pytest.raises(TraceError, match="a stack comes before its caller"):
        Trace(rewritten(path, tmp_path, "Stack", lambda x: x.update(caller=x["id"])))


def test_the_profiles_of_workers_add_up(made, tmp_path, ask):
    (folder := tmp_path / "workers").mkdir()
    for name in "ab":
        made(USUAL).rename(folder / f"{name}.pijit")
    found = ask("profile", folder, "--json")
    assert (found["seconds"], found["lines"][0]["seconds"]) == (2, 1.2)
    with opened(folder) as trace:
        assert {x.compile for each in trace.intervals.values() for x in each.costs} == {None, 0, 5}


@pytest.mark.parametrize("size", [SMALL, (140, 40)], ids=["80x24", "140x40"])
def test_the_first_screen_leads_to_the_source_and_the_flame_graph(made, size):
    async def journey(user):
        assert "library" in user.sees("run") and "return x * 2" in user.cursor("lines")
        assert "paid from call 5" in user.reads("functions")
        assert "main:9 › step:2" in user.sees("breadcrumb")
        await user.press("down enter")
        assert "30% ██" in user.cursor("source") and "plot()" in user.cursor("source")
        await user.press("f down")
        assert "◆step" in user.sees("flame") and "10: plot()" in user.sees("flame")
        await user.press("enter")
        assert "plot()" not in user.sees("flame")
        await user.press("up v down enter up enter")
        assert user.app.current.name == "capture" and "60% ████" in user.cursor("source")

    drive(made(USUAL, [Work(0, 100, 0, 2600 * MS)]), size, journey)
