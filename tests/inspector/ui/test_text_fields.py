"""Editing, pasting and history in a dialog's text field, and the order of keys typed ahead."""

import pytest
from textual import events

from inspector_support import HOSTILE, LARGE, SAMPLES, SMALL, drive
from pijit_inspector.queries.store import progress
from pijit_inspector.ui.widgets import runner
from pijit_inspector.ui.widgets.text_field import MAX_LENGTH

SOFTMAX = SAMPLES["softmax"]


def typed(user):
    return user.sees("field").rstrip()


def test_the_cursor_keys_edit_the_text():
    edits = {
        "left left X": "one two thrXee",
        "home delete delete": "e two three",
        "home end backspace": "one two thre",
        "ctrl+left ctrl+left X": "one Xtwo three",
        "home alt+right right X": "one tXwo three",
        "alt+left ctrl+k": "one two",
        "ctrl+left ctrl+u": "three",
        "ctrl+w alt+backspace": "one",
        "shift+left shift+left X": "one two thrX",
    }

    async def journey(user):
        for keys, expected in edits.items():
            await user.press(f"/ o n e space t w o space t h r e e {keys}")
            assert typed(user) == expected, keys
            await user.press("escape")

    drive(SOFTMAX, SMALL, journey)


def test_the_list_follows_an_edit_in_the_middle():
    async def journey(user):
        await user.press(": s h o w space t m e")
        assert "No command fits" in user.sees("picker")
        await user.press("left left i enter")
        assert user.app.current.name == "timeline"

    drive(SOFTMAX, SMALL, journey)


def test_pasted_text_is_one_line_of_plain_text():
    async def journey(user):
        await user.paste("q7")
        assert user.app.is_running and user.app.current.name == "profile"
        await user.press("/ < > left")
        await user.paste("a\tb\r\nc 数\n")
        assert typed(user) == "<a b c 数>"
        await user.press("end ctrl+u")
        await user.paste(HOSTILE)
        assert typed(user) == "]0;title31m[bold]a[/b]"
        await user.paste("x" * MAX_LENGTH)
        assert typed(user) == "]0;title31m[bold]a[/b]" and "at most 4,096" in user.sees("picker")

    drive(SOFTMAX, SMALL, journey)


def test_long_text_scrolls_to_the_cursor_even_if_it_came_before_the_dialog():
    async def journey(user):
        await user.press("/ A " + "x " * 100 + "Z")
        await user.pilot.pause(0.05)
        assert typed(user).endswith("xZ")
        await user.press("home")
        await user.pilot.pause(0.05)
        assert typed(user).startswith("Ax")

    drive(SOFTMAX, SMALL, journey)


def test_each_dialog_has_a_history_of_its_own():
    async def journey(user):
        await user.press("/ e x p enter / m a x enter / e x p enter / n o escape / up")
        assert typed(user) == "exp"
        await user.press("up up")
        assert typed(user) == "max"
        await user.press("escape / s u up")
        assert typed(user) == "su"
        await user.press("ctrl+p")
        assert typed(user) == "exp" and "exp" in user.cursor("picker")
        await user.press("ctrl+n")
        assert typed(user) == "su"
        await user.press("escape : up")
        assert typed(user).startswith("a command")

    drive(SOFTMAX, SMALL, journey)


@pytest.mark.parametrize("is_busy", [False, True], ids=["idle", "behind a long job"])
def test_a_burst_never_overtakes_the_dialog_that_it_opens(is_busy, monkeypatch, tmp_path):
    """Outside a dialog, q would quit and the other letters would run commands."""
    monkeypatch.chdir(tmp_path)

    async def journey(user):
        app = user.app
        if is_busy:
            monkeypatch.setattr(runner, "FIRST_SECONDS", 0)
            monkeypatch.setattr(runner, "SLICE_SECONDS", 0)
            app.runner.start(lambda: list(progress.one_by_one("Waiting", range(20))), len)
            assert app.runner.state
        for each in [*"/softmax", "enter", *"eq7", events.Paste("-pasted"), *".txt", "enter", "5"]:
            app.post_message(events.Key(each, None) if isinstance(each, str) else each)
        await user.wait_for("Peaks")
        assert [path.name for path in tmp_path.iterdir()] == ["q7-pasted.txt"]
        await user.press("/ up")
        assert typed(user) == "softmax"

    drive(SOFTMAX, SMALL, journey)


def test_the_bottom_line_marks_the_hints_that_do_not_fit():
    async def journey(user):
        await user.press("4")
        assert "o fold" in user.sees("keys") and "…" not in user.sees("keys")
        await user.pilot.resize_terminal(*SMALL)
        await user.wait_for("…", "keys")
        assert "o fold" not in user.sees("keys") and "quit" in user.sees("keys")
        await user.click("keys", "…")
        assert "Keys and terms" in user.sees()

    drive(SOFTMAX, LARGE, journey)
