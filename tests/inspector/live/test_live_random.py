"""Random breakpoints in random programs stop just where a plain run meets them."""

import ast
import contextlib
import random
import sys
import textwrap
import warnings
from collections import Counter

import numpy as np
import pytest

from debugging import debugged
from random_control import Generator
from visiting import traced_once

START = "import numpy as np\npass\na, b, n = np.arange(6.0) - 2, np.ones(6), 9\n"
COMPILE_ALL = """
import gc
from pijit.auto import costs, monitor, planner
vars(costs).update(LOADING_COMPILER=0, LOADING_LLVM=0, CAPTURE=0, GRAPH=0, NODE=0, BREAK_SITE=0)
vars(costs).update(LOOP_ENTRY=1, BREAK=1, CALL=1)
monitor.FIRST_PLAN, planner._TRUST_WITHOUT_ARRAYS = 0, 1
[x.plan_again(x.regions[0]) for x in gc.get_objects() if type(x) is monitor.Monitor and x.regions]
"""


def program(seed):
    """Return a function that is jitted or left to the monitor, or else its body as a module."""
    function = Generator(seed).program()
    calls = "\nfor k in range(3):\n    result = f(a, b, n + k)\n"
    body = textwrap.dedent(function.partition("\n")[2])
    if seed % 3 == 2 and body.count("return") == 1:
        return START + body.replace("return", "result =")
    if seed % 3 == 1:
        return f"{START}{function}{calls}"
    return f"{START.replace('pass', 'import pijit')}@pijit.jit\n{function}{calls}"


def plain_visits(source):
    """Return the line, the number and the variables of each visit of a simple statement."""
    tree, counts, found = ast.parse(source), Counter(), []
    idle = {x.lineno for x in ast.walk(tree) if isinstance(x, ast.Pass | ast.Break | ast.Continue)}
    heads = {x.lineno for x in ast.walk(tree) if isinstance(x, ast.While | ast.FunctionDef)}
    lines = set(traced_once(tree)) - idle - heads

    def trace(frame, event, _):
        if frame.f_code.co_filename != "plain":
            return None
        if event == "line" and (line := frame.f_lineno) in lines:
            counts[line] += 1
            numbers = (int, float, np.ndarray, np.number)
            own = {k: np.copy(v) for k, v in frame.f_locals.items() if isinstance(v, numbers)}
            found.append((line, counts[line], own))
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(IndexError):
            exec(compile(source.replace("@pijit.jit", ""), "plain", "exec"), {})
    finally:
        sys.settrace(earlier)
    return found


def choose_stop(rng, visits, now):
    """Return a breakpoint, and the place among the visits at which it is first hit."""
    target = rng.randrange(now + 1, min(now + 2 + len(visits) // 4, len(visits)))
    line, number, variables = visits[target]
    later = [at for at in range(now + 1, target + 1) if visits[at][0] == line]
    names = [x for x in variables if all(x in visits[at][2] for at in later)]
    names = [x for x in names if np.isfinite(variables[x]).all()]
    if (way := rng.randrange(5)) == 0:
        return str(line), later[0]
    if way == 1 or not names:
        return f"{line} visit {number}", target
    name = rng.choice(names)
    total = variables[name].sum().item()
    hit = next(at for at in later if abs(visits[at][2][name].sum() - total) < 1e-9)
    return f"{line} if abs(np.sum({name}) - {total!r}) < 1e-9", hit


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 3])
def test_random_breakpoints(seed, tmp_path, backend="numpy"):
    source, rng, now = program(seed), random.Random(seed), 0
    (script := tmp_path / "s.py").write_text(source)
    visits = plain_visits(source)
    with debugged(script, backend=backend) as session:
        session.value(COMPILE_ALL)
        while now < len(visits) - 1:
            text, now = choose_stop(rng, visits, now)
            line, number, variables = visits[now]
            assert session.run_to(text), f"{text}\n{source}\n{session.output}"
            where = f"{text}: {session.pause.reason}\n{source}"
            assert session.place == (line, number) and "failed" not in where, where
            for name, value in variables.items():
                found = session.value(f"np.atleast_1d({name})")
                assert np.allclose(found, value, equal_nan=True), f"{name} at {where}"
        last = session.run_to()
        assert last.reason.startswith("Uncaught IndexError") if last else not session.program.status
        assert session.trace.compiles
