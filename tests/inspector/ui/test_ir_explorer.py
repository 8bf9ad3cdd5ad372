"""The IR view on a pass log: functions, diffs, histories, folds, slices and drawings."""

import asyncio
import contextlib
import random
import re
import shutil

import pytest

from inspector_support import ROOT, SAMPLES, SMALL, User, write
from pijit_inspector.readers.opening import opened
from pijit_inspector.ui.shell.app import InspectorApp
from pijit_inspector.ui.widgets import highlight
from trace_tour import frames

LOG = ROOT / "docs/samples/total.log"
WIDE = (140, 40)


def drive(path, journey, size=SMALL, other=None):
    async def run():
        with contextlib.ExitStack() as stack:
            first, second = (x and stack.enter_context(opened(x)) for x in (path, other))
            app = InspectorApp(first, other=second)
            async with app.run_test(size=size) as pilot:
                await (user := User(app, pilot)).settle()
                await journey(user)
            assert app.failure is None

    asyncio.run(run())


def marked_words(user):
    lines = user.pane("lines")
    runs = lines.row(lines.cursor).text
    return "".join(text for text, style in runs if "half" in style)


def test_a_log_opens_on_work_and_four_keys_reach_the_pass_that_removed_a_line():
    async def journey(user):
        assert "%unused = mul" in user.cursor("lines") and "n * 7" in user.sees("details")
        assert "4 IR" in user.sees("tabs") and "Timeline" not in user.sees("tabs")
        assert "SimplifyCFG" not in user.sees("stages") and "h shows 2 idle" in user.sees("stages")
        await user.press("f t w enter")
        assert "twice" in user.sees("lines") and "%double = mul" in user.cursor("lines")
        await user.press("/ 6 enter")
        assert "▶-  %unused" in user.cursor("lines")
        assert re.search(r"EarlyCSEPass +-1", user.cursor("stages"))
        assert "EarlyCSEPass removed the last of its work" in user.sees("keys")
        await user.press("<")
        assert "ForceFunctionAttrsPass · twice" in user.sees("lines")
        await user.press("/ 1 enter")  # It was inlined, and its own function is gone.
        assert "%double = shl" in user.cursor("lines") and "called from" in user.sees("details")
        await user.press("w")
        said = list(user.pane("help").lines())
        asked = [each for each in said if "What became" in each]
        assert len(asked) == 2 and "in total" in asked[0] and "in twice" in asked[1]
        await user.press("escape / 3 enter w")
        assert "links no operation" in user.sees("help") and "Adds up" in user.sees("help")
        await user.press("escape f c o m b i n e enter")
        assert "InstCombinePass" in user.cursor("stages")

    drive(LOG, journey)


def test_diffs_mark_words_and_moves_and_say_what_they_cannot_show():
    async def journey(user):
        await user.press("n n n")
        assert "InstCombinePass against" in user.sees("lines") and marked_words(user) == "mul2"
        assert "inferred" not in user.reads("details")
        await user.press("down")
        assert marked_words(user) == "shl1" and "line is inferred" in user.reads("details")
        await user.press("up d")  # From the old line to a definition that only the new stage lists.
        assert "%item = load" in user.cursor("lines")
        await user.press("n")
        assert "only a part" in user.sees("lines") and "↕  %quarter" in user.cursor("lines")
        await user.press("n")
        assert "earlier passes may share" in user.sees("lines")
        await user.press("M F o r c e enter home i")
        assert "CorrelatedValuePropagationPass against Force" in user.sees("lines")
        assert "▶-  %unused" in user.cursor("lines")
        await user.press("i")
        assert "%double = call" in user.cursor("lines") and "change 2 of " in user.sees("lines")
        await user.press("m m , ,")
        assert "InstCombinePass against Correlated" in user.sees("lines")
        await user.press("/ b r space i 1 enter d")
        await user.type("done:")
        await user.press("enter")
        assert "done:" in user.cursor("lines")
        await user.press("u")
        assert "br i1" in user.cursor("lines")

    drive(LOG, journey, WIDE)


def test_a_change_past_the_edge_is_scrolled_to_and_mere_numbering_is_named(tmp_path):
    operands = ", ".join(f"size{n}={n}" for n in range(20))
    rest = "".join(f"w{n} = neg(x)\n" for n in range(40))
    write(tmp_path / "1_input.txt", f"{rest}%1 = pad(x, {operands}, mode=edge)\n")
    write(tmp_path / "2_wrap.txt", f"{rest}%1 = pad(x, {operands}, mode=circle)\n")
    write(tmp_path / "3_number.txt", f"{rest}%7 = pad(x, {operands}, mode=circle)\n")

    async def journey(user):
        await user.press(".")
        assert "mode=edge" in user.cursor("lines") and "mode=circle" in user.sees("lines")
        await user.press("up")
        assert "w39 = neg" in user.cursor("lines")
        await user.press(".")
        assert "only numbering or metadata changed" in user.sees("lines")

    drive(tmp_path, journey)


def test_a_history_leads_to_each_stage_and_op():
    async def journey(user):
        await user.press("r / s h l enter H")
        events = list(user.pane("history").lines())[::2]
        assert (
            events[-1] == "InstCombinePass: replaced"
            and len(events) == 3
            and "inferred" in user.sees("history")
        )
        await user.press("up enter")
        assert "ModuleInlinerPass against" in user.sees("lines")
        assert "▶+  %double = mul" in user.cursor("lines")
        await user.press("escape p")
        assert "14 here" in user.sees("plot") and "15 → 14" in user.sees("plot")

    drive(LOG, journey)


def test_folds_slices_and_drawings():
    async def journey(user):
        lines = user.pane("lines")
        whole = list(lines.lines())
        await user.press("O")
        assert [each for each in lines.lines() if each.endswith(":")] == [
            "entry:",
            "loop:",
            "done:",
        ]
        assert "▶▸entry:" in user.cursor("lines") and "phi" not in user.sees("lines")
        await user.press("/ = space l o a d enter")
        assert "%item = load" in user.cursor("lines") and "%unused" not in user.sees("lines")
        await user.press("x")
        kept = re.findall(r"(%\w+) = ", "\n".join(lines.lines()))
        assert kept == ["%i", "%at", "%item", "%next"]
        await user.press("escape")
        assert list(lines.lines()) == whole and "%item = load" in user.cursor("lines")
        await user.press("g")
        assert "%item load" in user.cursor("drawing") and "▲" in "".join(
            user.pane("drawing").lines()
        )
        await user.press("G")
        assert "3 blocks, 1 loop" in user.sees("blocks") and "▶%loop ↻ L1" in user.sees("blocks")
        await user.press("down")
        assert "dominated by %loop, %entry" in user.reads("details")
        await user.press("enter")
        assert "ret i32" in user.cursor("lines")

    drive(LOG, journey, WIDE)


def test_one_key_goes_to_where_two_pipelines_part(tmp_path):
    shutil.copy(LOG.with_suffix(".c"), tmp_path)
    changed = LOG.read_text().replace("shl nsw i32 %item, 1", "shl nsw i32 %item, 3")

    async def journey(user):
        await user.press("p")
        assert "InstCombinePass" in user.cursor("stages") and "= shl" in user.cursor("lines")
        assert "other.log has: %double = shl nsw i32 %item, 3" in user.sees("keys")

    drive(LOG, journey, other=write(tmp_path / "other.log", changed))


def test_pijits_own_trace_has_histories_and_a_control_flow_graph():
    async def journey(user):
        await user.press("4 / = space e x p enter H")
        assert re.search(r"captured: made.*fused, into kernel", user.reads("history"))
        await user.press("escape / l l v m enter G")
        assert re.search(r"\d+ blocks, \d+ loops?", user.sees("blocks"))

    drive(SAMPLES["attention"], journey, WIDE)


def test_seeded_keys_never_raise_on_a_log():
    keys = [
        *",.nNsSrRiIHgGduvmhpxXoO{}^[]<>w",
        "f enter",
        "M enter",
        "enter",
        "escape",
        "down",
        "down",
        "end",
        "tab",
    ]
    with opened(LOG) as trace:
        shown = frames(trace, " 4 ".join(random.Random(22).choices(keys, k=200)))
    assert all(any(words in each for each in shown) for words in ("History of", " against "))


@pytest.mark.parametrize(
    ("notation", "line", "op", "styled"),
    [
        ("llvm", "  %add = add nsw i32 %a, 1, !dbg !4", "add", {"i32": "green", "!dbg": "quiet"}),
        ("mir", "  %1:gr32 = COPY killed $esi", "COPY", {":gr32": "green", "$esi": "cyan"}),
        ("mlir", '%0 = a.b %x : tensor<4xf32> loc("f":1:2)', "a.b", {"tensor<4xf32>": "green"}),
        ("hlo", "ROOT r = f32[2]{0} add(a, b)", "add", {"f32[2]{0}": "green", "ROOT": "magenta"}),
        ("jaxpr", "c:f32[3] = sin b", "sin", {"c": "cyan", "f32[3]": "green"}),
        ("numba", "$2 = call $1(x) ['$2']", "call", {"['$2']": "italic quiet"}),
        ("onnx", "%y = Relu(%x) : float[2]", "Relu", {"float[2]": "green"}),
    ],
)
def test_each_notation_is_highlighted_and_keeps_its_text(notation, line, op, styled):
    runs = highlight.ir(line, notation, op)
    assert runs.text == line and styled.items() <= dict(runs).items()
    assert [text for text, style in runs if "bold blue" in style] == [op]
    long = highlight.ir(f"{line} {'(%a, ' * 50_000}", notation, op)
    assert len(long.text) == len(line) + 250_001 and len(long) < 2_000


def test_source_is_highlighted_in_its_own_language():
    text = LOG.with_suffix(".c").read_text()
    lines = highlight.source_file(text, "total.c")
    assert [each.text for each in lines] == text.splitlines()
    assert ("static", "magenta") in lines[0]
    assert {style for words, style in lines[3] if words} == {"italic quiet"}
