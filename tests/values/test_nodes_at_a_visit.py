"""The values of nodes and tiles at a visit, against NumPy's and against whole runs of the graph."""

import collections
import random
import sys

import numpy as np
import pytest

import travelling
from inspector_support import finish_deferred
from monitored import make_compiling_free
from pijit.backends import pipeline
from pijit.ir import ops
from pijit.ir.arrays import copy_inputs
from pijit.ir.evaluator import EvaluatedFunction
from pijit.trace.checkpoints import Visit
from pijit_inspector.queries.backend import programs
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.pairing import tape
from pijit_inspector.queries.run.scene import scene_at
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import QueryError, Trace
from pijit_inspector.recompiling.visits import nodes
from pijit_inspector.recompiling.visits.visit import CompileAtVisit, in_best_compile
from random_control import Generator


def recorded(folder, source, every=40):
    path = travelling.write(folder, source)
    return Trace(travelling.record(path, every=every)[0]), path


def at(trace, line, number):
    """The values at a visit, in the compile that the Run view leads to."""
    cursor = Cursor(timeline_of(trace))
    cursor.seek_visit(Visit(cursor.timeline.index.files[0].file, line, number))
    scene = scene_at(trace, cursor, -1, [])
    return scene.link and in_best_compile(trace, scene.link.compile, cursor.time, scene.depth)


def values_of(found, op, stage="captured"):
    values = found.nodes(stage)
    return [values.value(x.id) for x in values.graph.walk() if x.op.name == op]


HEAT = """
    import numpy as np
    import pijit
    @pijit.jit
    def spread(u, rate, n):
        for step in range(n):
            größe = np.roll(u, 1, 0) - u
            u += rate * größe + np.std(u) / (step + 1)
        return u
    result = spread(np.arange(1500.0).reshape(25, 60) % 7, 0.25, 45)
"""


def heat(trip):
    u = np.arange(1500.0).reshape(25, 60) % 7
    for step in range(trip):
        u += 0.25 * (np.roll(u, 1, 0) - u) + np.std(u) / (step + 1)
    return u


@pytest.fixture(scope="module")
def heated(tmp_path_factory):
    with recorded(tmp_path_factory.mktemp("heat"), HEAT)[0] as trace:
        finish_deferred(trace)
        yield trace


@pytest.mark.parametrize("stage", ["captured", "optimized", "fused"])
def test_nodes_have_a_late_trips_values(heated, stage):
    found, u = at(heated, 7, 43), heat(42)
    difference, centred = values_of(found, "sub", stage)[:2]
    np.testing.assert_array_equal(difference, np.roll(u, 1, 0) - u)
    np.testing.assert_allclose(centred, u - u.mean(), atol=1e-12)  # Inside np.std.
    first, rolled, updated = values_of(found, "write", stage)
    assert first is None, "half of the rolled array is not written yet"
    np.testing.assert_array_equal(rolled, np.roll(u, 1, 0))
    np.testing.assert_array_equal(updated, heat(43))
    assert any(np.array_equal(each, u) for each in values_of(found, "carried", stage))
    (given,) = values_of(found, "input", stage)
    assert given is None or np.array_equal(given, heat(0))


def test_tiles_have_a_late_trips_values(heated):
    found, u = at(heated, 6, 43), heat(42)
    chosen = found.with_task(found.own_selection())
    run = programs.run_of(heated, chosen)
    assert run.record.trip == (42,)
    op = next(
        n
        for n, each in enumerate(run.program.ops)
        if each.node == chosen.node and each.opcode == "sub"
    )
    count = int(np.prod(run.sizes(run.program.grid)))
    tiles = [found.tiles(run.program.kernel, n).numbers(op)[0].rows for n in range(count)]
    assert count > 1
    np.testing.assert_array_equal(np.concatenate(tiles, None), (np.roll(u, 1, 0) - u).ravel())


def test_values_past_the_budget_are_said_to_be_missing(heated, monkeypatch):
    monkeypatch.setattr(tape, "MOST_BYTES", 1000)
    monkeypatch.setattr(nodes, "MOST_BYTES", 1000)
    values = at(heated, 7, 43).captured
    assert max(each.nbytes for each in values.arrays.values()) <= 1000
    assert {values.why_not[x.id] for x in values.graph.walk() if x.op is ops.SUB} == {nodes.NO_ROOM}


def test_each_unrolled_trip_has_its_own_values(tmp_path):
    source = """
        import numpy as np
        import pijit
        class Model:
            def __init__(self):
                self.bias, self.gain = np.arange(3.0), np.arange(3.0) + 5
        @pijit.jit
        def run(model, x):
            for f in (np.sin, np.cos, np.tanh):
                x = f(x) + np.var(model.gain * model.bias)
            return x
        for call in range(9):
            y = run(Model(), np.full(3, call / 2))
    """
    with recorded(tmp_path, source)[0] as trace:
        found, x = at(trace, 9, 3 * 7 + 2), np.full(3, 3.5)
        chosen = found.own_selection()
        spread = np.var((np.arange(3.0) + 5) * np.arange(3.0))
        np.testing.assert_array_equal(
            found.captured.value(chosen.node), np.cos(np.sin(x) + spread) + spread
        )
        np.testing.assert_array_equal(values_of(found, "sin")[0], np.sin(x))
        inputs = {x.attrs["name"]: found.captured.value(x.id) for x in found.captured.graph.inputs}
        assert {name: each[1] for name, each in inputs.items()} == {
            "x": 3.5,
            "model.bias": 1,
            "model.gain": 6,
        }


def test_a_compile_with_another_constant_is_refused(tmp_path):
    source = """
        import numpy as np
        import pijit
        @pijit.jit
        def scale(x, how):
            return x * {"twice": 2.0, "thrice": 3.0}[how] + 1
        for how in ("twice", "thrice"):
            y = scale(np.arange(4.0), how)
    """
    with recorded(tmp_path, source)[0] as trace:
        found = at(trace, 5, 2)
        assert found.compile == 1
        np.testing.assert_array_equal(values_of(found, "mul")[0], np.arange(4.0) * 3)
        with pytest.raises(QueryError, match="not the one that ran there"):
            CompileAtVisit(trace, 0, found.pairing.alignment.begun, 1)


@pytest.mark.slow
def test_the_compile_for_the_visits_shape_is_chosen(tmp_path):
    source = """
        import numpy as np
        import pijit
        @pijit.jit
        def total(x):
            x = np.var(x) * x
            s = 0.0
            for i in range(len(x)):
                if x[i] > 1:
                    s += x[i]
            return s
        for size in (12, 13, 14):
            y = total(np.arange(size) / 2)
    """
    with recorded(tmp_path, source)[0] as trace:
        finish_deferred(trace)
        x = np.arange(14) / 2
        found = at(trace, 5, 3)
        assert found.compile == 1
        np.testing.assert_array_equal(values_of(found, "sub")[0], x - x.mean())
        # Trip 9 shares a kernel with a count of visits, which no variable holds.
        found = at(trace, 8, 12 + 13 + 10)
        run = programs.run_of(trace, found.with_task(found.own_selection()))
        tiles = found.tiles(run.program.kernel, 0)
        loaded = [
            tiles.numbers(n) for n, op in enumerate(run.program.ops) if op.opcode == "copy_in"
        ]
        assert tiles.why_not and not tiles.why_not.keys() & tiles.by_op.keys()
        assert [[np.var(x) * x[9]]] in [each[0].rows for each in loaded if each]


@pytest.mark.slow
@pytest.mark.parametrize("head", ["for t in range(300):", "while dt < 0.2:"])
def test_a_loop_that_was_compiled_in_mid_run(head, tmp_path, monkeypatch):
    make_compiling_free(monkeypatch)
    source = f"""
        import numpy as np
        rng, u, dt = np.random.default_rng(3), np.linspace(0, 1, 9), 0.01
        {head}
            dt *= 1.01
            u[1:] -= dt * np.diff(u) * rng.random(8)
    """
    rng, u, dt = np.random.default_rng(3), np.linspace(0, 1, 9), 0.01
    for _ in range(250):
        dt *= 1.01
        before, drawn = u.copy(), rng.random(8)
        u[1:] -= dt * np.diff(u) * drawn
    with recorded(tmp_path, source, every=200)[0] as trace:
        values = at(trace, 5, 250).captured
        (body,) = [x.regions[0] for x in values.graph.walk() if x.op in ops.LOOPS]
        arrays = [values.value(x.id) for x in body.walk() if x.type and x.type.shape == (8,)]
        for expected in (before[1:], np.diff(before), drawn, u[1:]):
            assert any(np.array_equal(each, expected) for each in arrays)


def whole_run(graph, inputs):
    """Return each node's values in a run of a graph, by the trips of the loops around it."""
    seen, function = collections.defaultdict(dict), EvaluatedFunction(graph)

    def note(node, _):
        seen[tuple(run.trips.items())][node.id] = run.values[node].copy()

    def region(graph, given):
        for node, value in zip(graph.inputs, given, strict=True):
            seen[tuple(run.trips.items())][node.id] = np.array(value)
        return type(run).region(run, graph, given)

    inputs = copy_inputs(inputs)
    run = function.new_run(inputs, note)
    run.region = region
    with np.errstate(all="ignore"):
        run.region(graph, inputs)
    return seen


def fits(values, graph, seen, trips=()):
    """Tell whether some trip of each loop of a whole run gives all the values that are shown."""
    own = seen.get(trips, {})
    for node in (*graph.inputs, *graph.nodes):
        shown = values.value(node.id)
        if shown is not None and not (
            node.id in own and np.allclose(shown, own[node.id], equal_nan=True)
        ):
            return False
        if node.op is ops.IF and not all(fits(values, x, seen, trips) for x in node.regions):
            return False
        if node.op in ops.LOOPS:
            inner = [x for x in seen if x and x[:-1] == trips and x[-1][0] == node.id]
            if inner and not any(fits(values, node.regions[0], seen, x) for x in inner):
                return False
    return True


def check_random_program(seed, folder, monkeypatch, count=6):
    """Return how many values of nodes were checked."""
    calls, compile = [], pipeline.NumPyBackend.compile

    def noting(self, graph, *rest, **options):
        made = compile(self, graph, *rest, **options)
        new_run = made.run.new_run
        made.run.new_run = lambda x, *more: (
            calls.append((graph, copy_inputs(x))),
            new_run(x, *more),
        )[1]
        return made

    monkeypatch.setattr(pipeline.NumPyBackend, "compile", noting)
    start = "import numpy as np\nimport pijit\na, b, n = np.arange(6.0) - 2, np.ones(6), 9\n"
    source = f"{start}@pijit.jit\n{Generator(seed).program()}\nfor k in range(3):\n    f(a, b, n)\n"
    trace, path = recorded(folder, source, every=25)
    plain, checked = travelling.plain_values(path), 0
    with trace:
        finish_deferred(trace)
        visits = [
            (line, n + 1) for line in sorted(plain) if line > 5 for n in range(len(plain[line]))
        ]
        is_whole = not any(each.stop for each in trace.compiles.values()) and not trace.fallbacks
        for line, number in random.Random(seed).sample(visits, min(count, len(visits))):
            if not (found := at(trace, line, number)):
                continue
            for real in found.pairing.frames.values():
                if real.begun and real.begun.visit.line in plain:
                    there = plain[real.begun.visit.line][real.begun.visit.number - 1]
                    own = {k: x.value for k, x in real.begun.variables.items() if not x.words}
                    assert {
                        k: travelling.frozen(x) for k, x in own.items()
                    }.items() <= there.items()
            for stage in ("captured", "optimized", "fused") if is_whole else ():
                if (values := found.nodes(stage)) is None:
                    continue
                types = [x.type for x in values.graph.inputs]
                given = [x for graph, x in calls if [each.type for each in graph.inputs] == types]
                assert any(fits(values, values.graph, whole_run(values.graph, x)) for x in given), (
                    f"{stage} at visit {number} of line {line} of\n{source}"
                )
                checked += len(values.arrays)
    return checked


@pytest.mark.slow
@pytest.mark.parametrize("seed", [3, 13, 31, 32, 48])
def test_random_programs_show_the_values_of_one_real_trip(seed, tmp_path, monkeypatch):
    if seed == 31 and sys.version_info >= (3, 14):
        pytest.skip("its while loop breaks the graph there, so no whole run can be compared")
    assert check_random_program(seed, tmp_path, monkeypatch) > 50
