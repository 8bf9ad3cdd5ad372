"""Breakpoints, history, search, the palette and the mouse."""

import re

import pytest
from textual import events

from inspector_support import LARGE, SAMPLES, SMALL, drive, line_of
from pijit_inspector.ui.widgets import theme


async def set_breakpoint(user, text):
    await user.press("B")
    await user.type(text)
    await user.press("enter")


def test_a_line_breakpoint_stops_each_time_in_both_directions(attention):
    async def journey(user):
        await user.press("2")
        await user.go_to_line("return e / e.sum")
        await user.press("b")
        assert "●" in user.cursor("source")
        await user.press("c")
        first = user.app.navigator.selection.at
        assert "return e / e.sum" in user.cursor("source") and "Stopped at" in user.sees("keys")
        await user.press("c")
        assert (first.compile, user.app.navigator.selection.compile) == (0, 2)
        await user.press("c")
        assert "Nothing stops it after" in user.sees("keys")
        await user.press("C")
        assert user.app.navigator.selection.at == first
        await user.press("b")
        assert "●" not in user.cursor("source")

    drive(attention, SMALL, journey)


def test_looking_around_does_not_move_the_place_to_continue_from(attention):
    async def journey(user):
        await user.press("2")
        await user.go_to_line("weights = softmax")
        assert re.search(r"▷.*\d+ +q, k, v", user.sees("source"))
        await user.press("u")
        assert user.app.navigator.stand.compile == 0 and "▷" not in user.sees("source")
        assert "LOAD_GLOBAL" in user.cursor("bytecode") and not user.app.navigator.breakpoints
        await user.go_to_line("q, k, v =")
        await user.press("U")
        assert user.app.navigator.selection.at == (0, 0)

    drive(attention, LARGE, journey)


@pytest.mark.parametrize(
    ("breakpoint", "view", "pane", "words"),
    [
        ("opcode store_fast", "capture", "bytecode", "STORE_FAST"),
        ("break", "capture", "source", "print("),
        ("guard", "guards", "calls", "#3"),
        ("op exp", "capture", "graph", "= exp"),
        ("pass remove_dead_code", "ir", "stages", "remove_dead_code"),
        ("task 9", "timeline", "lanes", "◆"),
        ("attention.py:14", "capture", "source", "centred = x"),
    ],
)
def test_each_kind_of_breakpoint(attention, breakpoint, view, pane, words):
    async def journey(user):
        await set_breakpoint(user, breakpoint)
        await user.press("c")
        assert user.app.current.name == view and words in user.cursor(pane)
        assert "Stopped at" in user.sees("keys")
        assert view != "timeline" or "task 9 on" in user.sees("breadcrumb")
        here = user.app.navigator.selection
        await user.press("c")
        assert user.app.navigator.selection != here
        await user.press("C")
        assert user.app.navigator.selection == here

    drive(attention, SMALL, journey)


def test_a_watched_local_stops_at_each_change():
    async def journey(user):
        await user.press("2 n n n tab tab end")
        assert "around" in user.cursor("frame")
        await user.press("b")
        seen = []
        for _ in range(2):
            await user.press("c")
            assert "around has changed" in user.sees("keys")
            seen += re.findall(r"Watched.*\n.*\* around .*(%\d+) add", user.sees("frame"))
        assert len(set(seen)) == 2
        await user.press("c")
        assert "Nothing stops it" in user.sees("keys")

    drive(SAMPLES["heat"], LARGE, journey)


def test_back_and_forward_retrace_the_jumps(attention):
    async def journey(user):
        await user.go_to_finding("break")
        screens = [user.sees()]
        for keys in ("enter", "7", "enter"):
            await user.press(keys)
            screens.append(user.sees())
        assert len(set(screens)) == 4
        await user.press("<")
        assert "Paused at cycle" in user.sees()
        await user.press("backspace")
        assert user.sees() == screens[1]
        await user.press("alt+left")
        assert user.sees() == screens[0]
        await user.press("> > >")
        assert user.sees() == screens[3]

    drive(attention, SMALL, journey)


def test_search_reaches_other_views_and_the_palette_runs_commands(attention):
    async def journey(user):
        await user.press("/")
        await user.type("TILE_EXP")
        assert "tiled" in user.cursor("picker")
        await user.press("enter")
        assert "TILE_EXP" in user.cursor("lines") and "exp › kernel" in user.sees("breadcrumb")
        await user.press("/")
        await user.type("no such [thing")
        assert "Nothing is found" in user.sees("picker")
        await user.press("escape ctrl+p")
        await user.type("show time")
        await user.press("enter :")
        await user.type("valid shape")
        assert user.app.current.name == "timeline" and "part of a tile" in user.cursor("picker")

    drive(attention, SMALL, journey)


def test_the_mouse(attention):
    async def journey(user):
        await user.press("1")
        await user.click("findings", "break", times=2)
        assert user.app.current.name == "capture"
        await user.click("source", "scale = q")
        assert "scale = q" in user.cursor("source")
        await user.click("keys", "next")
        assert "weights = softmax" in user.cursor("source")
        await user.pilot.click(
            user.pane("source"), offset=(2, user.place_of("source", "q, k, v")[1])
        )
        assert [each.number for each in user.app.navigator.breakpoints] == [
            line_of(user.trace, "q, k, v =")
        ]
        await user.pilot.click(user.pane("title"), offset=(LARGE[0] - 41, 0))
        await user.settle()
        assert "step 0/" in user.sees("title")
        await user.click("source", "x @ wq")
        await user.click("breadcrumb", "tasks on")
        lanes = user.pane("lanes")
        user.app.post_message(events.MouseScrollUp(None, 100, 5, 0, 0, 0, False, False, False))
        await user.settle()
        left = lanes.left
        assert lanes.span == lanes.length / 2
        user.app.post_message(events.MouseMove(None, 90, 5, -10, 0, 1, False, False, False))
        await user.settle()
        assert lanes.left > left

    drive(attention, LARGE, journey)


def test_themes(attention, monkeypatch):
    def backgrounds(user):
        strips = user.app.screen._compositor.render_strips()
        return [part.style.bgcolor for strip in strips for part in strip]

    async def light_then_dark(user):
        await user.press("7")
        assert sum(backgrounds(user)[-40].get_truecolor()) > 600
        await user.press("ctrl+t")
        assert sum(backgrounds(user)[-40].get_truecolor()) < 200

    async def colourless(user):
        for digit in "1234567":
            await user.press(digit)
            strips = user.app.screen._compositor.render_strips()
            assert not any(x.style.color or x.style.bgcolor for strip in strips for x in strip)

    monkeypatch.setenv("COLORFGBG", "0;15")
    drive(attention, SMALL, light_then_dark)
    monkeypatch.setenv("NO_COLOR", "1")
    drive(attention, SMALL, colourless)


@pytest.mark.parametrize("palette", [theme.DARK, theme.LIGHT], ids=lambda each: each.name)
def test_text_has_enough_contrast_on_every_background(palette):
    def luminance(name):
        parts = [int(palette.colours[name][n : n + 2], 16) / 255 for n in (1, 3, 5)]
        red, green, blue = (((part + 0.055) / 1.055) ** 2.4 for part in parts)
        return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05

    for front in ("text", "quiet", *theme.HUES):
        for back, least in (("page", 4.5), ("bar", 4), ("lit", 4), ("cursor", 3.5), ("focus", 3)):
            low, high = sorted(map(luminance, (front, back)))
            assert high / low >= least, (front, back)


def test_search_goes_straight_to_a_numbered_task_or_step(attention):
    async def journey(user):
        for words, view in (("task 21", "timeline"), ("step 40", "capture")):
            await user.press("/")
            await user.type(words)
            await user.press("enter")
            chosen = user.app.navigator.selection
            found = f"task {chosen.task}" if view == "timeline" else f"step {chosen.at.step}"
            assert (found, user.app.current.name) == (words, view)

    drive(attention, LARGE, journey)
