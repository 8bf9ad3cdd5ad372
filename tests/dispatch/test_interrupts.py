"""An exception from a signal handler reaches the program, wherever in pijit it is raised."""

import gc
import inspect
import random
import signal
import subprocess
import sys
import warnings

import numpy as np
import pytest

import pijit
from pijit.utils.interrupts import raise_if_interrupt, shielded
from support import assert_same

AFTER_EACH_CALL_INTO_LLVM = """
import gc, itertools, signal, numpy as np, pijit
from llvmlite.binding import ffi

x, original = np.ones(64), ffi._lib_fn_wrapper.__call__
signal.signal(signal.SIGINT, signal.default_int_handler)
pijit.jit(lambda x: x * 2)(x)

def interrupting(self, *args):
    result = original(self, *args)
    if next(calls) == point:
        signal.raise_signal(signal.SIGINT)
    return result

ffi._lib_fn_wrapper.__call__ = interrupting
for point in itertools.count():
    calls, jitted = itertools.count(), pijit.jit(lambda x: x * 3)
    try:
        jitted(x)
    except KeyboardInterrupt:
        gc.collect()
    else:
        assert next(calls) <= point, "the interrupt was swallowed"
        break
calls = itertools.count(point + 1)
assert pijit.jit(lambda x: (x * 5).sum(), fullgraph=True)(x) == 320
print(point)
"""


@pytest.mark.slow
def test_ctrl_c_after_any_call_into_llvm_leaves_pijit_usable(monkeypatch):
    monkeypatch.setenv("PIJIT_CACHE_DIR", "/dev/null")
    command = [sys.executable, "-c", AFTER_EACH_CALL_INTO_LLVM]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert int(done.stdout) > 10


def program(x, settings):
    y = np.sort(x * np.float64(2) ** 2)
    for i in range(9):
        y[i] += settings["step"] * len(settings["name"].upper())
    return y.sum()


class SignalAt:
    """A profile function that sends SIGUSR1 as the nth Python function starts."""

    def __init__(self, point):
        self.point, self.count = point, 0

    def __call__(self, frame, event, _):
        # A generator also has this event when it is closed, where no handler can run.
        if event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR:
            self.count += 1
            if self.count == self.point:
                signal.raise_signal(signal.SIGUSR1)

    def call(self, function, *args):
        gc.collect(0)
        sys.setprofile(self)
        try:
            return function(*args)
        finally:
            sys.setprofile(None)


@pytest.fixture(params=[KeyboardInterrupt, TimeoutError])
def raised(request):
    def handler(*_):
        raise request.param

    before = signal.signal(signal.SIGUSR1, handler)
    limit = sys.getrecursionlimit()
    gc.disable()  # Other tests' garbage has finalizers.
    yield request.param
    gc.enable()
    sys.setrecursionlimit(limit)
    signal.signal(signal.SIGUSR1, before)


def test_an_interrupt_anywhere_in_a_compile_is_raised(raised, monkeypatch):
    monkeypatch.delenv("PIJIT_STRICT")
    arguments = np.arange(64.0), {"step": 2, "name": "abc"}
    for _ in range(2):  # The first fills caches.
        (counter := SignalAt(0)).call(pijit.jit(program, backend="numpy"), *arguments)
    errors = np.geterr()
    for point in random.Random(0).sample(range(1, counter.count), 60):
        jitted = pijit.jit(program, backend="numpy")
        with pytest.raises(raised):
            SignalAt(point).call(jitted, *arguments)
        assert_same(jitted(*arguments), program(*arguments))
        assert (jitted.stats.graphs, jitted.stats.fallbacks, np.geterr()) == (1, 0, errors)
        with pytest.warns(UserWarning, match="still heard"):
            warnings.warn("still heard", stacklevel=1)


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_an_interrupt_in_a_guard_or_a_host_op_is_raised(raised, backend):
    jitted = pijit.jit(lambda x, zero: np.sort(x) + zero, backend=backend)
    arguments = np.arange(4.0), 0.0  # The guard on a zero is a call of Python code.
    for _ in range(3):
        (counter := SignalAt(0)).call(jitted, *arguments)
    for point in range(1, counter.count + 1):
        with pytest.raises(raised):
            SignalAt(point).call(jitted, *arguments)
    assert_same(jitted(*arguments), arguments[0])
    assert (jitted.stats.compiles, jitted.stats.host_ops, jitted.stats.fallbacks) == (1, 1, 0)


def test_an_ordinary_error_is_no_interrupt():
    with pytest.raises(ZeroDivisionError) as caught:
        (lambda *numbers: 1 / numbers[-1])(1, 0)
    assert raise_if_interrupt(caught.value) is None


def test_shielded_work_gives_its_result_or_error_and_finalizes_no_garbage():
    assert shielded(gc.isenabled) is False and gc.isenabled()
    with pytest.raises(ZeroDivisionError):
        shielded(lambda: 1 / 0)
