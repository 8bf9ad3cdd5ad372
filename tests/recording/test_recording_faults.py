"""What a recording leaves when the program dies, and what it does when it cannot write."""

import json
import os
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest

import pijit
from pijit.errors import TraceError
from pijit.recording import graph_records
from pijit.trace import events
from pijit.trace.reader import TraceReader
from pijit.trace.writer import TraceWriter

X = np.ones(3)
FORKING = """
import json, os, signal, sys, time, numpy as np, pijit

def compile(count, told=lambda: None):
    for k in range(count):
        assert pijit.jit(lambda x: x + k, backend="numpy")(np.ones(2))[0] == k + 1
        told()

def forked(work):
    if (child := os.fork()) == 0:
        work()
        os._exit(0)
    return child

with pijit.record("warm.pijit"):
    compile(1)
"""


def run(script, folder, *flags, **environment):
    command, variables = [sys.executable, *flags, "-c", script], os.environ | environment
    variables["OPENBLAS_NUM_THREADS"] = "1"
    return subprocess.run(
        command, cwd=folder, env=variables, capture_output=True, text=True, timeout=120
    )


def whole_compiles(path):
    """Checks that all that each compile names is there."""
    trace = TraceReader(path)
    compiles, graphs = trace.records(events.Compile), trace.records(events.Graph)
    assert [*compiles] == [*range(len(compiles))] and len(graphs) == len(compiles)
    for compile in compiles.values():
        assert len(trace.items(events.Step, compile.id)) == compile.steps > 0
        assert all(trace.blob(stage.listing) for stage in graphs[compile.graph].stages)
    meta = trace.meta
    trace.close()
    return len(compiles), meta


def record_one(path):
    with pijit.record(path):
        pijit.jit(lambda x: x + 1, backend="numpy")(X)


def names(folder):
    return sorted(path.name for path in folder.iterdir())


@pytest.mark.slow
def test_a_kill_at_any_moment_leaves_the_old_trace_or_every_finished_compile(tmp_path):
    script = """
def record(path, pipe):
    os.write(pipe, b"s")
    with pijit.record(path):
        os.write(pipe, b"b")
        compile(2, lambda: os.write(pipe, b"c"))

def crash(path):
    with pijit.record(path):
        compile(3)
        os._exit(0)

os.waitpid(forked(lambda: crash("old")), 0)
told, span = [], None
for attempt in range(25):
    for suffix in ("", "-wal"):
        with open(f"old{suffix}", "rb") as old, open(f"{attempt}.pijit{suffix}", "wb") as new:
            new.write(old.read())
    out, into = os.pipe()
    child = forked(lambda: record(f"{attempt}.pijit", into))
    os.close(into)
    os.read(out, 1)
    start = time.perf_counter()
    if span:  # More of the kills come early, while the file is being replaced.
        time.sleep(span * (attempt / 22) ** 2)
        os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    span = span or time.perf_counter() - start
    told.append(os.read(out, 9).decode())
print(json.dumps(told))
"""
    done = run(FORKING + script, tmp_path)
    assert done.returncode == 0, done.stderr
    told = json.loads(done.stdout)
    assert told[0] == "bcc" and len(set(told)) > 1
    for attempt, letters in enumerate(told):
        count, meta = whole_compiles(tmp_path / f"{attempt}.pijit")
        finished = letters.count("c")
        assert count in ((finished, finished + 1) if letters else (0, 3))
        assert "complete" not in meta or finished == 2


@pytest.mark.parametrize(
    ("ending", "ended_by", "is_one_file"),
    [
        ("raise KeyError", "KeyError", True),
        ("import ctypes; ctypes.string_at(0)", None, False),
    ],
)
def test_a_crash_marks_the_trace_incomplete(ending, ended_by, is_one_file, tmp_path):
    script = "import numpy as np, pijit\npijit.jit(lambda x: -x, backend='numpy')(np.ones(2))\n"
    done = run(script + ending, tmp_path, PIJIT_TRACE="run.pijit")
    assert done.returncode in (1, -signal.SIGSEGV)
    assert (names(tmp_path) == ["run.pijit"]) == is_one_file
    count, meta = whole_compiles(tmp_path / "run.pijit")
    assert (count, meta.get("complete"), meta.get("ended_by")) == (1, None, ended_by)


@pytest.mark.parametrize(("error", "is_complete"), [(SystemExit, True), (ValueError, False)])
def test_a_block_that_raises_leaves_one_file(error, is_complete, tmp_path):
    with pytest.raises(error), pijit.record(path := tmp_path / "run.pijit"):
        pijit.jit(lambda x: -x, backend="numpy")(X)
        raise error
    count, meta = whole_compiles(path)
    assert (names(tmp_path), count, "complete" in meta) == (["run.pijit"], 1, is_complete)


def test_a_disk_that_fills_at_any_point_warns_once_even_if_warnings_are_errors(tmp_path):
    script = """
import resource

def record(limit):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    with pijit.record(f"{limit}.pijit"):
        compile(5)
    print("went on", flush=True)

for limit in (0, 20_000, 40_000, 90_000, 200_000):
    with open("warm.pijit", "rb") as old, open(f"{limit}.pijit", "wb") as new:
        new.write(old.read())
    os.waitpid(forked(lambda: record(limit)), 0)
    print("--", file=sys.stderr)
"""
    done = run(FORKING + script, tmp_path, "-W", "error::UserWarning")
    assert done.stdout == "went on\n" * 5, done.stderr
    assert [part.count("\n") for part in done.stderr.split("--\n")] == [1] * 5 + [0]
    found = [whole_compiles(tmp_path / f"{n}.pijit") for n in (0, 20_000, 40_000, 90_000, 200_000)]
    assert "complete" in found[0][1], "the old trace stays if the new one cannot begin"
    assert 0 < found[-1][0] < 5 and "complete" not in found[-1][1]
    assert not [name for name in names(tmp_path) if name.startswith(".")]


@pytest.mark.parametrize("name", ["missing/run.pijit", "n" * 300])
def test_an_unwritable_path_does_not_raise_if_warnings_are_errors(name, tmp_path, capsys):
    with warnings.catch_warnings(action="error"):
        record_one(f"{tmp_path}/{name}")
    assert capsys.readouterr().err.count("pijit is not recording") == 1


@pytest.mark.parametrize("name", ["run.pijit", "run.pijit-wal", "run.pijit-journal"])
def test_a_file_that_is_not_part_of_a_trace_is_left_alone(name, tmp_path):
    (tmp_path / name).write_text("precious")
    with pytest.warns(pijit.PijitWarning, match="not (part of )?a trace"):
        record_one(tmp_path / "run.pijit")
    assert (names(tmp_path), (tmp_path / name).read_text()) == ([name], "precious")


def test_a_link_is_followed_and_kept(tmp_path):
    (link := tmp_path / "latest.pijit").symlink_to("run.pijit")
    for _ in range(2):
        record_one(link)
    assert link.is_symlink() and whole_compiles(tmp_path / "run.pijit")[0] == 1


def test_a_trace_that_is_being_written_is_not_replaced(tmp_path):
    with pijit.record(path := tmp_path / "run.pijit"):
        with pytest.raises(TraceError, match="another recording is writing it"):
            TraceWriter(path, {})
        pijit.jit(lambda x: -x, backend="numpy")(X)
    assert whole_compiles(path)[0] == 1


def interrupt(*_):
    raise KeyboardInterrupt


@pytest.mark.parametrize("in_mid_record", [False, True])
def test_an_interrupt_leaves_no_half_of_a_compile(in_mid_record, tmp_path, monkeypatch):
    jitted = pijit.jit(lambda x: -x, backend="numpy")
    place = (TraceWriter, "extend") if in_mid_record else (graph_records, "short_timeline")
    with warnings.catch_warnings(record=True, action="always") as seen:  # noqa: SIM117
        with pijit.record(path := tmp_path / "run.pijit"):
            with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
                patched.setattr(*place, interrupt)
                jitted(X)
            assert jitted(X)[0] == -1
    count, meta = whole_compiles(path)
    assert (len(seen), count, "complete" in meta) == (
        (1, 0, False) if in_mid_record else (0, 1, True)
    )
