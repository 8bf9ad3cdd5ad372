"""The sampler, on programs whose split is known. Bounds are wide, as a machine may be busy."""

import ctypes
import dataclasses
import gc
import os
import signal
import subprocess
import sys
import textwrap
import threading
import time
import warnings
from collections import Counter

import numpy as np
import pytest

import pijit
from pijit.recording.profiling import layout, profiler
from pijit.recording.profiling.sampler import shared_sampler
from pijit_inspector.queries.diagnostics import profile_report
from pijit_inspector.queries.model import profile
from pijit_inspector.queries.store.trace import Trace

SOON = 0.25


def read(path):
    """Return the profile's JSON, and its lines by the comment that ends each."""
    with Trace(path) as trace:
        found, texts = profile_report.as_json(trace), {x.path: x.text for x in trace.files.values()}
    marked = {}
    for each in found["lines"]:
        text = texts[each["file"]].split("\n")[each["line"] - 1] if each["file"] else ""
        if "  # " in text:
            marked[text.rpartition("  # ")[2]] = each
    return found, marked


@pytest.fixture
def profiled(tmp_path):
    def profiled(work):
        with pijit.record(tmp_path / "run.pijit"):
            work()
        return read(tmp_path / "run.pijit")

    return profiled


def for_a_while(seconds=SOON):
    end = time.thread_time() + seconds
    return iter(lambda: time.thread_time() < end, False)


def shares(marked):
    total = sum(each["seconds"] for each in marked.values())
    return Counter({name: each["seconds"] / total for name, each in marked.items()})


def test_arithmetic_with_no_call_is_charged_to_its_own_line(profiled):
    def work():
        a = np.ones(50)
        for _ in for_a_while():
            for _ in range(200):
                b = a + a + a + a + a + a  # five
                b = a + b  # one
                len(b)  # call

    split = shares(profiled(work)[1])
    # A sampler that waits for the interpreter's next check would give the call everything.
    assert split["five"] > split["one"] > 0 and split["five"] > split["call"]


def test_sleep_a_library_and_a_long_call_add_up_to_the_wall_time(profiled):
    times = {}

    def work():
        start = time.perf_counter()
        time.sleep(0.2)  # sleep
        times["sleep"] = time.perf_counter() - start
        for _ in for_a_while(0.1):
            textwrap.wrap("a b " * 99)  # lib
        middle = time.perf_counter()
        sum(range(8_000_000))  # holds the GIL
        times["holds the GIL"] = time.perf_counter() - middle
        times["all"] = time.perf_counter() - start

    found, marked = profiled(work)
    assert sum(each["seconds"] for each in found["lines"]) == pytest.approx(found["seconds"])
    assert found["seconds"] == pytest.approx(times.pop("all"), abs=0.1)
    assert {name: marked[name]["seconds"] for name in times} == pytest.approx(times, abs=0.06)
    assert marked["lib"]["libraries"]["textwrap"] > marked["lib"]["seconds"] / 4
    assert "plain" in found["timeline"][5] and any("library" in x for x in found["timeline"])


def test_time_goes_to_the_thread_that_works(profiled):
    def spin():
        for _ in for_a_while():
            sum(range(999))  # works

    def work():
        done = threading.Event()
        idle = threading.Thread(target=lambda: done.wait())  # waits
        for each in (idle, busy := threading.Thread(target=spin)):
            each.start()
        busy.join()  # joins
        done.set()
        idle.join()

    assert shares(profiled(work)[1])["works"] > 0.8


def test_generators_and_generated_methods_keep_their_callers(profiled):
    @dataclasses.dataclass
    class Point:
        x: int

    class Plain:
        def __init__(self):
            self.x = 1

    def squares():
        for n in range(999):
            yield Point(n * n), Plain()

    def work():
        for _ in for_a_while():
            list(squares())

    found, _ = profiled(work)
    paths = [[name.rpartition(".")[2] for name, _ in each["frames"]] for each in found["stacks"]]
    assert any("squares" in path for path in paths)
    assert all("work" in path for path in paths if "squares" in path)
    assert not any(each["file"].startswith("<") for each in found["lines"])


def test_the_bytes_of_large_and_small_arrays(profiled):
    def work():
        large, small = np.ones(100_000), np.ones(250)
        for _ in range(20):
            np.add(large, large)  # large
        for _ in range(20_000):
            small + small  # small
            small += 1  # none

    _, marked = profiled(work)
    assert marked["large"]["bytes"] == pytest.approx(20 * 800_000, rel=0.1)
    assert marked["small"]["bytes"] == pytest.approx(20_000 * 2000, rel=0.4)
    assert marked.get("none", {"bytes": 0})["bytes"] < 2_000_000


def heavy(x):
    return np.sin(np.cos(np.sin(x))).sum()  # heavy


def branching(x, is_heavy, trips):
    total = 0.0
    for _ in range(trips):
        if is_heavy[0]:
            total += heavy(x + total * 1e-9)
        else:
            total += (x * total).sum() * 1e-9  # light
    return total


@pytest.mark.parametrize(
    "size", [300, pytest.param(200_000, marks=pytest.mark.slow)], ids=["inline", "in tasks"]
)
def test_compiled_time_follows_the_lines_of_later_calls_too(profiled, size, tmp_path):
    jitted, x, trips = pijit.jit(branching, fullgraph=True), np.ones(size), 2_000_000 // size

    def work():
        for _ in range(3):  # The calls whose tasks are timed take the other arm.
            jitted(x, np.array([False]), trips)
        for _ in for_a_while(0.15):
            jitted(x, np.array([True]), trips)

    found, marked = profiled(work)
    assert (jitted.stats.graphs, jitted.stats.fallbacks) == (1, 0)
    assert marked["heavy"]["compiled"] and shares(marked)["heavy"] > 0.8
    assert marked["heavy"]["seconds"] > 0.6 * found["activities"]["compiled"]
    assert found["compile_seconds"] > 0 and found["recording_seconds"] > 0
    verdicts = {each["name"]: each for each in found["functions"]}
    assert verdicts["heavy"]["verdict"] == "compiled as a part of branching"
    assert verdicts["branching"]["gain_is"] == "estimated"
    with Trace(tmp_path / "run.pijit") as trace:
        (done,) = profile.work_by_compile(trace).values()
    assert done.runs == verdicts["branching"]["calls"]
    assert done.trips == pytest.approx(done.runs * trips, abs=done.runs)


def state_of_the_process():
    handlers = [signal.getsignal(each) for each in signal.valid_signals()]
    timers = [signal.getitimer(each) for each in (signal.ITIMER_PROF, signal.ITIMER_VIRTUAL)]
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, ())
    allocator = np._core.multiarray.get_handler_name(np.ones(2))
    return handlers, timers, mask, allocator, threading.enumerate(), sys.gettrace(), gc.isenabled()


def test_the_program_sees_no_change_and_nothing_is_left(tmp_path):
    sampler = shared_sampler()
    hooks, thresholds = layout.read_words(sampler._allocators, 2), gc.get_threshold()
    before, threads = state_of_the_process(), set(os.listdir("/proc/self/task"))
    with pijit.record(tmp_path / "run.pijit"):
        assert ctypes.CDLL(None).usleep(200_000) == 0, "a signal would cut it short"
        assert state_of_the_process() == before
        own = set(os.listdir("/proc/self/task")) - threads
        assert layout.read_words(sampler._allocators, 2) != hooks
    time.sleep(0.02)
    assert own and own.isdisjoint(os.listdir("/proc/self/task"))
    assert (layout.read_words(sampler._allocators, 2), gc.get_threshold()) == (hooks, thresholds)


def test_nested_recordings_each_get_their_own_stretch(tmp_path):
    with pijit.record(tmp_path / "outer.pijit"):
        time.sleep(0.1)  # before
        with pijit.record(tmp_path / "inner.pijit"):
            time.sleep(0.1)  # both
    assert {"before", "both"} <= read(tmp_path / "outer.pijit")[1].keys()
    assert read(tmp_path / "inner.pijit")[1].keys() == {"both"}


def test_code_that_is_freed_while_it_is_sampled(profiled):
    def work():
        for number, _ in enumerate(for_a_while()):
            exec(f"def f(n):\n    return n and f(n - 1) + {number}\nf(300)", {})  # runs it

    assert shares(profiled(work)[1])["runs it"] == 1
    code = compile("1", "gone", "eval")
    place = id(code)
    assert shared_sampler().code_at(place) is code
    del code
    assert [shared_sampler().code_at(each) for each in (place, 8, id(work))] == [None] * 3


def test_a_system_that_cannot_be_sampled_still_records(tmp_path, monkeypatch):
    def refuse():
        raise layout.Unsupported("profiling needs 64-bit Linux")

    monkeypatch.setattr(profiler, "shared_sampler", refuse)
    with pijit.record(tmp_path / "run.pijit"), warnings.catch_warnings(action="error"):
        pijit.jit(heavy, backend="numpy")(np.ones(3))
    with Trace(tmp_path / "run.pijit") as trace:
        assert trace.graphs and "needs 64-bit Linux" in profile.why_absent(trace)


def run(folder, text):
    (folder / "s.py").write_text(textwrap.dedent(text))
    settings = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-W", "error", "s.py"]
    return subprocess.run(command, cwd=folder, env=settings, capture_output=True, timeout=60)


@pytest.mark.slow
def test_a_killed_run_keeps_its_samples_and_none_of_its_data(tmp_path):
    script = """
        import os, time, pijit
        with pijit.record("run.pijit"):
            secret = "hunter" + str(2)
            time.sleep(0.8)  # kept
            os.kill(os.getpid(), 9)
    """
    assert run(tmp_path, script).returncode == -9
    assert read(tmp_path / "run.pijit")[1]["kept"]["seconds"] > 0.3
    assert not any(b"hunter2" in each.read_bytes() for each in tmp_path.glob("run.pijit*"))


@pytest.mark.slow
def test_a_fork_sees_one_thread_and_sampling_goes_on(tmp_path):
    script = """
        import os, time, numpy, pijit
        with pijit.record("run.pijit"):
            time.sleep(0.15)
            if (child := os.fork()) == 0:
                numpy.ones(10**6)
                os._exit(len(os.listdir("/proc/self/task")))
            print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
            time.sleep(0.2)  # after
    """
    done = run(tmp_path, script)
    assert (done.stdout, done.stderr) == (b"1\n", b"")
    assert read(tmp_path / "run.pijit")[1]["after"]["seconds"] > 0.1


COMMAND = """
import dataclasses, time, pijit
Point = dataclasses.make_dataclass("Point", [f"x{n}" for n in range(50)])
def work():
    end = time.monotonic() + 0.25
    while time.monotonic() < end:
        Point(*range(50))
with pijit.record("run.pijit"):
    work()
"""


def test_a_command_is_the_users_code_and_what_it_generates_is_not(tmp_path):
    subprocess.run([sys.executable, "-c", COMMAND], cwd=tmp_path, check=True, timeout=60)
    with Trace(tmp_path / "run.pijit") as trace:
        stacks = profile_report.as_json(trace)["stacks"]
    assert {name for each in stacks for name, _ in each["frames"]} == {"<module>", "work"}
