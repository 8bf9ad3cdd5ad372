"""The array browser, the history plot and the scrubber, driven in the app by keys and mouse."""

import random

import numpy as np
import pytest
from textual import events

from array_bench import Bench
from inspector_support import SAMPLES, SMALL, drive
from pijit_inspector.queries.arrays.history import Point
from pijit_inspector.ui.widgets.scrubber import Mark

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def on_bench(journey, size=(60, 11)):
    async def run(user):
        bench = Bench(user.app, size)
        user.app.jump(None, "bench")
        await user.settle()
        await journey(user, bench)

    drive(SAMPLES["softmax"], SMALL, run)


def drawn(pane):
    return "\n".join(line.text for line in pane.picture(*pane.outer_size))


def press(user, pane, keys):
    """Press keys without waiting for frames, and give what the pane then draws."""
    for key in keys.split():
        user.app.press(key)
    return drawn(pane)


def mouse(kind, pane, x, y, dx=0, button=1):
    x, y = pane.region.x + x, pane.region.y + y
    pane.app.post_message(kind(None, x, y, dx, 0, button, False, False, False, x, y))


def test_slices_jumps_and_changes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = np.arange(4 * 8 * 120.0).reshape(4, 8, 120)
    now, asked = before.copy(), []
    now[2, 1, 106], now[1, 2, 3], now[3, 0, 0] = -1359.4512345678901, np.nan, np.nan

    async def journey(user, bench):
        browser = bench.browser
        browser.show("p", now, lambda: asked.append(1) or before)
        await user.press("@")
        await user.paste("[3, :, 100:112]")
        await user.press("enter down right")
        assert "p[3, 0:8, 100:112]  f64[4,8,120]" in user.sees("browser")
        assert "▶3101" in user.cursor("browser")
        await user.press("{")
        assert "[2, 1, 106] = -1359.4512345678902" in user.sees("browser")
        await user.press("y")
        assert user.app.clipboard.endswith("\n[2, 1, 106] = -1359.4512345678902\n")
        await user.press("! enter ! enter !")
        assert bench.chosen == [(1, 2, 3), (3, 0, 0)]
        assert user.app.message == "This is the last NaN."
        assert not asked

        await user.press(", d")
        assert "change of p[2, 0:8, 0:12]" in user.sees("browser")
        browser.show("other", np.ones(3))
        assert "no change to show" in drawn(browser)
        later = before.copy()
        later[0, 5, 50] += 0.5
        browser.show("p", later, lambda: before)
        assert browser.index == (2, 0, 0)
        await user.press("D")
        assert "[0, 5, 50] 650.0 → 650.5, by 0.5" in user.sees("browser")
        browser.show("p", later, lambda: later, visit=2)
        await user.press("D")
        assert user.app.message == "No element has changed."

        await user.press("d a")
        await user.paste("axis 2 down, axis 0")
        await user.press("enter")
        assert "p[0:4, 5, 44:56] transposed" in user.sees("browser")
        assert "50▶650.5 1610 2570" in " ".join(user.cursor("browser").split())

        browser.companions = lambda: {"dt": 0.5}
        await user.press("E enter E enter E down enter")
        assert sorted(path.name for path in tmp_path.iterdir()) == ["p-2.npy", "p.npy", "p.npz"]
        with np.load("p.npz") as saved:
            assert saved["dt"] == 0.5 and (saved["p"] == later).all()

    on_bench(journey)


def test_a_lone_nan_and_spike_show_once_refined_and_the_mouse_finds_them(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    array = np.zeros((900, 900))
    array[451, 301], array[701, 601] = np.nan, 5

    async def journey(user, bench):
        browser = bench.browser
        browser.show("a", array)
        assert "sampled" in (first := press(user, browser, "m")) and "!" not in first
        await user.wait_for("!", "browser")
        await user.wait_for("0  ░▒▓█ 5  mean 6.173e-6  1 NaN  ", "browser")
        assert user.place_of("browser", "!") == (1 + 301 * 58 // 900, 1 + 451 * 8 // 900)
        x, y = user.place_of("browser", "█")
        assert (x, y) == (1 + 601 * 58 // 900, 1 + 701 * 8 // 900)
        mouse(events.MouseScrollUp, browser, x, y, button=0)
        await user.settle()
        rows, columns = browser.place.window
        assert len(rows) == 450 and 701 in rows and 601 in columns
        press(user, browser, "} + + + + + + + +")
        start = browser.place.window[1].start
        assert browser.index == (701, 601) and len(browser.place.window[1]) == 15
        mouse(events.MouseDown, browser, 20, 2)
        mouse(events.MouseMove, browser, 28, 2, dx=8)
        mouse(events.MouseUp, browser, 28, 2)
        await user.settle()
        assert browser.place.window[1].start == start - 2
        await user.press("m")
        await user.click("browser", " 0 ", times=2)
        assert bench.chosen == [browser.index] != [(701, 601)]
        await user.press("} m")
        await user.wait_for("… 5: 1 (0.000123%)", "browser")

    on_bench(journey)


def test_any_array_takes_any_key_in_a_small_pane():
    arrays = [
        np.array(2.5),
        np.empty((3, 0)),
        np.full((2, 2), np.nan),
        np.array([-1.7e308, 5e-324, 1.7e308, np.inf]),
        np.arange(120).reshape(2, 3, 1, 4, 5) % 2 == 0,
        np.array([[2**64 - 1], [0]], np.uint64),
        np.array([[1 + 2j, np.nan], [3, 4]], np.complex64),
        np.array([["2020", "NaT"], ["1900", "2021"]], "M8[s]"),
        np.array([["日本語" * 40, "\x1b[31m"]]),
        np.zeros((2, 2), [("a", "f4", 3), ("b", "O")]),
        np.array([[1e-3, 6e4], [0, 1]], np.float16).view(np.matrix),
    ]

    async def journey(user, bench):
        browser, rng, reserved = bench.browser, random.Random(3), set()
        for number, array in enumerate(arrays):
            browser.show(f"a{number}", array, lambda array=array: np.flip(array))
            for _ in range(30):
                ways = [way for each in browser.commands() for way in each.both]
                reserved.update(key for way in ways for key in way.keys.split())
                key = rng.choice(
                    [way.keys.split()[0] for way in ways if way.key not in "@aE"] or "j"
                )
                user.app.press(key)
                assert [line.width for line in browser.picture(38, 8)] == [38] * 8, (number, key)
                assert "\x1b" not in drawn(browser)
                if array.size:
                    assert all(
                        0 <= at < n for at, n in zip(browser.index, array.shape, strict=True)
                    )
        assert not reserved & {*"sSnNrRcCuUtTbBpoOhHwWgGiqeyzxv0123456789[]<>/:?", "tab", "space"}

    on_bench(journey, (38, 8))


def test_the_history_plot_follows_a_growing_run():
    points = [Point(n, *[2.0 ** (n / 1000)] * 3) for n in range(20_000)]

    async def journey(user, bench):
        bench.active = plot = bench.plot
        plot.show("energy", points, 5000)
        assert "energy · log scale" in (seen := drawn(plot)) and "visit 5,000: 32 " in seen
        assert seen.split("\n")[-2].index("▼") == 10 + 5000 * 69 // 20_000
        assert "log scale" not in press(user, plot, "l . . enter")
        assert bench.chosen == [points[5002]]
        points.extend(Point(n, 1.0, 2.0, 3.0, 7 * (n == 30_001)) for n in range(20_000, 40_000))
        plot.show("energy", points, 5000)
        assert (plot.span, plot.point) == (40_000, points[5002])
        await user.settle()
        await user.click("plot", "!", times=2)
        assert bench.chosen[1:] == [points[30_001]]
        assert "visit 30,001: 7 NaN, 1 … 3, mean 2" in press(user, plot, "home ! + +")
        points.append(Point(40_000, 0.0, 0.0, 0.0))
        plot.show("energy", points, 5000)
        assert plot.span == 10_000 and plot.left < 30_001 < plot.left + plot.span

    on_bench(journey)


def test_the_scrubber_marks_a_run_and_snaps_to_its_marks():
    async def journey(user, bench):
        bar = bench.scrubber
        kinds = {100: "output", 200: "exit", 300: "warning", 401: "exception", 403: "nan"}
        bar.set_run(700, [Mark(*each) for each in kinds.items()], [(500, 531)])
        bar.show("visit 2", 20)
        await user.settle()
        track = "━━●━━━━━━━○━━━━━━━━━◇━━━━━━━━━▲━━━━━━━━━!━━━━━━━━┄┄┄┄━━━━━━━━━━━━━━━━━"
        assert user.sees("scrubber") == f" visit 2 {track} "
        await user.click("scrubber", "!")
        mouse(events.MouseDown, bar, 9, 0)
        await user.settle()
        mouse(events.MouseMove, bar, 79, 5)
        mouse(events.MouseUp, bar, 79, 5)
        await user.settle()
        assert bench.chosen == [403, 0, 700]
        assert user.app.mouse_captured is None

    on_bench(journey)
