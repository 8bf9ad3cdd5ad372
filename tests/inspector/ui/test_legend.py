"""The definitions that ``D`` gives."""

import pytest

from inspector_support import SAMPLES, SMALL, drive
from pijit_inspector.ui.shell import legend

RAGGED = "<16x64xf32 / max(0, min(16, 78-16*t0))x64xf32>"


def tokens(text, pane="lines", is_own=True):
    return {each.token: each.meaning for each in legend.explain(text, pane, is_own)}


@pytest.mark.parametrize(
    ("pane", "text", "parts"),
    [
        ("lines", "%T2@1(32*t0, 64*k)#(1)GM::L0A", "%T2|@1|(32*t0, 64*k)|#(1)|GM::L0A|t0|k"),
        ("lines", "%2@1(max(0, min(s0, 4)), 0)#(1)UB::GM", "%2|(max(0, min(s0, 4)), 0)|s0"),
        ("lines", "x : <32x64xf32_NZ> L1+128", "32x64|f32|NZ|L1+128"),
        ("lines", RAGGED, "16x64|/ max(0, min(16, 78-16*t0))x64"),
        ("lines", "%7 = transpose %4 : f32[64,128]{1,64} @23", "%7|f32[64,128]|{1,64}|@23"),
        ("tasks", "56 hub 50→0 dead end", "56 hub|50→0|dead end"),
        ("frame", "t int i0", "int i0|i0"),
        ("frame", "self <Plate> v1 parameter", "v1|parameter"),
        ("checks", "print is <absent>", "print is <absent>"),
    ],
)
def test_a_notation_is_explained_part_by_part(pane, text, parts):
    assert set(parts.split("|")) <= tokens(text, pane).keys()


def test_text_is_not_given_a_meaning_that_it_does_not_have():
    assert "node" not in tokens("%2@1#(1)UB::GM")["%2"]
    assert tokens("%6 = TILE_EXP %4 : <1xf32>")["%4"].startswith("a tile")
    assert "i64" not in tokens("%T8 = TILE_CAST %T5 : i64[4]")
    assert tokens("%7 = add i32 %s0, 1", is_own=False) == {}
    assert tokens("for step in tile(t0, input1):", "source") == {}
    assert tokens("{0} {kernel} %3", "lines").keys() == {"%3", "fusion, kernel"}


@pytest.mark.parametrize(
    ("keys", "first", "later"),
    [
        ("4 r . / : : L 0 B enter", "the op that reads it needs it in L0B", "In the pane"),
        ("2 n n n", "In the pane Frame", "print is not defined there"),
        ("5 .", "%T2 copy_in in UB", "In the pane Peaks"),
        ("6 g", "the task that runs kernel 0 on part 0", "In the pane Task graph"),
    ],
)
def test_one_key_explains_the_cursor_s_row_and_then_the_screen(keys, first, later):
    async def journey(user):
        await user.press(keys)
        await user.press("D")
        assert "Definitions" in user.sees("help")
        await user.press("y")
        page = " ".join(user.app.clipboard.split())
        assert later in page[page.index(first) :]
        await user.press("escape")
        assert "Definitions" not in user.sees()

    drive(SAMPLES["attention"], SMALL, journey)


def test_the_key_may_be_typed_ahead_of_a_view():
    async def journey(user):
        await user.press("6 D")
        await user.wait_for("In the pane Records", "help")

    drive(SAMPLES["attention"], SMALL, journey)


def test_no_view_takes_the_keys_that_work_everywhere():
    async def journey(user):
        for view in "01234567K":
            await user.press(view)
            for pane in user.app.window.panes:
                own = [*user.app.current.commands(), *pane.commands()]
                keys = {key for each in own for way in each.both for key in way.keys.split()}
                assert keys.isdisjoint("DyYe"), (view, pane.name)
            assert "y copy" in user.sees("keys") and "e save" in user.sees("keys")
            assert ("p critical path" in user.sees("keys")) == (view == "7")

    drive(SAMPLES["attention"], SMALL, journey)
