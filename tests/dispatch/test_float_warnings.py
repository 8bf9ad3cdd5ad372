"""Floating-point warnings are NumPy's, and a program pays for each only while it is reported."""

import contextlib
import itertools
import tracemalloc
import warnings

import numpy as np
import pytest

import pijit
from pijit_inspector.cli.main import main
from pijit_inspector.queries.store.trace import Trace
from warned import check_warnings, recorded

BACKENDS = ["native", "numpy", pytest.param("sim", marks=pytest.mark.slow)]
CLEAN, BAD = np.array([1.0, 3.0, 2.0]), np.array([0.0, -1.0, 2.0])
HUGE, INTS = np.array([1e308, 1e308, 1.0]), np.array([2**62, 0, -(2**63)])


def two_lines(x):
    y = np.log(x)
    return y / x


def in_place(x):
    x += 1
    x /= x - 1
    x[0] = 5


def in_a_loop(x):
    total = np.float64(1)
    for i in range(30):
        x[2] += 1
        total += 1 / (x[i % 2] * (i == 20) + (i != 20))
    return total


def partly_ignored(x):
    with np.errstate(divide="ignore", invalid="ignore"):
        y = np.log(x)
        with np.errstate(invalid="warn"):
            y = y + np.sqrt(x)
    return y + 1 / x


def caught(x):
    try:
        with np.errstate(divide="raise"):
            x += 1
            return 1 / (x - 1)
    except FloatingPointError as error:
        return str(error)


def repeated(x):
    a = 1 / x
    b = 1 / x
    return a + b


def constant_in_a_loop(x):
    scale = np.float64(1e100)
    for i in range(6):
        x[i % 3] = scale
        scale *= 1e100
    return x


@contextlib.contextmanager
def loudly():
    with np.errstate(all="warn", under="ignore"):
        yield


def through_a_manager(x):
    with np.errstate(all="ignore"), loudly():
        return 1 / x


def through_a_stack(x):
    with np.errstate(all="ignore"), contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(divide="warn"))
        return 1 / x


def listed(x):
    values = []
    for i in range(40):
        values.append(x[i % 3] / 2)
    return sum(values)


WARNING = {
    "sum of a list": (listed, CLEAN, HUGE),
    "two lines": (two_lines, CLEAN, BAD),
    "in place": (in_place, CLEAN, BAD),
    "loop": (in_a_loop, CLEAN, BAD),
    "errstate": (partly_ignored, CLEAN, BAD),
    "shared": (repeated, CLEAN, BAD),
    "manager": (through_a_manager, CLEAN, BAD),
    "stack": (through_a_stack, CLEAN, BAD),
    "not chosen": (lambda x: np.where(x != 0, 1 / x, 0), np.tile(CLEAN, 16), np.tile(BAD, 16)),
    "cut off": (lambda x: np.log(x)[2:] + 1, CLEAN, BAD),
    "sum": (lambda x: x.sum() + np.mean(x) + x.cumsum(), CLEAN, HUGE),
    "quantile": (lambda x: np.percentile(x, 40), CLEAN, np.array([1, -np.inf, 2])),
    "variance": (lambda x: x.std(), CLEAN, HUGE),
    "product": (lambda x: x @ x + x.prod(), CLEAN, HUGE),
    "cast": (lambda x: (x.astype(int), x.astype("f4")), CLEAN, HUGE),
    "store": (lambda x: np.ones(3, "f4").__setitem__(slice(None), x) or x * 2, CLEAN, HUGE),
    "integer division": (lambda x: (7 // x, x // -1), np.array([1, 2, 3]), INTS),
    "integer scalars": (lambda x: (x[0] * 4, -x[2], abs(x[2]), x * 4), np.array([1, 2, 3]), INTS),
    "scalar": (lambda x: 1 / x, np.float64(2), np.float64(0)),
    "python number": (lambda x: np.ones(2, "f4") * x, 2.0, 1e300),
    "host op": (lambda x: np.sqrt(x + 0j).real.sum() + np.log(x + 0j), CLEAN, BAD),
    "all NaN": (lambda x: np.nanmax(x) + np.nanmedian(x), CLEAN, np.full(3, np.nan)),
    "scatter": (lambda x: np.add.at(x, np.array([0, 0]), x[1]), CLEAN, HUGE),
}


def cases(names, *quick):
    """Pair each name with each backend. Those on "numpy" and the ``quick`` on native always run."""
    for name, backend in itertools.product(names, ("numpy", "sim", "native")):
        is_quick = backend == "numpy" or (backend == "native" and name in quick)
        yield pytest.param(name, backend, marks=() if is_quick else pytest.mark.slow)


@pytest.mark.parametrize(
    ("name", "backend"),
    list(cases(WARNING, "in place", "not chosen", "integer scalars", "host op")),
)
def test_each_line_warns_as_in_numpy_and_then_stays_compiled(name, backend):
    function, clean, bad = WARNING[name]
    jitted = pijit.jit(function, backend=backend)
    calls = [(clean,), (bad,), (clean,), (bad,)]
    stats, said = check_warnings(function, *calls, jitted=jitted)
    assert said and stats.graphs and stats.fallbacks == 2
    check_warnings(function, *calls, (bad,), jitted=jitted, action="default")
    assert stats.fallbacks == 3
    check_warnings(function, *calls, jitted=jitted, action="ignore")
    assert stats.fallbacks == 3
    check_warnings(function, *calls, jitted=jitted, action="error")


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", ["ignore", "raise", "call", "print"])
def test_each_mode_of_errstate(mode, backend, capfd):
    modes = {"divide": mode, "invalid": mode}
    stats, _ = check_warnings(in_place, (CLEAN,), (BAD,), backend=backend, **modes)
    assert (stats.graphs, stats.breaks, stats.fallbacks) == (1, 0, mode != "ignore")
    assert capfd.readouterr().err.count("divide by zero") == (2 if mode == "print" else 0)


@pytest.mark.parametrize("backend", BACKENDS)
def test_the_function_catches_its_own_error(backend):
    stats, _ = check_warnings(caught, (CLEAN,), (BAD,), backend=backend)
    assert (stats.graphs, stats.breaks, stats.fallbacks) == (1, 0, 1)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_line_that_has_warned_does_not_silence_another_line_or_error(backend):
    def program(x, y):
        a = np.log(x)
        b = np.log(y)
        return a, b

    zeros, negatives = np.zeros(3), -np.ones(3)
    pairs = [(zeros, CLEAN)] * 3 + [(zeros, zeros)] * 3 + [(negatives, zeros)] * 3
    stats, said = check_warnings(program, *pairs, backend=backend, action="default")
    assert len(said) == stats.fallbacks == 3


def test_a_line_warns_again_once_python_forgets_that_it_has():
    jitted = pijit.jit(lambda x: 1 / x)

    def reset_filters():
        with warnings.catch_warnings():
            pass

    with recorded("default") as said:
        for forget in (reset_filters, lambda: globals()["__warningregistry__"].clear()):
            for _ in range(3):
                jitted(BAD)
            forget()
        jitted(BAD)
    assert len(said) == jitted.stats.fallbacks == 3


def test_a_filter_for_one_message_leaves_the_others():
    jitted = pijit.jit(two_lines)
    with recorded() as said:
        warnings.filterwarnings("ignore", "divide by zero")
        jitted(np.array([0.0, 1.0, 2.0]))
        assert jitted.stats.fallbacks == 0
        jitted(BAD)
    assert [text for _, text, *_ in said] == ["invalid value encountered in log"]


def test_a_compile_does_not_make_a_warning_show_again():
    with recorded("default") as said:
        for size in (2, 3):
            two_lines(BAD)
            pijit.jit(lambda x: np.sort(x) + np.dtype("f4").itemsize)(np.ones(size))
    assert len(said) == 2


ALWAYS = {
    "folded by capture": lambda x: x + np.float64(1) / 0 + np.log(0.0) + np.int8(100) * np.int8(2),
    "folded by a pass": lambda x: x + 1 / np.array([0.0, 1.0, 2.0]),
    "all zeros": lambda x: x[0] + (1 / np.zeros(100))[0],
    "narrowed": lambda x: x.astype("f4") * 1e300,
    "loop": constant_in_a_loop,
    "empty mean": lambda x: x[x > 9].mean(),
    "degrees of freedom": lambda x: x.var(ddof=3),
}


@pytest.mark.parametrize(("name", "backend"), list(cases(ALWAYS, "loop")))
def test_what_is_known_while_compiling_warns_on_each_call(name, backend):
    _, said = check_warnings(ALWAYS[name], (CLEAN,), (CLEAN,), backend=backend)
    assert len(said) >= 2


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_unused_result_still_raises(backend):
    def program(x):
        x += 1
        np.log(x - 1)
        return x

    jitted = pijit.jit(program, backend=backend)
    check_warnings(program, (CLEAN,), (BAD,), jitted=jitted, action="error")
    check_warnings(program, (CLEAN,), (BAD,), jitted=jitted, divide="raise")
    assert (jitted.stats.compiles, jitted.stats.fallbacks) == (1, 2)


def test_a_graph_with_no_result_at_all_still_raises():
    def program(x):
        np.log(x)

    jitted = pijit.jit(program)
    check_warnings(program, (CLEAN,), (BAD,), jitted=jitted, divide="raise")
    assert (jitted.stats.graphs, jitted.stats.fallbacks) == (1, 1)


def guarded_division(x):
    total = 0.0
    for i in range(30):
        if x[i % 3] != 0:
            total += 1 / x[i % 3]
    return total


def masked_division(x):
    y = x.copy()
    y[x != 0] = 1 / y[x != 0]
    return y


WITH_NAN = np.array([0.0, np.nan, -np.inf])
SILENT = {
    "comparisons": lambda x: np.maximum(x, 0) * 2 + (x > 1) + np.tanh(x) + np.exp(x),
    "nan functions": lambda x: np.nansum(x) + np.nanmean(x) + x.sum() + x.max(),
    "where": lambda x: np.divide(1, x, out=np.zeros(3), where=x != 0),
    "guard": guarded_division,
    "mask": masked_division,
    "logaddexp": lambda x: np.logaddexp(x[2:], x[2:]) + np.sinc(x[:1]) + np.modf(x)[0],
    "einsum": lambda x: np.einsum("i,i", x, x[::-1]),
    "power": lambda x: abs(x) ** 1.5 + abs(x) ** 2.3,
    "python floats": lambda x: (float(x[0]) + 1e308) * 10 - float(-x[2]) + x[0] * x[0],
}


@pytest.mark.parametrize(("name", "backend"), list(cases(SILENT, "comparisons", "mask")))
def test_a_false_flag_does_not_reach_python(name, backend):
    stats, said = check_warnings(SILENT[name], *[(WITH_NAN,)] * 3, backend=backend)
    assert (said, stats.graphs, stats.fallbacks) == ([], 1, 0)


def test_underflow_is_left_to_numpy_only_while_it_is_reported():
    def program(x):
        return np.exp(-1000 * x)

    jitted = pijit.jit(program, fullgraph=True)
    for mode, fallbacks in [("ignore", 0), ("warn", 1), ("raise", 2), ("ignore", 2)]:
        stats, said = check_warnings(program, (CLEAN,), jitted=jitted, under=mode)
        assert (len(said), stats.fallbacks) == (mode == "warn", fallbacks)


def test_a_flag_is_seen_whichever_thread_raises_it():
    jitted, x = pijit.jit(lambda x: np.log(x)), np.ones(400_000)
    for place in (0, len(x) // 2, -1):
        jitted = pijit.jit(jitted)
        jitted(x)
        x[place] = 0
        with pytest.warns(RuntimeWarning, match="divide by zero encountered in log"):
            jitted(x)
        x[place] = 1


def test_a_host_op_does_not_clear_an_earlier_flag():
    _, said = check_warnings(lambda x: np.sort(1 / x) + np.sqrt(x + 9j), (BAD,))
    assert len(said) == 1


def test_a_loop_that_never_ends_after_an_error_still_raises_it():
    @pijit.jit(fullgraph=True)
    def converge(x):
        while not abs(x[0]) < 1:
            x = x / x[1]
        return x

    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        converge(np.array([2.0, 0.0]))


def scaled(x):
    x *= 2


def scaled_and_summed(x):
    x *= 2
    return x.sum()


def smoothed(x):
    x[1:-1] = (x[2:] + x[:-2]) / 2


def a_few(x):
    x[np.array([3, 900_000])] *= 2
    x[::2][:4] -= 1


@pytest.mark.parametrize("program", [scaled, scaled_and_summed, smoothed, a_few])
def test_an_update_in_place_takes_no_copy_and_is_still_undone(program):
    jitted, x = pijit.jit(program, fullgraph=True), np.ones(10**6)
    jitted(x)
    tracemalloc.start()
    try:
        jitted(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 20
    x[899_990:] = 1.7e308
    stats, said = check_warnings(program, (x,), jitted=jitted)
    assert said and stats.fallbacks == 1


def test_why_names_the_line_that_warned_and_the_lines_that_are_tested(tmp_path, capsys):
    def program(x):
        y = 1 / x
        return y + 2 / (x + 5)

    jitted, path = pijit.jit(program), tmp_path / "run.pijit"
    with pijit.record(path), recorded("default"):
        for _ in range(8):
            jitted(BAD)
    first = program.__code__.co_firstlineno
    with Trace(path) as trace:
        (fallback,), (suspicion,) = trace.fallbacks.values(), trace.suspicions.values()
    assert (fallback.call, fallback.span.line - first) == (1, 1)
    assert (suspicion.call, suspicion.span.line - first) == (2, 2)
    assert main(["why", str(path)]) == 0
    said = capsys.readouterr().out
    assert "NumPy may report 'divide by zero' here" in said and "nothing new to report" in said


def overflowing(x, trips):
    for trip in range(trips):
        y = 1 / (x + (trip - 5000))
        x[1] += np.tanh(y[0]) * 1e-9
        x[2] = np.log(abs(x[0] + (trip - 15_000)))
        if trip == 17_000:
            print("nearly done")
    return x


@pytest.mark.parametrize(
    "action", [pytest.param("always", marks=pytest.mark.slow), "default", "error"]
)
def test_a_loop_goes_on_compiled_after_a_trip_that_warns(action):
    stats, said = check_warnings(overflowing, (np.array([0.0, 0.5, 0.25]), 20_000), action=action)
    assert len(said) == (0 if action == "error" else 2)
    assert stats.exits and stats.graphs >= (1 if action == "error" else 2)


def test_a_loop_that_warns_in_every_trip_is_left_to_python_once():
    def program(x):
        for _ in range(50_000):
            x[1] += 1 / (1 + np.exp(x[0]))
        return x

    stats, said = check_warnings(program, (np.array([800.0, 0]),), action="default")
    assert len(said) == 1 and stats.exits <= 1 and stats.graphs == 2


def test_a_call_is_not_tried_with_a_huge_size():
    arguments = np.array([0, 0]), HUGE[:2]  # For the largest bin, NumPy writes out of bounds.
    stats, said = check_warnings(lambda bins, x: np.bincount(bins, x) * 0, arguments)
    assert (len(said), stats.fallbacks) == (1, 1)


def overwritten(x):
    for i in range(2000):
        x[2] = np.log(abs(x[0] * 0.125 + (i - 1500)))


def last_of_many(x):
    for i in range(2000):
        y = 1 / (x[:2] * 0.125 + (i - 1500))
    return y


def seldom_used(x):
    total = 0.0
    for i in range(2000):
        y = 1 / (x[0] * 0.125 + (i - 1500))
        if x[i % 3] > 1:
            total += y
    return total


@pytest.mark.parametrize("program", [overwritten, last_of_many, seldom_used])
def test_a_trip_warns_though_its_result_goes_nowhere(program):
    stats, said = check_warnings(program, (CLEAN,), (BAD,))
    assert len(said) == 1 and stats.graphs


@pytest.mark.parametrize("step", [1, 3])
def test_a_loop_that_updates_a_few_elements_saves_only_those(step):
    def program(x):
        for i in range(10):
            x[i * 1000] *= 1.5

    jitted, ours, theirs = pijit.jit(program, fullgraph=True), np.ones(10**6), np.ones(10**6)
    jitted(ours[::step])
    tracemalloc.start()
    try:
        jitted(ours[::step])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert 10 * 4096 < peak < ours.nbytes / 20  # A whole copy would be kept, and not show here.
    for function, x in [(jitted, ours), (program, theirs)]:
        x[:], x[6000 * step] = 1, 1.7e308
        with np.errstate(over="raise"), pytest.raises(FloatingPointError):
            function(x[::step])
    assert np.array_equal(ours, theirs)
