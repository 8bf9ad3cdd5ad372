"""What recording adds to capture, to a cached call, a compile and a whole run, and in memory.

Usage: python benchmarks/recording_cost.py [capture] [calls] [memory] [compile] [tasks] [runs]
       python benchmarks/recording_cost.py SCRIPT.py...    # whole runs of these scripts
"""

import contextlib
import copy
import gc
import os
import re
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import large_graphs
import pijit
from capture_speed import Dense, layers
from kernels import WORKLOADS
from loops import PROGRAMS
from pijit.capture.codegen.step_log import StepLog
from pijit.capture.frame import ENTRY, CaptureRequest, FrameCode, capture
from pijit.recording import sessions
from pijit.trace import events
from pijit.trace.reader import TraceReader
from pijit_inspector.queries.model import profile
from pijit_inspector.readers.opening import opened

Case = tuple[str, Callable[..., Any], tuple[Any, ...]]
SECONDS_FOR_A_CASE = 1.0
BATCH = 10_240
PAIRS_OF_RUNS = 3
SCRIPTS = [Path(__file__).parents[1] / "examples/waves.py"]


def row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def header(title: str, *names: str) -> None:
    print(f"\n{title}\n")
    row(*names)
    print("|---" * len(names) + "|")


def arithmetic(x: Any, count: int) -> Any:
    """Nothing but Python scalars, whose steps are the cheapest to capture."""
    total = 0
    for i in [*range(count)]:
        for j in (1, 2):
            total += i * j % 7 if i % 3 else -1
    return x * total


def _capture_cases() -> Iterator[Case]:
    rng, x = np.random.default_rng(0), np.ones((4, 4))
    for name in ("transformer_block", "black_scholes", "nbody"):
        yield name, WORKLOADS[name][0], WORKLOADS[name][1]("small", rng)
    name, (function, make_args) = next(iter(PROGRAMS.items()))
    yield name, function, make_args("small", rng)
    for count in (50, 500):
        yield f"{count} layers", layers, (x, [Dense(x + i, x[0], "fc") for i in range(count)], {})
    for count in (200, 2000):
        yield f"scalars, {count} trips", arithmetic, (x, count)


def _capture_once(case: Case, is_recorded: bool) -> tuple[float, float, int]:
    """Return the seconds to capture and link, the seconds to store the steps, and their number."""
    _, function, args = case
    state = [*args, *(function.__defaults__ or ())][: function.__code__.co_argcount]
    request = CaptureRequest(FrameCode(function.__code__), ENTRY, function, state)
    request.observe = StepLog if is_recorded else None
    gc.collect()
    start = time.perf_counter()
    captured = capture(request)
    captured.prelude.link(None, None)
    middle = time.perf_counter()
    assert captured.stop is None, captured.stop
    if not isinstance(log := captured.observer, StepLog):
        return middle - start, 0.0, 0
    assert sessions.current is not None
    compiles = sessions.current.compiles
    compiles.add_steps(compiles.writer.new_id(events.Compile), log.rows)
    return middle - start, time.perf_counter() - middle, len(log.rows)


def capture_time(folder: Path) -> None:
    header("Capture", "program", "steps", "plain, ms", "logging adds", "and with storing")
    for case in _capture_cases():
        pairs, end = [], time.perf_counter() + SECONDS_FOR_A_CASE
        with pijit.record(folder / "capture.pijit"):
            while len(pairs) < 5 or time.perf_counter() < end:
                pairs.append((_capture_once(case, False)[0], *_capture_once(case, True)))
        logging = statistics.median(logged / plain for plain, logged, _, _ in pairs)
        storing = statistics.median((logged + more) / plain for plain, logged, more, _ in pairs)
        plain = statistics.median(each[0] for each in pairs)
        added = f"{logging - 1:.0%}", f"{storing - 1:.0%}"
        row(case[0], f"{pairs[0][-1]:,}", f"{plain * 1e3:.1f}", *added)


def whole(a: Any, b: Any) -> Any:
    return a * b + 1


def with_a_break(a: Any, b: Any) -> Any:
    product = a * b
    pijit.graph_break()
    return product + 1


def _seconds_each(function: Callable[..., Any], count: int) -> float:
    a, b = np.arange(8.0), np.ones(8)
    start = time.perf_counter()
    for _ in range(count):
        function(a, b)
    return (time.perf_counter() - start) / count


def cached_calls(folder: Path) -> None:
    header("A cached call, µs", "program", "plain", "recorded", "added")
    for function in (whole, with_a_break):
        jitted, pairs = pijit.jit(function), []
        for _ in range(9):
            with pijit.record(folder / "calls.pijit"):
                _seconds_each(jitted, 2048)  # These are compiled, timed and committed one by one.
                recorded = _seconds_each(jitted, BATCH)
            pairs.append((plain := _seconds_each(jitted, BATCH), recorded, recorded - plain))
        medians = (statistics.median(column) for column in zip(*pairs, strict=True))
        row(function.__name__, *(f"{seconds * 1e6:.2f}" for seconds in medians))


def _resident() -> int:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def memory(folder: Path) -> None:
    header("Many calls", "calls", "µs each", "growth of resident memory, MB", "file, MB")
    for count in (100_000, 1_000_000):
        jitted, path = pijit.jit(whole), folder / "many.pijit"
        with pijit.record(path):
            _seconds_each(jitted, 2048)
            gc.collect()
            before = _resident()
            each, growth = _seconds_each(jitted, count), _resident() - before
        assert TraceReader(path).length(events.Call) == count + 2048
        sizes = (f"{size / 1e6:.1f}" for size in (growth, path.stat().st_size))
        row(f"{count:,}", f"{each * 1e6:.2f}", *sizes)


def _first_call(case: Case, folder: Path, is_recorded: bool) -> dict[str, float]:
    """Return a first call's seconds in all, and those of each part of recording its graph."""
    _, function, args = case
    jitted, args = pijit.jit(function), copy.deepcopy(args)
    with pijit.record(folder / "first.pijit") if is_recorded else contextlib.nullcontext():
        start = time.perf_counter()
        jitted(*args)
        seconds = {"all": time.perf_counter() - start}
        return seconds | (sessions.current.graphs.clock.seconds if sessions.current else {})


def _compile_cases() -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for name in ("softmax", "transformer_block", "jacobi_2d"):
        yield name, WORKLOADS[name][0], WORKLOADS[name][1]("small", rng)
    yield "softmax, large", WORKLOADS["softmax"][0], WORKLOADS["softmax"][1]("large", rng)
    for ops in (100, 1000):
        function, make_args = large_graphs.program("kernels", ops)
        yield f"{ops} ops", function, make_args()


def whole_compile(folder: Path) -> None:
    parts = ("NPU stages", "NPU listings", "schedule", "graph listings", "CPU listings", "assembly")
    header("A first call, ms", "program", "plain", "recorded", *parts, "assembly, second run")
    _first_call(("", whole, (np.ones(2), np.ones(2))), folder, True)
    for case in _compile_cases():
        rounds = []
        for _ in range(3):
            times = []
            for is_recorded in (False, True):
                os.environ["PIJIT_CACHE_DIR"] = tempfile.mkdtemp(dir=folder)
                times.append((seconds := _first_call(case, folder, is_recorded))["all"])
            again = _first_call(case, folder, True)["assembly"]
            rounds.append([*times, *(seconds.get(part, 0) for part in parts), again])
        medians = (statistics.median(column) for column in zip(*rounds, strict=True))
        row(case[0], *(f"{seconds * 1e3:.0f}" for seconds in medians))


def many_tasks(folder: Path) -> None:
    header("A long schedule", "tasks", "seconds to record and open", "peak memory, MB")
    for count in (100_000, 1_000_000):
        jitted, path = pijit.jit(lambda x: x + 1, backend="numpy", tiles=(8,)), folder / "tasks"
        x, start = np.ones(8 * count, np.float32), time.process_time()
        with pijit.record(path):
            jitted(x)
        with opened(path) as trace:
            assert trace.graphs[0].tasks == count
        seconds, peak = time.process_time() - start, resource.getrusage(resource.RUSAGE_SELF)[2]
        row(f"{count:,}", f"{seconds:.1f}", peak // 1000)


def _start(script: Path, folder: Path, trace: Path | None) -> subprocess.Popen[bytes]:
    """Start a run with an empty cache, and without the threads that wait by spinning."""
    own = tempfile.mkdtemp(dir=folder)
    settings = dict.fromkeys(("PIJIT_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    settings |= {"PIJIT_CACHE_DIR": f"{own}/cache", "PIJIT_TRACE": str(trace or "")}
    way = [] if re.search(r"@.*\bjit\b", script.read_text()) else ["-m", "pijit"]
    command, quiet = [sys.executable, *way, str(script.resolve())], subprocess.DEVNULL
    return subprocess.Popen(command, cwd=own, env=os.environ | settings, stdout=quiet, stderr=quiet)


def _cpu_seconds(run: subprocess.Popen[bytes]) -> float:
    _, run.returncode, usage = os.wait4(run.pid, 0)
    assert run.returncode == 0, run.args
    return usage.ru_utime + usage.ru_stime


def _pair(script: Path, folder: Path, trace: Path) -> list[float]:
    """Time a plain and a recorded run at once on one core, so that other load slows both alike."""
    runs = [_start(script, folder, each) for each in (None, trace)]
    for each in runs:
        os.sched_setaffinity(each.pid, [max(os.sched_getaffinity(0))])
    return list(map(_cpu_seconds, runs))


def whole_runs(folder: Path, scripts: Sequence[Path] = SCRIPTS) -> None:
    names = ("not recorded", "recorded", "added", "least and most")
    header("A whole run, CPU seconds", "script", *names)
    for script in scripts:
        trace = folder / "run.pijit"
        pairs = [_pair(script, folder, trace) for _ in range(PAIRS_OF_RUNS)]
        plain, recorded = (statistics.median(column) for column in zip(*pairs, strict=True))
        added = sorted(second / first - 1 for first, second in pairs)
        with opened(trace, simulates=False) as last:
            assert profile.of_trace(last).samples
        figures = f"{statistics.median(added):.0%}", f"{added[0]:.0%} to {added[-1]:.0%}"
        row(script.stem, f"{plain:.2f}", f"{recorded:.2f}", *figures)


PARTS: dict[str, Callable[[Path], None]] = {
    "capture": capture_time,
    "calls": cached_calls,
    "memory": memory,
    "compile": whole_compile,
    "tasks": many_tasks,
    "runs": whole_runs,
}

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        if scripts := [Path(each) for each in sys.argv[1:] if each.endswith(".py")]:
            whole_runs(Path(scratch), scripts)
        else:
            for part in sys.argv[1:] or PARTS:
                PARTS[part](Path(scratch))
