"""Child processes: each computes right, and records a file of its own."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import pijit
from pijit.trace.folders import traces_in
from pijit_inspector.cli.main import main
from pijit_inspector.queries.diagnostics import workers
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.workers import merge

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")
HEAD = """
import multiprocessing, os, signal, sys, threading, numpy as np, pijit

@pijit.jit(backend="numpy")
def double(x):
    return x * 2
"""


def run(folder, script, trace=None):
    (folder / "script.py").write_text(HEAD + script)
    environment = os.environ | ({"PIJIT_TRACE": trace} if trace else {})
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "script.py"]
    done = subprocess.run(
        command, cwd=folder, env=environment, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    return done


def told(path):
    """Whether a trace is complete, its calls, and its compiles."""
    with Trace(path) as trace:
        return trace.is_complete, trace.call_count, len(trace.compiles)


def told_by_workers(folder):
    return sorted(map(told, (folder / "run.workers").glob("*.pijit")))


@posix
@pytest.mark.slow
def test_children_record_beside_their_parent_however_they_start_and_end(tmp_path):
    script = """
def work(calls, ending=None):
    for _ in range(calls):
        assert double(np.ones(2)).sum() == 4
    if ending:
        os._exit(0) if ending == "exit" else os.kill(os.getpid(), ending)

if __name__ == "__main__":
    work(1)
    os.chdir("/")
    for method, *args in [
        ("fork", 0), ("fork", 2), ("spawn", 3),
        ("fork", 4, "exit"), ("fork", 5, signal.SIGTERM), ("fork", 6, signal.SIGKILL),
    ]:
        (child := multiprocessing.get_context(method).Process(target=work, args=args)).start()
        child.join()
    work(6)
"""
    assert run(tmp_path, script, "run.pijit").stderr == ""
    assert told(tmp_path / "run.pijit") == (True, 7, 1)
    assert told_by_workers(tmp_path) == [
        *((False, 4, 1), (False, 5, 1), (False, 6, 1), (True, 2, 1), (True, 3, 1))
    ]
    merge(traces_in(tmp_path / "run.workers"), tmp_path / "merged")
    with Trace(tmp_path / "merged") as trace:
        assert (len(trace.workers), trace.call_count, workers.disagreements(trace)) == (6, 27, [])
    (tmp_path / "run.workers" / "notes-1.pijit").write_text("precious")
    run(tmp_path, "double(np.ones(1))", "run.pijit")
    assert os.listdir(tmp_path / "run.workers") == ["notes-1.pijit"]


@posix
def test_a_child_never_writes_to_its_parents_trace(tmp_path):
    script = """
@pijit.jit(backend="numpy")
def forks(x):
    return x + 1, os.fork()

with pijit.record("run.pijit"):
    _, child = forks(np.ones(2))
    if not child:
        double(np.ones(2))
        with pijit.record("run.pijit"):
            double(np.ones(3))
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
    double(np.ones(2))
"""
    assert "another process is recording there" in run(tmp_path, script).stderr
    assert (told(tmp_path / "run.pijit"), told_by_workers(tmp_path)) == (
        (True, 2, 3),
        [(True, 1, 1)],
    )
    assert sorted(os.listdir(tmp_path)) == ["run.pijit", "run.workers", "script.py"]


@posix
@pytest.mark.slow
def test_a_fork_while_other_threads_compile_and_record(tmp_path):
    script = """
def scaled(by):
    assert pijit.jit(lambda x: x * by)(np.ones(2)).sum() == 2 * by

def churn(work):
    while not done.is_set():
        work()

done = threading.Event()
jobs = [lambda: scaled(3), lambda: double(np.ones(2))]
for thread in (threads := [threading.Thread(target=churn, args=[job]) for job in jobs]):
    thread.start()
for number in range(4):
    if not (child := os.fork()):
        signal.alarm(60)
        scaled(number + 2), double(np.ones(2))
        os._exit(0)
    status = os.waitpid(child, 0)[1]
    print(status, end="", flush=True)
    done.wait(0.01)
done.set()
"""
    done = run(tmp_path, script, "run.pijit")
    assert (done.stdout, done.stderr) == ("0000", "")
    assert told(tmp_path / "run.pijit")[0]
    assert told_by_workers(tmp_path) == [(False, 2, 2)] * 4


@posix
def test_a_deleted_working_folder_or_an_impossible_path_stops_nothing(tmp_path, monkeypatch):
    (tmp_path / "gone").mkdir()
    monkeypatch.chdir(tmp_path / "gone")
    (tmp_path / "gone").rmdir()
    with pijit.record(tmp_path / "run.pijit"):
        pijit.jit(lambda x: x + 1, backend="numpy")(np.ones(2))
    assert told(tmp_path / "run.pijit") == (True, 1, 1)
    for path in ("run.pijit", f"{tmp_path}/nul\0"):
        with pytest.warns(pijit.PijitWarning, match="not recording"), pijit.record(path):
            pass


@pytest.mark.slow
def test_joblib_compiles_once_on_each_worker(tmp_path):
    script = """
import joblib
results = joblib.Parallel(2, batch_size=1)(joblib.delayed(double)(np.full(2, n)) for n in range(9))
assert [each.sum() for each in results] == list(range(0, 36, 4))
"""
    run(tmp_path, script, "run/")
    found = [told(path) for path in traces_in(tmp_path / "run")]
    assert sum(calls for _, calls, _ in found) == 9
    assert {(is_complete, compiles) for is_complete, _, compiles in found} == {(True, 1)}


def test_trace_passes_its_options_to_spawned_workers(tmp_path, monkeypatch):
    (tmp_path / "plain.py").write_text("""
import multiprocessing, numpy as np

def triple(x):
    return x * 3

def task(size):
    return triple(np.ones(size)).sum()

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.map(task, [2, 2]) == [6, 6]
""")
    monkeypatch.chdir(tmp_path)
    options = ["-f", "triple", "--backend", "numpy", "--values", "--no-ui"]
    assert main(["trace", "plain.py", "-o", "run.pijit", *options]) == 0
    (path,) = (tmp_path / "run.workers").glob("*.pijit")
    with Trace(path) as trace:
        assert [(x.name, x.backend) for x in trace.functions.values()] == [("triple", "numpy")]
        assert (trace.call_count, len(trace.values)) == (2, 1)


@pytest.mark.slow
def test_the_dask_example_is_one_run_with_an_odd_worker(tmp_path):
    example = Path(__file__).parents[2] / "examples" / "dask_cluster.py"
    environment = os.environ | {
        "PIJIT_TRACE": f"{tmp_path}/run/",
        "DASK_TEMPORARY_DIRECTORY": str(tmp_path),
        "DASK_DISTRIBUTED__SCHEDULER__WORK_STEALING": "False",  # So a slow worker keeps a chunk.
    }
    done = subprocess.run(
        [sys.executable, example], env=environment, capture_output=True, text=True, timeout=180
    )
    assert done.stdout == "9 chunks agree with NumPy\n", done.stderr
    merge(traces_in(tmp_path / "run"), tmp_path / "merged")
    with Trace(tmp_path / "merged") as trace:
        assert (len(trace.workers), trace.call_count) == (2, 9)
        assert len(trace.compiles) <= 3
        (odd,) = workers.disagreements(trace)
        assert "(4, 64)" in "\n".join(odd.lines())
        assert [each.text for each in trace.files.values()] == [example.read_text()]
