"""A trace in a folder that other hosts and other users can see."""

import contextlib
import os
import shutil
import sqlite3
import stat
import subprocess
import sys

import pytest

from made_dumps import torch_log, write_files
from pijit.errors import TraceError
from pijit.trace import events, mirror
from pijit.trace.writer import TraceWriter
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers import cache, opening

PAGES = "x" * 200_000
"""Some twenty commits of this fill the log, which is then checkpointed and starts again."""
RUN = """
import multiprocessing, pathlib, numpy as np, pijit

def work():
    pijit.jit(lambda x: -x, backend="numpy")(np.ones(2))

work()
child = multiprocessing.get_context("fork").Process(target=work)
child.start()
child.join()
for path in sorted(pathlib.Path().rglob("*")):
    print(oct(path.stat().st_mode & 0o777), path.suffix)
"""


def commit(writer, count=1, text=""):
    for _ in range(count):
        writer.add(events.SourceFile(writer.new_id(events.SourceFile), "f.py", text))
        writer.commit()


def names(folder):
    return sorted(each.name for each in folder.iterdir())


def test_a_live_trace_is_followed_through_checkpoints_with_no_shared_memory(tmp_path):
    writer, headers = TraceWriter(path := tmp_path / "t.pijit", {}), set()
    with Trace(path) as trace:
        for count in range(1, 51):
            commit(writer, text=PAGES)
            assert trace.catch_up() and len(trace.files) == count and not trace.catch_up()
            assert names(tmp_path) == ["t.pijit", "t.pijit-wal"]
            headers.add((tmp_path / "t.pijit-wal").read_bytes()[:32])
        writer.close(complete=True)
        assert names(tmp_path) == ["t.pijit"]
        assert trace.catch_up() and trace.is_complete
    assert len(headers) > 2


def test_a_reader_keeps_its_state_while_the_writer_goes_on(tmp_path):
    commit(writer := TraceWriter(path := tmp_path / "t.pijit", {}), 3)
    with Trace(path) as trace:
        commit(writer, 50, PAGES)
        writer.close(complete=True)
        assert len(trace.reader.records(events.SourceFile)) == 3


@pytest.mark.parametrize("meanwhile", ["checkpoint", "end"])
def test_a_copy_that_the_writer_overtakes_is_made_again(tmp_path, monkeypatch, meanwhile):
    commit(writer := TraceWriter(path := tmp_path / "t.pijit", {}), 3)
    copy = shutil.copyfile

    def overtaken(source, target):
        copy(source, target)
        monkeypatch.undo()
        commit(writer, 30, PAGES)
        if meanwhile == "end":
            writer.close(complete=True)

    monkeypatch.setattr(shutil, "copyfile", overtaken)
    with Trace(path) as trace:
        assert [each.text for each in trace.files.values()] == [""] * 3 + [PAGES] * 30
    if meanwhile != "end":
        writer.close(complete=True)


def test_a_copy_that_is_always_overtaken_is_an_error_or_keeps_the_old_state(tmp_path, monkeypatch):
    commit(writer := TraceWriter(path := tmp_path / "t.pijit", {}))
    with Trace(path) as trace:
        commit(writer)
        monkeypatch.setattr(mirror.Mirror, "fetch", lambda *_: False)
        assert not trace.catch_up() and len(trace.reader.records(events.SourceFile)) == 1
        with pytest.raises(TraceError, match="faster than it can be copied"):
            Trace(path)
    writer.close(complete=True)


def test_a_new_trace_at_the_path_is_not_mixed_in(tmp_path):
    commit(writer := TraceWriter(path := tmp_path / "t.pijit", {}))
    with Trace(path) as trace:
        writer.close(complete=False)
        for _ in range(2):  # The second may be given the first trace's inode.
            commit(writer := TraceWriter(path, {}), 5)
            assert not trace.catch_up() and len(trace.files) == 1
            writer.close(complete=True)


def test_a_log_that_was_written_with_shared_memory_opens_and_is_replaced(tmp_path):
    (live := tmp_path / "live").mkdir()
    TraceWriter(live / "t.pijit", {}).close(complete=False)
    with contextlib.closing(sqlite3.connect(live / "t.pijit")) as db:
        db.executescript("PRAGMA journal_mode = WAL; INSERT INTO meta VALUES ('in', 'the log');")
        crash = shutil.copytree(live, tmp_path / "crash")
    assert names(crash) == ["t.pijit", "t.pijit-shm", "t.pijit-wal"]
    with Trace(crash / "t.pijit") as trace:
        assert trace.reader.meta["in"] == "the log"
    TraceWriter(crash / "t.pijit", {}).close(complete=True)
    assert names(crash) == ["t.pijit"]


def test_all_that_a_run_writes_is_its_owners_alone(tmp_path):
    TraceWriter(tmp_path / "run.pijit", {}).close(complete=True)
    (tmp_path / "run.pijit").chmod(0o644)
    done = subprocess.run(
        [sys.executable, "-c", RUN],
        cwd=tmp_path,
        env=os.environ | {"PIJIT_TRACE": "run.pijit"},
        umask=0,
        capture_output=True,
        text=True,
    )
    assert done.stdout.splitlines() == [
        "0o600 .lock",
        "0o600 .pijit",
        "0o600 .pijit-wal",
        "0o700 .workers",
        "0o600 .pijit",
    ], done.stderr


def test_a_cached_dump_is_its_owners_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(opening, "WORTH_KEEPING_SECONDS", 0)
    monkeypatch.setattr(cache, "_FINE_TICK", 0)
    log, umask = write_files(tmp_path, {"log": torch_log()}) / "log", os.umask(0)
    try:
        with opening.opened(log):
            made = [folder := tmp_path / "cache" / "dumps", *folder.iterdir()]
    finally:
        os.umask(umask)
    assert [stat.S_IMODE(each.stat().st_mode) for each in made] == [0o700, 0o600]
