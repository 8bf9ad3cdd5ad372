"""The search for the first NaN, on every line of the catalogue and on loops."""

import warnings

import numpy as np
import pytest
from msgspec import structs

import catalogue
import pijit
from pijit.backends.pipeline import compile_graph
from pijit.ir.host import leaves
from pijit.recording import nan_search
from pijit.trace import events
from pijit_inspector.readers.opening import opened
from trials import Draw, function_of, seed_of

GROUPS = {
    "exact": (catalogue.EXACT, "f8"),
    "rounded": (catalogue.ROUNDED, "f8"),
    "complex": (catalogue.COMPLEX, "c16"),
    "hosted": (catalogue.HOSTED, "f8"),
}


def is_float(value):
    is_number = isinstance(value, np.ndarray | np.generic | float | complex)
    return is_number and np.asarray(value).dtype.kind in "fc"


def has(test, values):
    return any(is_float(each) and test(each).any() for each in values)


class Searcher:
    """Jits a function, and searches each graph that a call runs as a recording would."""

    def __init__(self, function):
        self.jitted, self.seen = pijit.jit(function, backend="numpy"), []
        self.jitted._dispatcher.compiler.backend = self

    def compile(self, graph, is_recorded=False, listener=None):
        compiled = compile_graph(graph, "numpy")

        def searched(*inputs):
            self.seen.append(nan_search.search(graph, {}, [np.asarray(each) for each in inputs]))
            return compiled.transaction(*inputs)

        return structs.replace(compiled, transaction=searched)

    def __call__(self, operands):
        """The findings, and the results with the operands that were written."""
        self.seen.clear()
        before = [np.copy(each) for each in operands]
        results = list(leaves(self.jitted(*operands)))
        pairs = zip(operands, before, strict=True)
        results += [new for new, old in pairs if not np.array_equal(new, old, equal_nan=True)]
        return [first for seen in self.seen for first in seen.firsts], results


def with_one(special, operand):
    if not isinstance(operand, np.ndarray):
        return type(operand)(special)
    operand[tuple(size // 2 for size in operand.shape)] = special
    return operand


def is_passed_back(result, operands, given):
    """Whether it is just a view of an unchanged operand, which is no output of a graph."""
    unchanged = (x for x, old in zip(operands, given, strict=True) if np.array_equal(x, old, True))
    return any(result is x or np.may_share_memory(result, x) for x in unchanged)


def check_line(line, dtype):
    """Gives how many calls had a NaN in an operand and were searched to the end."""
    function, names = function_of(line)
    search, draw, searched = Searcher(function), Draw(seed_of(line), dtype), 0
    floats = [n for n, each in enumerate(draw.operands(names)) if is_float(each)]
    cases = [(None, 0), *((n, special) for n in floats for special in (np.nan, np.inf))]
    for place, special in cases:
        operands = draw.operands(names)
        if place is not None:
            operands[place] = with_one(special, operands[place])
        given = [np.copy(each) for each in operands]
        try:
            firsts, results = search(operands)
        except (ValueError, OverflowError, IndexError):
            assert place is not None  # NumPy itself refuses the value.
            continue
        if len(search.seen) != 1 or search.seen[0].why_unfinished:
            continue
        results = [x for x in results if not is_passed_back(x, operands, given)]
        if "s" in names:  # The prelude, and no graph, may do arithmetic on a NumPy scalar.
            results = [x for x in results if np.ndim(x)]
        nans = [each for each in firsts if each.kind == "NaN"]
        if np.isnan(special):
            searched += 1
            for found in nans:
                assert found.op.startswith("input "), "a NaN that was given is blamed on an op"
                assert np.isnan(given[place][found.index])
            assert nans or not has(np.isnan, results) or "nan" in line
        elif has(np.isnan, results) and "nan" not in line:
            assert nans and nans[0].reaches_result and not nans[0].op.startswith("input ")
        for found in firsts:
            assert not found.reaches_result or has(lambda x: ~np.isfinite(x), [*results, *operands])
        if has(np.isnan, results) and nans:
            assert nans[0].reaches_result
    return searched


@pytest.mark.parametrize("group", GROUPS)
@pytest.mark.slow
def test_every_op_with_a_nan_or_an_infinity_in_each_operand(group):
    (lines, dtype), searched, failures = GROUPS[group], 0, []
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        for line in lines:
            try:
                searched += check_line(line, dtype)
            except AssertionError as error:
                failures.append(f"{line}: {error}")
    assert not failures, "\n".join(failures)
    assert searched >= len(lines) * 0.8


def recorded(folder, function, *calls):
    jitted, path = pijit.jit(function, backend="numpy"), folder / "t.pijit"
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", pijit.PijitWarning)
        with pijit.record(path, values=True):
            for args in calls:
                jitted(*args)
    assert (jitted.stats.graphs, jitted.stats.breaks) == (1, 0)
    with opened(path) as trace:
        assert trace.is_complete
        return list(trace.values.values())


def test_a_nan_that_passes_through_roll(tmp_path):
    grid = np.ones((128, 128))
    grid[5, 7] = np.nan
    (values,) = recorded(tmp_path, lambda g: np.roll(g, 1, 0) - np.roll(g, -1, 0), [grid])
    (found,) = values.firsts
    assert (found.op, found.index, found.reaches_result) == ("input g", (5, 7), True)


def test_a_nan_that_a_scatter_makes(tmp_path):
    def add(x, places, y):
        np.add.at(x, places, y)

    (values,) = recorded(tmp_path, add, [np.array([0, np.inf]), np.array([1]), np.array([-np.inf])])
    assert [(x.kind, x.op, x.index, x.reaches_result) for x in values.firsts] == [
        ("NaN", "scatter", (1,), True)
    ]


def test_a_given_infinity_that_a_loop_carries_is_not_blamed_on_it(tmp_path):
    def halve(x):
        for _ in range(40):
            x = x / 2
        return x

    (values,) = recorded(tmp_path, halve, [np.array([1, np.inf])])
    assert values.firsts == []


def test_a_nan_inside_one_numpy_call_is_not_a_finding(tmp_path):
    def roots(x, out):
        return np.sqrt(x[0], out=out, where=x > 9)

    (values,) = recorded(tmp_path, roots, [np.array([-4.0, -1.0]), np.zeros(2)])
    assert any(each.nans for each in statistics(tmp_path, values)) and values.firsts == []


def statistics(folder, values):
    with opened(folder / "t.pijit") as trace:
        return trace.reader.blob(values.statistics, list[events.Statistic])


def nested(x):
    total = x * 0
    for i in range(30):
        for j in range(40):
            total = total + np.sqrt(x - (i * 40 + j))
    return total


def peeled(x):
    total = None
    for i in range(50):
        total = x * 0 if total is None else total + np.sqrt(x - i)
    return total


def peeled_while(x):
    time = 0
    while time < 60:
        root = np.sqrt(x - time)
        time += x.min() / x.min()
    return root


@pytest.mark.parametrize(
    ("function", "limit", "trip"),
    [(nested, 84.5, (2, 5)), (peeled, 16.5, (17,)), (peeled_while, 16.5, (17,))],
)
def test_trips_are_counted_as_the_program_counts_them(tmp_path, function, limit, trip):
    (values,) = recorded(tmp_path, function, [np.array([5000, limit])])
    assert [(x.op, x.trip) for x in values.firsts] == [("sqrt", trip)]


def test_a_fault_in_the_search_ends_only_the_search(tmp_path, monkeypatch):
    monkeypatch.setenv("PIJIT_STRICT", "0")
    monkeypatch.setattr(nan_search._NodeStatistics, "observe", lambda *_: [][0])
    (values,) = recorded(tmp_path, lambda x: -x, [np.ones(2)], [np.ones(2)])
    assert values.why_unfinished == "a bug in pijit raised IndexError"
