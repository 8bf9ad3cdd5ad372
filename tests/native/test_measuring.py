"""The host assembly, and the real times of a call's tasks."""

import time

import numpy as np
import pytest

import pijit
from pijit.ir import ops
from pijit.native.runtime import timing


def compiled(function, *args, **options):
    jitted = pijit.jit(function, fullgraph=True, **options)
    jitted(*args)
    return jitted, jitted._dispatcher.compiler.entries[0].graph


def measured(jitted, graph, *args):
    seen = []
    graph.run.measure_next(seen.append)
    start = time.perf_counter_ns()
    result = jitted(*args)
    elapsed = time.perf_counter_ns() - start
    (measurement,) = seen
    assert all(0 <= t.start <= t.end <= measurement.total <= elapsed for t in measurement.tasks)
    return result, measurement


def ids(graph, *kinds):
    return {node.id for node in graph.lowering.fused.graph.walk() if node.op in kinds}


def test_the_assembly_has_the_control_program_and_each_kernel():
    _, graph = compiled(lambda x: x * 2 + 1, np.ones(100))
    assert graph.run.kernel_names == {0: {"kernel0"}}
    assert all(f"{name}:" in graph.run.assembly() for name in ("control", "kernel0"))


@pytest.mark.parametrize("dynamic", [False, True])
def test_each_task_is_timed_once_and_the_result_is_the_same(dynamic):
    x = np.random.default_rng(0).random((600, 700))
    jitted, graph = compiled(lambda x: np.sqrt(x) - x.sum(axis=0), x, dynamic=dynamic)
    result, measurement = measured(jitted, graph, x)
    assert np.array_equal(result, jitted(x))
    tasks, totals = measurement.tasks, measurement.kernel_totals
    assert set(totals) == {kernel.id for kernel in graph.lowering.fused.kernels}
    assert not measurement.is_cut and len(tasks) > len(totals)
    for kernel, total in totals.items():
        own = [task for task in tasks if task.kernel == kernel]
        assert sorted(task.task for task in own) == list(range(len(own)))
        assert total == sum(task.end - task.start for task in own)
    for thread in {task.thread for task in tasks}:
        times = [t for task in tasks if task.thread == thread for t in (task.start, task.end)]
        assert thread < measurement.threads and times == sorted(times)


def test_host_ops_and_inline_loops_are_timed_by_node():
    def program(x):
        y = np.linalg.inv(x)
        for i in range(len(y)):
            for j in range(i):
                y[i, j] += y[j, j]
        return y

    jitted, graph = compiled(program, np.eye(9))
    _, measurement = measured(jitted, graph, np.eye(9))
    nodes = [task.node for task in measurement.tasks if task.node is not None]
    assert len(nodes) == 2 and set(nodes) == set(measurement.node_totals)
    assert {nodes[0]} == ids(graph, ops.HOST) and nodes[1] in ids(graph, ops.FOR)


def test_totals_cover_the_tasks_that_are_cut(monkeypatch):
    monkeypatch.setattr(timing, "MAX_TASKS", 3)
    x = np.ones(1_000_000)
    jitted, graph = compiled(lambda x: x + 1, x)
    _, measurement = measured(jitted, graph, x)
    assert measurement.is_cut and len(measurement.tasks) == 3
    assert measurement.kernel_totals[0] > sum(t.end - t.start for t in measurement.tasks)


def test_a_failed_call_is_measured_and_the_observer_may_ask_again():
    def program(x, places):
        for place in places:
            x[place] += 1

    jitted, graph = compiled(program, np.zeros(4), np.arange(8) % 4)
    seen = []

    def observe(measurement):
        seen.append(measurement)
        if len(seen) < 2:
            graph.run.measure_next(observe)

    graph.run.measure_next(observe)
    with pytest.raises(IndexError):
        jitted(np.zeros(4), np.arange(8))
    assert set(seen[0].node_totals) == ids(graph, ops.FOR)
    for _ in range(2):
        jitted(np.zeros(4), np.arange(8) % 4)
    assert len(seen) == 2
