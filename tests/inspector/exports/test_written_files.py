"""What commands and dialogs may replace, what a failed write leaves, and who may read a file."""

import json
import os
import resource
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pijit
from inspector_support import COMMAND, SAMPLES, SMALL, drive, inspect, tampered
from pijit.trace.format import is_trace
from pijit_inspector.cli.main import main
from pijit_inspector.exports import kinds, report
from pijit_inspector.exports.destination import Destination, WriteError
from pijit_inspector.queries.store.privacy import HOLDS_DATA

PLAIN = SAMPLES["softmax"]
WRITERS = {
    "html": "export --format html",
    "perfetto": "export --format perfetto",
    "dot": "export --format dot",
    "ssa": "dump --stage captured",
    "json": "dump --stage captured --format json",
    "npz": "run --backend numpy",
}
OWN_FILES = {
    "model.py": "print('mine')\n",
    "comment.py": "# graph 0: my notes\nprint('mine')\n",
    "page.html": '<!DOCTYPE html>\n<html lang="en"><head><title>pijit: my notes</title>',
    "graph.dot": "digraph pijit {\n  a -> b;\n}\n",
    "events.json": '{"displayTimeUnit": "ns", "traceEvents": []}',
    "plan.json": json.dumps({"stage": "final", "graphs": [{"graph": 0}]}, indent=2),
    "mine.ssa": "graph 'f' {\n}\n",
    "notes.txt": "Remember this.\n",
}
FORMER_STARTS = {
    "perfetto": '{"displayTimeUnit": "ns", "otherData": {"note": "simulated cycles"}, "trace',
    "dot": "digraph pijit {\n  node [shape=box, fontname=monospace];\n}\n",
    "ssa": "# graph 0: f, call 1, stage fused\n",
    "json": json.dumps(
        {"stage": "fused", "complete": False, "graphs": [{"graph": 0, "name": "f", "data": {}}]},
        indent=2,
    ),
}
"""How the files of earlier releases begin."""


def words(writer, out, trace=PLAIN):
    command, *options = WRITERS[writer].split()
    return [command, str(trace), *options, "-o", str(out)]


def state(folder):
    return {each.name: each.read_bytes() for each in folder.iterdir()}


def mode(path):
    return stat.S_IMODE(os.stat(path).st_mode)


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)
    yield
    os.umask(before)


@pytest.fixture(scope="module")
def with_values(tmp_path_factory):
    path = tmp_path_factory.mktemp("values") / "values.pijit"
    with pijit.record(path, values=True):
        doubled = pijit.jit(lambda x: x * 2, backend="numpy")(np.arange(8.0))
    assert doubled.tolist() == list(range(0, 16, 2))
    return path


@pytest.mark.parametrize("writer", WRITERS)
def test_a_users_own_file_is_kept(writer, tmp_path, capsys):
    for name, text in OWN_FILES.items():
        Path(name).write_text(text)
    np.savez("expected.npz", output0=np.ones(3))
    before = state(tmp_path)
    for name in before:
        assert main(words(writer, name)) == 2
        assert f"{name} was not overwritten: it does not look like a" in capsys.readouterr().err
    assert state(tmp_path) == before


def test_an_output_replaces_its_own_kind_and_no_other(tmp_path, capsys):
    for writer in WRITERS:
        assert main(words(writer, writer, SAMPLES["tile_machine"])) == 0
    before = state(tmp_path)
    for writer in WRITERS:
        for other in WRITERS.keys() - {writer}:
            assert main(words(writer, other)) == 2
            assert ", not a" in capsys.readouterr().err
    assert state(tmp_path) == before
    for writer in WRITERS:
        assert main(words(writer, writer)) == 0
        assert Path(writer).read_bytes() != before[writer] and mode(writer) == 0o644
    assert state(tmp_path).keys() == before.keys()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("writer", FORMER_STARTS)
def test_an_earlier_releases_output_is_replaced_however_a_shell_saved_it(writer, encoding):
    Path("out").write_text(FORMER_STARTS[writer], encoding=encoding, newline="\r\n")
    assert main(words(writer, "out")) == 0
    assert "softmax" in Path("out").read_text()


def test_a_commands_own_input_is_kept(tmp_path, capsys):
    assert main(words("json", "g.json")) == main(words("npz", "out.npz")) == 0
    before = state(tmp_path)
    for refused in (
        words("json", "./g.json", "g.json"),
        [*words("npz", "out.npz"), "--inputs", str(tmp_path / "out.npz")],
    ):
        assert main(refused) == 2
        assert "it is an input of this command" in capsys.readouterr().err
    assert state(tmp_path) == before


@pytest.mark.parametrize("writer", ["html", "npz"])
@pytest.mark.slow
def test_a_write_that_meets_a_limit_leaves_the_earlier_output(writer, tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))

    assert main(words(writer, "out")) == 0
    Path("unknown").write_text("the earlier report")
    before, environment = state(tmp_path), os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
    for name, cause in (("out", "file too large"), ("unknown", "not overwritten")):
        done = inspect(*words(writer, name), preexec_fn=limit, env=environment)
        assert done.returncode == 2 and cause in done.stderr
    assert state(tmp_path) == before


def test_an_interrupt_or_damage_leaves_the_earlier_output(tmp_path, tmp_path_factory, monkeypatch):
    def interrupted(_):
        raise KeyboardInterrupt

    assert main(words("html", "out")) == 0
    before = state(tmp_path)
    damaged = tampered(PLAIN, tmp_path_factory.mktemp("damaged"), "DELETE FROM blobs")
    assert main(words("html", "out", damaged)) == 2
    monkeypatch.setattr(os, "fsync", interrupted)
    assert main(words("html", "out", SAMPLES["solver"])) == main(words("html", "new")) == 130
    assert state(tmp_path) == before


def test_a_file_that_appears_during_the_write_is_kept(tmp_path):
    with pytest.raises(WriteError, match="not overwritten"), Destination("x", kinds.DOT).open():
        Path("x").write_text("mine")
    assert state(tmp_path) == {"x": b"mine"}


def test_links_and_permissions(capsys):
    assert main(words("dot", "first", SAMPLES["solver"])) == 0
    os.chmod("first", 0o640)
    os.link("first", "backup")
    os.symlink("first", "link")
    assert main(words("dot", "link")) == 0
    assert Path("link").is_symlink() and mode("first") == 0o640
    assert "softmax" in Path("first").read_text() and "softmax" not in Path("backup").read_text()
    Path("model.py").write_text("mine")
    os.symlink("model.py", "to_script")
    os.symlink("loop", "loop")
    os.chmod("backup", 0o444)
    for name, cause in {
        "to_script": "it does not look like a DOT export",
        "backup": "it is read-only",
        "loop": "too many levels",
        ".": "it is a folder",
        "new/": "no such file",
        "model.py/x": "not a directory",
    }.items():
        assert main(words("dot", name)) == 2
        assert cause in capsys.readouterr().err
    assert Path("model.py").read_text() == "mine" and not Path("new").exists()


def test_streams_are_written_in_place(capsys):
    assert main(words("dot", "-")) == 0
    expected = capsys.readouterr().out
    assert inspect(*words("dot", "/dev/stdout")).stdout == expected
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        subprocess.run([*COMMAND, *words("dot", "/dev/stdout")], stdout=log, check=True)
        assert main(words("dot", f"/dev/fd/{log.fileno()}")) == 0
    assert Path("log").read_text() == "earlier\n" + expected * 2
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        assert main(words("dot", "pipe")) == 0
        assert pipe.read() == expected and Path("pipe").is_fifo()
    assert main(words("dot", os.devnull)) == 0 and Path(os.devnull).is_char_device()


@pytest.mark.parametrize("writer", WRITERS)
def test_an_output_with_values_says_so_and_is_private(writer, with_values, capsys):
    assert main(words(writer, "old")) == 0
    assert not capsys.readouterr().err and HOLDS_DATA.encode() not in Path("old").read_bytes()
    for name in ("old", "new", "new"):
        assert main(words(writer, name, with_values)) == 0
        assert capsys.readouterr().err == f"pijit-inspect: {name} {HOLDS_DATA}\n"
        assert mode(name) == 0o600
        assert HOLDS_DATA.encode() in Path(name).read_bytes()
    if writer in ("ssa", "json"):
        assert main(["run", "new", "--backend", "numpy"]) == 0
    if writer == "perfetto":
        assert HOLDS_DATA in json.loads(Path("new").read_text())["otherData"]["notice"]


def test_a_draft_with_values_is_private_from_the_start(tmp_path, with_values, monkeypatch):
    def lines(_):
        modes.extend(map(mode, tmp_path.iterdir()))
        yield "text"

    modes = []
    monkeypatch.setattr(report, "lines", lines)
    assert main(words("html", "out", with_values)) == 0
    assert modes == [0o600]


async def save(user, name):
    await user.press("e")
    await user.type(name)
    await user.press("enter")
    assert "".join(user.sees("keys").split()) == "".join(user.app.message.split())
    return user.app.message


def test_the_dialog_replaces_only_what_it_saved(tmp_path):
    for name, text in OWN_FILES.items():
        Path(name).write_text(text)
    Path("t.pijit").write_bytes(PLAIN.read_bytes())
    os.mkfifo("pipe.txt")

    async def journey(user):
        for name in ("notes.txt", "plan.json", "mine.ssa", "t.pijit", "pipe.txt"):
            assert "not overwritten" in await save(user, name)
        for view in "147":
            await user.press(view)
            for name in (f"{view}.log", f"{view}.json"):
                assert f"Saved to {Path.cwd() / name}: " in await save(user, name)
                assert f"Saved over {Path.cwd() / name}: " in await save(user, name)

    drive(PLAIN, SMALL, journey)
    assert all(Path(name).read_text() == text for name, text in OWN_FILES.items())
    assert is_trace("t.pijit") and mode("4.json") == 0o644


def test_a_pane_saved_with_values_says_so_and_still_runs(with_values):
    async def journey(user):
        await user.press("4")
        for name in ("g.ssa", "g.json"):
            assert "It holds data from the run" in await save(user, name)
            assert f"Saved over {Path.cwd() / name}: " in await save(user, name)

    drive(with_values, SMALL, journey)
    for name in ("g.ssa", "g.json"):
        assert mode(name) == 0o600 and HOLDS_DATA in Path(name).read_text()
        assert main(["run", name, "--backend", "numpy"]) == 0
