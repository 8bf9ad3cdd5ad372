"""Editing the source or a graph, running again, and comparing, without leaving the inspector."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import made_ir
from inspector_support import COMMAND, SAMPLES, SMALL, drive, drive_open, write
from pijit_inspector.cli.main import main
from pijit_inspector.live.recordings import Invocation, Rerun
from pijit_inspector.queries.diagnostics import outline
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers import opening
from pijit_inspector.ui.shell import editors

SCRIPT = """
import numpy as np, pijit

@pijit.jit(backend="numpy")
def step(x):
    y = np.exp(x)
    print(end="")
    return y * 2

step(np.ones(8))
"""


@pytest.fixture
def recorded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "flow.py", SCRIPT)
    assert main(["trace", "flow.py", "--no-ui"]) == 0
    return "flow.pijit"


def editing(user, change):
    """Stand in for the editor. Return the list of the places that it is opened at."""
    places = []

    def edit(command):
        places.append(command[-2])
        path = Path(command[-1])
        path.write_text(change(path.read_text()))
        return ""

    user.app.run_in_terminal = edit
    return places


@pytest.fixture(autouse=True)
def editor(monkeypatch):
    monkeypatch.setenv("VISUAL", "nano")


def test_remove_a_break_and_see_what_it_gained(recorded):
    async def journey(user):
        places = editing(user, lambda text: "# tuned\n" + text.replace('    print(end="")\n', ""))
        await user.press("2")
        await user.go_to_line("y * 2")
        await user.press("b")
        await user.go_to_finding("print")
        await user.press("ctrl+e ctrl+r")
        assert places == ["+6,1"] and "pijit-inspect trace flow.py" in user.sees("picker")
        await user.press("enter")
        assert "Nothing was run" in user.sees("keys"), "the trace named that command"
        await user.press("ctrl+r y enter")
        await user.wait_for("breaks 1 → 0")
        assert [str(each) for each in user.app.navigator.breakpoints] == ["flow.py:7"]
        assert user.app.current.name == "overview"
        await user.press("8")
        assert "+ # tuned" in user.sees("edits")
        assert re.search("breaks +1 → 0", user.sees("totals"))
        totals = {x.name: x.after for x in outline.totals(user.app.desk.other, user.app.trace)}
        assert totals[outline.REST] == pytest.approx(totals["time"] - totals["compile time"])
        Path("flow.py").write_text("def broken(:\n")
        await user.press("ctrl+r enter")
        await user.wait_for("SyntaxError")
        assert len(user.app.trace.compiles) == 1

    drive(recorded, SMALL, journey)


@pytest.mark.slow
def test_watching_runs_on_every_save(recorded):
    async def journey(user):
        assert "watching" in user.sees("title")
        Path("flow.py").write_text(SCRIPT.replace('print(end="")', "pass"))
        await user.wait_for("breaks 1 → 0")

    drive(recorded, SMALL, journey, rerun=Rerun(Invocation("flow.py", []), recorded, True, True))
    command = [*COMMAND, "trace", "flow.py", "--watch"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as x:
        try:
            next(line for line in x.stdout if "watching" in line)
            Path("flow.py").write_text(SCRIPT)
            assert re.search("0 → 1", next(line for line in x.stdout if "  breaks" in line))
        finally:
            x.kill()


@pytest.mark.slow
def test_a_scripts_arguments_are_kept_only_with_values(recorded):
    assert main(["trace", "flow.py", "--no-ui", "--", "--token", "hunter2"]) == 0
    assert b"hunter2" not in Path(recorded).read_bytes()

    async def journey(user):
        await user.press("ctrl+r")
        assert "keeps no arguments" in user.sees("keys")

    drive(recorded, (140, 40), journey)


def test_each_editor_is_told_the_place_in_its_own_way(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    path = str(tmp_path / "-{x}.py")
    for editor, words in {
        "vi": ["vi", "+3", path],
        "'my tools/nvim' -p": ["my tools/nvim", "-p", "+call cursor(3, 5)", path],
        "code": ["code", "--wait", "--goto", f"{path}:3:5"],
    }.items():
        monkeypatch.setenv("VISUAL", editor)
        assert editors.command("-{x}.py", 3, 5, waits=True) == words
    assert "Set EDITOR" in editors.run([str(tmp_path / "absent")])


def test_an_edited_graph_goes_through_the_later_stages():
    async def journey(user):
        edits = iter([("= exp ", "= tan_h "), ("tan_h", "tanh")])
        places = editing(user, lambda text: text.replace(*next(edits)))
        await user.press("4 ctrl+g")
        line, column = re.search(r"line (\d+), column (\d+): unknown op", user.sees()).groups()
        await user.press("enter")
        assert places[1] == f"+{line},{column}" and "captured edited" in user.sees("title")
        ops = [op for kernel in user.app.trace.graphs[0].kernels for op in kernel.ops]
        assert "tanh" in ops and "exp" not in ops
        await user.press("escape")
        assert user.app.trace is user.trace

    drive(SAMPLES["softmax"], SMALL, journey)


@pytest.mark.parametrize("stage", ["expand_matmul", "fused", "tiled"])
def test_every_ssa_file_runs_again(run, tmp_path, stage):
    def outputs(name):
        ssa, out = tmp_path / f"{name}.ssa", tmp_path / f"{name}.npz"
        run("dump", SAMPLES["tile_machine"], "--stage", name, "--graph", 0, "-o", ssa)
        run("run", ssa, "--backend", "numpy", "-o", out)
        return np.load(out)["output0"]

    assert np.allclose(outputs(stage), outputs("captured"))
    assert "tiled" in json.loads(run("summary", tmp_path / f"{stage}.ssa", "--json"))["stages"]


def test_edits_to_a_listing_are_made_or_refused_at_their_line(run, tmp_path):
    path = tmp_path / "edited.ssa"

    def edited(stage, old, new):
        text = run("dump", SAMPLES["softmax"], "--stage", stage)
        path.write_text(re.sub(old, new, text, count=1))
        return text[: re.search(old, text).start()].count("\n") + 1

    edited("fused", r"(  %\d+) = exp (%\d+)( : .*)", r"  %90 = abs \2\3\n\1 = sqrt %90\3")
    assert re.search("TILE_ABS(?s:.*)TILE_SQRT", run("dump", path, "--stage", "tiled"))
    edited("tiled", "stage tiled", "stage tiled, as I want it")
    assert "output0" in run("run", path)
    line = edited("fused", r"= exp %\d+", "= exp %77")
    assert re.search(rf"line {line}, column 1\d: %77 is not defined", run("run", path, status=2))
    line = edited("optimized", r"(= exp %\d+ : )f32", r"\1i8")
    assert f"line {line}, column 3: " in run("run", path, status=2)
    line = edited("tiled", "TILE_EXP", "TILE_ABS")
    assert f"line {line}, column 1: in tiled no line may change" in run("run", path, status=2)


def test_a_tile_program_saved_from_the_screen_runs(run, tmp_path):
    async def journey(user):
        await user.press("7 enter e")
        await user.type(str(tmp_path / "tiles.ssa"))
        await user.press("enter")

    drive(SAMPLES["softmax"], SMALL, journey)
    assert "TILE_EXP" in (tmp_path / "tiles.ssa").read_text()
    assert "output0 f32[256,512]" in run("run", tmp_path / "tiles.ssa")


def test_simulate_saves_a_what_if_and_judges_the_run(run, tmp_path):
    sample, out = SAMPLES["tile_machine"], tmp_path / "what.pijit"
    found = json.loads(
        run("simulate", sample, "--no-pass", "remove_dead_code", "-o", out, "--json")
    )
    with opening.opened(out) as trace, Trace(sample) as recorded:
        assert [x.makespan for x in trace.graphs.values()] == [
            x["what_if"]["cycles"] for x in found["graphs"]
        ]
        assert "remove_dead_code" not in [each.name for each in trace.graphs[0].stages]
        assert trace.files == recorded.files and trace.call_count == recorded.call_count
    assert "not overwritten" in run("simulate", out, "-o", out, status=2)
    assert "choose from fold_constants" in run("simulate", sample, "--no-pass", "x", status=2)


def test_the_verdicts_gain_is_what_the_tiles_then_give(run):
    verdict = json.loads(run("why", SAMPLES["softmax"], "--json"))["verdict"]
    tiles = "x".join(map(str, verdict["best_tiles"]))
    (graph,) = json.loads(run("simulate", SAMPLES["softmax"], "--tiles", tiles, "--json"))["graphs"]
    assert verdict["gain"] == graph["recorded"]["cycles"] / graph["what_if"]["cycles"] > 1.1
    roofline = verdict["roofline"]
    assert (
        0 < roofline["rate"] <= min(roofline["peak"], roofline["bandwidth"] * roofline["intensity"])
    )
    assert "vector cores are" in run("why", SAMPLES["softmax"])


def test_a_long_log_shows_its_start_first(tmp_path, monkeypatch):
    (path := tmp_path / "passes.log").write_text(made_ir.llvm_log())
    monkeypatch.setattr(opening, "PREVIEW_CHARACTERS", 100)
    with opening.opened(path, may_preview=True) as trace:
        assert trace.is_preview and trace.graphs[0].stages[-1].notation == "llvm"

        async def journey(user):
            assert "reading the rest" in user.sees("title")
            while user.app.trace is trace:
                await user.pilot.pause(0.05)
            assert user.app.trace.graphs[0].stages[-1].name == "x86-isel"

        drive_open(trace, SMALL, journey)
