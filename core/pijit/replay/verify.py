"""``pijit.verify``: where a compiled call first stops agreeing with plain NumPy."""

import linecache
import random
import types
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from pijit.capture.breaks import Site
from pijit.capture.frame import Request, capture
from pijit.capture.instructions import Position
from pijit.capture.sources import Failure
from pijit.capture.steplog import StepLog
from pijit.errors import CheckFailed, DeviceError, IRError
from pijit.ir.graph import Node
from pijit.ir.types import Array
from pijit.replay import arguments
from pijit.replay.comparing import ULPS, Mismatch, precision
from pijit.replay.divergence import Search
from pijit.replay.verification import CAPTURED, Verification, element_text
from pijit.runtime import recording
from pijit.runtime.cache import Entry, Point, Unit
from pijit.runtime.compiler import Compiler, Refusal
from pijit.runtime.evaluator import EvaluatedFunction
from pijit.runtime.jit import JitFunction, _wrap
from pijit.runtime.options import Options
from pijit.runtime.transaction import undoable
from pijit.targets import load_target, with_tiles

MAX_RUNS_OF_A_GRAPH = 2
"""A graph that one call runs again and again, between breaks in a loop, is checked this often."""


class _Checking(Compiler):
    """Runs each graph as captured, after it has tried every later stage on the same inputs."""

    def __init__(self, plain: Compiler, search: Search) -> None:
        super().__init__(plain.name, plain.options, plain.nesting)
        self.root, self.stats, self.search = plain.root, plain.stats, search
        self.found: tuple[str, Node, Site | None, Mismatch] | None = None
        self.results: list[tuple[Array, Node, StepLog]] = []
        self.eps = 0.0

    def _add_entry(
        self,
        unit: Unit,
        point: Point,
        function: types.FunctionType,
        state: list[Any],
        failures: list[Failure] | None,
    ) -> Entry:
        entry = super()._add_entry(unit, point, function, state, failures)
        if entry.graph:
            again = Request(unit.program, point.index, function, state, entry.changing, StepLog)
            log = capture(again).observer
            assert isinstance(log, StepLog)
            run = undoable(entry.graph.captured, partial(self._run, entry, log, []))
            entry.run = entry.capture.prelude.link(run, self.nesting)
            point.whole_runs = ()
        return entry

    def _run(self, entry: Entry, log: StepLog, runs: list[None], *inputs: Array) -> list[Array]:
        assert entry.graph is not None
        graph = entry.graph.captured
        if self.found is None and len(runs) < MAX_RUNS_OF_A_GRAPH:
            runs.append(None)
            self.eps = max(self.eps, precision(node.type.dtype for node in graph.walk()))
            try:
                first = next(self.search.divergences(entry.graph, inputs), None)
            except CheckFailed:  # So will the real run, and Python then takes over.
                first = None
            except Exception as error:  # The program's own handlers must not see it.
                raise Refusal(error) from None
            if first:
                self.found = first.stage, first.node, log.site(first.node.origin), first.mismatch
        outputs = EvaluatedFunction(graph)(*inputs)
        self.results = [(*pair, log) for pair in zip(outputs, graph.outputs, strict=True)]
        return outputs


def _outcome(function: Callable[..., Any], given: Any) -> tuple[Any, Any]:
    """What a call gives or raises, and its arguments afterwards. The random state is put back."""
    callee, args, kwargs = given = arguments.copied(given)
    states = random.getstate(), np.random.get_state()
    try:
        result = function(callee)(*args, **kwargs)
    except Exception as error:
        if isinstance(error, IRError | DeviceError):  # The compiler's, and no outcome of the call.
            raise
        result = error
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    return result, given


def _against_plain(
    checking: _Checking, plain: Any, compiled: Any
) -> tuple[str, Node | None, Site | None, Mismatch] | None:
    sizes = (
        np.abs(each[np.isfinite(each)])
        for each in arguments.arrays_in(plain[1])
        if each.dtype.kind in "fc"
    )
    floor = (
        ULPS
        * checking.eps
        * max((float(np.median(each)) for each in sizes if each.size), default=0)
    )
    callee, args, kwargs = compiled[1]
    pairs = [
        ("the result", plain[0], compiled[0]),
        ("args", plain[1][1], args),
        ("kwargs", plain[1][2], kwargs),
    ]
    pairs.append(
        ("self", getattr(plain[1][0], "__self__", plain[1][0]), getattr(callee, "__self__", callee))
    )
    for path, expected, actual in pairs:
        if found := arguments.difference(expected, actual, path, checking.eps, floor):
            path, value, mismatch = found
            for array, node, log in checking.results:
                is_it = (
                    np.may_share_memory(array, value) if isinstance(value, np.ndarray) else False
                )
                if is_it or (
                    not array.shape and isinstance(value, np.generic | float) and array == value
                ):
                    return path, node, log.site(node.origin), mismatch
            return path, None, None, mismatch
    return None


def verify(fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Verification:
    """Call ``fn`` plain and compiled, on copies of the arguments, and compare every stage."""
    options = Options.checked(False, None, "numpy", None, None)
    if isinstance(getattr(fn, "__func__", None), JitFunction):
        fn, args = fn.__func__, (fn.__self__, *args)  # type: ignore[attr-defined]
    if isinstance(fn, JitFunction):
        own = fn._dispatcher.compiler.options
        options, fn = replace(own, fullgraph=False, backend="numpy"), fn.__wrapped__
    if not callable(fn):
        raise TypeError(f"pijit.verify needs a callable, not {type(fn).__name__}")
    search = Search(options.npu, with_tiles(load_target("cpu"), options.npu.vector.tile or None))
    compilers: list[_Checking] = []

    def compiled(callee: Callable[..., Any]) -> Any:
        jitted = _wrap(callee, options)
        compilers.append(_Checking(jitted._dispatcher.compiler, search))
        jitted._dispatcher.compiler = compilers[0]
        return jitted

    try:
        arguments.copied((fn, args, kwargs))
    except Exception as error:
        raise TypeError(
            f"pijit.verify works on copies, but cannot copy the arguments: {error}"
        ) from error
    plain, actual = (
        _outcome(lambda callee: callee, (fn, args, kwargs)),
        _outcome(compiled, (fn, args, kwargs)),
    )
    (checking,), stage = compilers, CAPTURED
    agreed = Verification(
        checking.name, checking.stats.graphs, [CAPTURED, *search.checked], search.skipped
    )
    found = _against_plain(checking, plain, actual)
    if found:
        agreed = replace(agreed, stages=[])
    elif checking.found:
        stage, found = (
            checking.found[0],
            (f"%{checking.found[1].id} {checking.found[1].op.name}", *checking.found[1:]),
        )
    else:
        return agreed
    subject, node, site, mismatch = found
    root = checking.root
    assert root is not None
    place = (site.file, site.position.line) if site else (root.co_filename, root.co_firstlineno)
    source = [f"    {text}"] if site and (text := linecache.getline(*place).strip()) else []
    if recorder := recording.active():
        site = site or Site(place[0], root.co_qualname, Position(place[1], place[1], None, None))
        where = subject + element_text(mismatch.element)
        recorder.add_divergence(checking, stage, where, site, mismatch[1:])
    return Verification(
        agreed.name,
        agreed.graphs,
        agreed.stages,
        agreed.skipped,
        stage,
        node.op.name if node else None,
        *mismatch,
        *place,
        subject,
        source,
    )
