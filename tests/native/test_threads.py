"""The thread pool, the GIL, signals and forks."""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pijit
from pijit.native.llvm import compiler
from pijit.native.llvm.linking import source_of
from pijit.native.runtime import calls, frames, pool

posix = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs POSIX")

SCRIPT = """
import hashlib, os, signal, threading, time
import numpy as np, pijit

@pijit.jit(fullgraph=True, tiles=(16, 256))
def f(x):
    y = np.exp(x - x.max(axis=0)) @ x.T
    for _ in range(6):
        y[1:-1] = 0.5 * (y[2:] + y[:-2]) + np.sqrt(y[1:-1])
    return y.sum(), y.mean(axis=0)

def digest():
    x = np.random.default_rng(0).random((400, 300), np.float32)
    return hashlib.sha256(b"".join(each.tobytes() for each in f(x))).hexdigest()

def workers():
    return sum(each.name.startswith("pijit-worker") for each in threading.enumerate())
"""


def run(script, threads):
    env = os.environ | {"PIJIT_NUM_THREADS": str(threads), "PYTHONPATH": os.pathsep.join(sys.path)}
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", SCRIPT + script]
    return subprocess.run(command, env=env, text=True, capture_output=True, timeout=120)


@pytest.mark.slow
def test_results_do_not_depend_on_the_number_of_threads():
    script = "print(*{digest() for _ in range(5)}, workers())"
    outputs = [run(script, threads).stdout.split() for threads in (1, 3, 37)]
    assert outputs == [[outputs[0][0], count] for count in ("0", "2", "36")]


@pytest.mark.parametrize("setting", ["0", "-1", "two", "1025"])
def test_a_bad_number_of_threads_is_named(setting, monkeypatch):
    monkeypatch.setenv("PIJIT_NUM_THREADS", setting)
    with pytest.raises(ValueError, match=f"PIJIT_NUM_THREADS must be .* not '{setting}'"):
        pool.thread_count()


@posix
@pytest.mark.slow
def test_workers_sleep_and_neither_a_fork_nor_an_exit_amid_calls_does_harm():
    script = """
expected = digest()
time.sleep(0.3)
before = time.process_time()
time.sleep(0.2)
print(time.process_time() - before < 0.02)
def keep_calling():
    while True:
        digest()
threading.Thread(target=keep_calling, daemon=True).start()
for _ in range(4):
    time.sleep(0.003)
    if (child := os.fork()) == 0:
        signal.alarm(60)
        os._exit(not (workers() == 0 and digest() == expected and workers() == 2))
    print(os.waitpid(child, 0)[1])
# Python exits while a daemon thread is in a long job.
slow = pijit.jit(lambda x: np.sin(x[:, None] * x).sum(axis=1), dynamic=True)
slow(np.ones(9))
threading.Thread(target=slow, args=[np.ones(10**6)], daemon=True).start()
time.sleep(0.05)
"""
    done = run(script, 3)
    assert (done.stdout.split(), done.stderr, done.returncode) == (["True", *"0000"], "", 0)


def test_concurrent_callers_share_one_pool():
    @pijit.jit(fullgraph=True)
    def f(x):
        for _ in range(6):
            x[1:] += np.sqrt(x[:-1])
        return x

    inputs = [np.full(200_000, float(n)) for n in range(24)]
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda x: f(x.copy()), inputs))
    assert all(np.array_equal(y, f.__wrapped__(x)) for x, y in zip(inputs, results, strict=True))


def scalar_loop(x, n):
    total = 0.0
    for i in range(n):
        for j in range(n):
            total += x[(i + j) % 8]
    return total


def pooled_loop(x, n):
    y = np.ones(200_000)
    for _ in range(n):
        y[1:] = np.sqrt(y[:-1] + x[0])
    return y


def one_kernel(x, n):
    return np.sin(np.arange(n // 100)[:, None] * np.arange(5000.0) + x[0]).sum(axis=1)


class Stop(BaseException):
    pass


@posix
@pytest.mark.parametrize("program", [scalar_loop, pooled_loop, one_kernel])
def test_another_thread_runs_meanwhile_and_its_signal_stops_the_call(program):
    """Left alone, each would run for minutes. The timer needs the GIL to send the signal."""

    def stop(*_):
        raise Stop

    f, x = pijit.jit(program, fullgraph=True, dynamic=True), np.ones(8)
    expected = f(x, 300)
    before = signal.signal(signal.SIGUSR1, stop)
    timer = threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGUSR1))
    start = time.monotonic()
    try:
        with pytest.raises(Stop):
            timer.start()
            f(x, 10**9)
    finally:
        timer.join()
        signal.signal(signal.SIGUSR1, before)
    assert time.monotonic() - start < 10
    assert np.array_equal(f(x, 300), expected)
    assert (f.stats.compiles, f.stats.fallbacks) == (1, 0)


@pytest.mark.parametrize("triple", ["aarch64-unknown-linux-gnu", "arm64-apple-darwin"])
def test_nothing_in_the_runtime_or_a_control_program_is_tied_to_x86(triple):
    f = pijit.jit(pooled_loop)
    f(np.ones(8), 9)
    llvm_ir = f._dispatcher.compiler.entries[0].graph.run.llvm_ir
    control, kernels = llvm_ir.split("; The kernels' module")
    runtime = source_of(*pool.SOURCES) + pool._CLOCK
    compiler.binding.initialize_all_targets()
    compiler.binding.initialize_all_asmprinters()
    try:
        machine = compiler.binding.Target.from_triple(triple).create_target_machine(opt=0)
    except RuntimeError:
        pytest.skip("this build of LLVM has no Arm target")
    for text in (runtime, source_of(*calls.SOURCES), control, kernels):
        assert "\tstr\t" in machine.emit_assembly(compiler._parsed(text, machine))


@pytest.mark.slow
def test_idle_frames_keep_a_bounded_amount_of_workspace(monkeypatch):
    monkeypatch.setattr(frames, "KEPT_BYTES", 3 << 20)

    def program(x):
        return (np.cumsum(x) * x).sum()

    functions = [pijit.jit(program, dynamic=True) for _ in range(4)]
    small, fitting, huge = (np.ones(n) for n in (1 << 10, 1 << 17, 1 << 20))
    for f in functions:
        f(small)
    tracemalloc.start()
    try:
        kept = []
        for x in (fitting, huge):
            assert [f(x) for f in functions] == [program(x)] * 4
            gc.collect()
            kept.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert fitting.nbytes < kept[0] < 3.3 * 2**20 and kept[1] < 2**18
