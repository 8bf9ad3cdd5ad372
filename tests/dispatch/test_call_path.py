"""Cached calls, which skip the dispatcher and go through compiled guards."""

import gc
import pickle
import sys
import weakref

import numpy as np
import pytest

import pijit
from pijit.capture.codegen.shortcuts import DisjointTest
from pijit.capture.guards.overlaps import written_are_apart
from pijit.native.executor import NativeFunction
from pijit.native.runtime import calls
from support import assert_same

WEIGHTS = np.arange(8.0)


def affine(a, b=WEIGHTS, *, c=1.0):
    return a * b + c, (a - WEIGHTS).sum(), a[a > 0]


class Layer:
    def __init__(self):
        self.w = np.arange(8.0)

    @pijit.jit
    def apply(self, x):
        return x * self.w


def python_frames(call):
    """The names of the Python functions that a call runs."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        call()
    finally:
        sys.setprofile(None)
    return set(names) - {"<lambda>"}


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_cached_call_runs_no_python_but_its_prelude(dynamic, request):
    gc.disable()  # The first call after a collection takes the program's classes again.
    request.addfinalizer(gc.enable)
    f, x, layer = pijit.jit(affine, dynamic=dynamic), np.ones(8), Layer()
    for call in (lambda: f(x, x), lambda: f(x, c=1.0), lambda: layer.apply(x)):
        expected = call()
        assert python_frames(call) <= {
            "__call__",
            "__get__",
            "bind",
            "<lambda>",
            "enter",
            "compiled",
            "run",
        }
        assert_same(call(), expected)
    assert (f.stats.calls, f.stats.fallbacks) == (6, 0)


def variants():
    whole = np.arange(60.0).reshape(6, 10)
    frozen = whole[:3, :4].copy()
    frozen.flags.writeable = False
    views = [whole[:3, :4], whole[:3, :8:2], whole[2::-1, :4], whole[:3, :4].copy("F"), frozen]
    others = [
        np.ones((3, 4), kind) for kind in ("f4", "i8", ">f8", np.dtype("f8", metadata={1: 2}))
    ]
    shapes = [np.ones(shape) for shape in ((4, 3), (1, 4), (0, 4), (5, 4), (12,), (3, 4, 1), ())]
    subclass = np.ones((3, 4)).view(np.recarray)
    return [np.ones((3, 4)), *views, *others, *shapes, subclass, 2.0]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("first", [0, 1])
def test_compiled_guards_accept_only_what_the_guards_do(first, dynamic):
    def double(x):
        x *= 2

    f = pijit.jit(double, dynamic=dynamic)
    f(variants()[first])
    (entry,) = f._dispatcher.compiler.entries
    slow = entry.capture.prelude.link(lambda *_: [None], None)
    quick = entry.capture.prelude.link(lambda *_: [None], None, calls.shortcut)
    verdicts = [[run(double, [x]) for x in variants()] for run in (slow, quick)]
    assert verdicts[0] == verdicts[1] and 0 < verdicts[0].count(None) < 5


def test_an_equal_dtype_that_is_another_object_needs_no_compile():
    f, x = pijit.jit(affine), np.ones(8)
    copy = pickle.loads(pickle.dumps(x))
    assert copy.dtype is not x.dtype
    assert_same(f(x), f(copy))
    assert f.stats.compiles == 1


def test_arrays_are_apart_only_if_numpy_says_so():
    are_apart, whole = calls.shortcut(DisjointTest()), np.zeros((6, 8), complex)
    cuts = [slice(None, 2), slice(2, 4), slice(3, None, -1), slice(None, 3, -2), slice(0)]
    views = [whole[rows, columns] for rows in cuts for columns in cuts]
    views += [whole.view(np.uint8)[0, 31:32], np.zeros(3)]
    apart = [(a, b) for a in views for b in views if are_apart(a, b)]
    assert len(apart) > 100 and not any(np.may_share_memory(*pair) for pair in apart)


def test_many_arrays_are_apart_exactly_if_each_pair_is():
    rng, whole, verdicts = np.random.default_rng(0), np.zeros(400), []
    for _ in range(500):
        starts, count = rng.integers(0, 400, 6), int(rng.integers(1, 5))
        views = [whole[x : x + rng.integers(0, 40)][:: rng.choice([-1, 1, 3])] for x in starts]
        pairs = [(views[i], other) for i in range(count) for other in views[i + 1 :]]
        verdict = not any(np.shares_memory(*pair) for pair in pairs)
        assert written_are_apart(count, *views) == verdict
        verdicts.append((verdict, calls.shortcut(DisjointTest(count))(*views)))
    assert (False, True) not in verdicts
    assert verdicts.count((True, True)) > 100 < verdicts.count((False, False))


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_guards_grow_with_the_inputs_and_still_see_any_overlap(backend):
    def update(parameters, gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter -= gradient

    def make(shared):
        parameters, gradients = np.arange(320.0).reshape(2, 40, 4)
        return [*parameters], [*gradients[:-1], parameters[-2, ::-1] if shared else gradients[-1]]

    f = pijit.jit(update, backend=backend)
    for shared in (False, False, True):
        expected, actual = make(shared), make(shared)
        update(*expected), f(*actual)
        assert_same(actual, expected)
        assert (f.stats.recompiles, f.stats.breaks) == (shared, 0)
    assert len(pijit.explain(update, *make(False)).guards) < 6 * 80


def test_changed_defaults_and_code_are_seen():
    def scale(x, k=2.0, *, c=1.0):
        return x * k + c

    f, x = pijit.jit(scale), np.ones(3)
    changes = {"__defaults__": (3.0,), "__kwdefaults__": {"c": 5.0}}
    for name, value in {**changes, "__code__": (lambda x, k, *, c: x - k - c).__code__}.items():
        f(x), f(x)
        setattr(scale, name, value)
        assert_same(f(x), scale(x))
    with pytest.raises(TypeError, match="unexpected keyword argument 'd'"):
        f(x, d=1)


def test_a_failed_check_in_a_cached_call_gives_numpys_own_error():
    f, x = pijit.jit(lambda x, i: x[i] + 1), np.ones(3)
    f(x, np.array([1]))
    with pytest.raises(IndexError) as caught:
        f(x, np.array([7]))
    assert caught.value.__context__ is None
    assert (f.stats.calls, f.stats.fallbacks) == (2, 1)


def test_calls_keep_no_reference_to_arrays_or_dtypes():
    f, x = pijit.jit(affine), np.ones(8)
    f(x), f(x)
    gc.collect()
    before = sys.getrefcount(x), sys.getrefcount(x.dtype)
    results = [weakref.ref(f(x)[0]) for _ in range(50)]
    after = sys.getrefcount(x), sys.getrefcount(x.dtype)
    assert after == before and all(result() is None for result in results)


def test_with_an_unknown_array_layout_python_makes_the_call(monkeypatch):
    monkeypatch.setattr(calls, "_NUMPY_ABI", 0)
    monkeypatch.setattr(calls, "library", calls.library.__wrapped__)
    f, x = pijit.jit(affine, dynamic=True), np.ones(8)
    f(x)
    assert NativeFunction._run.__name__ in python_frames(lambda: f(x))
    assert_same(f(x), affine(x))
