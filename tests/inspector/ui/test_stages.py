"""Journeys through the IR, Memory, Encoding and Timeline views."""

import json
import re

import pytest

from inspector_support import FROZEN, LARGE, ROOT, SAMPLES, SMALL, drive
from pijit.ir.parser import parse_graph

both_sizes = pytest.mark.parametrize("size", [SMALL, LARGE], ids=["80x24", "200x50"])


async def open_stage(user, name):
    await user.press("4")
    listed = user.pane("stages")
    listed.move_to([each.split()[0] for each in listed.lines()].index(name))
    await user.settle()


@both_sizes
def test_rewrites_step_both_ways_with_their_rule(size):
    async def journey(user):
        await user.press("4 s")
        assert "share_subexpressions" in user.cursor(
            "stages"
        ) and "Use an earlier node" in user.sees("lines")
        old, new = re.search(
            r"1 of \d+: (%\d+) slice → (%\d+) slice", user.reads("details")
        ).groups()
        assert f"▶-  {old} = slice" in user.cursor("lines")
        assert re.search(rf"\*  %\d+ = add {new},", user.sees("lines"))
        first = user.cursor("lines")
        await user.press("s")
        assert "2 of" in user.sees("details") and f"{old} =" not in user.sees("lines")
        await user.press("S")
        assert user.cursor("lines") == first
        await user.press("n")
        assert "split_reductions 1 of" in user.reads("details")
        await user.press("S")
        assert re.search(r"share_subexpressions (\d+) of \1", user.reads("details"))
        await user.press("n")
        assert re.search(r"\+  %\d+ = reduce_max", user.sees("lines"))
        await user.press("r")
        assert "fused" in user.cursor("stages")

    drive(SAMPLES["heat"], size, journey)


def test_diff_and_hiding_idle_passes():
    async def journey(user):
        await open_stage(user, "share_subexpressions")
        assert "share_subexpressions against " in user.sees("lines") and "▶-" in user.cursor(
            "lines"
        )
        await user.press("v")
        assert " against " not in user.sees("lines") and "│ -" not in user.sees("lines")
        assert "fold_constants" not in user.sees("stages")
        assert re.search(r"h shows \d+ idle", user.sees("stages"))
        assert re.search(r"share_subexpressions +-\d", user.cursor("stages"))
        await user.press("h")
        assert "fold_constants" in user.sees("stages")

    drive(SAMPLES["heat"], LARGE, journey)


@both_sizes
def test_definitions_uses_and_back(attention, size):
    async def journey(user):
        await user.press("4 /")
        await user.type("= exp")
        await user.press("enter d")
        assert "= sub" in user.cursor("lines")
        await user.press("d")
        assert "= mul" in user.cursor("picker") and "reduce_max" in user.sees("picker")
        await user.press("down enter")
        assert "= reduce_max" in user.cursor("lines")
        await user.press("u")
        assert "= sub" in user.cursor("lines")
        await user.press("<")
        assert "= reduce_max" in user.cursor("lines")
        await user.press("< < >")
        assert "= sub" in user.cursor("lines")

    drive(attention, size, journey)


def test_the_drawn_graph_groups_kernels_and_shares_the_selection(attention):
    async def journey(user):
        await open_stage(user, "fused")
        await user.press("g")
        assert re.search(r"┌─ kernel \d · AIC", user.sees("drawing")) and "▼" in user.sees(
            "drawing"
        )
        await user.click("drawing", " exp ")
        assert " exp " in user.cursor("drawing") and "np.exp" in user.cursor("source")
        await user.press("up")
        assert " sub " in user.cursor("drawing") and "sub › kernel" in user.sees("breadcrumb")

    drive(attention, LARGE, journey)


def test_a_large_graph_is_drawn_around_the_selection():
    async def journey(user):
        await user.press("4 g")
        assert "others not drawn" in user.sees("drawing") and "%0 " in user.sees("drawing")
        await user.press("down " * 60)
        assert "%0 " not in "".join(user.pane("drawing").lines()) and user.cursor("drawing")

    drive(SAMPLES["heat"], LARGE, journey)


def test_a_tile_shows_its_ragged_window_and_what_overlaps_it(settle):
    async def journey(user):
        await open_stage(user, "tiled")
        await user.press("/")
        await user.type("TILE_COPY_IN")
        await user.press("enter")
        assert "16×64 at (0, 0) of raw @0 78×64" in user.reads("details")
        assert "past the edge" not in user.sees("details")
        await user.press("s s s s")
        assert "valid 14×64 at (64, 0)" in user.reads("details")
        assert "overlaps %" in user.reads("details") and "▒ past the edge" in user.sees("details")

    drive(settle, LARGE, journey)


@pytest.mark.parametrize(("stage", "words"), [("llvm", "define "), ("assembly", "kernel0:")])
def test_machine_code_leads_back_to_the_source(attention, stage, words):
    async def journey(user):
        await user.press("2")
        await user.go_to_line("e = np.exp")
        await open_stage(user, stage)
        assert any(words in line for line in user.pane("lines").lines())
        assert "┃" in user.cursor("lines")[:4] and "e = np.exp" in user.reads("details")

    drive(attention, LARGE, journey)


@both_sizes
def test_memory_shows_peaks_and_reuse(settle, size):
    async def journey(user):
        await user.press("5")
        assert "▲ peak 20.3 KiB" in user.sees("chart") and "without reuse" in user.sees("chart")
        await user.press("down")
        assert re.search(r"reuses %\d+ add", user.reads("details")) and "task " in user.sees(
            "breadcrumb"
        )
        await user.press(".")
        assert "UB over task" in user.sees("chart") and "copy_in" in user.sees("chart")
        await user.press(". .")
        assert "L0A over task" in user.sees("chart") and "L0A" in user.cursor("spaces")
        await user.press("enter")
        assert "L0A" in user.pane("lines").row(user.pane("lines").cursor).text.text
        await user.press("5 g")
        assert "All buffers" in user.sees("lines")

    drive(settle, size, journey)


@both_sizes
def test_tables_and_bytes_are_linked_both_ways(settle, size):
    async def journey(user):
        await user.press("6 home")
        assert "header" in user.cursor("records") and "50 49 4a 49 54 46 4e 00" in user.cursor(
            "hex"
        )
        await user.press("tab right right")
        assert "size" in user.cursor("fields")
        await user.press("right")
        assert "directory[0]" in user.cursor("records") and "offset" in user.cursor("fields")
        await user.press(". d")
        assert "slots[0]" in user.cursor("picker")
        await user.press("enter u")
        assert "module[0]" in user.cursor("records")
        await user.press("<")
        assert "slots[0]" in user.cursor("records")

    drive(settle, size, journey)


@both_sizes
def test_expressions_and_the_task_graph_follow_the_instance(settle, size):
    async def journey(user):
        await user.press("7 s S 6 s s s s")
        assert re.search(r" 4 = t0", user.sees("expressions"))
        assert re.search(r"14 = min\(16, 78", user.sees("expressions"))
        await user.press("n")
        assert re.search(r" 0 = t0", user.sees("expressions"))
        await user.press("g")
        assert "trip 1" in user.cursor("tasks") and "hub" in user.sees("tasks")
        assert "╌" in user.sees("tasks") or "╎\n" in user.sees("tasks").replace(" ", "")

    drive(settle, size, journey)


def test_a_task_shows_its_queues_pipes_and_numbers(settle):
    async def journey(user):
        await user.press("7")
        assert re.search(r"AIV +1 ready 4", user.sees("queues"))
        assert re.search(r"5 k1 +waits for (\d) of \1", user.sees("queues"))
        assert all(pipe in user.sees("task") for pipe in ("copy in", "vector", "copy out"))
        await user.press("i i")
        assert "TILE_ADD in task 0" in user.sees("tile") and "▀▀▀" in user.sees("tile")
        await user.press("I")
        assert "◆ copy_in" in user.sees("task") and " 1.701 " in user.sees("tile")
        await user.press("s")
        assert re.search(r"AIV +0 ready", user.sees("queues"))
        await user.press(". space")
        assert "Playing ×2" in user.sees("lanes")

    drive(settle, LARGE, journey)


@both_sizes
def test_real_times_are_shown_by_thread_and_by_line(attention, size):
    async def journey(user):
        await user.press("7 m")
        assert "Real run · call 2" in user.sees("real") and "CPU 0" in user.sees("real")
        shares = [int(each) for each in re.findall(r"(\d+)%", "".join(user.pane("spent").lines()))]
        assert abs(sum(shares) - 100) <= len(shares) and "np.exp" in "".join(
            user.pane("spent").lines()
        )
        await user.press("s")
        assert "◆" in user.sees("real") and "kernel" in user.sees("breadcrumb")

    drive(attention, size, journey)


def test_what_a_trace_lacks_is_explained():
    async def old(user):
        await user.press("5 , ,")
        assert "does not time its workspaces" in user.sees("chart")
        await user.press("7")
        assert "Record with --values" in user.reads("tile")
        await user.press("2 v")
        assert "--values" in user.reads("values")

    async def simulated(user):
        await user.press("7 m")
        assert "Only the native backend has real times" in user.reads("real")

    drive(ROOT / "tests/recording/format1.pijit", LARGE, old)
    drive(SAMPLES["heat"], LARGE, simulated)


def test_a_pane_is_copied_and_saved_but_never_over_a_trace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.pijit").write_bytes(FROZEN.read_bytes())

    async def journey(user):
        await user.press("4 y")
        assert user.app.clipboard.startswith("graph '")
        await user.press("s e enter")
        assert "Saved" in user.sees("keys")
        await user.press("e down enter e")
        assert "Overwrite share_subexpressions.ssa" in user.cursor("picker")
        for name, words in (("old.pijit", "it is a trace"), ("no/where.txt", "no such file")):
            await user.press("escape e")
            await user.type(name)
            await user.press("enter")
            assert words in user.sees("keys")

    drive(SAMPLES["heat"], SMALL, journey)
    graph = parse_graph((tmp_path / "share_subexpressions.ssa").read_text())
    data = json.loads((tmp_path / "share_subexpressions.json").read_text())["graphs"][0]["data"]
    assert [node.id for node in graph.nodes] == [node["id"] for node in data["nodes"]]
    assert (tmp_path / "old.pijit").read_bytes() == FROZEN.read_bytes()
