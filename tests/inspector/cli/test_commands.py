import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from inspector_support import COMMAND, ROOT, SAMPLES, rewritten, tampered
from pijit.ir.parser import parse_graph
from pijit.ir.printer import format_graph
from pijit_inspector.cli.main import main

CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]")


@pytest.fixture
def run(capsys):
    def run(*words):
        assert main(list(map(str, words))) == 0
        return capsys.readouterr().out

    return run


@pytest.fixture
def refused(capsys):
    def refused(*words):
        assert main(list(map(str, words))) == 2
        out, error = capsys.readouterr()
        assert (out, error.count("\n")) == ("", 1)
        return error

    return refused


def test_summary_json(run, attention):
    summary = json.loads(run("summary", attention, "--json"))
    assert (summary["source"], summary["format_version"], summary["complete"]) == ("pijit", 1, True)
    counts = summary["counts"]
    assert min(counts.pop(name) for name in ("steps", "operations", "tasks")) > 10
    assert counts == {
        "functions": 1,
        "calls": 3,
        "compiles": 4,
        "recompiles": 2,
        "graphs": 4,
        "breaks": 1,
    }
    (stop,) = summary["breaks"]
    assert (stop["reason"], stop["file"], stop["count"]) == (
        "opaque-call",
        "examples/attention.py",
        2,
    )
    assert "print(" in (ROOT / stop["file"]).read_text().split("\n")[stop["line"] - 1]
    assert stop["hints"]
    failed = [{"guard": "x.shape", "expected": "(128, 64)", "actual": "(192, 64)"}]
    assert summary["recompiles"][0] == {"function": "attention", "call": 3, "failed": failed}


def test_without_a_terminal_opening_prints_the_summary(run, attention):
    text = run("summary", attention)
    assert "x.shape: expected (128, 64), got (192, 64)" in text
    assert "hint: " in text
    assert run(attention) == run("trace", attention) == run("trace", attention, "--no-ui") == text


def test_every_stage_dumps_in_both_formats(run, attention):
    stages = json.loads(run("summary", attention, "--json"))["stages"]
    fixed = ["bytecode", "captured", "optimized", "fused", "tiled", "encoded", "schedule"]
    assert [stage for stage in stages if stage in fixed] == fixed
    assert {"remove_dead_code", "memory", "llvm"} < set(stages)
    for stage in stages:
        graphs = json.loads(run("dump", attention, "--stage", stage, "--format", "json"))["graphs"]
        assert [each["graph"] for each in graphs if each["data"]] == [0, 1, 2, 3]
        text = run("dump", attention, "--stage", stage, "--graph", 1)
        assert text.startswith("# graph 1:") and text.count("\n") > 5
        assert text in run("dump", attention, "--stage", stage)


def test_a_dumped_graph_parses_back(run, attention, tmp_path):
    out = tmp_path / "graph.ssa"
    assert run("dump", attention, "--stage", "captured", "--graph", 0, "-o", out) == ""
    graph = parse_graph(out.read_text())
    assert [node.op.name for node in graph.nodes].count("matmul") == 4
    assert out.read_text().endswith(format_graph(graph))


def test_bytecode_covers_compiles_without_a_graph(run, odd):
    first = json.loads(run("dump", odd, "--stage", "bytecode", "--format", "json"))["graphs"][0]
    assert (first["graph"], first["name"]) == (None, "no_arrays")


@pytest.mark.parametrize("command", [[], ["summary"], ["trace"], ["dump", "--stage", "fused"]])
def test_unreadable_files(refused, attention, tmp_path, command):
    whole = attention.read_bytes()
    contents = {"is empty": b"", "not a pijit trace": b"hello", "damaged": whole[: len(whole) // 3]}
    path = tmp_path / "run.pijit"
    assert f"{path}: no such file" in refused(*command, path)
    for cause, content in contents.items():
        path.write_bytes(content)
        message = refused(*command, path)
        assert str(path) in message and cause in message


@pytest.mark.parametrize(
    "sql",
    [
        "DELETE FROM records WHERE kind = 'Code'",
        "DELETE FROM records WHERE kind = 'SourceFile'",
        "DELETE FROM records WHERE kind = 'Graph' AND id = 1",
        "UPDATE records SET body = '{' WHERE kind = 'Compile'",
        "UPDATE blobs SET body = x'00ff'",
        "DROP TABLE blobs",
    ],
)
def test_damage_inside_a_trace(refused, attention, tmp_path, sql):
    assert "damaged" in refused("dump", tampered(attention, tmp_path, sql), "--stage", "tiled")


def test_wrong_calls(refused, attention, nothing, tmp_path):
    assert "no stage 'fuzed': choose from bytecode" in refused(
        "dump", attention, "--stage", "fuzed"
    )
    for graph in (4, -1):
        assert "choose from 0-3" in refused("dump", attention, "--stage", "fused", "--graph", graph)
    assert "nothing was compiled" in refused("dump", nothing, "--stage", "fused")
    assert "cannot write" in refused("dump", attention, "--stage", "fused", "-o", tmp_path / "a/b")
    assert "not overwritten" in refused("dump", attention, "--stage", "fused", "-o", attention)
    assert "choose from attention, heat, ponds, softmax" in refused("demo", "nope")
    assert "--stage" in refused("dump", attention)
    assert "not a command" in refused("sumary", attention)
    assert "give a trace" in refused()
    assert "unrecognized arguments: --json" in refused(attention, "--json")
    assert "the command comes first" in refused("--web", "demo")
    assert "pijit-inspect trace" in refused(ROOT / "examples/softmax.py")


def test_an_unfinished_trace_says_so(run, attention, tmp_path):
    path = tampered(attention, tmp_path, "DELETE FROM meta WHERE key = 'complete'")
    assert json.loads(run("summary", path, "--json"))["complete"] is False
    assert "has not finished" in run("summary", path)


def test_control_characters_never_reach_the_output(run, refused, odd, tmp_path):
    def poison(compile):
        if compile["stop"]:
            compile["stop"]["hints"] = ["\x1b[2J\x9b\x7f\nforged"]

    path = rewritten(odd, tmp_path, "Compile", poison)
    text, document = run("summary", path), run("summary", path, "--json")
    assert "␛[2J" in text and "\nforged" not in text
    assert json.loads(document)["breaks"][0]["hints"] == ["\x1b[2J\x9b\x7f\nforged"]
    assert not CONTROL.search(text + document + refused("\x1b[2J.pijit"))


def test_a_closed_pipe_is_quiet(attention):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "summary", attention], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_reading_loads_no_heavy_library(attention):
    heavy = "{'numpy', 'textual', 'llvmlite', 'pijit.dispatch'} & set(sys.modules)"
    code = f"import sys, pijit_inspector.cli.main as m; m.main(sys.argv[1:]); print({heavy})"
    done = subprocess.run([sys.executable, "-c", code, attention], capture_output=True, text=True)
    assert "Graph breaks" in done.stdout and done.stdout.endswith("set()\n")


def test_a_path_with_the_name_of_a_command_opens(run, refused, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "required: SNAPSHOT" in refused("run")
    shutil.copy(SAMPLES["softmax"], "run")
    assert run("run") == run("summary", "run")


def test_opening_writes_nothing_beside_a_sample(run, tmp_path):
    copy = shutil.copy(SAMPLES["attention"], tmp_path)
    before = tmp_path.stat().st_mtime_ns
    assert run(copy).split("\n")[1:] == run("demo").split("\n")[1:]
    assert tmp_path.stat().st_mtime_ns == before
