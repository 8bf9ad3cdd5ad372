"""Runs a graph, and hands it to plain Python exactly when NumPy may have something to report.

A graph first runs *fast*, with only the processor's flags watched. A flag that the program could
notice is a *suspicion*. The graph is then undone and run *tested*, with checks on the values of
each op that can have that error. Only a failure of one of those goes to Python.
"""

from collections.abc import Iterable, Mapping, Sequence
from contextvars import copy_context
from functools import partial
from typing import NamedTuple, NoReturn

import numpy as np
from msgspec import Struct

from pijit.backends.protocol import Backend, CompiledGraph, Executable
from pijit.backends.transaction import NO_NODE, Abandoned, CompilerError
from pijit.capture.model.breaks import Site
from pijit.capture.model.numpy_calls import NumPyCall
from pijit.dispatch import observer, stack
from pijit.dispatch.floats.audience import Audience, Risk, Verdicts
from pijit.dispatch.floats.firsts import FirstSearch, Flagged
from pijit.dispatch.floats.spoiling import Unwary, WaryRuns, keeps_values, spoiling_errors
from pijit.dispatch.observer import FunctionInfo
from pijit.dispatch.visit_counts import VisitCounts
from pijit.errors import CheckFailed
from pijit.ir import exits, float_errors, ops
from pijit.ir.float_errors import UNDERFLOW, WATCHED, WORDS
from pijit.ir.graph import Graph, Node
from pijit.ir.listening import Message, Modes, current_modes, error_state
from pijit.ir.types import Array
from pijit.passes.float_tests import (
    MAX_TESTS,
    NO_ERROR,
    ValueTest,
    add_value_tests,
    errors_of_constants,
)
from pijit.utils import locks
from pijit.utils.collector import rare_collections
from pijit.utils.environment import is_set
from pijit.utils.interrupts import raise_if_interrupt

FIRST_PATIENCE, MOST_PATIENCE = 8, 4096
"""The tested runs before the next fast one. The number doubles with each new suspicion."""
RUNS_BEFORE_NARROWING, MAX_TESTED_COMPILES = 3, 4
"""A test that is off still costs time, so a plan that lasts gets a compile without it."""


class Suspected(CheckFailed):
    """Flags were raised for errors that the program could notice."""

    def __init__(self, errors: int) -> None:
        super().__init__(NO_ERROR, NO_NODE)
        self.errors = errors


class _Listener:
    """The listener of one compile of the graph."""

    def __init__(self, runner: "FloatRunner", watched: int) -> None:
        self.suspects, self.watched = watched, watched | runner.recorded_errors
        """The flags that can be a suspicion, and with them those that a recording wants."""
        self.hosts: dict[int, Sequence[NumPyCall]] = {}
        """By the id of each host op, the calls that it may stand for."""
        self._audience, self._risks = runner.audience, runner.risks
        self._function, self._search, self._wary = runner.function, runner.search, runner.wary

    def hear_flags(self, errors: int, modes: Modes) -> None:
        self._wary.hear_flags(errors)
        verdicts = self._audience.verdicts(modes)
        self._search.hear_flags(errors, verdicts)
        errors &= self.suspects
        if errors not in verdicts.memo:
            risks = (risk for risk in self._risks if risk.error & errors)
            verdicts.memo[errors] = _union(risk for risk in risks if verdicts.of(risk))
        if verdicts.memo[errors]:
            raise Suspected(verdicts.memo[errors])

    def hear_host_op(self, node: int, message: Message, modes: Modes) -> None:
        self._wary.hear_flags(message.error)
        verdicts = self._audience.verdicts(modes)
        calls = self.hosts.get(node)
        if not calls and modes.get(message.error) != "ignore":  # Only Python can say where it is.
            raise CheckFailed(NO_ERROR, NO_NODE)
        for call in calls or ():
            if verdicts.of_message(call, message):
                what = _in_words(message.error) or f"a {message.category.__name__}"
                _note_fallback(
                    self._function, f"NumPy reports {what} here, so Python took over", call.site
                )
                raise CheckFailed(NO_ERROR, NO_NODE)
        self._search.hear_host_op(calls or (), message, verdicts)


class _Tested(NamedTuple):
    """A compile with value tests. Its last input says which of the ``risks`` to test."""

    graph: CompiledGraph
    risks: Sequence[Risk]


class _Plan(Struct, dict=True):
    """How to run under one set of verdicts: with the tests of the ``noticed`` risks on."""

    noticed: Sequence[Risk]
    tested: _Tested
    runs: int = 0

    def __post_init__(self) -> None:
        are_on = set(self.noticed)
        self.switches = np.array([risk in are_on for risk in self.tested.risks])


def _note_fallback(function: FunctionInfo, message: str, site: Site) -> None:
    if watching := observer.current:
        watching.fell_back(function, "floating-point-errors", message, site)


def _union(risks: Iterable[Risk]) -> int:
    return sum({risk.error for risk in risks})


def _in_words(errors: int) -> str:
    return " or ".join(f"'{words}'" for error, words in WORDS.items() if error & errors)


class FloatRunner:
    """The compiles of one captured graph, and the choice among them for each call."""

    def __init__(
        self,
        graph: Graph,
        calls: Mapping[int, NumPyCall],
        function: FunctionInfo,
        counts: VisitCounts | None = None,
    ) -> None:
        self.audience, self.function = Audience(), function
        self._graph, self._calls, self._counts = graph, calls, counts
        self._by_node = {node: found for node in graph.walk() if (found := self._risks_of(node))}
        every = list(dict.fromkeys(risk for own in self._by_node.values() for risk in own))
        self._underflows = [risk for risk in every if risk.error == UNDERFLOW]
        self.risks = [risk for risk in every if risk.error != UNDERFLOW]
        self.search, self.wary = FirstSearch(graph, calls, counts), WaryRuns(graph)
        self.recorded_errors = self.search.errors | spoiling_errors(graph, calls)
        self.listener = _Listener(self, _union(self.risks))
        """That of the fast compile."""
        self._folded = self._folded_risks()
        self._unused: list[Risk] = []
        self._tested: dict[int, list[_Tested]] = {}
        """By the errors whose flags they ignore."""
        self._cannot_test = False
        self._suspected = self._runs_left = 0
        self._patience = FIRST_PATIENCE
        self._usual_state: object = None
        """The state of ``np.errstate`` in which a call goes straight to the fast compile."""

    def _risks_of(self, node: Node) -> list[Risk]:
        if (call := self._calls.get(node.id)) is None:
            return []
        errors = UNDERFLOW if node.op is ops.HOST else float_errors.of_node(node)
        possible = (error for error in (*WATCHED, UNDERFLOW) if error & errors)
        risks = (Risk(call, float_errors.operation_of(node), error) for error in possible)
        return [risk for risk in risks if call.modes.get(risk.error) != "ignore"]

    def _folded_risks(self) -> list[Risk]:
        errors = errors_of_constants(self._graph) if self.risks else {}
        pairs = ((errors.get(node.id, 0), own) for node, own in self._by_node.items())
        return [risk for found, own in pairs for risk in own if risk.error & found]

    def _compiled(
        self, graph: Graph, listener: _Listener, is_recorded: bool = False
    ) -> CompiledGraph:
        graph = self._counts.with_counters(graph) if self._counts else graph
        compiled = self._backend.compile(graph, is_recorded, listener)
        calls: dict[int, list[NumPyCall]] = {}
        for node in graph.walk():
            if node.op is ops.HOST and node.id in self._calls:
                calls.setdefault(node.origin, []).append(self._calls[node.id])
        for old, new in (change for each in compiled.passes for change in each.rewrites):
            if old.op is ops.HOST and new and new.origin != old.origin:  # It now stands for both.
                calls.setdefault(new.origin, []).extend(calls.get(old.origin, ()))
        hosts = (node for node in compiled.optimized.walk() if node.op is ops.HOST)
        listener.hosts = {node.id: calls.get(node.origin, ()) for node in hosts}
        return compiled

    def compile(self, backend: Backend, is_recorded: bool) -> CompiledGraph:
        """Make and return the compile that has no value tests."""
        self._backend = backend
        fast = self._fast = self._compiled(self._graph, self.listener, is_recorded)
        changes = (change for each in fast.passes for change in each.rewrites)
        dropped = (change.node for change in changes if change.replacement is None)
        origins = {node.origin for node in dropped if float_errors.of_node(node)}
        pairs = ((node.origin, own) for node, own in self._by_node.items())
        unused = (risk for origin, own in pairs if origin in origins for risk in own)
        self._unused = [risk for risk in unused if risk.error != UNDERFLOW]
        self.search.note_dropped(origins)
        return fast

    def runner(self, fast: Executable) -> Executable:
        """Return the function that runs a call, given the one that runs the fast compile."""
        searching = self.search.searching(fast, self._backend)
        if not self._by_node:
            return self.wary.around(searching) if self._calls or keeps_values() else fast

        careful = self.wary.around(partial(self._run_carefully, searching))

        def run(*inputs: Array) -> list[Array]:
            if error_state() is self._usual_state:
                try:
                    return fast(*inputs)
                except Abandoned as abandoned:
                    is_flagged = isinstance(abandoned.failure, Flagged | Unwary)
                    if not is_flagged and not self._is_suspicion(abandoned.failure):
                        self.wary.hear_failure(inputs, abandoned.failure)
                        raise
            return careful(*inputs)

        return run

    def _is_suspicion(self, failure: CheckFailed) -> bool:
        """Return whether a failure is only a suspicion, and if so have later runs tested."""
        if not isinstance(failure, Suspected):
            self.audience.forget()
            return False
        self._usual_state = None
        self._suspected |= failure.errors
        self._runs_left = self._patience
        self._patience = min(2 * self._patience, MOST_PATIENCE)
        return True

    def _run_carefully(self, fast: Executable, *inputs: Array) -> list[Array]:
        verdicts = self.audience.verdicts(current_modes())
        self._refuse_underflow(verdicts)
        suspected = self._suspected if self._runs_left > 0 else 0
        watch = exits.WATCH.get()
        if watch is None or watch.stop_at == exits.NEVER:
            self._runs_left -= 1
        else:  # A rerun up to a safepoint must take the same way, and Python warns after it.
            self.audience.forget()
        while True:
            plan = self._plan(verdicts, suspected)
            try:
                if plan is None:
                    self._usual_state = error_state() if self._is_usual(verdicts.modes) else None
                    return fast(*inputs)
                tested = self.search.searching(plan.tested.graph.transaction, self._backend)
                outputs = tested(*inputs, plan.switches)
            except Abandoned as abandoned:
                if not self._is_suspicion(abandoned.failure):
                    if plan is not None:
                        self._explain(plan, abandoned.failure)
                    raise
                suspected, verdicts = self._suspected, self.audience.verdicts(current_modes())
            else:
                self._note_tested_run(plan, suspected)
                return outputs

    def _is_usual(self, modes: Modes) -> bool:
        """Return whether the fast compile suits every call in these modes, whatever the filters."""
        if self._runs_left > 0 or self._folded or self._unused or self.wary.is_wary:
            return False
        return all(risk.mode(modes) == "ignore" for risk in self._underflows)

    def _note_tested_run(self, plan: _Plan, suspected: int) -> None:
        plan.runs += 1
        if plan.runs == 1 and suspected and (watching := observer.current):
            message = (
                f"the processor flagged {_in_words(suspected)}, but NumPy had nothing new to "
                "report. Each op that still could is tested, from this line on"
            )
            watching.suspected(self.function, message, plan.noticed[0].call.site)

    def _refuse_underflow(self, verdicts: Verdicts) -> None:
        if "underflow" not in verdicts.memo:
            noticed = (risk for risk in self._underflows if verdicts.of(risk))
            verdicts.memo["underflow"] = next(noticed, None)
        if (risk := verdicts.memo["underflow"]) is not None:
            self._leave("np.errstate asks for underflow to be reported, so Python took over", risk)

    def _leave(self, message: str, risk: Risk) -> NoReturn:
        """Give the whole graph to Python, with no safepoint to go back to."""
        if watch := exits.WATCH.get():
            watch.passed = 0
        _note_fallback(self.function, message, risk.call.site)
        raise Abandoned(CheckFailed(NO_ERROR, NO_NODE))

    def _plan(self, verdicts: Verdicts, suspected: int) -> _Plan | None:
        """Return how to run tested, or None if no test would be on."""
        key = "plan", suspected
        if key not in verdicts.memo:
            unused = self._unused if verdicts.may_raise(self._unused) else []
            wanted = [risk for risk in self.risks if risk.error & suspected] + self._folded + unused
            noticed = [risk for risk in dict.fromkeys(wanted) if verdicts.of(risk)]
            verdicts.memo[key] = noticed and _Plan(noticed, self._covering(noticed, suspected))
        plan: _Plan | None = verdicts.memo[key] or None
        if plan and plan.runs == RUNS_BEFORE_NARROWING and not plan.switches.all():
            plan = _Plan(plan.noticed, self._covering(plan.noticed, suspected, True), plan.runs + 1)
            verdicts.memo[key] = plan
        return plan

    def _covering(self, risks: Sequence[Risk], suspected: int, exactly: bool = False) -> _Tested:
        """Return the smallest compile that tests these risks, and make one if need be."""
        compiles = self._tested.setdefault(suspected, [])
        has_room = len(compiles) < MAX_TESTED_COMPILES
        fitting = [each for each in compiles if set(risks) <= set(each.risks)]
        best = min(fitting, key=lambda each: len(each.risks), default=None)
        if best is not None and not (exactly and has_room and len(best.risks) > len(risks)):
            return best
        if (made := self._compile_tested(risks if has_room else self.risks, suspected)) is None:
            self.audience.forget()
            message = "a flag was raised, and the ops could not be tested, so Python took over"
            self._leave(message, risks[0])
        compiles.append(made)
        return made

    def _compile_tested(self, risks: Sequence[Risk], suspected: int) -> _Tested | None:
        places = {risk: place for place, risk in enumerate(risks)}
        tests = {
            node.id: [
                ValueTest(risk.error, places[risk], _line_of(risk))
                for risk in own
                if risk in places
            ]
            for node, own in self._by_node.items()
        }
        if self._cannot_test or sum(map(len, tests.values())) > MAX_TESTS:
            return None
        try:
            with locks.COMPILER, rare_collections():
                graph = add_value_tests(self._graph, tests, len(risks))
                listener = _Listener(self, self.listener.suspects & ~suspected)
                compile = partial(self._compiled, graph, listener)
                # In a context of its own, an interrupt cannot leave an np.errstate in force.
                return _Tested(stack.with_recursion_headroom(copy_context().run, compile), risks)
        except Exception as error:
            raise_if_interrupt(error)
            if is_set("PIJIT_STRICT"):
                raise CompilerError(error) from None
            self._cannot_test = True
            return None

    def _explain(self, plan: _Plan, failure: CheckFailed) -> None:
        """Report a failed value test, or give any other check its id in the fast compile."""
        failed = next((x for x in plan.tested.graph.optimized.walk() if x.id == failure.node), None)
        failure.node = NO_NODE
        if failed is None:
            return
        if failure.that != NO_ERROR:
            same = (x for x in self._fast.optimized.walk() if x.op is failed.op)
            failure.node = next((x.id for x in same if x.origin == failed.origin), NO_NODE)
            return
        first = next(own[0] for node, own in self._by_node.items() if node.origin == failed.origin)
        errors = _in_words(_union(x for x in plan.noticed if _line_of(x) == _line_of(first)))
        message = f"NumPy may report {errors} here, so Python took over"
        _note_fallback(self.function, message, first.call.site)


def _line_of(risk: Risk) -> tuple[str, int]:
    return risk.call.site.file, risk.call.site.position.line
