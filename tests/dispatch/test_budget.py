"""A jitted function spends on compiles and on dispatch no more than they can save."""

import threading
import zlib

import numpy as np
import pytest

import pijit
from pijit.dispatch import budget
from pijit_inspector.queries.store.trace import Trace


def reasons(path):
    with Trace(path) as trace:
        return [each.message for each in trace.fallbacks.values() if each.reason == "not-worth-it"]


def around_a_break(x, trips):
    total = 0.0
    for i in range(trips):
        total += x[i % 4] * zlib.crc32(b"a")
    for _ in range(1000):
        x = x * 0.5 + 1
    return total, x.sum()


def test_a_hot_loop_around_a_break_runs_plain_and_a_later_loop_is_compiled(tmp_path):
    jitted, x = pijit.jit(around_a_break), np.arange(4.0)
    with pijit.record(tmp_path / "run.pijit"):
        assert jitted(x, 20_000) == around_a_break(x, 20_000)
    assert reasons(tmp_path / "run.pijit") == [budget.LOOP_AROUND_A_BREAK]
    assert jitted.stats.fallbacks == 1
    assert any(entry.returns and entry.gain > 0 for entry in jitted._dispatcher.compiler.entries)


def test_a_loop_around_a_break_stays_compiled_if_its_trips_are_long():
    def long_trips(x):
        for _ in range(700):
            x = (x * 0.5 + zlib.crc32(b"a")) / 3 - x
        return x

    jitted, x = pijit.jit(long_trips), np.ones(20_000)
    assert np.array_equal(jitted(x), long_trips(x))
    assert jitted.stats.graphs
    assert not jitted.stats.fallbacks


def tiny_host_ops(x):
    return np.sort(x, kind="heapsort"), np.isreal(x)


@pytest.mark.parametrize("options", [{}, {"fullgraph": True}])
def test_a_function_of_tiny_host_ops_comes_to_run_plain_unless_it_must_be_a_graph(
    options, tmp_path
):
    jitted, x = pijit.jit(tiny_host_ops, **options), np.array([3.0, 1.0, 2.0])
    with pijit.record(tmp_path / "run.pijit"):
        results = [jitted(x) for _ in range(3000)]
    assert all(np.array_equal(each, tiny_host_ops(x)) for each in (results[0], results[-1]))
    assert jitted.stats.graphs == 1
    assert (jitted.stats.fallbacks > 1000) == (not options)
    assert reasons(tmp_path / "run.pijit") == ([] if options else [budget.SHORT_CALLS])


def test_a_loop_of_tiny_host_ops_is_not_compiled_but_is_explained():
    def sorts(x):
        for _ in range(5000):
            x = np.sort(x, kind="heapsort")
        return x

    jitted, x = pijit.jit(sorts), np.array([3.0, 1.0, 2.0])
    assert [jitted(x).tolist() for _ in range(2)] == [[1.0, 2.0, 3.0]] * 2
    assert (jitted.stats.compiles, jitted.stats.graphs, jitted.stats.fallbacks) == (1, 0, 2)
    assert len(pijit.explain(sorts, x).graphs) == 1


def test_a_loop_of_tiny_routines_is_compiled():
    @pijit.jit
    def sorts(x):
        for _ in range(5000):
            x = np.sort(x)
        return x

    assert sorts(np.array([3.0, 1.0, 2.0])).tolist() == [1.0, 2.0, 3.0]
    assert (sorts.stats.graphs, sorts.stats.fallbacks) == (1, 0)


def test_recompiles_wait_until_they_have_been_missed_enough(monkeypatch, tmp_path):
    monkeypatch.setattr(budget.Budget.__init__, "__defaults__", (0,))
    jitted = pijit.jit(lambda x: x * 2 + 1)
    with pijit.record(tmp_path / "run.pijit"):
        for dtype in "bhilfd":
            assert jitted(np.ones(3, dtype)).dtype == dtype
    assert (jitted.stats.compiles, jitted.stats.fallbacks) == (4, 2)
    assert reasons(tmp_path / "run.pijit") == [budget.OVERSPENT]
    for _ in range(2000):
        jitted(np.ones(3))
    assert jitted.stats.compiles == 5


class Base:
    gain = 2.0


def test_classes_orders_and_scalar_fields_do_not_use_up_the_recompiles():
    jitted, x = pijit.jit(lambda model, x: (x * model.gain)[0, 0]), np.ones((4, 4))
    models = [type(f"Model{number}", (Base,), {})() for number in range(10)]
    for model in models:
        jitted(model, x)
    for gain in (np.full(4, 2.0), np.float64(2)):
        models[0].gain = gain
        assert [jitted(models[0], each) for each in (x, x.T, x[::-1])] == [2.0] * 3
    assert (jitted.stats.graphs, jitted.stats.fallbacks) == (16, 0)


def test_a_warning_before_a_loop_does_not_leave_the_loop_to_python():
    def solve(x):
        scale = 1 / x
        print(end="")
        for _ in range(1000):
            x = x * 0.5 + 1
        return scale, x

    jitted = pijit.jit(solve)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        assert jitted(np.zeros(3))[1].tolist() == [2.0] * 3
    assert any(entry.returns and entry.graph for entry in jitted._dispatcher.compiler.entries)


def flux(u, speed):
    left, right = np.roll(u, 1), np.roll(u, -1)
    slope = np.minimum(np.maximum(right - u, -1.0), 1.0) * 0.5 + (u - left) * 0.5
    return (u + slope * (1 - speed) * 0.5) * speed - (left + slope * (1 - speed) * 0.25) * speed


def start(size):
    x = np.linspace(0.0, 1.0, size)
    u = np.where((x > 0.25) & (x < 0.5), 1.0, 0.0) + x * (1 - x) * 0.5 + x * x * (1 - x) * 0.25
    return u - u.mean() + np.minimum(x, 1 - x) * 0.125 - np.maximum(x - 0.75, 0.0) * 0.0625


def program(size, steps, *, speed=0.25):
    u, log = start(size), []
    log.append(f"{zlib.crc32(u.tobytes())} at the start, {u.min()} to {u.max()}")
    for step in range(steps):
        u = u - flux(u, speed) * 0.5
        if step == steps:
            raise ValueError(f"{step} is too many")
    log.append(f"{zlib.crc32(u.tobytes())} at the end, {u.min()} to {u.max()}")
    log.append(f"{np.abs(u - start(size)).max()} at most, {np.abs(u - start(size)).min()} at least")
    return log


def test_a_long_function_with_breaks_has_only_its_hot_parts_compiled(tmp_path):
    jitted, own_code = pijit.jit(program), flux.__code__
    with pijit.record(tmp_path / "run.pijit"):
        assert jitted(50, 10) == program(50, 10)
    assert (jitted.stats.compiles, jitted.stats.graphs, jitted.stats.breaks) == (1, 0, 1)
    assert "once they prove hot" in reasons(tmp_path / "run.pijit")[0]
    assert jitted(50, 30_000, speed=0.5) == program(50, 30_000, speed=0.5)
    assert jitted.stats.graphs == 1
    assert flux.__code__ is own_code
    with pytest.raises(TypeError, match="integer") as raised:
        jitted(50, 1.5)
    assert [each.name for each in raised.traceback][1:] == ["program"]


def kernel(u, steps):
    scratch = np.ndarray(u.shape)
    for _ in range(steps):
        scratch[:] = flux(u, 0.25) + start(len(u)) * 0.125 - flux(u, 0.5) * flux(u, 0.125)
        u = u - scratch * 0.5 + np.minimum(scratch, 0.0) * 0.25 - np.maximum(scratch, 1.0) * 0.125
        u = u * 0.5 + np.abs(scratch) * 0.25 - np.minimum(u, scratch) * np.maximum(u, scratch) * 0.5
    return u


def test_a_long_kernel_with_a_numpy_break_is_compiled_at_its_first_call():
    jitted = pijit.jit(kernel)
    assert np.array_equal(jitted(np.ones(8), 6), kernel(np.ones(8), 6))
    assert (jitted.stats.graphs, jitted.stats.breaks) == (1, 1)


def test_another_thread_runs_such_a_function_by_its_pieces():
    jitted, results = pijit.jit(program), []
    expected = jitted(50, 10)
    thread = threading.Thread(target=lambda: results.append(jitted(50, 10)))
    thread.start()
    thread.join()
    assert results == [expected]
    assert jitted.stats.graphs
