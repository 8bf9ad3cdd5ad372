"""Where a live program stops, what its real frames hold there, and what ran compiled before."""

import sys
import time

import numpy as np
import pytest

from debugging import debugged
from inspector_support import write
from pijit.trace.checkpoints import Visit
from pijit_inspector.live import goals
from pijit_inspector.live.goals import Aim

HEAT = """
import numpy as np
import pijit
RATE = 0.25
def spread(u):
    return np.roll(u, 1) + np.roll(u, -1) - 2 * u
{decorator}
def simulate(steps, n):
    u, total = np.arange(n) % 7.0, 0.0
    for step in range(steps):
        change = RATE * spread(u)
        u = u + change
        total += u[3]
        if step == steps - 300:
            u[5] = -1.0
    return u, total
u, total = simulate({steps}, {n})
print("total", total)
"""
NUMPY, NATIVE = '@pijit.jit(backend="numpy")', "@pijit.jit"


def heat(folder, decorator, steps=1000, n=20_000):
    text = HEAT.format(decorator=decorator, steps=steps, n=n)
    return write(folder / "heat.py", text if decorator else text.replace("import pijit", "pass"))


def plain_variables(script, wanted):
    """Run a script with no compiler, and return its variables at some visits of some lines."""
    text, found, counts = script.read_text().replace("@pijit.jit", "#"), {}, {}

    def trace(frame, event, _):
        if frame.f_code.co_filename != "plain":
            return None
        if event == "line":
            number = counts[frame.f_lineno] = counts.get(frame.f_lineno, 0) + 1
            if (frame.f_lineno, number) in wanted:
                own = frame.f_locals.items()
                found[frame.f_lineno, number] = {k: np.copy(v) for k, v in own}
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        exec(compile(text, "plain", "exec"), {})
    finally:
        sys.settrace(earlier)
    return found


@pytest.mark.parametrize(
    ("decorator", "steps", "n"),
    [
        (NUMPY, 1000, 20_000),
        pytest.param(NATIVE, 1000, 20_000, marks=pytest.mark.slow),
        pytest.param("", 10_000, 20_000, marks=pytest.mark.slow),
    ],
)
def test_stops_in_a_compiled_loop_have_a_plain_runs_values(tmp_path, decorator, steps, n):
    script, half = heat(tmp_path, decorator, steps, n), steps // 2
    places = {
        "11 if step == steps // 2 and n > 0": (11, half + 1),
        f"12 visit {half + 150}": (12, half + 150),
        "14": (14, 1),
        f"call spread {steps - 150}": (5, steps - 150),
        f"9 visit {steps + 1}": (9, steps + 1),
    }
    expected = plain_variables(script, {*places.values()})
    with debugged(script) as session:
        assert session.place == (1, 1)
        plain_visits = session.count_plain_visits(11)
        for text, place in places.items():
            session.run_to(text)
            assert session.place == place
            for name, value in expected[place].items():  # Compiled code has dropped `change`.
                assert np.array_equal(session.value(f"np.atleast_1d({name})"), value.ravel()), name
        assert plain_visits() < steps // 2 and not session.notices
        assert session.run_to() is None and session.program.status == 0


@pytest.mark.slow
def test_a_change_in_an_outlined_loop_takes_effect_and_leaves_the_past_true(tmp_path):
    steps, at = 10_000, 9_800
    script = heat(tmp_path, "", steps)
    before = plain_variables(script, {(10, at)})[10, at]
    with debugged(script) as session:
        session.run_to(f"5 visit {at}")
        plain_visits = session.count_plain_visits(11)
        session.value("total = 7.0; RATE = 0.0", -2)
        session.value("u[:] = 2")
        assert session.value("spread(u).sum()") == "0.0"
        assert session.cursor().variables(-2)["total"] == 7
        past = session.cursor(Visit(0, 10, at)).variables()
        assert np.array_equal(past["u"], before["u"]) and past["total"] == before["total"]
        assert [session.move(goals.step), session.move(goals.next_line)] == [(11, at), (12, at)]
        session.run_to("17")
        assert session.value("total") == str(7.0 + 2 * 201)
        assert session.cursor().timeline.visits_of(0, 5) == steps, "the prompt's call is no visit"
        assert plain_visits() < 150


@pytest.mark.slow
def test_moves_and_watches_go_on_past_the_present(tmp_path):
    with debugged(heat(tmp_path, NUMPY), budget=100_000) as session:
        session.run_to("11 visit 100")
        assert "budget has grown" in session.notices[0]
        assert session.cursor().start.time == session.cursor().time
        session.set()
        moves = goals.trip, goals.next_line, goals.trip, *[goals.next_line] * 4, goals.trip
        places = (11, 101), (12, 101), (12, 102), (13, 102), (9, 103), (10, 103), (11, 103)
        assert [*map(session.move, moves)] == [*places, (11, 104)]
        session.run_to("5")
        session.set()
        assert session.move(goals.call) == (5, 106) and session.move(goals.to_caller) == (11, 106)
        plain_visits = session.count_plain_visits(11)
        assert "from False to True at line 14" in session.run_to("watch u[5] < 0").reason
        assert session.place == (9, 702) and plain_visits() < 200
        session.value("total = -3.0")
        assert session.cursor().variables()["total"] == -3
        assert "failed: NameError" in session.run_to("11 if missing").reason
        session.run_to("11 if repr(step) == '800'")
        assert session.cursor(Visit(0, 10, 703)).variables()["step"] == 702
        assert session.place == (11, 801) and "cannot be compiled" in session.notices[-1]
        session.set()
        assert session.move(goals.to_caller) == (17, 1)


FRAMES = """
import io
import numpy as np
import pijit
def helper(x):
    log.write("a")
    return x + 1
@pijit.jit(backend="numpy")
def outer(x):
    scale, shift = 2, 0
    def inner(y):
        return helper(y) * scale
    y = inner(x)
    for n in range(40):
        y = y + 1
        if n == 35:
            pass
    return y + shift
log = io.StringIO()
print("result", outer(np.zeros(1))[0])
"""


def test_cells_and_the_variables_of_callers_can_be_set(tmp_path):
    with debugged(write(tmp_path / "frames.py", FRAMES)) as session:
        session.run_to("6")
        assert session.value("log.getvalue()") == "'a'"
        session.value("x = x + 9")
        session.value("scale = 3", -2)
        session.value("shift = 1000", -3)
        assert session.ask("1 +").is_error and session.ask("exit()").is_error
        assert session.run_to() is None and "result 1070.0" in session.output


@pytest.mark.slow
def test_a_line_with_no_instruction_stops_too(tmp_path):
    with debugged(write(tmp_path / "frames.py", FRAMES)) as session:
        session.run_to("16")
        assert session.value("n, y[0]") == "(35, 38.0)"


TROUBLE = """
import socket, warnings
import numpy as np
import pijit
@pijit.jit
def decay(x, link, seen):
    for step in range(100_000):
        x = x - 1
        with np.errstate(all="ignore"):
            seen[0] = np.sqrt(x[0])
    print("done")
    warnings.warn("late")
    while seen[1] == 0:
        x = x + 1
    try:
        int("x")
    except ValueError:
        step = 5
    return x[step]
decay(np.full(2, 70_000.0), socket.AF_UNIX, np.zeros(2))
"""


@pytest.mark.slow
def test_trouble_and_ctrl_c_pause_it_and_an_uncaught_exception_keeps_its_frames(tmp_path):
    with debugged(write(tmp_path / "trouble.py", TROUBLE)) as session:
        plain_visits = session.count_plain_visits(13)
        pause = session.run_to("nan")
        assert (pause.shown or pause.visit) == Visit(0, 9, 70_001) and "NaN" in pause.reason
        assert session.cursor(Visit(0, 9, 70_001)).variables()["x"][0] == -1
        assert session.run_to("warning").shown == Visit(0, 11, 1)
        session.set("exception")
        while session.cursor().timeline.visits_of(0, 13) < 1_000_000:
            session.debugger.go_on(Aim())
            time.sleep(0.5)
            session.debugger.interrupt()
            assert session.wait().reason == "Paused"
        assert plain_visits() < 10_000
        session.value("seen[1] = 1")
        assert session.run_to("exception").shown == Visit(0, 15, 1)
        assert session.run_to().reason.startswith("Uncaught IndexError: index 5")
        assert session.place == (18, 1) and session.value("link.name") == "'AF_UNIX'"
        assert session.cursor(Visit(0, 7, 3)).variables()["x"][0] == 69_998
        assert session.run_to() is None and session.program.status == 1
        assert "IndexError" in session.output and "pijit_inspector" not in session.output


@pytest.mark.slow
def test_the_first_stop_may_be_in_a_module_that_is_not_loaded_yet(tmp_path):
    write(tmp_path / "other.py", "import os\n")
    write(tmp_path / "lib.py", "def double(n):\n    return 2 * n\n")
    script = write(tmp_path / "s.py", "import other, lib\nfor n in range(9):\n    lib.double(n)\n")
    with debugged(script, first_stop="lib.py:2 if n == 6") as session:
        assert session.place == (2, 7) and session.value("n") == "6"
    with debugged(script, first_stop="nonsense") as session:
        assert session.place == (1, 1) and "cannot run to nonsense" in session.pause.reason
