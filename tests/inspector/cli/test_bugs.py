"""An error that no check of the input raised is reported as pijit's own."""

import json
import os
import pty
import subprocess
import sys
import termios
import zlib

import pytest

from inspector_support import HOSTILE, SAMPLES, rewritten, tampered
from pijit.errors import DeviceError, IRError
from pijit.replay import reproduce, whatif
from pijit_inspector.cli.main import main
from pijit_inspector.queries.diagnostics import summary
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.recompiling import snapshots

FAULTY_VIEW = """
import sys
from pijit_inspector.cli.main import main
from pijit_inspector.ui.tabs.profile.view import ProfileView

def draw(self):
    hidden = "-".join(["a", "local"])
    return self.no_such_attribute

ProfileView.draw = draw
sys.exit(main(sys.argv[1:]))
"""


@pytest.mark.parametrize("kind", [TypeError, AttributeError, KeyError, ValueError, RuntimeError])
def test_a_bug_in_a_command(kind, monkeypatch, capsys):
    def faulty(_):
        raise kind(HOSTILE)

    monkeypatch.delenv("PIJIT_STRICT")
    monkeypatch.setattr(summary, "counts", faulty)
    assert main(["summary", str(SAMPLES["softmax"])]) == 70
    said = capsys.readouterr().err
    assert "in faulty" in said and kind.__name__ in said and "a bug in pijit" in said
    assert "damaged" not in said and "\x1b" not in said


def test_a_bug_in_a_view_is_reported_on_a_restored_terminal():
    outer, inner = pty.openpty()
    termios.tcsetwinsize(inner, (24, 80))
    before, shown = termios.tcgetattr(outer), b""
    command = [sys.executable, "-c", FAULTY_VIEW, SAMPLES["softmax"]]
    environment = os.environ | {"TERM": "xterm", "PIJIT_STRICT": "0"}
    with subprocess.Popen(command, stdin=inner, stdout=inner, stderr=inner, env=environment) as app:
        os.close(inner)
        try:
            while block := os.read(outer, 65536):
                shown += block
        except OSError:  # On Linux, that is how a closed terminal ends.
            pass
    assert app.returncode == 70 and termios.tcgetattr(outer) == before
    os.close(outer)
    _, left_the_screen, said = shown.decode().rpartition("\x1b[?1049l")
    assert left_the_screen and "no_such_attribute" in said and "a bug in pijit" in said
    assert "damaged" not in said and "a-local" not in said


@pytest.mark.parametrize("held", ["null", "[1]", '{"nodes": 3, "device": 3}'])
def test_a_blob_of_the_wrong_shape_is_the_traces_fault(held, tmp_path, capsys):
    with Trace(SAMPLES["softmax"]) as trace:
        graph = trace.graphs[0]
    data = {stage.name: stage.data for stage in graph.stages}
    for blob, command in (
        (graph.replay, "run --backend numpy --graph 0"),
        (graph.replay, "simulate --graph 0"),
        (data["captured"], "run --backend numpy --graph 0"),
        (data["captured"], "dump --stage captured --format json"),
        (data["optimized"], "simulate --graph 0"),
    ):
        body = zlib.compress(held.encode()).hex()
        path = tampered(
            SAMPLES["softmax"], tmp_path, f"UPDATE blobs SET body = x'{body}' WHERE hash = '{blob}'"
        )
        name, *options = command.split()
        assert main([name, str(path), *options]) == 2, command
        assert "the trace is damaged" in capsys.readouterr().err, command


def test_a_graph_and_its_compile_must_name_each_other(tmp_path, capsys):
    path = rewritten(SAMPLES["attention"], tmp_path, "Graph", lambda graph: graph.update(compile=1))
    assert main(["summary", str(path)]) == 2
    assert "damaged (a compile has another compile's graph)" in capsys.readouterr().err


def _snapshot(folder, stage):
    path = folder / f"{stage}.json"
    words = ["--stage", stage, "--graph", "0", "--format", "json", "-o", str(path)]
    assert main(["dump", str(SAMPLES["softmax"]), *words]) == 0
    return path


@pytest.mark.parametrize(
    ("kind", "status"),
    [(ValueError, 70), (KeyError, 70), (ZeroDivisionError, 70), (IRError, 2), (DeviceError, 2)],
)
def test_only_a_refusal_by_the_compiler_is_blamed_on_the_file(
    kind, status, monkeypatch, tmp_path, capsys
):
    def faulty(*_):
        raise kind("from the compiler")

    snapshot = _snapshot(tmp_path, "captured")
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(whatif, "lower", faulty)
    monkeypatch.setattr(reproduce, "lower", faulty)
    monkeypatch.setattr(snapshots, "compile_graph", faulty)
    for command, path in (
        ("simulate", SAMPLES["softmax"]),
        ("run", snapshot),
        ("summary", snapshot),
    ):
        assert main([command, str(path)]) == status, command
        said = capsys.readouterr().err
        assert "from the compiler" in said and ("a bug in pijit" in said) == (status == 70)


@pytest.mark.parametrize("size", ["s0-9", "div(4,s0-8)"])
def test_impossible_sizes_are_the_files_fault(size, tmp_path, capsys):
    path = tmp_path / "sizes.ssa"
    path.write_text(f"graph 'g' {{\n%0 = input name='x' : f64[s0,{size}]\nreturn %0\n}}\n")
    assert main(["run", str(path), "--backend", "numpy"]) == 2
    assert "no array can have the sizes of its inputs" in capsys.readouterr().err


def test_a_tile_op_that_was_edited_wrongly_is_the_files_fault(tmp_path, capsys):
    path = _snapshot(tmp_path, "tiled")
    path.write_text(json.dumps(json.loads(path.read_text())).replace('"exp"', '"add"'))
    assert main(["run", str(path)]) == 2
    assert "its tile programs cannot run" in capsys.readouterr().err


def test_a_slice_with_no_step_is_the_files_fault(tmp_path, capsys):
    nodes = "%0 = input name='x' : f64[4]\n%1 = slice %0 starts=[1], steps=[0] : f64[2]{0}"
    path = tmp_path / "slice.ssa"
    path.write_text(f"graph 'g' {{\n{nodes}\n%2 = neg %1 : f64[2]\nreturn %2\n}}\n")
    assert main(["run", str(path), "--backend", "numpy"]) == 2
    assert "slice step cannot be zero" in capsys.readouterr().err
