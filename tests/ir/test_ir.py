import json
import random

import numpy as np
import pytest

import pijit
from kernels import WORKLOADS
from pijit.backends.pipeline import compile_graph
from pijit.errors import IRError
from pijit.ir import symbolic
from pijit.ir.parser import parse_graph, parse_value
from pijit.ir.printer import format_graph
from pijit.ir.serialize import graph_from_json, graph_to_json
from pijit.ir.verifier import verify

BRANCHING = """\
graph 'branching' {
  %0 = input name='a : @1 "b"' : f32[s0,s1]
  %1 = input name='flag' : bool
  %2 = const value=[-0.0,nan,-inf] : f64[3] @4
  %3 = transpose %0 axes=[1,0] : f32[s1,s0]{1,s1}
  %6 = if %1 : none
    graph 'then' {
      %4 = neg %0 : f32[s0,s1]
      return %4
    }
    graph 'else' {
      %5 = mul %0, %0 : f32[s0,s1]
      return %5
    }
  %7 = result %6 index=0 : f32[s0,s1]
  return %7
}
"""


def captured_text(name):
    function, make_args = WORKLOADS[name]
    (text,) = pijit.explain(function, *make_args("small", np.random.default_rng(0))).graphs
    return text


@pytest.mark.parametrize("name", [*WORKLOADS, "branching"])
def test_text_and_json_read_back(name):
    text = BRANCHING if name == "branching" else captured_text(name)
    graph = parse_graph(text)
    verify(graph)
    assert format_graph(graph) == text
    stored = json.dumps(graph_to_json(graph), allow_nan=False)
    assert format_graph(graph_from_json(json.loads(stored))) == text


def test_a_graph_with_zeros_effects_draws_and_exits_reads_back():
    def program(rng, n, seen):
        x = np.zeros(200_000)
        for i in range(n):
            x[i] = rng.normal()
            seen.append(x[i])
            if i == 35:
                print(i)
        return x

    f = pijit.jit(program)
    f(np.random.default_rng(0), 40, [])
    graph = f._dispatcher.compiler.entries[0].graph.optimized
    assert {"zeros", "draw", "grow", "exit", "safepoint"} <= {x.op.name for x in graph.walk()}
    text = format_graph(graph)
    assert format_graph(parse_graph(text)) == text
    assert format_graph(graph_from_json(json.loads(json.dumps(graph_to_json(graph))))) == text


def test_the_numpy_backend_runs_one_arm_of_a_region():
    run, x = compile_graph(parse_graph(BRANCHING), "numpy").run, np.array([[2, 3]], np.float32)
    assert [run(x, np.array(flag))[0].tolist() for flag in (True, False)] == [[[-2, -3]], [[4, 9]]]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("%1 = add %0, %7 : f32[4]", "line 3, column 14: %7 is not defined"),
        ("%1 = frobnicate %0 : f32[4]", "unknown op 'frobnicate'"),
        ("%1 = neg %0 : f33[4]", "not a type"),
        ("%1 = const value=__import__('os') : f32", "not an integer expression"),
        ("%1 = neg %0 : f32[5]", r"the type should be f32\[4\]"),
        ("%1 = neg %0 : f32[4]{2}", r"the type should be f32\[4\]"),
        ("%1 = add %0 : f32[4]", "takes 2 operands"),
        ("%1 = not %0 : f32[4]", "not defined for float32"),
        ("%1 = reduce_sum %0 : f32", "needs the attribute axes"),
        ("%1 = slice %0 starts=[2], steps=[1] : f32[3]", "index 4 is outside"),
        ("%1 = const value=1.0 : f32", "must be copied"),
        ("%1 = transpose %0 axes=[0] : f32[4]", "a storage of its own"),
        ("%2 = const value=1.0 : f64\n%1 = add %0, %2 : f32[4]", "dtypes differ"),
        ("%1 = write %0, %0 : f32[4]", "needs a copy"),
        (
            "%2 = neg %0 : f32[4]\n%3 = write %0, %2 : f32[4]\n%1 = neg %0 : f32[4]",
            "after its storage",
        ),
    ],
)
def test_a_wrong_graph_is_refused_by_its_cause(body, problem):
    with pytest.raises(IRError, match=problem):
        verify(parse_graph(f"graph 'g' {{\n%0 = input name='x' : f32[4]\n{body}\nreturn %1\n}}"))


def test_symbolic_scalars_simplify():
    n, m = symbolic.symbol("n"), symbolic.symbol("m")
    assert (n + m) * (n - m) == n * n - m * m
    assert (n + 3 - n, (4 * n + 8) // 4, (4 * n) % 2) == (3, n + 2, 0)
    assert symbolic.call("min", n, n + 1) == n
    assert str(symbolic.call("min", 16, 37 - 16 * n)) == "min(16, 37-16*n)"


@pytest.mark.parametrize("seed", range(20))
def test_symbolic_scalars_print_parse_and_evaluate(seed):
    rng, values = random.Random(seed), {"n": 7, "m": -3}
    pairs = [(symbolic.symbol(name), value) for name, value in values.items()] + [(2, 2), (-5, -5)]
    for _ in range(8):
        (a, x), (b, y), k = rng.choice(pairs), rng.choice(pairs), rng.choice([2, 3, -4])
        choices = [(a + b, x + y), (a - b, x - y), (a * b, x * y), (a // k, x // k), (a % k, x % k)]
        pairs.append(rng.choice([*choices, (symbolic.call("max", a, b), max(x, y))]))
    for expression, value in pairs:
        assert symbolic.evaluate(expression, values) == value
        assert parse_value(str(expression)) == expression
