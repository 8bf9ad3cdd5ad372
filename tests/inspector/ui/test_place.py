"""Taking the user's place from one app, and restoring it in another."""

import pytest

from inspector_support import SAMPLES, SMALL, drive, inspect, line_of, write
from pijit_inspector.queries.model.anchors import anchor_of, located
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.ui.shell import place
from pijit_inspector.ui.shell.place import Place

SCRIPT = """
import numpy as np
import pijit
{head}
@pijit.jit(backend="sim")
def decay(x):
    y = np.exp(-x)
{inside}
    return y + x * {rate}

x = np.ones(4)
for step in range({trips}):
    x = decay(x)
    total = x.sum()
{tail}
"""


def place_after(path, keys):
    found = []

    async def journey(user):
        await user.press(keys)
        await user.press("ctrl+l")  # Any key clears the message.
        found.extend([place.take(user.app).to_json(), user.sees(), user.app.navigator.selection])

    drive(path, SMALL, journey)
    return Place.from_json(found[0]), *found[1:]


@pytest.mark.parametrize(
    ("sample", "keys", "pane_line"),
    [
        ("attention", "2 ] ] n n s b ctrl+t", "Source"),
        ("attention", "7 n n i i 4 B o p space e x p enter", "Stages"),
        ("heat", "4 s s", "rewrite"),
        pytest.param("ponds", "b N N N B n a n enter", "visit", marks=pytest.mark.slow),
    ],
)
def test_the_same_trace_opens_as_it_was_left(sample, keys, pane_line):
    taken, screen, chosen = place_after(SAMPLES[sample], keys)

    async def journey(user):
        assert place.take(user.app) != taken
        place.restore(user.app, taken)
        await user.settle()
        assert place.take(user.app) == taken
        assert user.app.navigator.selection.at == chosen.at
        assert user.sees().split("\n")[:3] == screen.split("\n")[:3] and pane_line in user.sees()

    drive(SAMPLES[sample], SMALL, journey)


@pytest.mark.slow
def test_a_place_follows_its_lines_through_an_edit(tmp_path):
    def record(name, **parts):
        write(tmp_path / "decay.py", SCRIPT.format(**parts))
        done = inspect("trace", "decay.py", "--values", "--no-ui", "-o", name, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return tmp_path / name

    gone = "def unused():\n    pass\nunused()"
    old = record("old.pijit", head="", inside="", rate=0.5, trips=9, tail=gone)
    new = record("new.pijit", head="A = 1\nB = 2\n", inside="    y += 1", rate=2, trips=5, tail="")
    taken = []

    async def before(user):
        await user.press("B")
        await user.type("call unused 1")
        await user.press("enter")
        await user.go_to_line("total =")
        await user.press("b v 8 enter 2")
        await user.go_to_line("return y")
        await user.press("b 4 r")
        taken.append(place.take(user.app))

    async def after(user):
        place.restore(user.app, taken[0])
        await user.settle()
        edited = line_of(user.trace, "return y")
        assert f"line {edited} ›" in user.sees("breadcrumb") and "fused" in user.cursor("stages")
        assert [each.number for each in user.app.navigator.breakpoints] == [edited]
        assert "Dropped 1 breakpoint" in user.sees("keys")
        state, summed = user.app.run_view().state, line_of(user.trace, "total =")
        assert (state.cursor.visit.line, state.cursor.visit.number) == (summed, 5)
        assert [each.line for each in state.stops] == [summed]

    drive(old, SMALL, before)
    drive(new, SMALL, after)


def test_a_place_from_another_program_still_opens():
    taken, _, _ = place_after(SAMPLES["attention"], "] ] 7 n n 6 end")

    async def journey(user):
        place.restore(user.app, taken)
        await user.settle()
        assert user.app.current.name == "encoding" and user.cursor("records")

    drive(SAMPLES["softmax"], SMALL, journey)


def test_every_line_is_found_again_in_its_own_file():
    with Trace(SAMPLES["attention"]) as trace:
        lines = range(1, trace.files[0].text.count("\n") + 1)
        assert [located(trace, anchor_of(trace, 0, n)) for n in lines] == [(0, n) for n in lines]
