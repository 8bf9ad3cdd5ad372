"""Two schedules on one screen are told apart, and what does not fit is marked."""

import re

import pytest

from inspector_support import FROZEN, SAMPLES, SMALL, drive
from pijit_inspector.queries.navigation.breadcrumb import Crumb
from pijit_inspector.ui.shell import bars

MEDIUM = (140, 40)


async def ask(user, change, awaited):
    await user.press("7 W")
    await user.type(change)
    await user.press("enter")
    await user.wait_for(awaited, "lanes")


@pytest.mark.parametrize("size", [SMALL, MEDIUM])
def test_a_what_if_is_a_whole_trace_until_escape(size):
    async def journey(user):
        recorded = user.trace.graphs[0]
        await user.press("7 enter")
        assert "32x32xf32" in user.sees("lines")
        await ask(user, "tiles cube=64x64x64", "as fast")
        changed = user.app.trace.graphs[0]
        assert changed.makespan < recorded.makespan == user.pane("recorded").schedule.length
        assert "what if: tiles" in user.sees("title") and "As recorded" in user.sees("recorded")
        await user.press("r w")
        assert re.search(r"What did task \d+ wait for\?", user.reads("help"))
        await user.press("escape enter")
        assert "64x64xf32" in user.sees("lines")
        await user.press("5 6 8")
        assert re.search(r"simulated cycles +[\d,]+ → ", user.sees("totals"))
        await user.press("7 enter escape")
        assert user.app.trace is user.trace and "32x32xf32" in user.sees("lines")

    drive(SAMPLES["attention"], size, journey)


def test_a_better_tile_shape_and_its_program_take_four_keys():
    async def journey(user):
        await user.press("7 v")
        assert "larger vector tiles give" in user.reads("verdict") and "●" in user.sees("verdict")
        assert "─ for each byte moved ─" in user.sees("verdict"), "the axis fits"
        await user.press("v W enter")
        assert "best" in user.cursor("sweep")
        rows, columns = user.app.what_ifs.change.tiles
        await user.press("enter")
        assert "set by the tiles option" in user.sees("lines")
        await user.press("7 tab up enter")
        assert user.app.what_ifs.change.tiles != (rows, columns) and user.app.what_ifs.swept

    drive(SAMPLES["softmax"], SMALL, journey)


@pytest.mark.parametrize(
    ("change", "verdict"), [("cube cores 1", "as slow"), ("device npu-large", "as fast")]
)
def test_playback_never_passes_the_end_that_it_names(change, verdict):
    async def journey(user):
        await ask(user, change, verdict)
        view, screens = user.app.current, []
        view.playback.speed = 8
        user.app.press("space")
        while view.playback.is_playing:
            assert view.what_if.recorded.time == view.lanes.time
            screens.append(f"{view.lanes.title} {view.what_if.recorded.note}")
            view.playback.advance()
        await user.settle()
        screens.append(user.sees())
        clocks = re.findall(r"at cycle (\d+) of (\d+)", " ".join(screens).replace(",", ""))
        assert len({end for _, end in clocks}) == 2
        assert all(int(now) <= int(end) for now, end in clocks)
        shorter = min(user.pane(name).schedule.length for name in ("lanes", "recorded"))
        assert f"Ended at cycle {shorter:,}" in " ".join(screens)
        await user.press("W")
        await user.type("back to")
        await user.press("enter")
        lanes = user.app.current.lanes
        assert lanes.time <= lanes.schedule.length and "recorded" not in user.sees()

    drive(SAMPLES["attention"], SMALL, journey)


@pytest.mark.parametrize("size", [SMALL, MEDIUM])
@pytest.mark.parametrize("change", ["cores 16", "device npu-large"])
def test_every_lane_is_shown_or_counted(change, size):
    async def journey(user):
        await ask(user, change, " as ")
        lanes, marks = user.pane("lanes").schedule.graph.lanes, set()
        for keys in ("", "down " * 4, "down " * 16):
            await user.press(keys)
            screen = user.sees("lanes")
            (mark,) = re.findall(r"lanes not shown: ([^│]*)", screen)
            shown = re.findall(r"^│.AI[CV] ?\d+ ", screen, re.MULTILINE)
            assert len(shown) + sum(map(int, re.findall(r"\d+", mark))) == len(lanes)
            marks.add(mark)
        assert len(marks) > 1 or change != "cores 16"
        assert "not shown" not in user.sees("recorded")

    drive(SAMPLES["attention"], size, journey)


def test_the_panes_beside_a_real_run_say_that_they_are_simulated():
    async def journey(user):
        await user.press("7 m s")
        assert "Real run" in user.sees("real")
        for name in ("lanes", "task", "tile", "queues", "kernels", "breadcrumb"):
            assert "simulated" in user.sees(name)

    drive(FROZEN, MEDIUM, journey)


def test_what_is_out_of_view_sideways_is_marked():
    async def journey(user):
        await user.press("7")
        assert not {"«", "»"} & set(user.sees())
        await user.press("+ + right")
        assert {"«", "»"} <= set(user.sees("lanes"))
        await user.press("2 z")
        assert "«" not in user.sees()
        await user.press("right")
        assert "«" in user.sees()
        crumbs = [Crumb(letter * 10, "ir") for letter in "abcd"]
        line = "".join(piece.text.text for piece in bars.breadcrumb(user.app, crumbs, 40))
        assert line == " aaaaaaaaaa … cccccccccc › dddddddddd"

    drive(SAMPLES["attention"], SMALL, journey)
