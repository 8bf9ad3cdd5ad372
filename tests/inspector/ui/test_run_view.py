"""The Run view, driven by its keys. What it shows is compared with the same program run plainly."""

import json
import random
import time

import numpy as np
import pytest

import travelling
from inspector_support import FROZEN, HOSTILE, ROOT, SMALL, drive, inspect, write
from pijit.recording.values import states
from pijit_inspector.queries.run.timeline import Timeline, Verdict
from pijit_inspector.queries.store import progress

WIDE = (140, 40)
SOURCE = f"""
    import numpy as np
    import pijit
    SCALE = 3.0
    class Grid:
        def __init__(self):
            self.cells, self.name = np.arange(6).reshape(2, 3), {HOSTILE!r}
    @pijit.jit
    def advance(p, dt):
        flux = p * dt
        return p - flux * SCALE
    def main():
        grid, p, dt = Grid(), np.linspace(1, 2, 12).reshape(3, 4), 0.01
        for step in range(40):
            dt = dt * 1.1
            q = advance(p, dt)
            c = np.sqrt(q)
            p = q + 0.0
        return c
    result = main()
    print("done")
"""
FLUX, CALL, ROOTED = 9, 15, 16


def plain(trips):
    """The values before the square root of a trip, which counts from 0."""
    p, dt = np.linspace(1, 2, 12).reshape(3, 4), 0.01
    for _ in range(trips + 1):
        dt = dt * 1.1
        p = p - p * dt * 3.0
    return p, dt


FIRST_NAN = next(n for n in range(40) if (plain(n)[0] < 0).any())


@pytest.fixture(scope="module")
def flow(tmp_path_factory):
    path = travelling.write(tmp_path_factory.mktemp("flow"), SOURCE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(states, "_LARGE", 1)  # So that checkpoints leave arrays out.
        return travelling.record(path, every=5)[0]


def place(user):
    visit = user.app.current.state.scene.visit
    return visit.line, visit.number


async def ask(user, key, text, then=""):
    await user.press(key)
    await user.type(text)
    await user.press(f"enter {then}")


async def refined(user):
    deadline = time.monotonic() + 40
    while user.app.current.refiner.is_busy or user.app.current.plot.is_busy:
        assert time.monotonic() < deadline
        await user.pilot.pause(0.02)
    await user.settle()


def test_it_opens_at_the_first_nan_and_moves_both_ways(flow):
    async def journey(user):
        visit = FIRST_NAN + 1
        assert f"visit {visit} of 40 · trip {FIRST_NAN}" in user.sees("scrubber")
        assert "np.sqrt(q)" in user.cursor("source") and "first NaN" in user.sees("source")
        assert "9 Run" in user.sees("tabs") and "1 Overview" in user.sees("tabs")
        assert "q " in user.cursor("variables") and "np " not in user.sees("variables")
        moves = {"N": (CALL, visit), "s": (FLUX, visit), "G": (FLUX, visit - 1)}
        moves |= {"(": (CALL, visit - 1), ") r": (ROOTED, visit - 1), "T T": (ROOTED, visit - 3)}
        moves |= {"c": (ROOTED, visit), "<": (ROOTED, visit - 3), "$": (20, 1), "^": (1, 1)}
        for keys, expected in moves.items():
            await user.press(keys)
            assert place(user) == expected, keys
        await user.press("S")
        assert "no earlier visit" in user.sees("keys")
        await ask(user, "B", f"{ROOTED} if step == 7", "c")
        assert place(user) == (ROOTED, 8) and "●" in user.cursor("source")
        assert repr(plain(7)[1]) in user.sees("variables")
        await user.press("t")
        assert "*q " in user.sees("variables") and "*grid" not in user.sees("variables")

    drive(flow, SMALL, journey)


def test_the_prompt_evaluates_completes_recalls_and_pins(flow):
    async def journey(user):
        await ask(user, "v", "5")
        await user.press("p")
        await user.type("q.ma")
        await user.press("x ( ) space * space S C tab enter")
        assert f"{plain(4)[0].max() * 3.0}" in user.sees("answers")
        await user.press("up enter escape P t")
        assert f"q.max() * SCALE  {plain(5)[0].max() * 3.0}" in user.cursor("variables")
        await ask(user, "p", "q.fill(0) or nothing")
        assert "NameError" in user.sees("answers")
        await user.type("q.T")
        await user.press("enter escape escape tab enter")
        assert np.array_equal(user.pane("browser").array, plain(5)[0].T)

    drive(flow, SMALL, journey)


@pytest.mark.slow
def test_an_element_is_browsed_watched_plotted_and_saved(flow, tmp_path):
    async def journey(user):
        await ask(user, "v", "9")
        await user.press("tab enter down right d")
        before, now = plain(7)[0][1, 1], plain(8)[0][1, 1]
        assert f"by {now - before}" in user.sees("browser")
        await ask(user, "d E", str(tmp_path / "all.npz"))
        with np.load(tmp_path / "all.npz") as saved:
            assert np.array_equal(saved["q"], plain(8)[0]) and saved["step"] == 8
        await user.press("W C")
        assert place(user) == (FLUX + 1, 9) and "q[1, 1] is about to change" in user.sees()
        await user.press("r h")
        await refined(user)
        await user.press("home . . enter")
        assert place(user) == (ROOTED, 3)
        assert f"visit 3: {plain(2)[0][1, 1]}" in user.sees("history")

    drive(flow, WIDE, journey)


@pytest.mark.slow
def test_variables_are_recalled_checked_unfolded_copied_and_saved(flow, tmp_path):
    async def journey(user):
        view = user.app.current
        start = next(x for x in view.state.timeline.starts if 100 < x.time < 200)
        view.mover.to_time(start.time)
        await user.settle()
        assert "c" in view.state.cursor.left_out(1)
        view.state.stay(1)
        await refined(user)
        trip = view.state.timeline.program.index[view.source.file, ROOTED]
        assert np.array_equal(
            view.state.scene.variables["c"], np.sqrt(plain(start.counts[trip] - 1)[0])
        )
        assert "the run's own values" in user.sees("variables") and "▁" in user.sees("variables")
        await user.click("variables", "grid", times=2)
        await user.click("variables", ".cells")
        assert "grid.cells[0:2, 0:3]" in user.sees("browser") and "\x1b" not in user.sees()
        await user.press("end enter y")
        assert "SCALE" in user.app.clipboard and "Grid " not in user.app.clipboard
        await ask(user, "e", str(tmp_path / "pane.json"))
        saved = json.loads((tmp_path / "pane.json").read_text())["variables"]
        assert saved["grid.cells"]["value"] == [[0, 1, 2], [3, 4, 5]]
        await ask(user, "/", "SCALE")
        assert "SCALE" in user.cursor("variables")

    drive(flow, WIDE, journey)


def test_the_other_views_follow_it_and_lead_to_it(flow):
    async def journey(user):
        await user.press("N s 2")
        assert "flux = p * dt" in user.cursor("source")
        await user.press("down 9")
        assert place(user) == (FLUX + 1, FIRST_NAN + 1) and "return p" in user.cursor("source")
        await ask(user, "v", "3")
        assert place(user) == (FLUX + 1, 3)
        await user.go_to_finding("first NaN")
        await user.press("enter")
        assert place(user) == (ROOTED, FIRST_NAN + 1)
        await ask(user, "v", "41")
        assert "has 40 visits" in user.reads("answers") and "visit 40 of" in user.sees("picker")
        await user.press("enter")
        assert place(user) == (ROOTED, 40)

    drive(flow, SMALL, journey)


@pytest.mark.slow
def test_a_cancelled_move_leaves_the_values_and_a_drift_is_announced(flow, monkeypatch):
    drift = Verdict(False, "recomputed, and may be wrong: q differed")
    monkeypatch.setattr(Timeline, "known_verdict", lambda *_: None)
    monkeypatch.setattr(Timeline, "verdict", lambda *_: drift)

    def endless(*_):
        while True:
            progress.report("Comparing", 0, 1)

    async def journey(user):
        await ask(user, "v", "7", "n N")
        await refined(user)
        assert "· recomputed" in user.sees("variables") and drift.note in user.sees("variables")
        with monkeypatch.context() as patch:
            patch.setattr("pijit_inspector.ui.tabs.run.state.changes_since", endless)
            user.app.press("t")
            await user.press("escape")
        assert place(user) == (ROOTED, 7) and "Cancelled" in user.sees("keys")
        assert np.array_equal(user.app.current.state.scene.variables["q"], plain(6)[0])
        await user.press("n")
        assert place(user) == (ROOTED + 1, 7)

    drive(flow, SMALL, journey)


@pytest.mark.slow
def test_an_uncaught_exception_opens_in_the_module_that_raised(tmp_path):
    write(tmp_path / "parts.py", "def pick(a, n):\n    return a[n]\n")
    source = (
        "import numpy as np, parts\na = np.arange(5)\nfor n in range(9):\n    parts.pick(a, n)\n"
    )
    inspect("trace", write(tmp_path / "top.py", source), "--values", "--no-ui", cwd=tmp_path)

    async def journey(user):
        assert "parts.py · visit 6 of 6" in user.sees() and "IndexError" in user.sees("source")
        await ask(user, "F", "top", "down down down U")
        assert "top.py · visit 6 of 6" in user.sees()
        await user.pilot.click(user.pane("scrubber"), offset=(60, 0))
        await user.settle()
        assert 0 < user.app.current.state.cursor.time < 18

    drive(tmp_path / "top.pijit", SMALL, journey)


@pytest.mark.slow
def test_an_exception_that_was_handled_is_not_where_it_opens(tmp_path):
    source = "n = 0\ntry:\n    1 / n\nexcept ZeroDivisionError:\n    n = 1\n"

    async def journey(user):
        assert place(user) == (1, 1)
        await user.press("c")
        assert place(user) == (3, 1) and "ZeroDivisionError" in user.sees("source")

    drive(travelling.record(travelling.write(tmp_path, source))[0], SMALL, journey)


@pytest.mark.slow
def test_a_gap_is_explained_and_can_be_passed(tmp_path):
    source = """
        import os
        total = 0
        for n in range(30):
            noise = os.urandom(400_000 if n == 12 else 4)
            if len(noise):
                total += n
    """
    path, _ = travelling.record(travelling.write(tmp_path, source), every=3, budget=200_000)

    async def journey(user):
        await ask(user, "B", "5 visit 13", "c s")
        assert place(user) == (5, 13) and "cannot give that visit" in user.reads("answers")
        await user.press("enter")
        state = user.app.current.state
        assert state.cursor.time in [each.time for each in state.timeline.starts]
        additions = state.cursor.machine.counts[state.timeline.program.index[0, 6]]
        assert state.scene.variables["total"] == sum(range(additions)) > 70
        await user.press("C")
        assert place(user) == (5, 13) and "┄" in user.sees("scrubber")
        await user.press("n")
        assert state.cursor.time > 55 and "past visits that" in user.sees("source")
        await user.press("c")
        assert "Nothing later stops it, but the gaps" in user.sees("keys")

    drive(path, SMALL, journey)


@pytest.mark.parametrize("path", [FROZEN, ROOT / "tests/recording/format1.pijit"], ids=["2", "1"])
def test_a_trace_without_a_run_says_how_to_get_one(path):
    async def journey(user):
        assert user.app.current.name != "run"
        await user.press("9 p")
        assert "pijit-inspect trace SCRIPT --values" in user.reads("absent")

    drive(path, SMALL, journey)


@pytest.mark.slow
def test_random_keys_in_the_run_never_raise(flow):
    rng, panes = random.Random(0), set()
    typed = ["enter", "enter", "escape", "down", "tab", "up", *"pq.1[("]

    async def journey(user):
        app = user.app
        for burst in range(30):
            for _ in range(20):
                own = [*app.current.commands(), *app.window.active.commands()]
                keys = [way.keys.split()[0] for each in own for way in each.both if way.keys]
                keys = [each for each in keys if each not in ("E", "x")] + [
                    "tab",
                    "enter",
                    "z",
                    "<",
                ] * 3
                is_typing = app.window.picker.is_active or app._view("run").prompt.is_open
                app.press(rng.choice(typed if is_typing else keys))
                deadline = time.monotonic() + 20
                while app.runner.state:
                    assert time.monotonic() < deadline, user.sees()
                    await user.pilot.pause(0.005)
                panes.add(app.window.active.name)
            if burst % 3 == 2:
                await user.pilot.resize_terminal(*rng.choice([SMALL, WIDE, WIDE, (20, 6), (3, 2)]))
            await user.pilot.pause(0)
        assert app.is_running and app.failure is None

    drive(flow, SMALL, journey)
    assert panes >= {"source", "variables", "browser", "history", "answers"}
