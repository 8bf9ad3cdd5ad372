"""Every view of each kind of dump: what it holds is linked, and what it lacks is said."""

import asyncio
import json
import random

import pytest

import made_dumps
from inspector_support import HOSTILE, LARGE, SMALL, User
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.shell.app import InspectorApp

HOSTILE_EVENT = {
    "ph": "X",
    "name": HOSTILE + "字",
    "tid": HOSTILE,
    "ts": 1.7e12,
    "dur": 90,
    "args": {HOSTILE: 1},
}
DUMPS = {
    "torch": {"log": made_dumps.torch_log().replace("größe", HOSTILE)},
    "pypto": made_dumps.pypto_run(),
    "mindspore": made_dumps.mindspore_run(),
    "chrome": {"t": json.dumps([*made_dumps.chrome_events(), HOSTILE_EVENT])},
    "topology": {"t": made_dumps.pypto_topology()},
    "cores": {"t": json.dumps(made_dumps.pypto_cores())},
}


def drive(folder, name, journey, size=LARGE):
    async def run():
        with opened(made_dumps.write_files(folder, DUMPS[name])) as trace:
            app = InspectorApp(trace)
            async with app.run_test(size=size) as pilot:
                await (user := User(app, pilot)).settle()
                await journey(user)

    asyncio.run(run())


def test_from_a_break_to_its_line_guards_graphs_and_times(tmp_path):
    async def journey(user):
        assert "net.py:14" in user.sees("findings") and "dynamo" in user.sees("times")
        await user.press("down enter")
        assert "print(" in user.cursor("source") and "Move it out." in user.sees("absent")
        await user.press("up up up enter")
        assert "aten.exp.default(x)" in user.cursor("lines")
        await user.press("n")
        assert "inductor_post_grad_graph against before_post_grad_graph" in user.sees("lines")
        await user.press("3 down down")
        assert "size mismatch at index 0" in user.sees("verdict")
        await user.press("7")
        assert "backend_compile" in user.sees("lanes")
        await user.press("5")
        assert "There are no memory ranges in this TORCH_TRACE log." in user.sees()

    drive(tmp_path, "torch", journey)


def test_from_a_task_to_its_leaf_and_memory(tmp_path):
    async def journey(user):
        await user.press("7 down")
        assert "demo.py:7 › !10001 CALL › leaf0_8 grow › task 1 on AIV 1" in user.sees("breadcrumb")
        assert "critical" in user.sees("task") and "copy in" in user.sees("task")
        await user.press("enter")
        assert "= EXP %2" in user.cursor("lines") and "UB bytes 64 to 128" in user.reads("details")
        await user.press("5")
        assert "UB over task 1 of leaf0_8 grow" in user.sees("chart")

    drive(tmp_path, "pypto", journey)


def test_a_line_of_an_earlier_format_leads_to_its_ops_and_their_fate(tmp_path):
    async def journey(user):
        await user.press("/ 7 enter")
        assert user.app.current.name == "ir" and "demo.py:7" in user.sees("breadcrumb")
        await user.press("w")
        assert user.reads("help").startswith("What became of it")

    drive(tmp_path, "pypto", journey, SMALL)


def test_a_chrome_trace_opens_in_the_timeline(tmp_path):
    async def journey(user):
        await user.click("lanes", "child")
        assert all(
            words in user.reads("task") for words in ("20 µs, from 10 µs", "rows: 5", "to task")
        )

    drive(tmp_path, "chrome", journey)


@pytest.mark.parametrize("name", DUMPS)
@pytest.mark.slow
def test_random_keys_never_raise(tmp_path, name):
    rng, views = random.Random(name), set()

    async def journey(user):
        app = user.app
        for _ in range(25):
            for _ in range(10):
                keys = [
                    way.keys.split()[0] for each in app.keyboard.commands() for way in each.both
                ]
                keys = ["enter", "escape", "down", "e"] if app.window.picker.is_active else keys
                app.press(
                    rng.choice(
                        [
                            key
                            for key in keys
                            if key not in ("q", "8") and (key != "e" or app.window.picker.is_active)
                        ]
                    )
                )
                views.add(app.current.name)
            await user.pilot.pause(0)
            assert user.sees().replace("\n", "").isprintable()
        assert app.is_running and app.failure is None

    drive(tmp_path, name, journey, rng.choice([SMALL, (140, 40)]))
    assert len(views) > 4


def test_search_among_slices_stays_in_the_timeline(tmp_path):
    async def journey(user):
        await user.press("/")
        await user.type("= stray")
        await user.press("enter")
        assert user.app.current.name == "timeline" and "stray, on" in user.sees("task")
        await user.press("w")
        assert "Where does the time of stray go?" in user.sees()

    drive(tmp_path, "chrome", journey)


def test_a_leaf_says_nothing_of_a_task_and_a_hub_has_no_leaf(tmp_path, monkeypatch):
    rows = made_dumps.pypto_topology().replace("993,0,0,,\n", "993,4,0,,\n")
    monkeypatch.setitem(DUMPS, "hub", DUMPS["pypto"] | {"dyn_topo.txt": rows})

    async def journey(user):
        await user.press("7 i")
        assert "TILE_EXP" in user.sees("tile") and "task" not in user.sees("tile")
        await user.press("n enter")
        assert user.app.current.name == "timeline" and "no program for this task" in user.sees()

    drive(tmp_path, "hub", journey)
