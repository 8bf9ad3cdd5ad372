"""What LLVM is spared: kernels that exist, and passes on code between large kernels."""

import contextlib
import gc
import platform
import subprocess
import sys

import numpy as np
import pytest

import pijit
from pijit.dispatch.floats.runner import FloatRunner
from pijit.native.kernels import library
from pijit.native.llvm import compiler
from pijit.utils import collector


def native(jitted):
    assert (jitted.stats.graphs, jitted.stats.fallbacks) == (1, 0)
    return jitted._dispatcher.compiler.entries[0].graph.native


def relax(x, trips):
    for _ in range(trips):
        x = np.sqrt(x * x + 1.0) - x / 3.0
    return x


@pytest.mark.parametrize(("size", "is_tight"), [(8, True), (8000, False)])
def test_passes_run_only_on_a_loop_of_small_kernels(size, is_tight):
    x, jitted = np.linspace(0, 1, size), pijit.jit(relax)
    assert np.array_equal(jitted(x, 50), relax(x, 50))
    control, kernels = native(jitted).llvm_ir.split("; The kernels' module")
    assert ("passes run on it" in control) == is_tight
    assert ("sqrt" in control, "sqrt" in kernels) == (is_tight, not is_tight)


def test_a_loop_that_fills_an_array_with_draws_is_not_left_unoptimized():
    jitted = pijit.jit(lambda rng: rng.normal(2.0, 3.0, 5000))
    expected = np.random.default_rng(0).normal(2.0, 3.0, 5000)
    assert np.array_equal(jitted(np.random.default_rng(0)), expected)
    assert "a loop over elements" in native(jitted).llvm_ir


def test_a_kernel_is_compiled_once_and_outlives_the_graph_that_made_it(monkeypatch):
    texts = []

    def noting(text, *rest, **options):
        texts.append(text)
        return compiler.Library(text, *rest, **options)

    monkeypatch.setattr(library, "Library", noting)
    x, y = np.arange(1237.0), np.arange(7)
    first = pijit.jit(lambda x: np.sqrt(x))
    second = pijit.jit(lambda y, x: (y ^ 5, np.sqrt(x)))
    first(x), second(y, x)
    assert ["sqrt" in text for text in texts] == [True, False]
    assert "kernel1:" in native(second).assembly()

    del first
    gc.collect()
    compiler.Library("", [])  # This frees the code that nothing holds.
    assert np.array_equal(second(y, x)[1], np.sqrt(x))


def test_a_compile_starts_no_collection_and_puts_the_threshold_back():
    usual, during = gc.get_threshold(), []
    with collector.rare_collections():
        gc.callbacks.append(note := lambda phase, info: during.append(phase))
        kept = [[] for _ in range(10 * usual[0])]
        gc.callbacks.remove(note)
    assert kept and not during
    pijit.jit(lambda x: x + 2)(np.ones(3))
    assert gc.get_threshold() == usual


@pytest.mark.parametrize("compile_ends_first", [True, False])
def test_a_compile_that_overlaps_the_samplers_work_puts_the_threshold_back(compile_ends_first):
    usual, compiling = gc.get_threshold(), contextlib.ExitStack()

    def begin():
        compiling.enter_context(collector.rare_collections())

    with compiling:
        if compile_ends_first:
            begin()
            collector.without_collections(compiling.close)
        else:
            collector.without_collections(begin)
            assert gc.get_threshold()[0] == collector.ALLOCATIONS_BETWEEN_COLLECTIONS
    assert gc.get_threshold() == usual


def invert(a, b):
    a[a > 0] = 1.0 / a[a > 0]


def roots_of_rows(a, b):
    rows = a.min(axis=1) > 1
    a[rows] = b[rows] / np.sqrt(a[rows] - 1)


def divide_counts(a, b):
    counts, has_some = a.astype(np.int64), a >= 1
    b[has_some] = 12 // counts[has_some]


def mask_is_reused(a, b):
    mask = a > -2
    kept, picked = mask.copy(), b[mask]
    mask[:] = False
    a[kept] = 1 / picked


@pytest.mark.parametrize("function", [invert, roots_of_rows, divide_counts, mask_is_reused])
def test_what_a_mask_leaves_out_raises_no_flag_and_so_costs_no_compile(function, monkeypatch):
    monkeypatch.setattr(FloatRunner, "_compile_tested", lambda *_: pytest.fail("a false flag"))
    ours, theirs = ([np.arange(-6.0, 30).reshape(9, 4), np.full((9, 4), 3.0)] for _ in range(2))
    jitted = pijit.jit(function)
    jitted(*ours), function(*theirs)
    assert np.array_equal(ours, theirs) and native(jitted)


def test_what_a_mask_picks_still_warns():
    def invert_from_zero(a):
        a[a >= 0] = 1.0 / a[a >= 0]

    jitted = pijit.jit(invert_from_zero)
    with pytest.warns(RuntimeWarning, match="divide by zero"):
        jitted(np.arange(-6.0, 30))
    assert jitted.stats.graphs == 1


def test_items_that_were_equal_by_chance_cost_no_third_compile():
    def total(x, places):
        return x[places[0]] + x[places[1]] + x[places[2]] + x[places[3]] + x[places[4]]

    x, jitted = np.arange(40.0) ** 2, pijit.jit(total)
    for places in ([2, 3, 4, 5, 6], [7, 8, 9, 10, 6], [11, 12, 13, 14, 15]):
        assert jitted(x, places) == total(x, places)
    assert (jitted.stats.compiles, jitted.stats.fallbacks) == (2, 0)


def test_two_layers_are_not_one_kernel_that_reads_a_matrix_across_its_rows():
    def layers(first, second, x):
        return second @ np.maximum(first @ x, 0.0)

    args = np.arange(6500.0).reshape(100, 65), np.arange(6500.0).reshape(65, 100), np.ones(65)
    jitted = pijit.jit(layers)
    assert np.array_equal(jitted(*args), layers(*args))
    assert len(native(jitted).kernel_names) == 2


REFAULTING = """
import resource, numpy as np, pijit
spread = pijit.jit(lambda x: (x + 1, x + 2, x + 3, x + 4), fullgraph=True)
x = np.ones(1 << 16)
spread(x), spread(x)
before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
for _ in range(50):
    spread(x)
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_outputs_reuse_the_pages_of_those_before():
    printed = subprocess.check_output([sys.executable, "-c", REFAULTING], timeout=60)
    assert int(printed) < 4 * 512  # One call's outputs have 512 pages.
