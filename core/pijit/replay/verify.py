"""``pijit.verify``: where a compiled call first stops agreeing with plain NumPy."""

import itertools
import linecache
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pijit.backends.protocol import CompiledGraph, Executable
from pijit.backends.tiered import MAX_EVALUATED_OPS, TieredFunction, is_short
from pijit.backends.transaction import CompilerError
from pijit.capture.bytecode.instructions import Position
from pijit.capture.codegen.step_log import StepLog
from pijit.capture.guards.heap import DynamismProfile
from pijit.capture.model.breaks import Site
from pijit.dispatch import observer
from pijit.dispatch.budget import Unlimited
from pijit.dispatch.cache import FrameState
from pijit.dispatch.compiler import Compiler
from pijit.dispatch.jit import JitFunction, wrap
from pijit.dispatch.nesting import unwrap
from pijit.dispatch.options import Options
from pijit.errors import CheckFailed, DeviceError, IRError
from pijit.ir.graph import Node
from pijit.ir.listening import Listener
from pijit.ir.types import Array
from pijit.recording import sessions
from pijit.replay import arguments
from pijit.replay.comparing import ULPS, Mismatch, precision
from pijit.replay.divergence import DivergenceSearch
from pijit.replay.outcomes import Outcome, Path, differences, outcome_of
from pijit.replay.state import MAX_BYTES, MAX_OBJECTS, SavedState
from pijit.replay.verification import CAPTURED, Verification, element_text
from pijit.targets import load_target, with_tiles
from pijit.utils import redaction

MAX_RUNS_OF_A_GRAPH = 2
"""A graph that one call runs again and again, between breaks in a loop, is checked this often."""
MAX_OPS_TO_LOCATE = 1_000_000
"""How many ops are evaluated stage by stage, once native code has proved to differ."""
CONFIRMING_CALLS = "ppcpccpcppcccpcp"
"""Plain and compiled, in an order with no period, so that no counter or cycle keeps in step."""
MOST_NAMED = 3


class _FirstDifference(NamedTuple):
    stage: str
    subject: str
    node: Node | None
    site: Site | None
    mismatch: Mismatch


class _CheckingCompiler(Compiler):
    """Runs each graph as captured, after ``search`` has tried the later stages on its inputs."""

    def __init__(self, plain: Compiler, search: DivergenceSearch | None, most_ops: int) -> None:
        super().__init__(plain.name, plain.root, plain.options, plain.nesting)
        self.stats, self.search = plain.stats, search
        self.most_ops, self.budget = most_ops, Unlimited()
        self.found: _FirstDifference | None = None
        self.results: list[tuple[Array, Node, StepLog]] = []
        self.eps = 0.0
        self.has_long_graph = False
        self.has_unchecked_runs = False
        self.ran_native_code = False

    def runner(
        self, frame: FrameState, dynamism: DynamismProfile, graph: CompiledGraph, listener: Listener
    ) -> Executable:
        log = frame.capture(dynamism, StepLog).observer
        assert isinstance(log, StepLog)
        self.eps = max(self.eps, precision(node.type.dtype for node in graph.captured.walk()))
        tiered = TieredFunction(graph.captured, MAX_RUNS_OF_A_GRAPH * self.most_ops, listener)
        return partial(self._run, graph, log, tiered, itertools.count())

    def _run(
        self,
        compiled: CompiledGraph,
        log: StepLog,
        tiered: TieredFunction,
        runs: Iterator[int],
        *inputs: Array,
    ) -> list[Array]:
        graph = compiled.captured
        if next(runs) >= MAX_RUNS_OF_A_GRAPH:
            self.has_unchecked_runs = True
        else:
            try:
                if not is_short(graph, inputs, self.most_ops):
                    self.has_long_graph = True
                    tiered.compile()
                elif self.search and self.found is None:
                    first = next(self.search.divergences(compiled, inputs), None)
                    if first is not None:
                        stage, node, mismatch = first
                        subject, site = f"%{node.id} {node.op.name}", log.site(node.origin)
                        self.found = _FirstDifference(stage, subject, node, site, mismatch)
            except CheckFailed:  # So will the real run, and Python then takes over.
                pass
            except Exception as error:  # The program's own handlers must not see it.
                raise CompilerError(error) from None
        outputs = tiered(*inputs)
        self.ran_native_code |= tiered.is_compiled
        self.results = [(*pair, log) for pair in zip(outputs, graph.outputs, strict=True)]
        return outputs

    def maker_of(self, value: Any) -> tuple[Node | None, Site | None]:
        """Return the node and source of the last graph's output that a value is, if it is one."""
        for array, node, log in self.results:
            if isinstance(value, np.ndarray):
                is_it = np.may_share_memory(array, value)
            else:
                is_it = not array.shape and isinstance(value, np.generic | float) and array == value
            if is_it:
                return node, log.site(node.origin)
        return None, None


class _RepeatedCall:
    """Makes one call again and again, each time on new copies and from the same saved state."""

    def __init__(self, fn: Callable[..., Any], args: Any, kwargs: Any, options: Options) -> None:
        self._given, self._options = (fn, args, kwargs), options
        found = unwrap(fn)
        self._words = redaction.Vocabulary(found[0].__code__ if found else compile("", "", "exec"))
        with redaction.using(self._words):
            self.state = SavedState(fn, [*args, *kwargs.values()])

    def _call(self, prepare: Callable[[Callable[..., Any]], Callable[..., Any]]) -> Outcome:
        try:
            callee, args, kwargs = arguments.copied(self._given)
        except Exception as error:
            raise TypeError(
                f"pijit.verify works on copies, but cannot copy the arguments: {error}"
            ) from error
        try:
            try:
                # A warning would hand the call to Python, and leave nothing to verify.
                quiet: Any = {
                    name: "ignore" for name, mode in np.geterr().items() if mode == "warn"
                }
                with np.errstate(**quiet):
                    result = prepare(callee)(*args, **kwargs)
            except (IRError, DeviceError):  # The compiler's, and no outcome of the call.
                raise
            except Exception as error:
                result = error
            own = [("the result", result), ("args", args), ("kwargs", kwargs)]
            own.append(("self", getattr(callee, "__self__", callee)))
            with redaction.using(self._words):
                return outcome_of(own, self.state)
        finally:
            self.state.restore()

    def plain(self) -> Outcome:
        return self._call(lambda callee: callee)

    def compiled(
        self, search: DivergenceSearch | None, most_ops: int
    ) -> tuple[Outcome, _CheckingCompiler]:
        compilers: list[_CheckingCompiler] = []

        def prepare(callee: Callable[..., Any]) -> Any:
            jitted = wrap(callee, self._options)
            compilers.append(_CheckingCompiler(jitted._dispatcher.compiler, search, most_ops))
            jitted._dispatcher.compiler = compilers[0]
            return jitted

        return self._call(prepare), compilers[0]


def _floor(plain: Outcome, eps: float) -> float:
    """Estimate what rounding may leave of a zero, going by the sizes of the arguments."""
    arrays = (part.contents for path, part in plain.items() if path[0] in (1, 2, 3))
    sizes = (
        np.abs(each[np.isfinite(each)])
        for each in arrays
        if type(each) is np.ndarray and each.dtype.kind in "fc"
    )
    return ULPS * eps * max((float(np.median(each)) for each in sizes if each.size), default=0)


def _repeatable(
    trial: _RepeatedCall,
    plain: Outcome,
    actual: Outcome,
    checking: _CheckingCompiler,
    paths: list[Path],
) -> list[Path]:
    """Return the paths whose values repeat in every plain call, and in every compiled one.

    Only Python can read a clock, a file or an iterator, so a call with no break needs one try.
    """
    is_whole = not checking.stats.fallbacks and all(x.returns for x in checking.entries)
    calls = "p" if is_whole else CONFIRMING_CALLS
    for kind in calls:
        if not paths:
            break
        if kind == "p":
            varying = differences(plain, trial.plain(), 0, 0)
        else:
            varying = differences(actual, trial.compiled(None, checking.most_ops)[0], 0, 0)
        holders = {path[:end] for path in varying for end in range(len(path))}
        paths = [
            path
            for path in paths
            if path not in holders and not any(path[: n + 1] in varying for n in range(len(path)))
        ]
    return paths


def _omissions(
    checking: _CheckingCompiler, trial: _RepeatedCall, varying: list[str]
) -> dict[str, str]:
    skipped = {}
    if varying:
        names = ", ".join(varying[:MOST_NAMED])
        if len(varying) > MOST_NAMED:
            names += f" and {len(varying) - MOST_NAMED:,} more"
        skipped[CAPTURED] = (
            f"the call is not repeatable: {names} changed from one call to the next, "
            "so only the rest was compared with plain Python's"
        )
    if checking.has_long_graph:
        skipped["each stage of a long loop"] = (
            f"it takes more than {checking.most_ops:,} ops, and so ran only as native code"
        )
    if checking.has_unchecked_runs:
        skipped["each stage of a graph's later runs"] = (
            f"only its first {MAX_RUNS_OF_A_GRAPH} go through all the stages"
        )
    if not trial.state.is_whole:
        skipped["some of the program's state"] = (
            f"only {MAX_OBJECTS:,} objects and {MAX_BYTES >> 30} GiB are saved and put back"
        )
    return skipped


def _check(
    trial: _RepeatedCall, plain: Outcome, options: Options, most_ops: int
) -> tuple[Verification, _CheckingCompiler, _FirstDifference | None]:
    search = DivergenceSearch(
        options.npu, with_tiles(load_target("cpu"), options.npu.vector.tile or None)
    )
    actual, checking = trial.compiled(search, most_ops)
    differing = differences(plain, actual, checking.eps, _floor(plain, checking.eps))
    wrong = _repeatable(trial, plain, actual, checking, list(differing))
    unsteady = sorted(differing.keys() - wrong)
    varying = list(dict.fromkeys(plain[path].label for path in unsteady))
    skipped = search.skipped | _omissions(checking, trial, varying)
    stages, found = list(search.checked), checking.found
    if wrong and not (found and checking.ran_native_code):
        part, stages = actual[wrong[0]], []
        stage = "native" if checking.ran_native_code else CAPTURED
        found = _FirstDifference(
            stage, part.label, *checking.maker_of(part.value), differing[wrong[0]]
        )
    elif not differing:
        stages.insert(0, CAPTURED)
        if checking.ran_native_code and "native" not in stages and not found:
            stages.append("native")
    return Verification(checking.name, checking.stats.graphs, stages, skipped), checking, found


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
    trial = _RepeatedCall(fn, args, kwargs, options)
    plain = trial.plain()
    agreed, checking, found = _check(trial, plain, options, MAX_EVALUATED_OPS)
    if found and not checking.found and checking.ran_native_code:
        agreed, checking, found = _check(trial, plain, options, MAX_OPS_TO_LOCATE)
    if found is None:
        return agreed
    stage, subject, node, site, mismatch = found
    root = checking.root
    place = (site.file, site.position.line) if site else (root.co_filename, root.co_firstlineno)
    source = [f"    {text}"] if site and (text := linecache.getline(*place).strip()) else []
    observer.for_new_call()  # A worker may have yet to start its recording.
    if recorder := sessions.current:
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
