"""Records source with its values, and compares them with a plain run's under ``sys.settrace``."""

import ast
import collections
import contextlib
import enum
import io
import itertools
import random
import sys
import textwrap
import types
import warnings
from contextvars import copy_context
from unittest import mock

import numpy as np

from pijit.auto import visits
from pijit.auto.importing import CountingImports
from pijit.auto.monitor import Monitor
from pijit.checkpoints.heap import attributes_of, generator_state
from pijit.dispatch import options
from pijit.interpreter import objects
from pijit.interpreter.placeholders import Placeholder
from pijit.recording import sessions
from pijit.recording.values import hooks, keeper, pace
from pijit.trace.checkpoints import Command, Visit
from pijit.trace.format import DEFAULT_BUDGET
from pijit_inspector.queries.run.cursor import Cursor
from pijit_inspector.queries.run.timeline import timeline_of
from pijit_inspector.queries.store.trace import Trace
from visiting import traced_once

_numbers = itertools.count()
OTHER = "some other object"


@contextlib.contextmanager
def _as_module(path):
    module = types.ModuleType(path.stem)
    module.__file__ = str(path)
    sys.modules[path.stem] = module
    sys.path.insert(0, str(path.parent))
    try:
        with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings():
            warnings.simplefilter("default")
            warnings.showwarning = lambda *_: None
            yield vars(module)
    finally:
        sys.path.remove(str(path.parent))
        for name, each in list(sys.modules.items()):
            if str(getattr(each, "__dict__", {}).get("__file__")).startswith(str(path.parent)):
                del sys.modules[name]


def _run(code, space):
    """Run a module's code, and return the exception that ends it."""
    states = np.random.get_state(), random.getstate()
    try:
        np.random.seed(1)
        random.seed(1)
        copy_context().run(exec, code, space)
    except Exception as error:
        return error
    finally:
        np.random.set_state(states[0])
        random.setstate(states[1])
    return None


def write(folder, source):
    path = folder / f"program{next(_numbers)}.py"
    path.write_text(textwrap.dedent(source).lstrip("\n"), "utf-8")
    return path


def record(path, every=7, budget=DEFAULT_BUDGET, backend="numpy"):
    """Record a program as ``trace --values`` does, with a checkpoint at about each nth chance.

    Return the trace's path and the program's monitor.
    """
    out, monitor, clock = path.with_suffix(".pijit"), Monitor(), itertools.count(0.0)
    imports = CountingImports(monitor)
    with contextlib.ExitStack() as stack:
        for module in (hooks, keeper, pace):
            stack.enter_context(mock.patch.object(module, "perf_counter", clock.__next__))
        paces = {"REPLAY_SECONDS": every, "_RUN_PER_COST": 0, "_POLL_SECONDS": 1e9}
        paces |= {"_GAIN_OF_COMPILING": 1, "_PATIENCE": 3 * every, "_FREE_SECONDS": 1e9}
        paces |= {"_LEAST_BETWEEN_LOOKS": every, "_LEAST_BETWEEN_WRITES": 50 * every}
        stack.enter_context(mock.patch.multiple(pace, **paces))
        stack.enter_context(mock.patch.multiple(visits, is_on=True, files={}, settlers=[]))
        stack.enter_context(mock.patch.object(options, "forced_backend", backend))
        stack.enter_context(mock.patch.object(sys, "meta_path", [imports, *sys.meta_path]))
        space = stack.enter_context(_as_module(path))
        stack.enter_context(sessions.recording_to(out, True, budget=budget))
        recorder = sessions.current
        recorder.keeper = keeper.Keeper(recorder, lambda script: Command(script, []))
        source = path.read_bytes()
        imports.yields_to_pijit = True
        error = _run(imports.instrument(source, compile(source, str(path), "exec")), space)
        recorder.keeper.finish(error)
    return out, monitor


def frozen(value, depth=5):
    """Return what a value holds now, in a form that is the same for a replay's copy of it."""
    kind = type(value)
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return kind.__name__, value.dtype.str, value.shape, value.tobytes()
    if kind in (int, float, complex, bool, str, bytes, range, type(None)):
        return repr(value)
    if (state := generator_state(value)) is not None:
        return frozen(state)
    if not depth or isinstance(value, type | types.ModuleType):
        return OTHER
    if isinstance(value, enum.Enum):
        return kind.__name__, value.name
    inner = []
    if isinstance(value, dict):
        inner = [(frozen(k, depth - 1), frozen(v, depth - 1)) for k, v in dict.items(value)]
    elif isinstance(value, list | tuple | collections.deque):
        inner = [frozen(each, depth - 1) for each in value]
    elif isinstance(value, set | frozenset):
        inner = sorted((frozen(each, depth - 1) for each in value), key=repr)
    elif (
        kind.__module__.startswith("program")
        or objects.is_made(kind)
        or kind is types.SimpleNamespace
    ):
        inner = {k: frozen(v, depth - 1) for k, v in attributes_of(value).items() if k[:2] != "__"}
    else:
        return OTHER
    return kind.__name__, inner


def plain_values(path):
    """Return the variables at each visit of each line that has one line event for a visit."""
    source, seen = path.read_text(), collections.defaultdict(list)
    tree = ast.parse(source)
    decorated = {x.lineno for x in ast.walk(tree) if getattr(x, "decorator_list", None)}
    lines = set(traced_once(tree)) - decorated

    def trace(frame, event, _):
        if frame.f_code.co_filename != str(path) or frame.f_code.co_name == "__annotate__":
            return None
        if event == "line" and frame.f_lineno in lines:
            own = {
                k: frozen(v)
                for k, v in frame.f_locals.items()
                if k.isidentifier() and k[:2] != "__"
            }
            seen[frame.f_lineno].append(own)
        return trace

    def jit(function=None, **_):
        return function or jit

    with _as_module(path) as space, mock.patch("pijit.jit", jit):
        before = sys.gettrace()
        sys.settrace(trace)
        try:
            _run(compile(source, str(path), "exec"), space)
        finally:
            sys.settrace(before)
    return seen


def _why_differs(name, value, expected):
    if type(value) is Placeholder and expected != OTHER:
        return f"{name} is unknown: {value.why}"
    found = frozen(value)
    return (
        ""
        if found == expected
        else f"{name} is {value!r:.300}: {found!r:.300} != {expected!r:.300}"
    )


def check_values(path, trace_path, count=25, seed=0, unknown=()):
    """Assert that some random visits have a plain run's variables. Return the timeline."""
    expected, listing = plain_values(path), path.read_text()
    with Trace(trace_path) as trace:
        timeline = timeline_of(trace)
        cursor, file = Cursor(timeline), timeline.index.files[0].file
        counted = [line for line in expected if (file, line) in timeline.program.index]
        assert {x: timeline.visits_of(file, x) for x in counted} == {
            x: len(expected[x]) for x in counted
        }, listing
        every = [(line, n + 1) for line in sorted(counted) for n in range(len(expected[line]))]
        for line, number in random.Random(seed).sample(every, min(count, len(every))):
            cursor.seek_visit(Visit(file, line, number))
            cursor.recall()
            found, plain = cursor.variables(), expected[line][number - 1]
            where = f"at visit {number} of line {line} of\n{listing}"
            assert found.keys() == plain.keys(), f"{found.keys() ^ plain.keys()} {where}"
            for name in found.keys() - set(unknown):
                assert not (why := _why_differs(name, found[name], plain[name])), f"{why} {where}"
            verdict = cursor.verdict()
            assert verdict.is_exact or "not checked" in verdict.note, f"{verdict.note} {where}"
        return timeline


def check_program(folder, source, count=25, unknown=(), **options):
    """Record source and check its values. Return its timeline and its monitor."""
    path = write(folder, source)
    out, monitor = record(path, **options)
    return check_values(path, out, count, unknown=unknown), monitor
