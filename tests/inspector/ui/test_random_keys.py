"""Thousands of seeded keys and clicks on each sample, at changing sizes. Nothing may raise."""

import random

import pytest
from textual import events

from inspector_support import FROZEN, LARGE, ROOT, SAMPLES, SMALL, drive

TRACES = {**SAMPLES, "frozen": FROZEN, "format1": ROOT / "tests/recording/format1.pijit"}
KEYS_PER_TRACE = 2_000
BURST = 50
DIALOG_KEYS = ("enter", "escape", "down", "up", "pagedown", "backspace", "left", "ctrl+p", *"e%1[")
SIZES = [SMALL, SMALL, SMALL, (130, 30), LARGE, (20, 6), (3, 2), (45, 60)]


def _keys(app):
    """Whatever works here, and what does not. Playing is left to its own test."""
    listed = (way.keys.split() for each in app.keyboard.commands() for way in each.both)
    keys = [each[0] for each in listed if each and each[0] not in ("q", "e", "/", ":", "B", "?")]
    return [*keys, "tab", "tab", "enter", "down", "down", "escape", "é", "f5"]


def _act(app, rng):
    if app.window.picker.is_active:
        app.press(rng.choice(DIALOG_KEYS))
    elif (luck := rng.random()) < 0.02:
        app.press(rng.choice("/B?"))
    elif luck < 0.1 and (pane := app.window.active).is_on_screen:
        x, y = (rng.randrange(max(size, 1)) for size in pane.outer_size)
        pane.on_click(
            events.Click(pane, x, y, 0, 0, 1, False, False, False, chain=rng.randint(1, 2))
        )
        pane.wheel(rng.choice((-1, 1)), x)
    else:
        app.press(rng.choice(_keys(app)))


@pytest.mark.parametrize(
    "name", [*(pytest.param(x, marks=pytest.mark.slow) for x in TRACES), "odd"]
)
def test_random_keys_never_raise(name, odd):
    rng, panes = random.Random(name), set()

    async def journey(user):
        for burst in range(KEYS_PER_TRACE // BURST):
            for _ in range(BURST):
                _act(user.app, rng)
                panes.add((user.app.current.name, user.app.window.active.name))
            if burst % 5 == 4:
                await user.pilot.resize_terminal(*rng.choice(SIZES))
            await user.pilot.pause(0)
            strips = user.app.screen._compositor.render_strips()
            assert {strip.cell_length for strip in strips} == {user.app.size.width}
        assert user.app.is_running and user.app.failure is None

    drive(TRACES.get(name, odd), SMALL, journey)
    assert len({view for view, _ in panes} - {"diff", "run"}) == 9 and len(panes) > 20
