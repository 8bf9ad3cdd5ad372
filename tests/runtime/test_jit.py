import functools
import inspect
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pijit
from kernels import softmax
from support import assert_same

X = np.arange(6.0).reshape(2, 3)


@pijit.jit
def scaled(x, by=2, *, shift=0):
    """Scale and shift."""
    return x * by + shift


class Model:
    rate = 3

    @pijit.jit
    def method(self, x):
        return x * self.rate

    @pijit.jit
    @staticmethod
    def static(x):
        return x * 3

    @classmethod
    @pijit.jit(backend="sim")
    def of_class(cls, x):
        return x * cls.rate

    def __call__(self, x):
        return x * self.rate


@pytest.mark.parametrize(
    "jitted",
    [
        Model().method,
        Model().static,
        Model.of_class,
        pijit.jit(Model()),
        pijit.jit(Model().__call__),
        pijit.jit(lambda x: x * 3),
        pijit.jit(functools.partial(np.multiply, 3)),
        pijit.jit(fullgraph=True)(pijit.jit(lambda x: x * 3)),
    ],
)
def test_every_kind_of_callable(jitted):
    assert_same(jitted(X), X * 3)
    assert (jitted.stats.calls, jitted.stats.graphs, jitted.stats.breaks) == (1, 1, 0)


def test_the_wrapper_passes_for_the_function():
    assert (scaled.__name__, scaled.__doc__) == ("scaled", "Scale and shift.")
    assert str(inspect.signature(scaled)) == "(x, by=2, *, shift=0)"
    assert pickle.loads(pickle.dumps(scaled)) is scaled
    assert_same(pickle.loads(pickle.dumps(pijit.jit(softmax)))(X), softmax(X))
    assert_same(scaled(shift=1, x=X), X * 2 + 1)
    with pytest.raises(TypeError, match=r"scaled\(\) missing 1 required positional argument: 'x'"):
        scaled()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"backend": "gpu"}, "unknown backend 'gpu'"),
        ({"device": "tpu"}, "unknown device 'tpu'"),
        ({"device": "cpu"}, "not a simulated device"),
        ({"tiles": (0, 4)}, r"tiles=\(0, 4\)"),
        ({"tiles": {"matrix": (1,)}}, "unknown key 'matrix'"),
        ({"dynamic": "yes"}, "dynamic must be"),
        ({"fn": 3}, "needs a callable"),
    ],
)
def test_a_wrong_option_is_named(options, problem):
    with pytest.raises((ValueError, TypeError), match=problem):
        pijit.jit(**options)


def test_disable_runs_everything_plain(monkeypatch):
    monkeypatch.setenv("PIJIT_DISABLE", "1")
    jitted = pijit.jit(lambda x: print(end="") or x + 1, fullgraph=True)
    assert_same(jitted(X), X + 1)
    assert (jitted.stats.calls, jitted.stats.compiles) == (1, 0)


def test_concurrent_callers_share_one_compile_and_no_memory():
    jitted = pijit.jit(lambda x: softmax(softmax(x).T))
    inputs = [np.random.default_rng(seed).random((300, 700)) for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(jitted, inputs * 5))
    for x, result in zip(inputs * 5, results, strict=True):
        assert_same(result, softmax(softmax(x).T))
    assert jitted.stats.compiles == 1


THREADS = """
import hashlib, os, threading, warnings, numpy as np, pijit
x = np.random.default_rng(0).random((1500, 1100), np.float32)
f = pijit.jit(lambda x: np.exp(x - x.mean(0)).sum(1) / x.sum(), fullgraph=True)
digest = lambda: hashlib.sha256(f(x)).hexdigest()
first = digest()
warnings.simplefilter("ignore")
if hasattr(os, "fork"):
    if (child := os.fork()) == 0:
        os._exit(digest() != first)
    assert os.waitpid(child, 0)[1] == 0
print(threading.active_count(), first)
"""


def test_results_do_not_depend_on_threads_and_a_forked_child_works():
    def run(threads):
        environment = os.environ | {"PIJIT_NUM_THREADS": threads}
        command = [sys.executable, "-c", THREADS]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)

    (one, alone), (three, shared) = (run(threads).stdout.split() for threads in "13")
    assert (one, three, alone) == ("1", "3", shared)
    assert "PIJIT_NUM_THREADS must be a number" in run("many").stderr
