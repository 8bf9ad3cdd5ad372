"""A compiled loop hands its frames to Python at rare arms and after failures, and then goes on."""

import itertools

import numpy as np
import pytest

import pijit
from support import BACKENDS, check


def progress(x, n):
    total = 0.0
    for step in range(n):
        x = x * 0.5 + step
        total += x.sum()
        if step % 25 == 3:
            print(f"step {step}: {total:.3f}")
    return x, total


def converges(x, n):
    for step in range(n):
        x *= 0.75
        if x.max() < 1e-6:
            print("converged at", step)
            break
    else:
        print("no convergence")
    return step


def converges_in_a_while(x, n):
    steps = 0
    while True:
        x, steps = x * 0.75, steps + 1
        if steps % 20 == 0:
            print(steps, x[1])
        if x.max() < 1e-6 or steps > n:
            print("done")
            return x


def _report(step, x):
    if step % 30 == 1:
        print("report", step, x[0])
        return 2.0
    return 1.0


def reports_in_a_callee(x, n):
    for step in range(n):
        x = x + 0.5 * _report(step, x)
    return x


class Model:
    def __init__(self, x):
        self.x, self.history = x, []

    def fit(self, n):
        for epoch in range(3):
            for step in range(n):
                self.x = self.x * 0.9 + epoch
                self.history.append(self.x[0])
                if step % 40 == 39:
                    print(epoch, len(self.history), self.history[-1])
        return self


def fits_a_model(x, n):
    return Model(x).fit(n)


def nested(x, n):
    for row in range(n // 10):
        for column in range(row, 12):
            x[column % 5] += row
            if (row + column) % 9 == 0:
                print(row, column, x[0])
    return x


def swaps(x, n):
    old, new = x, np.zeros_like(x)
    for step in range(n):
        new[:] = old * 0.5 + 1
        old, new = new, old
        if step % 33 == 0:
            print(old[0])
    return old


def changes_the_state_in_the_arm(x, n):
    rate = 1.0
    for step in range(n):
        x += rate
        if step % 30 == 29:
            rate = float(str(rate / 2))
            x[0] = len(repr(rate))
    return rate


def every_iterator(x, n):
    rows = np.arange(n * 2.0).reshape(n, 2)
    for at, (row, step) in enumerate(zip(rows, range(5, 3 * n, 2), strict=False), 7):
        x[:2] += row * step
        if at % 41 == 0:
            print(at, row, step)
    for step in reversed(range(n)):
        x[2] += step
        if step % 41 == 0:
            print(step)
    for i, j in itertools.product(range(9), range(7)):
        x[3] += i * j
        if i == j == 4:
            print(i, j)
    return x


def inside_a_loop_over_a_dict(x, n):
    for name, rate in {"slow": 0.1, "fast": 0.9}.items():
        for step in range(n):
            x *= rate
            if step == 40:
                print(name, x[1])
    return x


def prints_in_a_peeled_trip(x, n):
    total = 0
    for step in range(n):
        total = total + x * step
        if step % 40 == 0:
            print(step, total)
    return total


def ignores_errors_in_each_trip(x, n):
    for step in range(n):
        with np.errstate(divide="ignore"):
            y = 1 / x
        x = x * 0.5
        if step % 40 == 0:
            print(step, y)
    return x


RARE = [
    prints_in_a_peeled_trip,
    ignores_errors_in_each_trip,
    progress,
    converges,
    converges_in_a_while,
    reports_in_a_callee,
    fits_a_model,
    nested,
    swaps,
    changes_the_state_in_the_arm,
    every_iterator,
    inside_a_loop_over_a_dict,
]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("program", RARE)
def test_a_rare_arm_exits_and_the_loop_goes_on_compiled(program, backend):
    stats = check(program, np.arange(5.0), 100, backend=backend, exact=True)
    assert stats.exits >= 2 and stats.fallbacks == 0


def test_more_trips_and_more_exits_need_no_more_compiles(capsys):
    jitted = pijit.jit(progress, backend="numpy")
    for n in (100, 200):
        jitted(np.arange(5.0), n)
    compiles, exits = jitted.stats.compiles, jitted.stats.exits
    jitted(np.arange(5.0), 1000)
    assert (jitted.stats.compiles, jitted.stats.exits) == (compiles, exits + 40)


def reports_a_running_mean(x, n):
    history = []
    for step in range(n):
        x = x * 0.5 + step
        history.append(x.sum())
        if step % 50 == 0:
            print(step, np.mean(history[-10:]))
    return history


def test_an_arm_that_needs_a_compile_each_time_is_left_to_python():
    stats = check(reports_a_running_mean, np.arange(5.0), 1000, exact=True)
    assert stats.exits == 40  # The loop is still compiled at the last print of both calls.
    assert stats.compiles <= 6


def test_fullgraph_still_refuses_an_arm_that_prints():
    with pytest.raises(pijit.GraphBreakError):
        pijit.jit(progress, fullgraph=True)(np.arange(5.0), 100)


def overflows_once(x, n, bad):
    total = 0
    for step in range(n):
        x += 1
        big = (2**40 if step == bad else 1) * 2**40  # This needs more than 64 bits.
        total += big % 1000
    return total


def overflows_first(x, n, bad):
    total = int(x[0] + 2**40) * 2**40 % 1000
    for at, step in enumerate(range(2, n)):
        x += step
        total += at
    return total


def _inner(x, n, bad):
    return overflows_once(x, n, bad) + 1


def overflows_in_a_callee(x, n, bad):
    return [_inner(x, n, bad), x.sum()]


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("program", [overflows_once, overflows_first, overflows_in_a_callee])
def test_after_a_failed_check_python_runs_a_few_trips_only(program, backend, monkeypatch):
    monkeypatch.setattr("pijit.dispatch.exits.PLAIN_NANOSECONDS", 10_000)
    monkeypatch.setattr("pijit.ir.work.LONG", 1)  # A short graph is simply repeated in Python.
    stats = check(program, np.zeros(4), 60, 5, backend=backend)
    assert stats.fallbacks == 2
    assert stats.graphs >= 2  # The second is the rest of the loop.


def raises_late(x, order):
    done = 0
    try:
        for at in order:
            x[at] += 1
            done += 1
    except IndexError as error:
        return done, str(error)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_error_in_a_late_trip_finds_the_earlier_writes(backend):
    order = np.arange(300) % 7
    order[250] = 9
    stats = check(raises_late, np.zeros(7), order, backend=backend)
    assert (stats.compiles, stats.fallbacks, stats.exits) == (1, 2, 2)


def prints_often(x, n):
    for step in range(n):
        x += 1
        if step % 2:
            print(step)
    total = 0.0
    for _ in range(n):
        total += x.sum()
    return total


@pytest.mark.parametrize("backend", ["numpy", "native"])
def test_a_loop_whose_exits_cost_more_than_its_trips_is_left_to_python(backend, capsys):
    jitted = pijit.jit(prints_often, backend=backend)
    assert jitted(np.zeros(4), 1000) == 4e6
    assert capsys.readouterr().out.split() == [str(step) for step in range(1, 1000, 2)]
    assert jitted.stats.exits < 70 and jitted.stats.fallbacks == 1
    last = jitted._dispatcher.compiler.entries[-1].graph.optimized
    assert [node.op.name for node in last.walk()].count("reduce_sum") == 1  # The second loop.
