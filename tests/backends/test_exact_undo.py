"""Undoing a failed call puts back what the graph wrote, and leaves what others wrote meanwhile."""

import numpy as np
import pytest

import pijit
from pijit.backends.pipeline import compile_graph
from pijit.backends.tiered import TieredFunction
from pijit.backends.transaction import Abandoned
from pijit.ir import host


def then_fail(x):
    """A host op that cannot run before ``x`` is written. The tests replace its function."""
    return np.linalg.pinv(np.eye(2) + 0 * np.abs(x).max())


def window(x, mask):
    x[1:3, 5:200:3] += 1
    return then_fail(x)


def masked(x, mask):
    x[mask] += 1
    np.copyto(x[0], 9, where=mask[1])
    return then_fail(x)


def placed(x, mask):
    x[mask] = np.arange(mask.sum()) + 5
    return then_fail(x)


def scattered(x, mask):
    x[np.arange(50) % 4, np.arange(50) * -3] += 1
    return then_fail(x)


def elements(x, mask):
    for i in range(90):
        if mask[0, i]:
            x[2, 2 * i] += 1
    return then_fail(x)


def product(x, mask):
    x[:, 20:60] = (mask * 1.0) @ np.ones((mask.shape[1], 40)) + 7
    return then_fail(x)


def swapped(x, mask):
    y = x + 1
    for _ in range(41):
        np.add(x, y, out=x, where=mask)
        x, y = y, x
    return then_fail(x + y)


LAYOUTS = {
    "small": lambda: np.ones((4, 300)),
    "large": lambda: np.ones((4, 3001)),
    "bytes": lambda: np.ones((4, 3001), np.uint8),
    "complex": lambda: np.ones((4, 3001), np.complex128),
    "gaps": lambda: np.ones((8, 900), np.float32)[::-2, ::3],
}
CASES = [
    (each, "large") for each in (window, masked, placed, scattered, elements, product, swapped)
]
CASES += [(each, layout) for each in (masked, scattered) for layout in LAYOUTS if layout != "large"]


def mask_for(x):
    return np.random.default_rng(0).random(x.shape) < 0.5


def graph_of(program, x, dynamic=False):
    f = pijit.jit(program, backend="numpy", fullgraph=True, dynamic=dynamic)
    f(x, mask_for(x))
    return f._dispatcher.compiler.entries[0].graph


def inputs_of(graph, **arrays):
    return [arrays[node.attrs["name"]] for node in graph.inputs]


@pytest.fixture
def replace_pinv(monkeypatch):
    def replace(function):
        (name,) = (name for name, each in host.FUNCTIONS.items() if each is np.linalg.pinv)
        monkeypatch.setitem(host.FUNCTIONS, name, function)
        host.parse_call.cache_clear()

    yield replace
    host.parse_call.cache_clear()


def written_by(program, layout):
    x = LAYOUTS[layout]()
    program(x, mask_for(x))
    assert 0 < (x != 1).sum() < x.size
    return x != 1


@pytest.mark.parametrize("backend", ["native", "sim", "numpy"])
@pytest.mark.parametrize(("program", "layout"), CASES)
def test_what_another_thread_wrote_in_mid_call_stays(program, layout, backend, replace_pinv):
    graph = graph_of(program, LAYOUTS[layout](), dynamic=layout in ("gaps", "bytes")).captured
    run, ours = compile_graph(graph, backend).transaction, written_by(program, layout)
    x, seen = LAYOUTS[layout](), []

    def write_the_others_and_fail(_):
        seen.append((x[ours] != 1).all())
        x[~ours] += 1
        raise np.linalg.LinAlgError

    replace_pinv(write_the_others_and_fail)
    for others in (2, 3):
        with pytest.raises(Abandoned):
            run(*inputs_of(graph, x=x, mask=mask_for(x)))
        assert np.array_equal(x, np.where(ours, 1, others))
    assert seen == [True, True]


@pytest.mark.parametrize("layout", ["small", "large", "gaps"])
def test_an_earlier_calls_writes_are_forgotten(layout, replace_pinv):
    graph = graph_of(masked, LAYOUTS[layout]()).captured
    run, ours = compile_graph(graph, "native").transaction, written_by(masked, layout)
    run(*inputs_of(graph, x=LAYOUTS[layout](), mask=np.ones_like(ours)))
    x = LAYOUTS[layout]()

    def write_the_others_and_fail(_):
        x[~ours] = 2
        raise np.linalg.LinAlgError

    replace_pinv(write_the_others_and_fail)
    with pytest.raises(Abandoned):
        run(*inputs_of(graph, x=x, mask=mask_for(x)))
    assert np.array_equal(x, np.where(ours, 1, 2))


def test_moving_to_native_code_in_mid_call_undoes_only_the_graphs_writes(replace_pinv):
    def program(x, mask):
        x[0] += 1
        total = then_fail(x)
        for _ in range(500):
            total = total * 0.5
        return total

    graph = graph_of(program, np.ones((2, 9))).optimized
    x, pinv = np.ones((2, 9)), np.linalg.pinv

    def write_the_others(matrix):
        x[1] += 1
        return pinv(matrix)

    replace_pinv(write_the_others)
    function = TieredFunction(graph, most_ops=50)
    function(*inputs_of(graph, x=x, mask=mask_for(x)))
    assert function.is_compiled and x.tolist() == [[2] * 9, [3] * 9]
