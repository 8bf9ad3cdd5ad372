"""Journeys through the app, judged by what is on the screen."""

import asyncio
import re

import pytest
from textual import events

from inspector_support import LARGE, SAMPLES, SMALL, drive, tampered
from pijit_inspector.queries.model.stages import stages_of

both_sizes = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])


@both_sizes
def test_overview_leads_to_each_cause(attention, size):
    async def journey(user):
        assert "4 compiles · 1 break · 2 recompiles" in user.sees("title")
        await user.go_to_finding("break")
        assert "print has to run in Python" in user.cursor("findings")
        assert "Hint:" in user.sees("details") and "capture" in user.sees("times")
        await user.press("enter")
        assert 'print("strongest' in user.cursor("source")
        assert "Hint: Make the call" in user.sees("stop") and "reduce_max" in user.cursor("graph")
        await user.press("g")
        assert re.search(r"CALL +2", user.cursor("bytecode")) and "Original" in user.sees(
            "bytecode"
        )
        assert "# Run the graph" in user.sees("generated")
        assert "# Resumes at" in user.sees("resume") and "POP_TOP" in user.sees("resume")
        assert size == SMALL or "run_graph" in user.cursor("python")
        await user.go_to_finding("got (192, 64)")
        await user.press("enter")
        assert "attention #3" in user.cursor("calls")
        assert re.search(r"expected \(128, 64\).*\n.*actual +\(192, 64\)", user.sees("verdict"))

    drive(attention, size, journey)


@both_sizes
def test_capture_steps_both_ways(attention, size):
    async def journey(user):
        await user.press("2")
        first = user.sees()
        assert "No array work yet" in user.sees("graph")
        await user.press("n n")
        assert "weights = softmax" in user.cursor("source")
        await user.press("N N R")
        assert user.app.navigator.selection.at == (0, 0) and "No array work yet" in user.sees(
            "graph"
        )
        await user.press("s S")
        assert "step 0/" in user.sees("title") and "step 0/" in first
        await user.go_to_line("e = np.exp")
        await user.press("s")
        assert "BINARY_OP" in user.cursor("bytecode")
        assert re.search(r"▶\+ %\d+ = sub", user.cursor("graph"))
        assert "inlined into attention" in user.sees("frame")
        assert re.search(r"\* \d f32\[128,1\] %\d+ reduce_max", user.sees("frame"))
        assert re.search(r"sub › kernel \d+ › TILE_SUB › \d+ tasks on AIV", user.sees("breadcrumb"))
        await user.press("r")
        assert "Frame · attention" in user.sees("frame")
        await user.press("c s")
        assert user.app.navigator.selection.at == (1, 0) and "Graph break" not in user.sees()
        await user.press("] ] ] [")
        assert "3/4" in user.sees("tabs")

    drive(attention, size, journey)


def test_the_span_of_the_instruction_is_underlined(attention):
    async def journey(user):
        await user.press("2")
        await user.go_to_line("q, k, v =")
        source = user.pane("source")
        strip = source.render_lines(source.outer_size.region)[source.cursor - source.top + 1]
        assert "".join(part.text for part in strip if part.style.underline) == "x @ wq"

    drive(attention, SMALL, journey)


@both_sizes
def test_side_effects_and_versions_appear_as_they_arise(size):
    async def journey(user):
        await user.press("2 n")
        assert "<Plate> v0" in user.sees("frame") and " effect " not in user.sees("events")
        await user.press("c")
        assert "<Plate> v1" in user.sees("frame")
        assert "effect list.append(self.means" in user.sees("events")

    drive(SAMPLES["heat"], size, journey)


@both_sizes
def test_guards(attention, size):
    async def journey(user):
        await user.press("3 down")
        assert "hit" in user.cursor("calls") and "Every guard held" in user.sees("verdict")
        assert "×2" in user.sees("breaks")
        await user.press("down")
        assert "x.shape[1] == 64" in user.sees("checks")
        await user.press("tab tab end enter")
        assert user.app.current.name == "capture" and user.app.navigator.selection.compile == 2
        assert user.app.navigator.selection.at.step > 40

    drive(attention, size, journey)


@both_sizes
def test_one_selection_from_a_node_to_its_tasks_and_back(attention, size):
    async def journey(user):
        await user.press("4 end up up up up up")
        assert "= exp" in user.cursor("lines") and "np.exp" in user.sees("details")
        await user.press(".")
        assert "captured" not in user.cursor("stages") and "= exp" in user.cursor("lines")
        await user.press("h")
        user.pane("stages").move_to(stages_of(user.trace, 0).index("tiled"))
        await user.settle()
        assert "TILE_EXP" in user.cursor("lines")
        await user.press("5 .")
        assert re.search(r"%T\d+ exp", user.sees("details")) and "np.exp" in user.sees("details")
        await user.press("6")
        assert "opcode=exp" in user.cursor("records")
        await user.press("7")
        assert "AIV 0" in user.cursor("lanes") and "np.exp" in user.sees("task")
        await user.press("up")
        assert "AIC 1" in user.cursor("lanes")
        await user.press("enter")
        assert "tiled" in user.cursor("stages") and "TILE_MATMUL" in user.cursor("lines")
        await user.press("2")
        assert "q @ k.T" in user.cursor("source")

    drive(attention, size, journey)


@both_sizes
def test_timeline(attention, size):
    async def journey(user):
        await user.press("7")
        view, lanes = user.app.current, user.app.current.lanes
        assert "cycles come from a model" in user.sees() and "Paused at cycle 0 " in user.sees()
        await user.press("s")
        first_end = min(lanes.schedule.tasks[task].end for task in lanes.schedule.order)
        assert f"Paused at cycle {first_end:,} " in user.sees()
        await user.press("S + + right")
        whole = lanes.schedule.length
        assert (lanes.time, lanes.span, lanes.left) == (0, whole / 4, whole / 16)
        await user.press("f")
        await user.pilot.click(lanes, offset=(size[0] - 4, user.place_of("lanes", "AIV 3")[1]))
        await user.settle()
        assert "on AIV 3" in user.sees("task") and "on AIV 3" in user.sees("breadcrumb")
        lanes.seek(0)
        await user.press("space")
        assert "Playing" in user.sees() and "···" in user.sees("lanes")
        view.playback.advance()
        await user.press("space")
        assert "Paused" in user.sees() and 0 < lanes.time < whole
        view.playback.toggle()
        for _ in range(200):
            view.playback.advance()
        await user.pilot.pause()
        assert "Paused" in user.sees() and "0 running, 0 to go" in user.sees()

    drive(attention, size, journey)


def test_help_tabs_maximise_and_quit(attention):
    async def journey(user):
        await user.press("?")
        assert "Show Run" in user.sees()
        await user.press("pagedown")
        assert "backwards" in user.sees()
        await user.press("end")
        assert "flame graph" in user.sees() and "what-if" in user.sees()
        await user.press("escape")
        await user.click("tabs", "Capture")
        await user.press("z")
        assert "Source" in user.sees() and "Bytecode" not in user.sees()
        await user.press("z")
        assert "Bytecode" in user.sees()
        await user.pilot.press("q")

    assert drive(attention, SMALL, journey).return_code == 0


def test_an_empty_trace_says_why_in_every_view(nothing):
    async def journey(user):
        for digit in "1234567":
            await user.press(f"{digit} s down enter")
            assert "Nothing was jitted" in user.sees()

    drive(nothing, SMALL, journey)


def test_odd_programs_and_hostile_text_without_colour(odd, monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")

    async def journey(user):
        await user.go_to_finding("fallback")
        assert "fallback" in user.cursor("findings") and "generator" in user.cursor("findings")
        await user.press("7")
        assert "no_arrays has no graph" in user.sees()
        await user.press("] ] 2")
        assert "␛]0;title␇\ufffd31m[bold]a[/b]" in user.sees("source")
        for digit in "01234567":
            await user.press(digit)
            assert not re.search(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", user.sees())
            assert "┏" in user.sees(), "the focused pane must stand out"

    drive(odd, LARGE, journey)


def test_damage_found_late_closes_the_app_with_its_cause(attention, tmp_path):
    async def journey(user):
        user.app.post_message(events.Key("7", None))
        async with asyncio.timeout(60):
            while user.app.failure is None:
                await asyncio.sleep(0.01)

    path = tampered(attention, tmp_path, "UPDATE chunks SET body = x'00ff' WHERE kind = 'Task'")
    assert "the trace is damaged" in str(drive(path, SMALL, journey).failure)
