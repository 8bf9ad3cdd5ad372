"""What libraries do around their array work: caches, thread-local state, flags and imports."""

import email.mime.text
import functools
import inspect
import re
import threading
import types

import numpy as np
import numpy.ma
import pytest

import pijit
from pijit.capture.handlers import memoized
from support import assert_same, check

X = np.arange(1.0, 7.0).reshape(2, 3)
SCALE = 2


def jit(function, **options):
    return pijit.jit(function, backend="numpy", **options)


def test_a_thread_local_is_read_and_written_in_the_calling_thread():
    state = threading.local()

    def scaled(x):
        if not hasattr(state, "scale"):
            state.scale = 2
        state.last = "scaled"
        return x * state.scale

    jitted, seen = jit(scaled, fullgraph=True), []
    state.scale = 5
    assert_same(jitted(X), X * 5)
    thread = threading.Thread(target=lambda: seen.extend([jitted(X), dict(vars(state))]))
    thread.start()
    thread.join()
    assert_same(seen, [X * 2, {"scale": 2, "last": "scaled"}])
    assert_same(jitted(X), X * 5)
    assert vars(state) == {"scale": 5, "last": "scaled"}


class Settings(threading.local):
    scale = 1


def test_a_class_with_a_lookup_of_its_own_in_c_is_left_to_python():
    settings = Settings()
    settings.scale = 3
    stats = check(lambda x: x * getattr(settings, "scale", 0), X)
    assert (stats.breaks, stats.graphs) == (1, 1)


def test_a_break_at_a_method_that_asks_for_its_defining_class():
    pattern = re.compile(r"\d+")
    assert check(lambda x: x * int(pattern.search("v12").group()), X).graphs == 1


def test_this_pythons_caches_are_understood():
    assert memoized._is_understood()


@pytest.mark.parametrize("maxsize", [None, 8])
@pytest.mark.parametrize("typed", [False, True])
@pytest.mark.parametrize("is_warm", [False, True])
def test_a_cached_call_is_no_break_and_counts_as_in_python(maxsize, typed, is_warm):
    def make():
        @functools.lru_cache(maxsize, typed)
        def is_array(cls):
            return issubclass(cls, np.ndarray)

        @functools.lru_cache(maxsize, typed)
        def factor(n, of=float):
            return n * SCALE, is_array(of)

        def scaled(x):
            return x * factor(3)[0] + factor(3.0)[0], factor(3), factor(1, of=type(x))

        if is_warm:
            scaled(X)
        return scaled, lambda: (is_array.cache_info(), factor.cache_info())

    (plain, expected), (function, actual) = make(), make()
    jitted = jit(function, fullgraph=True)
    for _ in range(3):
        assert_same(jitted(X), plain(X))
        assert actual() == expected()
    assert jitted.stats.compiles == 1


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_stale_entry_wins_as_in_python(is_warm, monkeypatch):
    scale = functools.cache(lambda: SCALE)
    jitted = jit(lambda x: x * scale())
    if is_warm:
        scale()
    assert_same(jitted(X), X * 2)
    monkeypatch.setitem(globals(), "SCALE", 7)
    assert_same(jitted(X), X * 2)
    assert jitted.stats.breaks == 0
    scale.cache_clear()
    assert_same(jitted(X), X * 7)
    scale.cache_clear()
    monkeypatch.setitem(globals(), "SCALE", 9)
    scale()
    monkeypatch.setitem(globals(), "SCALE", 7)
    assert_same(jitted(X), X * 9)


def test_a_cached_array_is_an_input():
    window = functools.lru_cache(4)(lambda n: np.hanning(n))
    window(3)
    jitted = jit(lambda x: (x * window(3), window(3)), fullgraph=True)
    jitted(X)
    window(3)[0] = 5
    product, returned = jitted(X)
    assert_same(product, X * [5, 1, 0])
    assert returned is window(3)


def with_effect(log):
    return functools.cache(lambda n: log.append(n) or n)


def recursive(log):
    fibonacci = functools.cache(lambda n: n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2))
    return fibonacci


def evicting(log):
    cached = functools.lru_cache(1)(lambda n: n)
    cached(30)
    return cached


def making_a_list(log):
    return functools.cache(lambda n: [n])


def raising(log):
    return functools.cache(lambda n: 1 // (n - 30) if n == 30 else n)


@pytest.mark.parametrize("make", [with_effect, recursive, evicting, making_a_list, raising])
def test_any_other_miss_is_pythons(make):
    def run(wrap):
        log = []
        cached = make(log)

        def twice(x):
            first = cached(29)
            try:
                return x + first + cached(30), first is cached(29)
            except ZeroDivisionError:
                return x + first

        function = wrap(twice)
        return function, [function(X), function(X), log, tuple(cached.cache_info())]

    jitted, actual = run(jit)
    assert_same(actual, run(lambda function: function)[1])
    assert jitted.stats.breaks >= 1 and jitted.stats.fallbacks == 0


def test_a_changing_argument_does_not_compile_each_time():
    square = functools.cache(lambda n: n * n)
    jitted = jit(lambda x, n: x * square(n))
    for n in range(20):
        assert_same(jitted(X, n), X * n * n)
    assert jitted.stats.recompiles <= 2 and jitted.stats.fallbacks == 0


def flags(x):
    views = [x, x.T, x[:, ::2], x + 1, np.broadcast_to(x + 1, (2, 2, 3)), x[0]]
    return x * 2, [
        (a.flags.writeable, a.flags.c_contiguous, a.flags["F_CONTIGUOUS"]) for a in views
    ]


def test_flags_are_guarded():
    frozen, jitted = X.copy(), jit(flags, fullgraph=True)
    frozen.flags.writeable = False
    for x in (X, frozen, np.asfortranarray(X)):
        assert_same(jitted(x), flags(x))


def test_flags_that_depend_on_data_or_are_set_are_pythons():
    def choose(x, y):
        z = x if x[0, 0] > 0 else y + 1
        fresh = x * 2
        fresh.flags.writeable = False
        return z.flags.writeable, fresh.flags.writeable, fresh

    jitted = jit(choose)
    for x in (X.copy(), -X):
        x.flags.writeable = False
        assert_same(jitted(x, X), choose(x, X))
    assert jitted.stats.breaks >= 1


def test_questions_about_types():
    def asks(x):
        return (
            [np.iterable(each) for each in (x, x[0, 0], x[0, 0, ...], 3, None, [], "a", iter(()))],
            np.isdtype(x.dtype, ("real floating", np.int8)),
            x.dtype == np.dtype("object"),
            inspect.isclass(x),
            inspect.isclass(float),
            inspect.isfunction(asks),
            np.ma.isMaskedArray(x) or np.ma.is_masked(x),
            len({np, np, types, type(x.dtype)}),
            np.broadcast_arrays(x, x + 1),
            np.broadcast_arrays(x, x)[1] is x,
            np.broadcast_arrays(2, x[0, 0]),
            np.array(x, copy=np._CopyMode.IF_NEEDED) is x,
            np.array(x, copy=np._CopyMode.ALWAYS, order="f"),
            x.ravel("f"),
            np.zeros((2, 3), order="f"),
            np.asarray_chkfinite(x) is x,
        )

    assert check(asks, X, fullgraph=True).graphs == 1
    assert check(asks, X * np.inf).graphs == 1


def test_relative_imports():
    source = """
def imports(x):
    from . import text
    from .text import MIMEText
    from .. import charset
    return x + 1, text.__name__, MIMEText.__name__, charset.__name__

def too_far(x):
    from ... import charset
"""
    space = {name: getattr(email.mime.text, name, None) for name in ("__spec__", "__package__")}
    exec(source, space)
    assert check(space["imports"], X, fullgraph=True).graphs == 1
    with pytest.raises(ImportError, match="beyond top-level"):
        jit(space["too_far"])(X)
