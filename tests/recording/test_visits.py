"""Each line's visits are those of a plain run, however the run was cut up."""

import ast
import pickle

import pytest

from monitored import compiled_regions, make_compiling_free
from pijit.auto import ticking, visits
from pijit.dispatch import options
from random_control import Generator
from visiting import check_visits, counted

SIMULATION = """
def flux(u, rate):
    if rate > 0.2:
        return u * rate
    return u * 0.1

def simulate(u, n):
    total = 0.0
    for step in range(n):
        u = u + flux(u, 0.25) - flux(u, 0.1)
        for i in range(step % 4):
            total += u[i]
        if u[0] > 3:
            u = u / 2
            continue
        elif step % 16 == 7:
            print(step)
        total += 1 / (step - 20 + u[:1] * 0).sum()
    else:
        total += 1
    while True:
        u = u * 2
        if u[0] > 100:
            break
    return total

simulate = jit(simulate)
for n in (40, 35):
    simulate(np.ones(4), n)
"""

HANDLERS = """
def squares(x):
    for k in range(3):
        yield x * k

def f(x, n):
    for i in range(n):
        try:
            if i == 2:
                continue
            x = x + sum(squares(x))
        finally:
            x = x / 2
    try:
        x[int(x[0]) + 9] = 1
    except IndexError:
        x = -x
    import os, sys
    def inner(a: int, b: int):
        return a + b
    with np.errstate(all="ignore"):
        x = inner(x, 1)
    def pairs():
        yield inner(x, 2)
    print(x)
    return pairs

f = jit(f)
for n in (4, 4, 5):
    list(f(np.ones(3), n)())
"""

BACKENDS = ["numpy", *(pytest.param(x, marks=pytest.mark.slow) for x in ("native", "sim"))]


@pytest.mark.parametrize("backend", BACKENDS)
def test_loops_arms_callees_exits_and_a_warning(backend):
    variables, _ = check_visits(SIMULATION, ("break",), compiles=False, backend=backend)
    assert variables["simulate"].stats.exits and variables["said"]


def test_handlers_generators_breaks_and_a_failed_check():
    variables, _ = check_visits(HANDLERS, compiles=False, backend="numpy")
    stats = variables["f"].stats
    assert stats.graphs and stats.fallbacks


def test_loops_that_are_handed_over_in_mid_run(monkeypatch):
    make_compiling_free(monkeypatch)
    monkeypatch.setattr(options, "forced_backend", "numpy")
    source = """
        def grow(x):
            return x * 1.1
        x, k = np.ones(8), 0
        for i in range(50):
            x = grow(x)
        while x[0] > 1:
            x = x / 1.2
    """
    _, monitor = check_visits(source)
    assert {"<module>, loop at line 5", "<module>, loop at line 7"} <= {*compiled_regions(monitor)}


def test_a_statement_is_visited_once_whatever_it_spans():
    source = """
        def f(x):
            "Not a statement that runs."
            with np.errstate(all="ignore"):
                y = np.add(
                    x,
                    sum([k for k in range(4)]),
                )
            y = y + 1; y = y * 2
            return y
        g = jit(f)
        for call in (f, g, g):
            call(np.ones(2))
    """
    found, variables, _ = counted(source, compiles=False, backend="numpy")
    assert found == {2: 1, 4: 3, 5: 3, 9: 3, 10: 3, 11: 1, 12: 4, 13: 3}
    assert variables["g"].stats.graphs == 1 and not variables["g"].stats.fallbacks


def test_a_line_with_no_instruction_is_unknown_once_it_is_compiled():
    source = """
        def f(x):
            if x[0] > 0:
                pass
            return x + 1
        f = jit(f)
        f(np.ones(2))
    """
    found, *_ = counted(source, compiles=False, backend="numpy")
    assert (found[3], found[4], found[5]) == (1, None, 1)
    assert counted(source.replace("jit(f)", "f"), compiles=False)[0][4] == 1


def test_all_threads_count():
    source = """
        import threading
        def work():
            for i in range(20000):
                i += 1
        threads = [threading.Thread(target=work) for _ in range(3)]
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    """
    assert counted(source)[0][5] == 60000


def test_functions_that_get_their_own_code_back_are_unknown():
    source = """
        from pijit.auto.ticking import withdraw_from_functions
        def f():
            yield 1
        withdraw_from_functions()
        list(f())
    """
    found, variables, _ = counted(source)
    assert (found[4], found[6]) == (None, 1)
    assert not any(type(x) is visits.Line for x in variables["f"].__code__.co_consts)


def test_a_pickled_line_can_be_counted_without_pijit():
    data = pickle.dumps(visits.Line())
    pickle.loads(data).visits += 1
    assert b"pijit" not in data


def test_ticks_can_be_undone():
    tree = ast.parse(SIMULATION)
    ticks = ticking.Ticks(tree, visits.CountedFile(True))
    assert ast.dump(tree) != ast.dump(ast.parse(SIMULATION))
    ticks.undo()
    assert ast.dump(tree) == ast.dump(ast.parse(SIMULATION))


CALLS = """
f = jit(f)
for n in (9, 3):
  try:
    f(*np.random.default_rng(n).integers(-2, 5, (2, 6)).astype(float), n)
  except (IndexError, ValueError, OverflowError):
    n = 0
"""


@pytest.mark.parametrize(
    ("backend", "seeds"),
    [
        ("numpy", range(2)),
        pytest.param("numpy", range(2, 5), marks=pytest.mark.slow),
        pytest.param("native", range(10, 11), marks=pytest.mark.slow),
    ],
)
def test_random_programs(backend, seeds):
    for seed in seeds:
        source = Generator(seed).program() + CALLS
        variables, _ = check_visits(source, compiles=False, backend=backend, dynamic=True)
        assert variables["f"].stats.graphs
