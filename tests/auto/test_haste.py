"""A script's loops get LLVM's passes only once they have run for long enough to repay them."""

import numpy as np
import pytest

import pijit
from loops import PROGRAMS
from monitored import check_monitored, compiled_regions, make_compiling_free
from pijit.auto import costs
from pijit.backends import pipeline
from pijit.targets import load_target

WALK = """
def walk(x, n):
    total = 0.0
    for i in range(n):
        total = total * 0.5 + x[i % 7]
    return total

x, totals = np.arange(7.0), []
"""


@pytest.fixture
def compiles(monkeypatch):
    """Has, for each compile, whether it was hasty."""
    made, compile = [], pipeline.NativeBackend.compile

    def noting(*args, **kwargs):
        graph = compile(*args, **kwargs)
        made.append(graph.native.is_hasty)
        assert ("run only briefly" in graph.native.llvm_ir) == made[-1]
        return graph

    monkeypatch.setattr(pipeline.NativeBackend, "compile", noting)
    make_compiling_free(monkeypatch)
    monkeypatch.setattr(costs, "OPTIMIZING_LOOPS", 100_000)
    monkeypatch.setattr(costs, "OPTIMIZED_NODE", 0)
    return made


def calls(sizes):
    return WALK + "".join(f"totals.append(walk(x, {n}))\n" for n in sizes)


def test_a_few_short_calls_are_compiled_in_haste(compiles):
    assert "walk" in compiled_regions(check_monitored(calls([40, 41, 42] * 4)))
    assert compiles and all(compiles)


def test_calls_that_go_on_are_compiled_again_with_care(compiles):
    check_monitored(calls([40, 41, 42] * 400))
    assert compiles[0] and compiles.count(False) == 1 and not compiles[-1]


def test_calls_that_grow_are_compiled_again_with_care(compiles):
    check_monitored(calls([40, 41, 42] * 4 + [40_000] * 20))
    assert compiles[0] and not compiles[-1]


def test_a_loop_of_unknown_length_is_never_compiled_in_haste(compiles):
    check_monitored("x = np.ones(3)\nwhile x[0] < 90:\n    x[0] += x[1] * 0.1")
    assert compiles == [False]


@pytest.mark.slow
@pytest.mark.parametrize("name", PROGRAMS)
def test_haste_changes_no_bit(name):
    function, make_args = PROGRAMS[name]
    outcomes = []
    for is_hasty in (False, True):
        jitted, args = pijit.jit(function), make_args("small", np.random.default_rng(0))
        jitted._dispatcher.compiler.backend = pipeline.NativeBackend(load_target("cpu"), is_hasty)
        result = jitted(*args)
        results = result if type(result) is tuple else (result,)
        outcomes.append([np.asarray(each).tobytes() for each in (*results, *args)])
        assert jitted.stats.graphs and not jitted.stats.fallbacks
    assert outcomes[0] == outcomes[1]
