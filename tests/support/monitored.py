"""Runs source text plain and under a monitor, to compare what each leaves behind."""

import contextlib
import io
import textwrap
import traceback
import warnings
from typing import NamedTuple

import numpy as np

from pijit.auto import costs, monitor, planner
from pijit.auto.importing import CountingImports

FILE = "/made/up/program.py"


class Outcome(NamedTuple):
    variables: dict
    output: str
    warnings: list
    error: str


def make_compiling_free(monkeypatch):
    """Have the planner choose the outermost regions after their first runs."""
    for name in ("LOADING_COMPILER", "LOADING_LLVM", "CAPTURE", "GRAPH", "NODE", "BREAK_SITE"):
        monkeypatch.setattr(costs, name, 0)
    for name in ("LOOP_ENTRY", "BREAK", "CALL"):
        monkeypatch.setattr(costs, name, 1)
    monkeypatch.setattr(monitor, "FIRST_PLAN", 0)
    monkeypatch.setattr(planner, "_TRUST_WITHOUT_ARRAYS", 1)


def _run(code):
    namespace, output, error = {"__name__": "__main__", "np": np}, io.StringIO(), ""
    with contextlib.redirect_stdout(output), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        try:
            exec(code, namespace)
        except Exception as raised:
            frames = traceback.extract_tb(raised.__traceback__)[1:]
            places = [(x.filename, x.name, x.lineno, x.colno, x.end_colno) for x in frames]
            error = f"{raised!r} after {raised.__context__!r} at {places}"
    shown = [(str(x.message), x.filename, x.lineno) for x in caught]
    return Outcome(namespace, output.getvalue(), shown, error)


def _comparable(value):
    if isinstance(value, np.ndarray | np.generic):
        return type(value), value.dtype, value.shape, value.tobytes()
    if isinstance(value, list | tuple):
        return type(value), [_comparable(each) for each in value]
    if type(value) is dict:
        return [(key, _comparable(item)) for key, item in value.items()]
    return (type(value), value) if isinstance(value, int | float | str | None) else "an object"


def run_monitored(source):
    """Return the outcome and the monitor."""
    source = textwrap.dedent(source)
    watcher = monitor.Monitor()
    code = CountingImports(watcher).instrument(source.encode(), compile(source, FILE, "exec"))
    return _run(code), watcher


def compiled_regions(watcher):
    return [region.name for region in watcher.regions if region.compiled_runs]


def check_monitored(source):
    """Assert that a monitor changes nothing that the program leaves, and return the monitor."""
    expected = _run(compile(textwrap.dedent(source), FILE, "exec"))
    actual, watcher = run_monitored(source)
    assert actual[1:] == expected[1:]
    assert list(actual.variables) == list(expected.variables)
    for name in expected.variables.keys() - {"__builtins__", "__warningregistry__"}:
        assert _comparable(actual.variables[name]) == _comparable(expected.variables[name]), name
    return watcher
