"""Counts a program's visits under ``sys.settrace``, and under pijit, to compare the two."""

import ast
import contextlib
import io
import itertools
import sys
import textwrap
import warnings
from collections import Counter
from contextvars import copy_context

import numpy as np

import pijit
from pijit.auto import visits
from pijit.auto.importing import CountingImports
from pijit.auto.monitor import Monitor

_numbers = itertools.count()
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp | ast.Lambda


def _run(code, jit):
    """Return the program's variables. Its warnings are added as ``said``."""
    namespace = {"__name__": "__main__", "np": np, "jit": jit}
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("default")
        copy_context().run(exec, code, namespace)  # It may call np.seterr.
    return namespace | {"said": [(str(each.message), each.lineno) for each in said]}


def traced(source, file="plain"):
    """Return how many line events each line has in a plain run."""
    events = Counter()

    def trace(frame, event, _):
        if frame.f_code.co_filename != file:
            return None
        events[frame.f_lineno] += event == "line"
        return trace

    code, before = compile(textwrap.dedent(source), file, "exec"), sys.gettrace()
    sys.settrace(trace)
    try:
        _run(code, lambda function: function)
    finally:
        sys.settrace(before)
    return events


def traced_once(tree):
    """Yield the lines that have one line event for each visit."""
    for node in (each for each in ast.walk(tree) if isinstance(each, ast.stmt)):
        own = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.expr)]
        parts = [each for expression in own for each in ast.walk(expression)]
        is_on_one_line = all(getattr(x, "end_lineno", node.lineno) == node.lineno for x in parts)
        has_own_frame = any(isinstance(each, _COMPREHENSIONS) for each in parts)
        is_excepted = isinstance(
            node, ast.With | ast.ClassDef | ast.Match | ast.Nonlocal | ast.Global
        )
        if is_on_one_line and not has_own_frame and not is_excepted:
            yield node.lineno


def counted(source, compiles=True, trace=None, **options):
    """Run source with counters. Return its visits by line, its variables and its monitor.

    With a path for a ``trace``, the run is recorded.
    """
    source, file = textwrap.dedent(source), f"/made/up/program{next(_numbers)}.py"
    monitor, visits.is_on = Monitor(compiles), True
    try:
        code = CountingImports(monitor).instrument(source.encode(), compile(source, file, "exec"))
        with pijit.record(trace) if trace else contextlib.nullcontext():
            namespace = _run(code, lambda function: pijit.jit(function, **options))
        return visits.totals()[file].lines, namespace, monitor
    finally:
        visits.is_on = False
        visits.files.pop(file, None)
        visits.settlers.clear()


def check_visits(source, unknown=(), compiles=True, **options):
    """Assert that each line has a plain run's visits, or none if its last word is ``unknown``."""
    found, namespace, monitor = counted(source, compiles, **options)
    source, expected = textwrap.dedent(source), traced(source)
    wrong = {
        number: (found[number], expected[number])
        for number in traced_once(ast.parse(source))
        if found[number] != expected[number]
        if found[number] is not None or source.split("\n")[number - 1].split()[-1] not in unknown
    }
    listing = "\n".join(f"{n:3} {line}" for n, line in enumerate(source.split("\n"), 1))
    assert not wrong, f"{wrong}\n{listing}"
    return namespace, monitor
