"""Many threads at once, and what is left behind by many calls and compiles."""

import contextlib
import ctypes
import gc
import sys
import threading
import tracemalloc
import warnings
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pijit
from pijit.native.llvm import compiler as llvm
from pijit.native.llvm.compiler import Library
from pijit.recording import sessions
from pijit.trace import events
from pijit.trace.reader import TraceReader
from pijit.utils.muting import muted
from support import assert_same

THREADS = 6


def broken(x):
    y = np.exp(x) + 1
    pijit.graph_break()
    return y.sum(axis=0)


@pytest.fixture(autouse=True)
def _frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def together(work):
    barrier = threading.Barrier(THREADS)

    def start(number):
        barrier.wait()
        return work(number)

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(start, range(THREADS)))


@pytest.mark.parametrize("backend", ["native", "sim"])
def test_threads_that_race_compile_and_record_each_thing_once(backend, tmp_path):
    jitted, limit = pijit.jit(broken, backend=backend), sys.getrecursionlimit()

    def work(number):
        for trip in range(10):
            x = np.full((4, 3), number / 8, "fd"[(number + trip) % 2])
            assert_same(jitted(x), broken(x))

    together(work)
    with pijit.record(tmp_path / "warm.pijit"):
        together(work)
    assert (jitted.stats.calls, jitted.stats.compiles) == (20 * THREADS, 4)
    jitted = pijit.jit(broken, backend=backend)
    with pijit.record(tmp_path / "cold.pijit"):
        together(work)
    assert (jitted.stats.compiles, sys.getrecursionlimit()) == (4, limit)
    for name in ("warm.pijit", "cold.pijit"):
        trace = TraceReader(tmp_path / name)
        calls = trace.items(events.Call)
        assert sorted(call.number for call in calls) == list(range(1, 10 * THREADS + 1))
        assert {len(call.compiles) for call in calls} == {2}
        assert len(trace.records(events.Compile)) == 4


def test_recordings_that_overlap_may_end_in_any_order(tmp_path):
    def work(number):
        with pijit.record(tmp_path / f"{number}.pijit"):
            pijit.jit(lambda x: x + number, backend="numpy")(np.ones(2))

    together(work)
    first, second = pijit.record(tmp_path / "a.pijit"), pijit.record(tmp_path / "b.pijit")
    for step in (first.__enter__, second.__enter__):
        step()
    for each in (first, second):
        each.__exit__(None, None, None)
    assert sessions.current is None
    assert ["complete" in TraceReader(x).meta for x in tmp_path.iterdir()] == [True] * (THREADS + 2)


def test_the_compiler_mutes_only_its_own_threads_warnings():
    with warnings.catch_warnings(record=True, action="always") as shown:
        filters = list(warnings.filters)
        with muted() as seen, ThreadPoolExecutor(1) as pool:
            warnings.warn("the compiler's", stacklevel=1)
            pool.submit(warnings.warn, "the program's").result()
        assert warnings.filters == filters
    assert seen == [("the compiler's", UserWarning, __name__)]
    assert [str(each.message) for each in shown] == ["the program's"]


@pytest.mark.parametrize("is_recorded", [False, True])
def test_a_dropped_function_frees_its_compiles_and_machine_code(is_recorded, tmp_path):
    def compiled_twice():
        space = {"np": np, "pijit": pijit}
        exec("def f(x):\n y = x + 1\n pijit.graph_break()\n return y * 2", space)
        jitted = pijit.jit(space["f"])
        for dtype in "fd":
            jitted(np.ones(3, dtype))
        compiler = jitted._dispatcher.compiler
        libraries = [entry.graph.run._library for entry in compiler.entries]
        assert [type(each) for each in libraries] == [Library] * 4
        trackers = [llvm._linked[weakref.ref(each)][0] for each in libraries]
        return [*map(weakref.ref, (jitted, compiler, space["f"].__code__, *libraries, *trackers))]

    with pijit.record(tmp_path / "run.pijit") if is_recorded else contextlib.nullcontext():
        watched = compiled_twice()
        gc.collect()
        Library("", [])
        assert [each() for each in watched] == [None] * len(watched)


def test_a_linker_is_freed_with_the_last_of_its_libraries():
    text = "define i64 @one() {\n ret i64 1\n}"
    libraries = [Library(text, ["one"]) for _ in range(3 * llvm._LIBRARIES_PER_LINKER)]
    assert all(each.link() for each in libraries)
    kept = libraries[len(libraries) // 2]
    linker = weakref.ref(llvm._linked[weakref.ref(kept)][1])
    del libraries
    assert ctypes.CFUNCTYPE(ctypes.c_int64)(kept.address("one"))() == 1
    del kept
    Library("", [])
    assert linker() is None


def test_ten_thousand_calls_keep_nothing():
    x, whole, split = np.ones((4, 3)), pijit.jit(lambda x: np.exp(x).sum(0)), pijit.jit(broken)
    whole(x), split(x)
    references = sys.getrefcount(x), sys.getrefcount(x.dtype)
    tracemalloc.start()
    for _ in range(5000):
        whole(x), split(x)
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert kept < 20_000  # The smallest object for each call would make 160,000 bytes.
    assert (sys.getrefcount(x), sys.getrefcount(x.dtype)) == references
