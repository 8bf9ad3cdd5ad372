"""What gets the room on a small screen, and what copying takes."""

import json

from inspector_support import SAMPLES, SMALL, drive, line_of


def test_the_overview_opens_on_its_first_finding_and_moves_nothing_else():
    async def journey(user):
        before = user.app.navigator.selection
        await user.press("1")
        assert user.app.current.selection.compile == 2 and "%2 matmul" in user.sees("breadcrumb")
        assert user.app.navigator.selection == before
        await user.press("down")
        assert f"line {line_of(user.trace, 'print(')} " in user.sees("breadcrumb")
        assert "Hint: Make the call outside" in user.reads("details")

    drive(SAMPLES["attention"], SMALL, journey)


def test_at_a_break_the_source_has_more_rows_than_any_other_pane():
    async def journey(user):
        await user.press("2 c")
        heights = {each.name: each.outer_size.height for each in user.app.window.panes}
        assert heights.pop("source") >= 2 * max(heights.values())
        assert "Hint:" in user.sees("stop")

    drive(SAMPLES["attention"], SMALL, journey)


def test_memory_gives_offsets_within_each_buffer():
    async def journey(user):
        await user.press("5 down")
        assert "in workspace1, bytes 0 to 32,768" in user.reads("details")
        margin = [row[1:14].strip() for row in user.sees("chart").split("\n")[2:-2]]
        assert margin[-1] == "to 65,536" and margin[margin.index("workspace2") - 1] == "to 32,768"

    drive(SAMPLES["attention"], SMALL, journey)


def test_copying_takes_and_names_what_a_list_has_chosen():
    async def journey(user):
        await user.press("7 Y")
        assert json.loads(user.app.clipboard)["stage"] == "schedule"
        assert "stage schedule of attention as JSON" in user.sees("keys")
        await user.press("6")
        await user.click("tables", "slots")
        await user.press("y")
        assert "magic=PIJITFN" in user.app.clipboard and "stage encoded" in user.sees("keys")
        await user.press("4")
        await user.click("stages", "tiled")
        await user.press("y")
        assert "TILE_MATMUL_ADD" in user.app.clipboard and "captured" not in user.app.clipboard
        assert "stage tiled of attention as SSA" in user.sees("keys")
        await user.press("8")
        await user.type(str(SAMPLES["softmax"]))
        await user.press("enter Y")
        assert "as JSON" in user.app.message and user.app.current.name == "diff"
        await user.press("1 w y")
        assert "Why" in user.app.message and "x.shape" in user.app.clipboard

    drive(SAMPLES["attention"], (140, 40), journey)
