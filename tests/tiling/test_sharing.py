"""How the CPU's kernels are fused and cut, so that threads share them and store little."""

import numpy as np
import pytest

import pijit
from pijit.backends.pipeline import compile_graph
from pijit.ir.parser import parse_graph
from pijit.tiling.sharing import evened
from support import check


def lowered(function, *args, dynamic=None):
    check(function, *args, backend="native", fullgraph=True, dynamic=dynamic, exact=True)
    jitted = pijit.jit(function, dynamic=dynamic)
    jitted(*args)
    return jitted._dispatcher.compiler.entries[0].graph.lowering


def grid(*shape):
    return np.random.default_rng(0).random(shape)


@pytest.mark.parametrize(
    ("extents", "sizes", "wanted", "expected"),
    [
        ([43_780], [32_768], 1, [21_952]),
        ([148, 148], [148, 148], 2, [80, 148]),
        ([100_000], [32_768], 8, [12_544]),
        ([1, 100], [1, 100], 4, [1, 100]),
        ([1_000_000], [32_768], 8, [32_768]),
    ],
)
def test_a_few_tasks_are_made_equal(extents, sizes, wanted, expected):
    assert evened(extents, sizes, range(len(sizes)), wanted) == expected


def smooth(a, b):
    for _ in range(30):
        b[1:-1, 1:-1] = 0.2 * (a[1:-1, 1:-1] + a[1:-1, 2:] + a[2:, 1:-1] + a[:-2, 1:-1])
        a[1:-1, 1:-1] = 0.2 * (b[1:-1, 1:-1] + b[1:-1, :-2] + b[2:, 1:-1] + b[:-2, 1:-1])


@pytest.mark.parametrize(("side", "tasks"), [(40, 1), (150, 2)])
def test_a_stencil_stores_each_value_once_and_is_halved_if_that_pays(side, tasks):
    lowering = lowered(smooth, grid(side, side), grid(side, side) + 1)
    assert [sum(x.stored for x in each.members) for each in lowering.fused.kernels] == [1, 1]
    assert [each.program.tasks for each in lowering.tiling.programs] == [tasks] * 2
    assert ("equal tasks" in lowering.tiling.programs[0].note) == (tasks > 1)


def test_a_write_that_reads_its_own_row_and_column_needs_no_whole_temporary():
    def relax(paths):
        for k in range(len(paths)):
            paths[:] = np.minimum(paths, paths[:, k, None] + paths[k] - 0.01)

    kernels = lowered(relax, grid(70, 70)).fused.kernels
    assert [each.extents for each in kernels] == [[70], [70], [70, 70]]


def test_updates_of_a_new_array_fuse_with_what_made_it():
    def layer(x, w):
        y = x @ w
        y += w[0]
        y *= y > 0
        z = np.sqrt(y)
        z /= z.sum(1, keepdims=True) + 1
        return z

    x, w = (np.floor(9 * grid(40, 40)) - more for more in (4, 3))
    assert len(lowered(layer, x, w).fused.kernels) == 2


def test_a_scalar_stays_out_of_a_kernel_that_threads_can_share():
    def scaled(x):
        least = x[0].min()
        return np.sqrt(np.sqrt(x / least) / (x + 1)) / (x + 2) / (x + 3) / (x + 4), least

    lowering = lowered(scaled, grid(150, 150))
    assert [each.program.tasks > 1 for each in lowering.tiling.programs] == [False, True]


def test_rows_are_prefetched_in_the_longest_sweep_of_a_large_array():
    def centred(x):
        return (x - x.max(1, keepdims=True)) * 2

    for rows in (30, 3000):
        jitted, x = pijit.jit(centred), grid(rows, 101)
        np.testing.assert_array_equal(jitted(x), centred(x))
        code = jitted._dispatcher.compiler.entries[0].graph.native.llvm_ir
        assert ("later rows prefetched" in code) == ("@llvm.prefetch" in code) == (rows > 30)


def test_updates_of_arrays_whose_symbolic_sizes_are_equal_share_a_kernel():
    def update(a, b, c):
        a += b
        c -= a * b

    lowering = lowered(update, grid(5, 30), grid(5, 30), grid(5, 30), dynamic=True)
    assert len(lowering.fused.kernels) == 1


def test_sizes_that_the_graph_itself_tests_keep_their_symbols():
    graph = parse_graph("""graph 'tested' {
      %0 = input name='a' : f64[n]
      %1 = input name='b' : f64[m]
      %2 = assume at_least_zero=m-n, that='they match' : none
      %3 = assume at_least_zero=n-m, that='they match' : none
      %4 = conform %1 : f64[n]
      %5 = add %0, %4 : f64[n]
      return %5
    }""")
    with pytest.raises(pijit.errors.CheckFailed):
        compile_graph(graph, "native").run(np.ones(5), np.ones(3))
