"""Memory, the Timeline and the tile programs tell one story."""

import numpy as np
import pytest

import pijit
from inspector_support import ROOT, inspect
from pijit_inspector.queries.backend import memory, programs
from pijit_inspector.queries.model.schedule import schedule_of
from pijit_inspector.queries.store.trace import Trace
from pijit_inspector.readers.opening import opened


def block(x, w1, w2):
    h = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    a = h @ w1
    a = a / (1 + np.exp(-a))
    return x + a @ w2


def rolled(x, w1, w2):
    for _ in range(12):
        x = x + 0.1 * (np.roll(x, 1, 0) - np.roll(x, -1, 1))
    return x @ w1


def hosted(x, w1, w2):
    ordered = np.sort(x @ w1, axis=1)
    return (ordered * 2) @ w2 + np.unique(ordered[0] * 3).sum()


def serial(x, w1, w2):
    row = x[0] * 2
    for i in range(30):
        row[i] = row[i + 1] * 0.5 + row[i]
    return (x * row) @ w1


def swapped(x, w1, w2):
    old, new = x * 2, x * 3
    for _ in range(12):
        new[1:] = old[:-1] + old[1:]
        old, new = new, old
    return old @ w1


def assert_views_agree(trace):
    """Gives the number of values that were checked."""
    checked = 0
    for graph in trace.graphs.values():
        chart, schedule = memory.workspaces(trace, graph.id), schedule_of(trace, graph.id)
        tiled = programs.tiled(trace, graph.compile)
        by_kernel = {each.kernel: each for each in tiled.operations}
        spans = {}
        for number in schedule.order:
            task = schedule.tasks[schedule.whole(number)]
            kernels = (by_kernel[k] for k in schedule.kernels_of(number) if k in by_kernel)
            slots = {x.buffer for each in kernels for x in each.tensors if x.buffer is not None}
            names = [tiled.buffers[slot].name for slot in slots]
            covering = {
                x.where for x in chart.blocks if x.start <= task.start and task.end <= x.end
            }
            used = {name for name in names if name.startswith("workspace")}
            if task.trip:  # Trips may exchange two workspaces, so only their number is known.
                assert len(covering) >= len(used), (graph.name, number)
            else:
                assert used <= covering, (graph.name, number)
            spans[number] = task.start, task.end
        ends = {end for _, end in spans.values()}
        for value in chart.blocks:
            assert value.start == spans[value.task][0] and value.end in ends
            assert value.node is not None and value.high > value.low
        assert chart.peak()[1] <= chart.size <= graph.simulation.workspace_bytes
        assert chart.peak()[1] == max((size for _, size in graph.simulation.memory), default=0)
        checked += len(chart.blocks)
    return checked


@pytest.mark.parametrize("function", [block, rolled, hosted, serial, swapped])
def test_a_value_lives_from_the_first_task_that_touches_it_to_the_last(function, tmp_path):
    draw = np.random.default_rng(0)
    arrays = [draw.random(shape, np.float32) for shape in [(200, 96), (96, 160), (160, 96)]]
    jitted = pijit.jit(function, backend="numpy")
    with pijit.record(path := tmp_path / "t.pijit"):
        jitted(*arrays)
    assert (jitted.stats.graphs, jitted.stats.breaks) == (1, 0)
    with opened(path) as trace:
        assert assert_views_agree(trace) >= 2
        schedule = schedule_of(trace, 0)
        for value in memory.workspaces(trace, 0).blocks:
            first = schedule.tasks[value.task]
            own = (schedule.tasks[n] for n in schedule.by_kernel[value.kernel])
            assert value.start == min(task.start for task in own if task.trip == first.trip)


@pytest.mark.parametrize("name", ["attention", "heat", "softmax", "solver", "tile_machine"])
@pytest.mark.slow
def test_the_views_agree_on_the_samples(name, tmp_path):
    path, options = tmp_path / "t.pijit", ["-f", "softmax"] if name == "softmax" else []
    done = inspect("trace", ROOT / f"examples/{name}.py", "-o", path, "--no-ui", *options)
    assert done.returncode == 0, done.stderr
    with Trace(path) as trace:
        assert trace.graphs
        assert_views_agree(trace)
